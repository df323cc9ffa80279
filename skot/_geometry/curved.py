"""Points on axes that wrap round, and on the globe."""

import math
from typing import Any

import numpy as np

from skot._core.arrays import Floats
from skot._core.jit import kernel
from skot._core.units import power_of_two

_SLACK = 1 + 1e-6  # a pole in single precision lies past the true one


def periods_of(name: str | None, cost: Any, dim: int) -> Floats | None:
    """Return each axis's period, or None if the cost wraps no axis."""
    if name not in ("haversine", "periodic"):
        return None
    if name == "periodic" and not isinstance(cost, dict):
        raise ValueError("A periodic cost needs its period, as in cost=skot.Periodic(24).")
    periods = np.array([math.inf, math.tau] if name == "haversine" else cost["period"])
    if periods.shape not in ((), (dim,)):
        needs = "latitude and longitude" if name == "haversine" else f"{len(periods)} axes"
        raise ValueError(f"The {name} cost is for {needs}, but the points have {dim}.")
    return np.broadcast_to(periods, dim).copy()


def check_radians(points: Floats) -> None:
    """Refuse what cannot be latitudes and longitudes in radians."""
    if (abs(points) > np.array([math.pi / 2, math.tau]) * _SLACK).any():
        raise ValueError(
            "cost='haversine' takes latitude, then longitude, in radians, and these points are "
            "out of that range. Convert degrees with np.radians."
        )


def on_the_sphere(points: Floats) -> Floats:
    """Return latitudes and longitudes as vectors of unit length."""
    (cos_lat, cos_lon), (sin_lat, sin_lon) = np.cos(points.T.copy()), np.sin(points.T.copy())
    return np.column_stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat])


def off_the_sphere(vectors: Floats) -> Floats:
    """Invert `on_the_sphere`, for vectors of any length."""
    x, y, z = vectors.T
    return np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])


def _north_and_east(places: Floats) -> Floats:
    north = on_the_sphere(places + np.array([math.pi / 2, 0.0]))
    return np.stack([north, np.cross(north, on_the_sphere(places))], axis=1)


def moves_between(starts: Floats, ends: Floats) -> Floats:
    """Return each great circle's length, north and east in the plane that touches its start."""
    along = np.einsum("kad,kd->ka", _north_and_east(starts), ends := on_the_sphere(ends))
    cosines = np.einsum("kd,kd->k", on_the_sphere(starts), ends)
    angles, bearings = np.arctan2(np.hypot(*along.T), cosines), np.arctan2(*along.T[::-1])
    return angles[:, None] * np.column_stack([np.cos(bearings), np.sin(bearings)])


def moved_by(starts: Floats, moves: Floats) -> Floats:
    """Return the ends that `moves_between` would take to give these moves."""
    angles = np.hypot(*moves.T)[:, None]
    ahead = np.einsum("ka,kad->kd", moves, _north_and_east(starts)) * np.sinc(angles / math.pi)
    return off_the_sphere(np.cos(angles) * on_the_sphere(starts) + ahead)


def wrapped(points: Floats, periods: Floats) -> Floats:
    """Return the same places from ``-period / 2`` up to, but without, ``period / 2``."""
    rest, shift = np.fmod(points, periods), np.where(np.isfinite(periods), periods, 0.0)
    return rest + shift * ((rest < -periods / 2) * 1.0 - (rest >= periods / 2))


def periodic_distances(x: Floats, y: Floats, periods: Floats) -> Floats:
    """Return all distances between `wrapped` points."""
    # The unit keeps squares in range, and changes no digit.
    unit = power_of_two(min(float(periods.min()), max(abs(x).max(), abs(y).max()) or 1.0))
    out = np.zeros((len(x), len(y)))
    _fill(np.divide(x, unit, order="C"), np.divide(y.T, unit, order="C"), periods / unit, unit, out)
    return out


@kernel
def _fill(x: Floats, y_axes: Floats, periods: Floats, unit: float, out: Floats) -> None:
    for i in range(len(x)):
        row = out[i]
        for d in range(len(periods)):
            own, period, others = x[i, d], periods[d], y_axes[d]
            for j in range(len(row)):
                gap = abs(own - others[j])
                row[j] += min(gap, period - gap) ** 2
        for j in range(len(row)):
            row[j] = math.sqrt(row[j]) * unit
