"""The cost between two points, and its power."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import distance

from skot._core.arrays import Floats, check_non_negative
from skot._core.units import LEAST_COST, power_of_two
from skot._geometry.curved import (
    check_radians,
    on_the_sphere,
    periodic_distances,
    periods_of,
    wrapped,
)
from skot._geometry.euclidean import euclidean_distances

# Each of these costs is a norm of the points' difference, raised to this degree.
_DEGREES = {"euclidean": 1, "sqeuclidean": 2, "cityblock": 1, "chebyshev": 1}
_SCAN_ARCS, _MOST_SCAN_STEPS = 2**22, 2**35  # the second takes a few seconds
_SPELLINGS = {
    "chebyshev": ("chebychev", "cheby", "cheb", "ch"),
    "cityblock": ("l1", "manhattan", "cblock", "cb", "c"),
    "correlation": ("co",),
    "cosine": ("cos",),
    "euclidean": ("l2", "euclid", "eu", "e", "minkowski", "mi", "m", "pnorm"),
    "hamming": ("matching", "hamm", "ha", "h"),
    "jaccard": ("jacc", "ja", "j"),
    "jensenshannon": ("js",),
    "mahalanobis": ("mahal", "mah"),
    "seuclidean": ("se", "s"),
    "sqeuclidean": ("sqe", "sqeuclid"),
}
_FULL_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
#: A name, a function of two points, or ``{"period": ...}``.
Cost = str | Callable[..., float] | dict[str, Any]
#: Costs that ``cdist`` would scale by whichever points it is given.
FITTED_COSTS = ("seuclidean", "mahalanobis")


def cost_name(cost: Cost) -> str | None:
    """Return the full name of one of SciPy's costs, however it is given; else None."""
    if isinstance(cost, dict):
        return "periodic"
    if isinstance(cost, str):
        name = cost.lower().removeprefix("test_")  # SciPy's prefix for its slower versions
    elif getattr(distance, getattr(cost, "__name__", ""), None) is cost:
        name = cost.__name__
    else:
        return None
    return _FULL_NAMES.get(name, name)


def safe_unit(size: float, p: float) -> float:
    """Return a unit that keeps ``size**p`` in range, with room for smaller costs; mostly 1."""
    exponent, p = math.frexp(size)[1], max(p, 1.0)
    if exponent * p > 900:
        return math.ldexp(1.0, exponent - int(900 / p))
    return power_of_two(size) if exponent * p < -200 else 1.0


def check_powers(powered: Floats, p: float, is_positive: Any = None) -> Floats:
    """Refuse powers that overflowed, or that underflowed where their base ``is_positive``.

    Up to ``p = 2`` only a cost below 1e-140 of the largest underflows, and zero will do.
    """
    lost = (
        p > 2
        and ((powered < LEAST_COST) & (powered > 0 if is_positive is None else is_positive)).any()
    )
    if lost or not powered.max(initial=0) < math.inf:
        raise ValueError(
            f"p={p:g} is too large for these costs: cost**p leaves the range of floats."
        )
    return powered


def raise_to(cost: Floats, p: float) -> Floats:
    """Return ``cost**p``, unless that would turn a cost into infinity or zero."""
    if p == 1.0:
        return cost
    with np.errstate(over="ignore"):
        return check_powers(cost**p, p, p > 2 and cost > 0)


class GroundCost:
    """A cost named as for SciPy's ``cdist``, or a callable, fitted to the points' scale.

    ``degree`` is 0 unless the cost is a power of a norm.
    """

    def __init__(self, cost: Cost, points: Floats) -> None:
        self.name = cost_name(cost)
        self.degree = _DEGREES.get(self.name or "", 0)
        # ``cdist`` treats a function by its ``__name__``, which a partial does not have.
        self._cost = partial(cost) if self.name is None and callable(cost) else self.name
        #: For each axis, if any wraps round. An open one has an infinite period.
        self.periods = periods_of(self.name, cost, points.shape[1])
        self._options = _fixed_options(self.name, points)
        half_extent = float((points.max(axis=0) / 2 - points.min(axis=0) / 2).max())
        self.length_unit = safe_unit(half_extent, 2.0) if self.degree else 1.0
        self.check(points)

    @property
    def is_euclidean(self) -> bool:
        """Whether the cost is a power of the Euclidean distance."""
        return self.name in ("euclidean", "sqeuclidean")

    @property
    def is_angular(self) -> bool:
        """Whether the cost is half the squared distance between points of unit length."""
        return self.name in ("cosine", "correlation")

    @property
    def distance_degree(self) -> int:
        """The power to which the cost raises a distance, flat or curved; 0 if it does not."""
        return self.degree if self.periods is None else 1

    @property
    def has_zero_diagonal(self) -> bool:
        """Whether every point is known to be at cost 0 from itself."""
        return self.name not in (None, "russellrao")

    def check(self, points: Floats) -> None:
        """Refuse points on which the cost is not defined."""
        if self.name == "cosine" and not (filled := points.any(axis=1)).all():
            raise ValueError(
                f"The cosine cost is not defined for a zero vector, and point {filled.argmin()} "
                "is one. Remove it, or use cost='euclidean'."
            )
        if self.name == "haversine":
            check_radians(points)

    def embed(self, points: Floats) -> Floats:
        """Return the points as `between` takes them."""
        points = np.asarray(points, np.float64)
        if self.periods is not None:
            return (
                on_the_sphere(points) if self.name == "haversine" else wrapped(points, self.periods)
            )
        if self.name == "correlation":
            points = points - points.mean(axis=1, keepdims=True)
        if self.is_angular:
            with np.errstate(invalid="ignore"):
                points = points / abs(points).max(axis=1, keepdims=True)
            return points / np.sqrt(np.square(points).sum(axis=1, keepdims=True))
        return points if self.length_unit == 1.0 else points / self.length_unit

    def between(self, x: Floats, y: Floats, squared: bool = False) -> Floats:
        """Return costs between embedded points, or squared Euclidean distances."""
        if self.is_euclidean:
            cost = euclidean_distances(x, y, squared or self.degree == 2)
        elif self.is_angular:
            # On unit vectors this form is exactly 0 from a point to itself.
            cost = euclidean_distances(x, y, True) / 2
        elif self.name == "haversine":
            cost = 2 * np.arcsin(np.minimum(euclidean_distances(x, y, False) / 2, 1.0))
        elif self.periods is not None:
            cost = periodic_distances(x, y, self.periods)
        else:
            try:
                cost = distance.cdist(x, y, self._cost, **self._options)
            except ValueError as error:
                raise ValueError(f"cost={self._cost!r} cannot be used: {error}") from error
        check_non_negative(cost, "The cost")
        return cost

    def largest_between(self, points: Floats) -> float:
        """Return the largest cost among embedded points, for a norm or an angle.

        Two points are no farther apart than their radii together, which rules out most pairs
        in few dimensions. If too many remain, that sum stands in for them.
        """
        factor, degree = (0.5, 2) if self.is_angular else (1.0, self.degree)
        radii = (self.between(points, points.mean(axis=0)[None])[:, 0] / factor) ** (1 / degree)
        order = np.argsort(-radii)
        points, radii, best, steps = points[order], radii[order], 0.0, 0
        height = max(1, _SCAN_ARCS // len(points))
        for first in range(0, len(points), height):
            last = np.count_nonzero(radii + radii[first] > (best / factor) ** (1 / degree))
            if last <= first:
                break
            if (steps := steps + height * (last - first) * points.shape[1]) > _MOST_SCAN_STEPS:
                ceiling = float(factor * (2 * radii[first]) ** degree)
                return min(ceiling, 2.0) if self.is_angular else ceiling
            best = max(
                best, float(self.between(points[first:last], points[first : first + height]).max())
            )
        return best


def _fixed_options(name: str | None, points: Floats) -> dict[str, Any]:
    """Fix what ``cdist`` would otherwise estimate anew from each batch."""
    if name == "seuclidean":
        return {"V": points.var(axis=0, ddof=1, dtype=np.float64)}
    if name == "mahalanobis":
        return {"VI": np.linalg.pinv(np.atleast_2d(np.cov(points.T)))}
    return {}
