"""Geometries given by coordinates: lines, grids, embeddings and clouds."""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np

from skot._core.arrays import Floats, Indices
from skot._core.measures import Measures
from skot._geometry.base import (
    MOST_ARCS,
    MOST_BINS_IN_MATRIX,
    Geometry,
    spread_ranks,
)
from skot._geometry.ground import Cost, GroundCost, raise_to, safe_unit
from skot._geometry.kernels import StreamedKernel
from skot._geometry.large.costs import MOST_CELL_DIMENSIONS, PointCosts
from skot._geometry.large.norms import Norm

_COORDINATES_AT_ONCE = 2**17
_MOST_SCAN_STEPS = 2**31
_MOST_STEPS_IN_A_PASS = 2**40  # half a minute, and a solve takes ten or twenty


def _corners(points: Floats) -> Floats:
    if points.shape[1] <= MOST_CELL_DIMENSIONS:  # NumPy is slow to reduce such short rows
        points = np.asfortranarray(points)
    return np.array([points.min(axis=0), points.max(axis=0)])


class PointGeometry(Geometry):
    """Bins at ``points``. With many bins, costs are made only between those in use.

    ``shape`` is set if the points are a unit grid's, in C order.
    """

    def __init__(
        self,
        points: Floats,
        cost: Cost,
        p: float,
        shape: tuple[int, ...] | None = None,
    ) -> None:
        self.points, self.p, self.shape, self.n_bins = points, p, shape, len(points)
        self.ground, self.most_arcs = GroundCost(cost, points), MOST_ARCS
        self.steps_per_cost = points.shape[1]
        self._corners, self.is_euclidean = _corners(points), self.ground.is_euclidean
        ends = self._corners if self.ground.degree else points[:8]
        embedded = self.ground.embed(ends)
        size = float(self.ground.between(embedded, embedded).max())
        self._cost_unit = safe_unit(size, p)
        with np.errstate(over="ignore"):
            self.unit = self._cost_unit * np.float64(self.ground.length_unit) ** self.ground.degree
        if self.unit == math.inf:
            raise ValueError("The cost between these points overflows to infinity. Rescale them.")

    @property
    def power(self) -> float:
        """The power to which costs raise a norm; 0 if they do not."""
        return self.p * self.ground.degree

    @property
    def is_convex_line(self) -> bool:
        """Whether the optimal plan is the one that keeps the points in order."""
        return self.points.shape[1] == 1 and self.power >= 1

    @property
    def circumference(self) -> float | None:
        """The period in the unit of costs, if the points lie on a circle under a convex cost."""
        periods = self.ground.periods
        is_circle = periods is not None and len(periods) == 1 and periods[0] < math.inf
        return (
            float(periods[0] / self._cost_unit)
            if periods is not None and is_circle and self.p >= 1
            else None
        )

    def coordinates(self, measures: Measures, bins: Indices) -> Floats:
        """Return where bins are, in a unit that makes a norm to the `power` the cost."""
        points = self.ground.embed(self.places(measures, bins))
        return (
            points
            if self._cost_unit == 1.0
            else points / self._cost_unit ** (1 / self.ground.distance_degree)
        )

    def costs(self, x: Floats, y: Floats) -> Floats:
        """Return the costs between two arrays of the user's points."""
        x, y = self.ground.embed(x), self.ground.embed(y)
        return self.powered(self.ground.between(x, y, self.squares_are_costs))

    @property
    def squares_are_costs(self) -> bool:
        """Whether squared distances need no root and no power."""
        return self.ground.name == "euclidean" and self.p == 2 and self._cost_unit == 1.0

    @property
    def is_plain(self) -> bool:
        """Whether costs are Euclidean distances or their squares, in the points' own unit."""
        is_raised_once = self.p == 1 or self.squares_are_costs
        return (
            self.is_euclidean
            and is_raised_once
            and self._cost_unit == self.ground.length_unit == 1.0
        )

    def powered(self, cost: Floats) -> Floats:
        """Finish the ground's costs, which are squared already if `squares_are_costs`."""
        if self.squares_are_costs:
            return cost
        return raise_to(cost if self._cost_unit == 1.0 else cost / self._cost_unit, self.p)

    @cached_property
    def matrix(self) -> Floats | None:
        return self.costs(self.points, self.points) if self.n_bins <= MOST_BINS_IN_MATRIX else None

    @cached_property
    def typical_costs(self) -> Floats:
        if self.n_bins <= MOST_BINS_IN_MATRIX:
            return self.costs(self.points, self.points) if self.matrix is None else self.matrix
        # Ranks ignore the points' order, unit and origin.
        ranks = spread_ranks(self.n_bins)
        tie_break = self.points @ np.cos(np.arange(self.points.shape[1], dtype=self.points.dtype))
        sample = self.points[np.lexsort([tie_break, *self.points[:, 2::-1].T])[ranks]]
        return self.costs(sample, sample)

    def _box_cost(self, points: Floats) -> float:
        """Return the cost across the points' bounding box, which no norm between them exceeds."""
        corners = _corners(points)
        return float(self.costs(corners, corners).max())

    @cached_property
    def largest_cost(self) -> float:
        if self.matrix is not None:
            return float(self.matrix.max())
        if self.ground.degree and (self.shape or self.points.shape[1] == 1):
            return self._box_cost(self.points)
        if self.ground.degree or self.ground.is_angular:
            largest = self.ground.largest_between(self.ground.embed(self.points))
            return float((largest / self._cost_unit) ** self.p)
        if self.n_bins**2 * self.points.shape[1] > _MOST_SCAN_STEPS:
            raise ValueError(
                "An all-zero row lies at the largest cost, which would take too long to find for "
                f"this cost among {self.n_bins:,} points. Drop such rows, or use a norm or "
                "'cosine'."
            )
        return max(float(cost.max()) for cost in self.costs_to(np.arange(self.n_bins)))

    def cost_ceiling(self, X: Measures) -> float:
        if self.matrix is not None:
            return self.largest_cost
        if self.ground.degree:
            others = self.points[:1] if X.points is None else _corners(X.points)
            return self._box_cost(np.vstack([self._corners, others]))
        most = 2.0 if self.ground.is_angular else math.inf
        if self.ground.periods is not None:
            most = (
                math.pi if self.ground.name == "haversine" else math.hypot(*self.ground.periods) / 2
            )
        return float((most / self._cost_unit) ** self.p)

    @property
    def may_forbid_routes(self) -> bool:
        return self.ground.name is None

    @cached_property
    def is_symmetric(self) -> bool:
        if self.ground.name is not None:
            return True
        return self.matrix is not None and np.array_equal(self.matrix, self.matrix.T)

    @cached_property
    def has_zero_diagonal(self) -> bool:
        if self.ground.has_zero_diagonal:
            return True
        return self.matrix is not None and not self.matrix.diagonal().any()

    @property
    def is_metric(self) -> bool:
        return 0 < self.p * self.ground.distance_degree <= 1

    @property
    def has_positive_kernel(self) -> bool:
        if self.ground.is_euclidean:
            return self.power <= 2
        return self.ground.name in ("cityblock", "cosine", "correlation") and self.p <= 1

    @property
    def axis_costs(self) -> list[Floats] | None:
        separable = (
            self.power == 2
            if self.ground.is_euclidean
            else (self.ground.name, self.p) == ("cityblock", 1)
        )
        sides = [side for side in self.shape or () if side > 1]
        if not separable or len(sides) < 2:
            return None
        return [
            abs(np.subtract.outer(*[np.arange(side, dtype=float)] * 2)) ** self.power
            for side in sides
        ]

    def places(self, measures: Measures, bins: Indices) -> Floats:
        """Return the user's points at some bins."""
        return (self.points if measures.points is None else measures.points)[bins]

    def streamed_kernel(
        self, X: Measures, rows: Indices, Y: Measures, cols: Indices, reg: float
    ) -> StreamedKernel:
        """Return the kernel between some bins of ``X`` and of ``Y``, without their costs."""
        if self.ground.is_euclidean and self.power == 2:
            x, y = self.coordinates(X, rows), self.coordinates(Y, cols)
            return StreamedKernel(x, y, partial(self.ground.between, squared=True), True, reg)
        return StreamedKernel(self.places(X, rows), self.places(Y, cols), self.costs, False, reg)

    @property
    def norm(self) -> Norm | None:
        """The cost between `coordinates`, if it is a power of one that `PointCosts` knows."""
        known = self.ground.is_euclidean or self.ground.name == "cityblock"
        return Norm.to_power(self.ground.is_euclidean, self.power) if known else None

    def point_costs(self, X: Measures, rows: Indices, Y: Measures, cols: Indices) -> PointCosts:
        """Return the costs between some bins of ``X`` and of ``Y``, without their matrix."""
        assert self.norm is not None
        (m, n), dim = map(len, (rows, cols)), self.points.shape[1]
        if dim > MOST_CELL_DIMENSIONS and m * n * dim > _MOST_STEPS_IN_A_PASS:
            raise ValueError(
                f"Exact transport between {m:,} and {n:,} points in {dim} dimensions is past the "
                f"limit of {_MOST_STEPS_IN_A_PASS:.1e} for the product of the three. Use fewer "
                f"points, at most {MOST_CELL_DIMENSIONS} dimensions, or metric='sliced'."
            )
        # This refuses points whose costs overflow.
        self._box_cost(np.vstack([_corners(self.places(X, rows)), _corners(self.places(Y, cols))]))
        return PointCosts(self.norm, self.coordinates(X, rows), self.coordinates(Y, cols))

    def costs_between(self, rows: Any, columns: Any) -> Floats:
        if self.matrix is not None:
            return super().costs_between(rows, columns)
        return self.costs(self.points[rows], self.points[columns])

    def block_costs(
        self, X: Measures, rows: Indices, Y: Measures, cols: Indices, backwards: bool
    ) -> Floats:
        cost = np.empty((m := len(rows), n := len(cols)))
        step = 1 + _COORDINATES_AT_ONCE // self.points.shape[1]
        for j in range(0, n, step):
            y = self.places(Y, cols[j : j + step])
            height = min(step, 1 + _COORDINATES_AT_ONCE // len(y))
            for i in range(0, m, height):
                x = self.places(X, rows[i : i + height])
                turned = backwards and not self.is_symmetric
                cost[i : i + height, j : j + step] = (
                    self.costs(y, x).T if turned else self.costs(x, y)
                )
        return cost


def require_euclidean(geometry: Geometry, metric: str) -> PointGeometry:
    """Refuse a geometry on which a metric of Euclidean space has no meaning."""
    if not (isinstance(geometry, PointGeometry) and geometry.ground.is_euclidean):
        raise ValueError(
            f"metric={metric!r} needs a support, with cost='euclidean' or 'sqeuclidean'."
        )
    return geometry
