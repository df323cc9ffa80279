"""Lower bounds by a few steps of dual ascent, in single precision.

Any potential ``f`` on one side's points, with ``g[j] = min(cost[:, j] - f)``, bounds the cost
by ``a @ f + b @ g``. Each step raises ``f`` where a point receives too little mass. Most rows are
ruled out within a few steps, at a small fraction of a solve, in any number of dimensions.

The other side's points come in ``blocks`` of sixteen, whose last row holds their masses.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as single
from numpy.typing import NDArray

from skot._core.arrays import Floats, Singles
from skot._core.jit import helper
from skot._core.lanes import (
    SINGLE_WIDTH,
    aligned_singles,
    as_bits,
    as_floats,
    fma,
    load,
    splat,
    sqrt,
    store,
    total,
)

MOST_POINTS = 1024  # a point's index rides in the ten low bits of its cost
_INDEX = MOST_POINTS - 1
_INDEX_ERROR = 2.0**-11  # four times what that changes
_SUM_ERROR = 2.0**-16  # more than a sum over all points loses
_IMBALANCE = 1e-10  # between the totals, which a large potential would turn into a bound
# Costs stay below the largest potential, and that below the padding's cost, so none overflows.
MOST_COORDINATE, _MOST_POTENTIAL, FAR = 1e9, 1e25, 1e30
_LEAST_SQUARES = 1e-12  # a shorter direction is rounding error
_MOST_STEPS = 100
_MOMENTUM = 0.6
_OVERSHOOT = 1.05  # steps aim this far past the goal, or they would never pass it
_PATIENCE, _RETREAT = 2, 0.6  # after this many steps without a gain, aim less far
_LEAST_GAIN = 0.02
ROWS = 6  # whose costs are made together; more would not fit in AVX2's registers
SHRINK = 1 - 2.0**-20  # more than rounding adds to a cost


class Ascent(NamedTuple):
    """One pair's state. The side with ``f`` has an even number of points, padded without mass."""

    cost: Singles  # by block, point and lane
    flat_cost: Singles
    a: Singles
    f: Singles
    received: Singles
    direction: Singles
    nearest: NDArray[np.int32]


def lowered_norms(points: Floats) -> Floats:
    """Return squared norms that keep every cost below its true value, whatever the rounding."""
    shrunk = 1 - (points.shape[1] + 8) * 2.0**-22
    return np.einsum("ij,ij->i", points, points) * shrunk - 1 / FAR


def new_ascent(n_points: int, n_blocks: int) -> Ascent:
    """Allocate for up to this many points on one side, and blocks on the other."""
    a, f, received, direction = aligned_singles(4, (n_points // SINGLE_WIDTH + 2) * SINGLE_WIDTH)
    cost = aligned_singles(n_blocks, n_points, SINGLE_WIDTH)
    nearest = np.zeros(SINGLE_WIDTH, np.int32)
    return Ascent(cost, cost.reshape(-1), a, f, received, direction, nearest)


@helper
def _tagged(s: Ascent, block: int, i: int) -> Any:
    excess = as_bits(load(s.cost, (block, i, 0)) - splat(s.f[i]))
    return as_floats((excess & splat(np.int32(~_INDEX))) ^ splat(np.int32(i)))


@helper
def _dual_value(m: int, blocks: Singles, s: Ascent) -> float:
    """Return the bound at ``s.f``, and count the mass that each point receives."""
    terms, last = splat(single(0)), blocks.shape[1] - 1
    for i in range(0, m, SINGLE_WIDTH):
        f = load(s.f, i)
        terms = fma(load(s.a, i), _lowered(f, _SUM_ERROR), terms)
        terms = terms + min(f * splat(single(_IMBALANCE)), f * splat(single(-_IMBALANCE)))
        store(s.received, i, splat(single(0)))
    for block in range(len(blocks)):
        even, odd = _tagged(s, block, 0), _tagged(s, block, 1)
        for i in range(2, m, 2):
            even, odd = min(_tagged(s, block, i), even), min(_tagged(s, block, i + 1), odd)
        g = min(even, odd)
        terms = fma(_lowered(g, _INDEX_ERROR), load(blocks, (block, last, 0)), terms)
        store(s.nearest, 0, as_bits(g) & splat(np.int32(_INDEX)))
        for lane in range(SINGLE_WIDTH):
            s.received[np.uint32(s.nearest[lane])] += blocks[block, np.uint64(last), lane]
    return float(total(terms))


@helper
def _lowered(x: Any, error: float) -> Any:
    return min(x * splat(single(1 - error)), x * splat(single(1 + error)))


@helper
def _step(m: int, s: Ascent, gain: float) -> None:
    """Move ``f`` as far as would raise the bound by ``gain`` if it were linear (Polyak's step)."""
    terms = splat(single(0))
    for i in range(0, m, SINGLE_WIDTH):
        direction = fma(
            splat(single(_MOMENTUM)), load(s.direction, i), load(s.a, i) - load(s.received, i)
        )
        store(s.direction, i, direction)
        terms = fma(direction, direction, terms)
    squares, most = total(terms), splat(single(_MOST_POTENTIAL))
    length = single(min(gain / squares, _MOST_POTENTIAL) if squares > _LEAST_SQUARES else 0)
    for i in range(0, m, SINGLE_WIDTH):
        f = fma(splat(length), load(s.direction, i), load(s.f, i))
        store(s.f, i, min(max(f, splat(single(-_MOST_POTENTIAL))), most))


@helper
def ascend(m: int, blocks: Singles, s: Ascent, goal: float, floor: float, room: float) -> float:
    """From ``s.f``, find a bound that passes ``goal`` or stops rising. ``floor`` is added to it.

    The first steps aim at most ``room`` times the first bound higher.
    """
    for i in range(0, m, SINGLE_WIDTH):
        store(s.direction, i, splat(single(0)))
    best = value = floor + _dual_value(m, blocks, s)
    reach, failures = min(_OVERSHOOT * goal - best, room * abs(best)), 0
    for _ in range(_MOST_STEPS):
        if best > goal or reach <= _LEAST_GAIN * abs(best) or best == floor:
            break
        _step(m, s, best + reach - value)
        value = floor + _dual_value(m, blocks, s)
        failures = 0 if value > best else failures + 1
        best = value if value > best else best
        if failures == _PATIENCE:
            reach, failures = reach * _RETREAT, 0
    return best


def padded_height(n_points: int) -> int:
    """Round up to the rows that `fill_costs` works on together."""
    return -(-n_points // ROWS) * ROWS


@helper
def fill_costs(
    x: Singles, blocks: Singles, squared: bool, cap: Any, steps: tuple[int, int], out: Singles
) -> None:
    """Write costs from ``x``, which has -2 times each point and then its `lowered_norms`.

    ``steps`` lead from one row of ``out`` to the next, and from one block to the next.
    """
    for i in range(0, len(x), ROWS):
        for block in range(len(blocks)):
            for row, value in enumerate(_squares(x, i, blocks, block)):
                cost = min(_finished(value, squared), splat(cap))
                store(out, (i + row) * steps[0] + block * steps[1], cost)


@helper
def partner_bound(x: Singles, blocks: Singles, squared: bool, goal: float) -> float:
    """Send each point of the blocks to its nearest in ``x``, until that costs more than ``goal``.

    This is the first bound of an ascent, but stores no cost, and most rows need only a part of it.
    """
    bound = 0.0
    for block in range(len(blocks)):
        least = splat(single(FAR))
        for i in range(0, len(x), ROWS):
            c0, c1, c2, c3, c4, c5 = _squares(x, i, blocks, block)
            least = min(min(min(c0, c1), min(c2, c3)), min(min(c4, c5), least))
        costs = max(_finished(least, squared), splat(single(0)))
        bound += total(costs * load(blocks, (block, blocks.shape[1] - 1, 0))) * SHRINK
        if bound > goal:
            break
    return bound


@helper
def _squares(x: Singles, i: int, blocks: Singles, block: int) -> Any:
    dim = x.shape[1] - 1
    norms = load(blocks, (block, dim, 0))
    c0, c1 = norms + splat(x[i, dim]), norms + splat(x[i + 1, dim])
    c2, c3 = norms + splat(x[i + 2, dim]), norms + splat(x[i + 3, dim])
    c4, c5 = norms + splat(x[i + 4, dim]), norms + splat(x[i + 5, dim])
    for d in range(dim):
        y = load(blocks, (block, d, 0))
        c0, c1 = fma(splat(x[i, d]), y, c0), fma(splat(x[i + 1, d]), y, c1)
        c2, c3 = fma(splat(x[i + 2, d]), y, c2), fma(splat(x[i + 3, d]), y, c3)
        c4, c5 = fma(splat(x[i + 4, d]), y, c4), fma(splat(x[i + 5, d]), y, c5)
    return c0, c1, c2, c3, c4, c5


@helper
def _finished(squares: Any, squared: bool) -> Any:
    return squares if squared else sqrt(max(squares, splat(single(0)))) * splat(single(SHRINK))
