"""Queries' costs to the training rows' bins, in single precision and never too high."""

from collections.abc import Iterator

import numpy as np
from numpy import float32 as single

from skot._bounds.ascent import MOST_COORDINATE, lowered_norms
from skot._bounds.bin_ascent import MOST_PRICE, SLACK, QueryCosts, raise_by_ascent
from skot._core.arrays import Floats, Indices, Ints, Singles
from skot._core.blocks import Side
from skot._core.interrupts import check_stop
from skot._core.jit import kernel
from skot._core.lanes import SINGLE_WIDTH, fma, load, smallest, splat, sqrt, store, total
from skot._core.measures import Measures
from skot._core.units import power_of_two
from skot._geometry import PointGeometry
from skot._geometry.base import select
from skot._metrics.emd import EMD

_ARCS_AT_ONCE = 2**20
_BLOCK_BINS = 2048  # whose points are held in double precision at once
_MOST_COST = 1e20
_SHRINK = 1 - 2.0**-20  # more than rounding adds to a cost
_LEAST_COST = 1e-30  # is taken off, since a cost near underflow may round up by more


class BinAscent:
    """Ascends on costs in units of ``unit``, between queries and the bins that ``train`` uses."""

    def __init__(self, exact: EMD, train: Measures) -> None:
        self.geometry = geometry = exact.geometry
        self.bins, self.train = np.arange(geometry.n_bins, dtype=np.uint32), train.side
        self._matrix = self._points = None
        if geometry.matrix is None:
            self.bins, self.train = select(train, np.arange(len(train)))
        self.unit = power_of_two(min(geometry.mean_cost, 2 * exact.loss_cost) or 1.0)
        # Between equal totals, partial transport is transport at a capped cost.
        self._cap = min(2 * exact.loss_cost / self.unit, _MOST_COST) * _SHRINK
        if geometry.matrix is not None:
            self._matrix = self._lowered(geometry.matrix.T)
        elif (
            isinstance(geometry, PointGeometry)
            and geometry.ground.is_euclidean
            and geometry.power in (1, 2)
        ):
            blocks = np.array_split(self.bins, 1 + len(self.bins) // _BLOCK_BINS)
            self._origin = geometry.coordinates(train, self.bins[:: len(blocks)]).mean(axis=0)
            self._length = self.unit ** (1 / geometry.power)
            parts = (self._centred(geometry.coordinates(train, block)) for block in blocks)
            self._points = tuple(map(np.concatenate, zip(*parts, strict=True)))

    def _lowered(self, cost: Floats) -> Singles:
        return (np.minimum(cost * (_SHRINK / self.unit), self._cap) - _LEAST_COST).astype(
            single, order="C"
        )

    def _centred(self, points: Floats) -> tuple[Singles, Singles]:
        """Return points in the costs' unit, and their squared norms."""
        points = points - self._origin
        points /= self._length
        if not max(points.max(), -points.min()) < MOST_COORDINATE:
            points = points.clip(-MOST_COORDINATE, MOST_COORDINATE)  # moves no two points apart
        return points.astype(single), lowered_norms(points).astype(single)

    def _costs(self, X: Measures, bins: Indices) -> Singles:
        geometry = self.geometry
        if self._matrix is not None:
            return self._matrix.take(bins, axis=1)
        assert isinstance(geometry, PointGeometry)
        if self._points is None:
            return self._lowered(
                geometry.costs(geometry.points[bins], geometry.points[self.bins]).T
            )
        (x, x_norms), (y, y_norms) = self._points, self._centred(geometry.coordinates(X, bins))
        cost = x @ y.T
        _finish_distances(cost, x_norms, y_norms, geometry.power == 2, self._cap)
        return cost

    def over(self, X: Measures, queries: Ints) -> Iterator[tuple[slice, QueryCosts]]:
        """Yield costs for a few of the queries at a time."""
        widths = -(-X.sizes[queries] // SINGLE_WIDTH) * SINGLE_WIDTH
        step = max(1, _ARCS_AT_ONCE // (len(self.bins) * int(widths.max())))
        for start in range(0, len(queries), step):
            check_stop()
            some = slice(start, start + step)
            own, first = queries[some], np.append(0, widths[some].cumsum())
            # Padding repeats a query's last bin, without its mass.
            entries = np.arange(first[-1]) + np.repeat(X.indptr[own] - first[:-1], widths[some])
            last = np.repeat(X.indptr[own + 1] - 1, widths[some])
            bins, is_real = X.bins[np.minimum(entries, last)], entries <= last
            twin = self.bins.searchsorted(bins)
            cancels = (
                is_real & (self.bins.take(twin, mode="clip") == bins) & self.geometry.is_metric
            )
            twin = np.where(cancels, twin, len(self.bins)).astype(np.uint32)
            mass = X.weights[np.minimum(entries, last)] * is_real
            yield some, QueryCosts(self._costs(X, bins), first, mass, mass.astype(single), twin)

    def raise_bounds(
        self, X: Measures, queries: Ints, lower: Floats, limits: Floats, k: int
    ) -> None:
        """Raise bounds by ascent, as `raise_by_ascent` says, in the geometry's unit."""
        has_potentials = (
            self._matrix is not None
        )  # then the bounds are already above nearest partners'
        lower /= self.unit
        for some, costs in self.over(X, queries):
            if not has_potentials:
                _nearest_partners(costs, self.train, np.empty(len(self.bins), single), lower[some])
            raise_by_ascent(
                costs, self.train, lower[some], limits[some] / self.unit, k, has_potentials
            )
        lower *= self.unit


@kernel
def _finish_distances(
    products: Singles, x_norms: Singles, y_norms: Singles, squared: bool, cap: float
) -> None:
    for i in range(len(products)):
        for j in range(0, len(y_norms), SINGLE_WIDTH):
            cost = fma(
                load(products, (i, j)), splat(single(-2)), load(y_norms, j) + splat(x_norms[i])
            )
            cost = max(cost, splat(single(0)))
            cost = (cost if squared else sqrt(cost)) * splat(single(_SHRINK))
            store(products, (i, j), min(cost, splat(single(cap))))


@kernel
def _nearest_partners(costs: QueryCosts, train: Side, nearest: Singles, lower: Floats) -> None:
    """Raise bounds as if either side's mass could all go to its nearest partner."""
    for q in range(len(lower)):
        first, last = costs.first[q], costs.first[q + 1]
        for b in range(len(nearest)):
            least = load(costs.cost, (b, first))
            for j in range(first + SINGLE_WIDTH, last, SINGLE_WIDTH):
                least = min(load(costs.cost, (b, j)), least)
            nearest[b] = min(smallest(least), MOST_PRICE)
        for row in range(lower.shape[1]):
            entries = range(np.uint64(train.indptr[row]), np.uint64(train.indptr[row + 1]))
            there = 0.0
            back = 0.0
            for t in entries:
                there += train.weights[t] * nearest[train.bins[t]]
            for j in range(first, last, SINGLE_WIDTH):
                least = splat(single(MOST_PRICE))
                for t in entries:
                    least = min(load(costs.cost, (train.bins[t], j)), least)
                back += total(least * load(costs.single_mass, j))
            bound = max(there, back) * _SHRINK - SLACK
            lower[q, row] = bound if bound > lower[q, row] else lower[q, row]
