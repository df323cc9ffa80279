"""Lower bounds between small clouds, by a few steps of dual ascent in single precision.

Any potential ``f`` on the query's points, with ``g[j] = min(cost[:, j] - f)``, bounds the cost
by ``a @ f + b @ g``. Each step raises ``f`` where a point receives too little mass. Most rows are
ruled out within a few steps, at a small fraction of a solve, in any number of dimensions.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as single
from numpy.typing import NDArray

from skot._core.arrays import Floats, Ints
from skot._core.jit import helper, kernel, summing_helper
from skot._core.lanes import SINGLE_WIDTH, as_bits, as_floats, fma, load, splat, sqrt, store
from skot._core.measures import Measures, row_reduce
from skot._core.units import power_of_two
from skot._geometry import PointGeometry

Singles = NDArray[np.float32]
MOST_POINTS = 1024  # a point's index rides in the ten low bits of its cost
_INDEX = MOST_POINTS - 1
_INDEX_ERROR = 2.0**-11  # four times what that changes
_ROWS = 6  # of the query, worked on together; more would not fit in AVX2's registers
# Costs stay below the largest potential, and that below the padding's cost, so none overflows.
_MOST_COORDINATE, _MOST_POTENTIAL, _FAR = 1e9, 1e25, 1e30
_LEAST_SQUARES = 1e-12  # a shorter direction is rounding error
_MOST_STEPS = 100
_MOMENTUM = 0.6
_OVERSHOOT = 1.1  # steps aim this far past the goal, or they would never pass it
_SHORTFALL = 1.02  # a finished bound is usually within this of the cost
_PATIENCE, _SHRINK = 4, 0.6  # after this many steps without a gain, aim less far
_LEAST_GAIN = 0.02


class Panels(NamedTuple):
    """Clouds in blocks of sixteen points: their coordinates, squared norms and masses."""

    first: Ints  # each cloud's first block, and the end
    blocks: Singles
    means: Floats  # which were taken out, if the cost is squared


class _Scratch(NamedTuple):
    cost: Singles  # by block, query point and lane
    f: Singles
    received: Singles
    direction: Singles
    g: Singles
    nearest: NDArray[np.int32]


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
        blocks = _aligned(int(first[-1]), features.shape[1], SINGLE_WIDTH)
        blocks[slots // SINGLE_WIDTH, :, slots % SINGLE_WIDTH] = features
        self.train = Panels(first, blocks, means)

    def _features(self, rows: Measures) -> tuple[Floats, Floats]:
        """Return each point's coordinates, squared norm and mass, and each cloud's mean."""
        points = (self.geometry.coordinates(rows, rows.bins) - self.origin) / self.unit
        # Under a squared cost, moving the means costs the same in every plan.
        means = row_reduce(np.add, points * rows.weights[:, None], rows.indptr) * self.squared
        points -= np.repeat(means, rows.sizes, axis=0)
        # Smaller norms keep every cost below its true value, whatever the rounding.
        shrunk = 1 - (points.shape[1] + 8) * 2.0**-22
        norms = np.einsum("ij,ij->i", points, points) * shrunk - 1 / _FAR
        return np.column_stack([points, norms, rows.weights]), means

    def raise_bounds(
        self, query: Measures, rows: Ints, lower: Floats, limit: float, k: int
    ) -> None:
        """Raise each bound until it passes ``limit``, or the likely ``k``-th least cost."""
        with np.errstate(over="ignore", invalid="ignore"):
            features, (mean,) = self._features(query)
            cost_unit = np.float64(self.unit) ** self.geometry.power
        m = len(features)
        if m > MOST_POINTS or not abs(features[:, :-2]).max() < _MOST_COORDINATE:
            return
        height = -(-m // _ROWS) * _ROWS
        x, a = np.zeros((height, features.shape[1] - 1), single), np.zeros(height)
        x[:m, :-1], x[:m, -1], x[m:, -1], a[:m] = (
            -2 * features[:, :-2],
            features[:, -2],
            _FAR,
            features[:, -1],
        )
        widest = int((self.train.first[rows + 1] - self.train.first[rows]).max())
        f, received, direction = np.zeros((3, height), single)
        g, nearest = (
            np.zeros(widest * SINGLE_WIDTH, single),
            np.zeros(widest * SINGLE_WIDTH, np.int32),
        )
        scratch = _Scratch(
            _aligned(widest, height, SINGLE_WIDTH), f, received, direction, g, nearest
        )
        bounds = lower / cost_unit
        _raise_bounds(
            x,
            a,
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


def _aligned(*shape: int) -> Singles:
    size = math.prod(shape)
    buffer = np.zeros(size + SINGLE_WIDTH, single)
    return buffer[-buffer.ctypes.data % 64 // 4 :][:size].reshape(shape)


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
def _tagged(s: _Scratch, block: int, i: int) -> Any:
    excess = as_bits(load(s.cost, (block, i, 0)) - splat(s.f[i]))
    return as_floats((excess & splat(np.int32(~_INDEX))) ^ splat(np.int32(i)))


@summing_helper
def _dual_value(a: Floats, blocks: Singles, s: _Scratch) -> float:
    """Return the bound at ``s.f``, and count the mass that each of the query's points receives."""
    value, terms = 0.0, splat(single(0))
    for i in range(len(a)):
        value, s.received[i] = value + a[i] * s.f[i], 0
    for block in range(len(blocks)):
        even, odd = _tagged(s, block, 0), _tagged(s, block, 1)
        for i in range(2, len(a), 2):
            even, odd = min(_tagged(s, block, i), even), min(_tagged(s, block, i + 1), odd)
        g = min(even, odd)
        store(s.nearest, block * SINGLE_WIDTH, as_bits(g) & splat(np.int32(_INDEX)))
        g = min(g * splat(single(1 - _INDEX_ERROR)), g * splat(single(1 + _INDEX_ERROR)))
        terms = fma(g, load(blocks, (block, blocks.shape[1] - 1, 0)), terms)
    store(s.g, 0, terms)
    for lane in range(SINGLE_WIDTH):
        value += s.g[lane]
    return value


@summing_helper
def _step(a: Floats, blocks: Singles, s: _Scratch, gain: float) -> None:
    """Move ``f`` as far as would raise the bound by ``gain`` if it were linear (Polyak's step)."""
    for block in range(len(blocks)):
        for lane in range(SINGLE_WIDTH):
            s.received[np.uint32(s.nearest[block * SINGLE_WIDTH + lane])] += blocks[block, -1, lane]
    squares = single(0)
    for i in range(len(a)):
        s.direction[i] = single(_MOMENTUM) * s.direction[i] + (single(a[i]) - s.received[i])
        squares += s.direction[i] * s.direction[i]
    length = single(min(gain / float(squares), _MOST_POTENTIAL) if squares > _LEAST_SQUARES else 0)
    most = single(_MOST_POTENTIAL)
    for i in range(len(a)):
        s.f[i] = min(max(s.f[i] + length * s.direction[i], -most), most)


@helper
def _ascend(a: Floats, blocks: Singles, s: _Scratch, goal: float, floor: float) -> float:
    """Return a bound that passes ``goal``, or has stopped rising. ``floor`` is a fixed part."""
    for i in range(len(a)):
        s.f[i] = s.direction[i] = 0
    best = value = floor + _dual_value(a, blocks, s)
    reach, failures = min(_OVERSHOOT * goal - best, 2 * abs(best)), 0
    for _ in range(_MOST_STEPS):
        if best > goal or reach <= _LEAST_GAIN * best:
            break
        _step(a, blocks, s, best + reach - value)
        value = floor + _dual_value(a, blocks, s)
        failures = 0 if value > best else failures + 1
        best = value if value > best else best
        if failures == _PATIENCE:
            reach, failures = reach * _SHRINK, 0
    return best


@kernel
def _raise_bounds(
    x: Singles,
    a: Floats,
    mean: Floats,
    train: Panels,
    squared: bool,
    rows: Ints,
    bounds: Floats,
    limit: float,
    least: Floats,
    s: _Scratch,
) -> None:
    """``least`` collects the lowest bounds, in order. The last guesses at the search's limit."""
    rounding = 1e-12
    for d in range(len(mean)):
        rounding += 1e-12 * mean[d] ** 2
    for t in range(len(rows)):
        goal, floor = min(limit, _SHORTFALL * least[-1]) if len(least) else limit, -rounding
        for d in range(len(mean)):
            floor += (mean[d] - train.means[rows[t], d]) ** 2
        bounds[t] = max(bounds[t], floor)
        if bounds[t] > goal:
            continue
        blocks = train.blocks[train.first[rows[t]] : train.first[rows[t] + 1]]
        _fill_costs(x, blocks, squared, s.cost)
        bound = bounds[t] = max(bounds[t], _ascend(a, blocks, s, goal, floor))
        place = len(least) - 1
        if place >= 0 and bound < least[place]:
            while place > 0 and bound < least[place - 1]:
                least[place], place = least[place - 1], place - 1
            least[place] = bound
