"""The cost between two points, and its power."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from skot._core.arrays import Floats, check_non_negative
from skot._core.units import LEAST_COST, power_of_two
from skot._geometry.euclidean import euclidean_distances

# Each of these costs is a norm of the points' difference, raised to this degree.
_DEGREES = {"euclidean": 1, "sqeuclidean": 2, "cityblock": 1, "chebyshev": 1}
_SYNONYMS = {
    "l1": "cityblock",
    "manhattan": "cityblock",
    "l2": "euclidean",
    "minkowski": "euclidean",
}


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

    def __init__(self, cost: str | Callable[..., float], points: Floats) -> None:
        self.name = _SYNONYMS.get(cost.lower(), cost.lower()) if isinstance(cost, str) else None
        self.degree = _DEGREES.get(self.name or "", 0)
        self._cost = self.name or cost
        self._options = _fixed_options(self.name, points)
        half_extent = float((points.max(axis=0) / 2 - points.min(axis=0) / 2).max())
        self.length_unit = safe_unit(half_extent, 2.0) if self.degree else 1.0
        self.check(points)

    @property
    def is_euclidean(self) -> bool:
        """Whether the cost is a power of the Euclidean distance."""
        return self.name in ("euclidean", "sqeuclidean")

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

    def embed(self, points: Floats) -> Floats:
        """Return the points as `between` takes them."""
        points = np.asarray(points, np.float64)
        if self.name == "correlation":
            points = points - points.mean(axis=1, keepdims=True)
        if self.name in ("cosine", "correlation"):
            with np.errstate(invalid="ignore"):
                points = points / abs(points).max(axis=1, keepdims=True)
            return points / np.sqrt(np.square(points).sum(axis=1, keepdims=True))
        return points if self.length_unit == 1.0 else points / self.length_unit

    def between(self, x: Floats, y: Floats, squared: bool = False) -> Floats:
        """Return costs between embedded points, or squared Euclidean distances."""
        if self.is_euclidean:
            cost = euclidean_distances(x, y, squared or self.degree == 2)
        elif self.name in ("cosine", "correlation"):
            # On unit vectors this form is exactly 0 from a point to itself.
            cost = euclidean_distances(x, y, True) / 2
        else:
            try:
                cost = cdist(x, y, self._cost, **self._options)
            except ValueError as error:
                raise ValueError(f"cost={self._cost!r} cannot be used: {error}") from error
        check_non_negative(cost, "The cost")
        return cost


def _fixed_options(name: str | None, points: Floats) -> dict[str, Any]:
    """Fix what ``cdist`` would otherwise estimate anew from each batch."""
    if name == "seuclidean":
        return {"V": points.var(axis=0, ddof=1, dtype=np.float64)}
    if name == "mahalanobis":
        return {"VI": np.linalg.pinv(np.atleast_2d(np.cov(points.T)))}
    return {}
