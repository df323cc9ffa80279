"""What the ascent between rows on shared bins needs, in single precision and never too high."""

from collections.abc import Iterator

import numpy as np
from numpy import float32 as single

from skot._bounds.ascent import MOST_COORDINATE, SHRINK, lowered_norms, padded_height
from skot._bounds.best_first import AscentBounds
from skot._bounds.bin_ascent import BinBounds, Costs, Potentials, new_potentials, new_state
from skot._core.arrays import Floats, Indices, Ints, Singles
from skot._core.blocks import Side
from skot._core.measures import Measures
from skot._core.units import power_of_two
from skot._geometry import PointGeometry
from skot._geometry.base import select
from skot._metrics.emd import EMD

_ARCS_AT_ONCE = 2**20
_BLOCK_BINS = 2048  # whose points are held in double precision at once
_MOST_COST = 1e20
_LEAST_COST = 1e-30  # is taken off, since a cost near underflow may round up by more
_NOTHING = np.empty((0, 0), single)


class BinAscent(AscentBounds):
    """Ascends on the costs between queries and the bins that the training rows use.

    ``potentials`` give the first bounds. Without them, each bin's nearest partner does.
    """

    shortfall = 1.02

    def __init__(
        self, exact: EMD, train: Measures, potentials: tuple[Floats, Floats] | None = None
    ) -> None:
        super().__init__(exact, train)
        self.geometry = geometry = exact.geometry
        self.bins, self._side = np.arange(geometry.n_bins, dtype=np.uint32), train.side
        if geometry.matrix is None:
            self.bins, self._side = select(train, np.arange(len(train)))
        self._twins = np.full(geometry.n_bins, len(self.bins), np.uint32)
        if geometry.is_metric:
            self._twins[self.bins] = np.arange(len(self.bins))
        self.unit = power_of_two(min(geometry.mean_cost, 2 * exact.loss_cost) or 1.0)
        self._potentials = Potentials(_NOTHING, _NOTHING)
        if potentials:
            f, g = (x / self.unit for x in potentials)
            self._potentials = new_potentials(f, g, train.side)
        # Between equal totals, partial transport is transport at a capped cost.
        self._cap = min(2 * exact.loss_cost / self.unit, _MOST_COST) * SHRINK
        self._matrix = self._points = _NOTHING
        if geometry.matrix is not None:
            self._matrix = self._lowered(geometry.matrix.T)
        elif (
            isinstance(geometry, PointGeometry)
            and geometry.is_euclidean
            and geometry.power in (1, 2)
        ):
            sample = self.bins[:: 1 + len(self.bins) // _BLOCK_BINS]
            self._origin = geometry.coordinates(train, sample).mean(axis=0)
            self._points = self._centred(train, self.bins, padded_height(len(self.bins)))
            self._points[:, :-1] *= -2

    def _lowered(self, cost: Floats) -> Singles:
        return (np.minimum(cost * (SHRINK / self.unit), self._cap) - _LEAST_COST).astype(
            single, order="C"
        )

    def _centred(self, rows: Measures, bins: Indices, height: int) -> Singles:
        """Return points in the costs' unit, each followed by its squared norm."""
        geometry = self.geometry
        assert isinstance(geometry, PointGeometry)
        out = np.zeros((height, geometry.points.shape[1] + 1), single)
        for first in range(0, len(bins), _BLOCK_BINS):
            points = geometry.coordinates(rows, bins[first : first + _BLOCK_BINS]) - self._origin
            points /= self.unit ** (1 / geometry.power)
            points.clip(-MOST_COORDINATE, MOST_COORDINATE, out=points)  # moves no two points apart
            part = out[first : first + len(points)]
            part[:, :-1], part[:, -1] = points, lowered_norms(points)
        return out

    def for_queries(self, X: Measures, queries: Ints) -> Iterator[tuple[slice, BinBounds]]:
        widest, n_bins = int(X.sizes[queries].max()), len(self.bins)
        state = new_state(
            self._side, n_bins, widest, self.train.widest, self._points.shape[1], self._potentials
        )
        is_squared = getattr(self.geometry, "power", 1) == 2

        def bounds(
            side: Side, rows: Ints, twins: Indices, matrix: Singles, points: Singles
        ) -> BinBounds:
            costs = Costs(matrix, self._points, points, is_squared, single(self._cap))
            return BinBounds(side, rows, twins, self._side, costs, self._potentials, state)

        if self._matrix.size:
            yield slice(0, None), bounds(X.side, queries, self._twins, self._matrix, _NOTHING)
            return
        step = len(queries) if self._points.size else max(1, _ARCS_AT_ONCE // (n_bins * widest))
        for first in range(0, len(queries), step):
            bins, side = select(X, queries[(some := slice(first, first + step))])
            if self._points.size:
                costs = _NOTHING, self._centred(X, bins, len(bins))
            else:
                costs = self._lowered(self.geometry.costs_between(bins, self.bins).T), _NOTHING
            yield some, bounds(side, np.arange(len(side.indptr) - 1), self._twins[bins], *costs)
