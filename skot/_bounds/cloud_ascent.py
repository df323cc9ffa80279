"""Dual ascent between small Euclidean clouds, whose costs it makes in single precision."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import float32 as single

from skot._bounds.ascent import (
    FAR,
    MOST_COORDINATE,
    MOST_POINTS,
    ROWS,
    Ascent,
    ascend,
    fill_costs,
    lowered_norms,
    new_ascent,
    padded_height,
    partner_bound,
)
from skot._bounds.best_first import AscentBounds
from skot._core.arrays import Floats, Ints, Singles
from skot._core.jit import plain, summing_helper
from skot._core.lanes import SINGLE_WIDTH, aligned_singles
from skot._core.measures import Measures, row_reduce
from skot._core.units import power_of_two
from skot._geometry import PointGeometry
from skot._metrics.emd import EMD

_FLOATS_AT_ONCE = 2**18


class Panels(NamedTuple):
    """Clouds in blocks of sixteen points: their coordinates, squared norms and masses."""

    first: Ints  # each cloud's first block, and the end
    blocks: Singles
    means: Floats  # which were taken out, if the cost is squared


class CloudAscent(AscentBounds):
    """For Euclidean costs and their squares."""

    shortfall = 1.02

    def __init__(self, exact: EMD, train: Measures) -> None:
        super().__init__(exact, train)
        geometry = exact.geometry
        assert isinstance(geometry, PointGeometry)
        self.geometry, self.squared = geometry, geometry.power == 2
        # The rows are read in parts, since copies of all would take several times their memory.
        n_parts = min(len(train), 1 + len(train.bins) * geometry.points.shape[1] // _FLOATS_AT_ONCE)
        parts = np.array_split(np.arange(len(train)), n_parts)
        sample = geometry.coordinates(train, train.bins[::n_parts])
        self.origin = sample.mean(axis=0)
        reach = max(abs(self._offsets(train.take(rows))).max(initial=0) for rows in parts)
        self._length = power_of_two(float(reach))
        self.unit = self._length**geometry.power
        first, dim = np.append(0, (-(-train.sizes // SINGLE_WIDTH)).cumsum()), len(self.origin)
        blocks = aligned_singles(int(first[-1]), dim + 2, SINGLE_WIDTH)
        self._widest = int(np.diff(first).max())
        self._panels = Panels(first, blocks, np.empty((len(train), dim)))
        for rows in parts:
            features, self._panels.means[rows] = self._features(part := train.take(rows))
            starts = first[rows] * SINGLE_WIDTH - part.indptr[:-1]
            slots = np.arange(len(features)) + np.repeat(starts, part.sizes)
            # Heavy, remote points come first, since they raise a `partner_bound` soonest.
            owners = np.repeat(rows, part.sizes)
            order = np.lexsort((-features[:, -1] * features[:, -2], owners))
            blocks[slots // SINGLE_WIDTH, :, slots % SINGLE_WIDTH] = features[order]

    def _offsets(self, rows: Measures) -> Floats:
        return self.geometry.coordinates(rows, rows.bins) - self.origin

    def _features(self, rows: Measures) -> tuple[Floats, Floats]:
        """Return each point's coordinates, squared norm and mass, and each cloud's mean."""
        points = self._offsets(rows) / self._length
        # Under a squared cost, moving the means costs the same in every plan.
        means = row_reduce(np.add, points * rows.weights[:, None], rows.indptr) * self.squared
        points -= np.repeat(means, rows.sizes, axis=0)
        return np.column_stack([points, lowered_norms(points), rows.weights]), means

    def for_queries(self, X: Measures, queries: Ints) -> Iterator[tuple[slice, _CloudBounds]]:
        rows = X.take(queries)
        with np.errstate(over="ignore", invalid="ignore"):
            features, means = self._features(rows)
        reach = row_reduce(np.maximum, abs(features[:, :-2]).max(axis=1), rows.indptr)
        sizes = rows.sizes * ((rows.sizes <= MOST_POINTS) & (reach < MOST_COORDINATE))
        height = padded_height(int(sizes.max()))
        x = np.empty((height, features.shape[1] - 1), single)
        pair = new_ascent(height, self._widest)
        yield (
            slice(0, None),
            _CloudBounds(rows.indptr, sizes, features, means, self._panels, self.squared, x, pair),
        )


class _CloudBounds(NamedTuple):
    """The bounds of some queries, for `skot._bounds.best_first`."""

    starts: Ints
    sizes: Ints  # 0 for a query that is too large or too far for single precision
    features: Floats
    means: Floats
    train: Panels
    squared: bool
    x: Singles  # the query, as `fill_costs` takes it
    pair: Ascent

    def begin(self, q: int, lower: Floats) -> None:
        features, m, x, a = self.features[self.starts[q] :], self.sizes[q], self.x, self.pair.a
        dim = x.shape[1] - 1
        for i in range(len(a)):
            a[i] = features[i, dim + 1] if i < m else 0.0
        for i in range(len(x)):
            for d in range(dim):
                x[i, d] = -2 * features[i, d] if i < m else 0.0
            x[i, dim] = features[i, dim] if i < m else FAR
        for row in range(len(lower) if m else 0):
            bound = _between_means(self.means[q], self.train.means[row])
            lower[row] = bound if bound > lower[row] else lower[row]

    def raise_bound(self, q: int, row: int, goal: float) -> tuple[float, bool]:
        s, train, height = self.pair, self.train, -(-self.sizes[q] // ROWS) * ROWS
        if not height:
            return 0.0, True
        blocks = train.blocks[train.first[row] : train.first[row + 1]]
        floor = _between_means(self.means[q], train.means[row])
        if goal < math.inf:
            bound = floor + partner_bound(self.x[:height], blocks, self.squared, goal - floor)
            if bound > goal:
                return bound, False
        steps = plain(SINGLE_WIDTH), s.cost.shape[1] * SINGLE_WIDTH
        fill_costs(self.x[:height], blocks, self.squared, single(FAR), steps, s.flat_cost)
        for i in range(len(s.f)):
            s.f[i] = 0.0
        return ascend(height, blocks, s, goal, floor, 2.0), True


@summing_helper
def _between_means(x: Floats, y: Floats) -> float:
    """Return their squared distance, less what rounding may have added."""
    squares = -1e-12
    for d in range(len(x)):
        squares += (x[d] - y[d]) ** 2 - 1e-12 * x[d] ** 2
    return squares
