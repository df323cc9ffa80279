"""Dual ascent between small Euclidean clouds, whose costs it makes in single precision."""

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
from skot._core.arrays import Floats, Ints, Singles
from skot._core.jit import helper, kernel
from skot._core.lanes import SINGLE_WIDTH, aligned_singles, fma, load, splat, sqrt, store
from skot._core.measures import Measures, row_reduce
from skot._core.units import power_of_two
from skot._geometry import PointGeometry

_ROWS = 6  # of the query, worked on together; more would not fit in AVX2's registers
_SHORTFALL = 1.02  # a finished bound is usually within this of the cost


class Panels(NamedTuple):
    """Clouds in blocks of sixteen points: their coordinates, squared norms and masses."""

    first: Ints  # each cloud's first block, and the end
    blocks: Singles
    means: Floats  # which were taken out, if the cost is squared


class AscentBound:
    """For Euclidean costs and their squares."""

    def __init__(self, geometry: PointGeometry, train: Measures) -> None:
        self.geometry, self.squared = geometry, geometry.power == 2
        points = geometry.coordinates(train, train.bins)
        self.origin = points.mean(axis=0)
        self.unit = power_of_two(float(abs(points - self.origin).max()))
        features, means = self._features(train)
        first = np.concatenate([[0], (-(-train.sizes // SINGLE_WIDTH)).cumsum()])
        slots = np.arange(len(features)) + np.repeat(
            first[:-1] * SINGLE_WIDTH - train.indptr[:-1], train.sizes
        )
        blocks = aligned_singles(int(first[-1]), features.shape[1], SINGLE_WIDTH)
        blocks[slots // SINGLE_WIDTH, :, slots % SINGLE_WIDTH] = features
        self.train = Panels(first, blocks, means)

    def _features(self, rows: Measures) -> tuple[Floats, Floats]:
        """Return each point's coordinates, squared norm and mass, and each cloud's mean."""
        points = (self.geometry.coordinates(rows, rows.bins) - self.origin) / self.unit
        # Under a squared cost, moving the means costs the same in every plan.
        means = row_reduce(np.add, points * rows.weights[:, None], rows.indptr) * self.squared
        points -= np.repeat(means, rows.sizes, axis=0)
        return np.column_stack([points, lowered_norms(points), rows.weights]), means

    def raise_bounds(
        self, query: Measures, rows: Ints, lower: Floats, limit: float, k: int
    ) -> None:
        """Raise each bound until it passes ``limit``, or the likely ``k``-th least cost."""
        with np.errstate(over="ignore", invalid="ignore"):
            features, (mean,) = self._features(query)
            cost_unit = np.float64(self.unit) ** self.geometry.power
        m = len(features)
        if m > MOST_POINTS or not abs(features[:, :-2]).max() < MOST_COORDINATE:
            return
        height = -(-m // _ROWS) * _ROWS
        x = np.zeros((height, features.shape[1] - 1), single)
        x[:m, :-1], x[:m, -1], x[m:, -1] = -2 * features[:, :-2], features[:, -2], FAR
        widest = int((self.train.first[rows + 1] - self.train.first[rows]).max())
        scratch = new_ascent(height, widest)
        scratch.a[:m] = features[:, -1]
        bounds = lower / cost_unit
        _raise_bounds(
            x,
            mean,
            self.train,
            self.squared,
            rows,
            bounds,
            limit / cost_unit,
            np.full(k, np.inf),
            scratch,
        )
        np.maximum(lower, bounds * cost_unit, out=lower)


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


@kernel
def _raise_bounds(
    x: Singles,
    mean: Floats,
    train: Panels,
    squared: bool,
    rows: Ints,
    bounds: Floats,
    limit: float,
    least: Floats,
    s: Ascent,
) -> None:
    """``least`` collects the lowest bounds, in order. The last guesses at the search's limit."""
    rounding = 1e-12
    for d in range(len(mean)):
        rounding += 1e-12 * mean[d] ** 2
    for t in range(len(rows)):
        goal, floor = guessed_limit(least, limit, _SHORTFALL), -rounding
        for d in range(len(mean)):
            floor += (mean[d] - train.means[rows[t], d]) ** 2
        bounds[t] = max(bounds[t], floor)
        if bounds[t] > goal:
            continue
        blocks = train.blocks[train.first[rows[t]] : train.first[rows[t] + 1]]
        _fill_costs(x, blocks, squared, s.cost)
        s.f[:] = 0
        bounds[t] = max(bounds[t], ascend(len(x), blocks, s, goal, floor, 2.0))
        remember(least, bounds[t])
