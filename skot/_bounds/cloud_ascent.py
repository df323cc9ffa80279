"""Dual ascent between small Euclidean clouds, whose costs it makes in single precision."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import float32 as single

from skot._bounds.ascent import (
    FAR,
    MOST_COORDINATE,
    MOST_POINTS,
    Ascent,
    ascend,
    guessed_limit,
    lowered_norms,
    new_ascent,
    remember,
)
from skot._bounds.duals import Frontier
from skot._core.arrays import Floats, Ints, Singles
from skot._core.interrupts import run_stoppably, stop_flag
from skot._core.jit import helper, kernel
from skot._core.lanes import SINGLE_WIDTH, aligned_singles, fma, load, splat, sqrt, store
from skot._core.measures import Measures, row_reduce
from skot._core.units import power_of_two
from skot._geometry import PointGeometry

_ROWS = 6  # of the query, worked on together; more would not fit in AVX2's registers
_FLOATS_AT_ONCE = 2**18
_SHORTFALL = 1.02  # a finished bound is usually within this of the cost


class Panels(NamedTuple):
    """Clouds in blocks of sixteen points: their coordinates, squared norms and masses."""

    first: Ints  # each cloud's first block, and the end
    blocks: Singles
    means: Floats  # which were taken out, if the cost is squared


class _Tile(NamedTuple):
    """Queries in CSR layout. Query ``t`` has the frontier's row ``slots[t]``."""

    indptr: Ints
    features: Floats
    means: Floats
    usable: Ints
    slots: Ints
    least: Floats  # the lowest bounds, in order; the last guesses at the search's limit
    stop: Ints


class AscentBound:
    """For Euclidean costs and their squares."""

    def __init__(self, geometry: PointGeometry, train: Measures) -> None:
        self.geometry, self.squared = geometry, geometry.power == 2
        # The rows are read in parts, since copies of all would take several times their memory.
        n_parts = min(len(train), 1 + len(train.bins) * geometry.points.shape[1] // _FLOATS_AT_ONCE)
        parts = np.array_split(np.arange(len(train)), n_parts)
        sample = geometry.coordinates(train, train.bins[::n_parts])
        self.origin = sample.mean(axis=0)
        reach = max(abs(self._offsets(train.take(rows))).max(initial=0) for rows in parts)
        self.unit = power_of_two(float(reach))
        first, dim = np.append(0, (-(-train.sizes // SINGLE_WIDTH)).cumsum()), len(self.origin)
        blocks = aligned_singles(int(first[-1]), dim + 2, SINGLE_WIDTH)
        self._widest = int(np.diff(first).max())
        self.train = Panels(first, blocks, np.empty((len(train), dim)))
        for rows in parts:
            features, self.train.means[rows] = self._features(part := train.take(rows))
            starts = first[rows] * SINGLE_WIDTH - part.indptr[:-1]
            slots = np.arange(len(features)) + np.repeat(starts, part.sizes)
            blocks[slots // SINGLE_WIDTH, :, slots % SINGLE_WIDTH] = features

    def _offsets(self, rows: Measures) -> Floats:
        return self.geometry.coordinates(rows, rows.bins) - self.origin

    def _features(self, rows: Measures) -> tuple[Floats, Floats]:
        """Return each point's coordinates, squared norm and mass, and each cloud's mean."""
        points = self._offsets(rows) / self.unit
        # Under a squared cost, moving the means costs the same in every plan.
        means = row_reduce(np.add, points * rows.weights[:, None], rows.indptr) * self.squared
        points -= np.repeat(means, rows.sizes, axis=0)
        return np.column_stack([points, lowered_norms(points), rows.weights]), means

    def raise_bounds(
        self,
        queries: Measures,
        some: Ints,
        frontier: Frontier,
        limits: Floats,
        k: int,
        margin: float,
    ) -> None:
        """Raise the bounds of ``some`` queries past their limits, or their likely ``k``-th costs.

        The bounds and the limits are for costs that may be ``margin`` below the exact ones.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            features, means = self._features(queries)
            unit = np.float64(self.unit) ** self.geometry.power
        reach = row_reduce(np.maximum, abs(features[:, :-2]).max(axis=1), queries.indptr)
        usable = np.flatnonzero((queries.sizes <= MOST_POINTS) & (reach < MOST_COORDINATE))
        height = -(-int(queries.sizes[usable].max(initial=1)) // _ROWS) * _ROWS
        tile = _Tile(queries.indptr, features, means, usable, some, np.empty(k), stop_flag())
        x, scratch = (
            np.empty((height, features.shape[1] - 1), single),
            new_ascent(height, self._widest),
        )
        work = partial(
            _raise_all, tile, self.train, self.squared, frontier, limits, margin, unit, x, scratch
        )
        run_stoppably(work, tile.stop, int(frontier.size[some].sum()) * height * self._widest * 200)


@helper
def _fill_costs(x: Singles, blocks: Singles, squared: bool, cost: Singles) -> None:
    dim = x.shape[1] - 1
    for block in range(len(blocks)):
        norms = load(blocks, (block, dim, 0))
        for i in range(0, len(x), _ROWS):
            c0, c1 = norms + splat(x[i, dim]), norms + splat(x[i + 1, dim])
            c2, c3 = norms + splat(x[i + 2, dim]), norms + splat(x[i + 3, dim])
            c4, c5 = norms + splat(x[i + 4, dim]), norms + splat(x[i + 5, dim])
            for d in range(dim):
                y = load(blocks, (block, d, 0))
                c0, c1 = fma(splat(x[i, d]), y, c0), fma(splat(x[i + 1, d]), y, c1)
                c2, c3 = fma(splat(x[i + 2, d]), y, c2), fma(splat(x[i + 3, d]), y, c3)
                c4, c5 = fma(splat(x[i + 4, d]), y, c4), fma(splat(x[i + 5, d]), y, c5)
            for row, value in enumerate((c0, c1, c2, c3, c4, c5)):
                if not squared:
                    value = sqrt(max(value, splat(single(0))))
                store(cost, (block, i + row, 0), value)


@helper
def _load_query(features: Floats, x: Singles, s: Ascent) -> int:
    """Write a query's points as `_fill_costs` takes them, and its masses. Return their height."""
    m, dim = len(features), x.shape[1] - 1
    height = -(-m // _ROWS) * _ROWS
    s.a[:] = 0
    for i in range(height):
        for d in range(dim):
            x[i, d] = -2 * features[i, d] if i < m else 0.0
        x[i, dim], s.a[i] = (features[i, dim], features[i, dim + 1]) if i < m else (FAR, 0.0)
    return height


@kernel
def _raise_all(
    tile: _Tile,
    train: Panels,
    squared: bool,
    frontier: Frontier,
    limits: Floats,
    margin: float,
    unit: float,
    x: Singles,
    s: Ascent,
) -> None:
    for query in tile.usable:
        height = _load_query(tile.features[tile.indptr[query] : tile.indptr[query + 1]], x, s)
        mean, q, rounding = tile.means[query], tile.slots[query], 1e-12
        for d in range(len(mean)):
            rounding += 1e-12 * mean[d] ** 2
        tile.least[:] = math.inf
        for t in range(frontier.size[q]):
            row, floor = frontier.rows[q, t], -rounding
            goal = guessed_limit(tile.least, (limits[q] + margin) / unit, _SHORTFALL)
            for d in range(len(mean)):
                floor += (mean[d] - train.means[row, d]) ** 2
            bound = max((frontier.lower[q, t] + margin) / unit, floor)
            if bound <= goal and not tile.stop[0]:
                blocks = train.blocks[train.first[row] : train.first[row + 1]]
                _fill_costs(x[:height], blocks, squared, s.cost)
                s.f[:] = 0
                bound = max(bound, ascend(height, blocks, s, goal, floor, 2.0))
                remember(tile.least, bound)
            frontier.lower[q, t] = max(frontier.lower[q, t], bound * unit - margin)
