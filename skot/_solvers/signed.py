"""W1 on a circle, and partial W1 on a line. Both depend only on two rows' difference."""

import math
from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.jit import helper, kernel
from skot._core.lanes import WIDTH, fma, load, splat, store, total, where

_ROUNDING = 2.0**-50  # masses this close are one mass, rounded in two ways


class SortedRows(NamedTuple):
    """Row ``r`` has the entries from ``indptr[r]`` to ``indptr[r + 1]``, by ascending position."""

    indptr: Ints
    position: Floats
    mass: Floats


class Difference(NamedTuple):
    """Buffers for the places of two rows, the first's mass less the second's, and a solve."""

    position: Floats
    mass: Floats
    work: Floats


def new_difference(size: int) -> Difference:
    """Allocate for pairs with this many entries in all."""
    position, mass = np.empty((2, size + WIDTH))
    return Difference(position, mass, np.empty((4, 2 * size + WIDTH)))


@helper
def _subtract(x: SortedRows, a: int, y: SortedRows, b: int, out: Difference) -> int:
    """Merge two rows. Return the number of places at which they differ."""
    i, i_end = np.uint64(x.indptr[a]), np.uint64(x.indptr[a + 1])
    j, j_end = np.uint64(y.indptr[b]), np.uint64(y.indptr[b + 1])
    size, one = np.uint64(0), np.uint64(1)
    while i < i_end or j < j_end:
        u = x.position[i] if i < i_end else math.inf
        v = y.position[j] if j < j_end else math.inf
        first, second, place = 0.0, 0.0, min(u, v)
        if u == v:  # rows that fill their bins always come here, so this is predicted well
            first, second, i, j = x.mass[i], y.mass[j], i + one, j + one
        elif u < v:
            first, i = x.mass[i], i + one
        else:
            second, j = y.mass[j], j + one
        out.position[size], out.mass[size] = place, first - second
        size += np.uint64(abs(first - second) > _ROUNDING * first)
    return int(np.int64(size))


@helper
def _deviation(levels: Floats, widths: Floats, n: int, centre: float) -> tuple[float, float]:
    """Return ``sum(widths * abs(levels - centre))``, and its slope in ``centre``."""
    value = slope = zero = splat(0.0)
    for k in range(0, n, WIDTH):
        gap, width = splat(centre) - load(levels, k), load(widths, k)
        signed = where(gap > zero, width, where(gap < zero, zero - width, zero))
        value, slope = fma(gap, signed, value), slope + signed
    return total(value), total(slope)


@helper
def crossing(
    low: float,
    low_value: float,
    low_slope: float,
    high: float,
    high_value: float,
    high_slope: float,
) -> tuple[float, float]:
    """Return where a convex function's two tangents meet, and their height there."""
    step = (low_value - high_value + high_slope * (high - low)) / (high_slope - low_slope)
    return low + step, low_value + low_slope * step


@helper
def _round_the_circle(net: Difference, n: int, period: float) -> float:
    """The flow over each gap is the running mass less a constant, at best its weighted median."""
    levels, widths, running, low, high = net.work[0], net.work[1], 0.0, 0.0, 0.0
    for k in range(n - 1):
        running += net.mass[k]
        levels[k], widths[k] = running, net.position[k + 1] - net.position[k]
        low, high = min(low, running), max(high, running)
    store(levels, n - 1, splat(0.0))
    store(widths, n - 1, splat(0.0))
    widths[n - 1] = period - (net.position[n - 1] - net.position[0])
    # The cost is convex and piecewise linear, so its tangents reach the least in a few passes.
    low_value, low_slope = _deviation(levels, widths, n, low)
    high_value, high_slope = _deviation(levels, widths, n, high)
    while low_slope < 0.0 < high_slope:
        centre, bound = crossing(low, low_value, low_slope, high, high_value, high_slope)
        if not low < centre < high or min(low_value, high_value) <= bound * (1 + 1e-14):
            break
        value, slope = _deviation(levels, widths, n, centre)
        if slope < 0.0:
            low, low_value, low_slope = centre, value, slope
        else:
            high, high_value, high_slope = centre, value, slope
    return min(low_value, high_value)


@kernel
def circle_areas(
    x: SortedRows, y: SortedRows, i: Ints, j: Ints, period: float, net: Difference, out: Floats
) -> None:
    """Write each pair's W1 on a circle. Rows sum to 1, and lie within one period."""
    for k in range(len(i)):
        n = _subtract(x, i[k], y, j[k], net)
        out[k] = _round_the_circle(net, n, period) if n > 1 else 0.0


@helper
def _trim(lengths: Floats, bottom: int, top: int, amount: float) -> int:
    """Take a length off the bottom of a stack, and return its new bottom."""
    while bottom < top and lengths[bottom] <= amount:
        amount, bottom = amount - lengths[bottom], bottom + 1
    lengths[bottom] -= amount
    return bottom


@helper
def _best_potential(net: Difference, n: int, bound: float) -> float:
    """Maximise ``mass @ f`` over the 1-Lipschitz ``f`` with ``abs(f) <= bound``.

    The best sum so far is a concave, piecewise linear function of the last place's ``f``. Its
    pieces are in two stacks whose tops meet at the peak. Slopes are held less ``running``.
    """
    below, below_slope, above, above_slope = net.work[0], net.work[1], net.work[2], net.work[3]
    below[0], below_slope[0], above[0], above_slope[0] = bound, 0.0, bound, 0.0
    below_bottom, below_top, above_bottom, above_top = 0, 1, 0, 1
    value = peak = running = 0.0
    for k in range(n):
        if k:  # a step lets `f` change by its length, which adds a level piece at the peak
            step = min(net.position[k] - net.position[k - 1], 2 * bound)
            below[below_top], below_slope[below_top] = step, -running
            above[above_top], above_slope[above_top] = step, -running
            below_top, above_top = below_top + 1, above_top + 1
            below_bottom = _trim(below, below_bottom, below_top, step)
            above_bottom = _trim(above, above_bottom, above_top, step)
        value, running = value + net.mass[k] * peak, running + net.mass[k]
        while above_top > above_bottom and above_slope[above_top - 1] + running > 0.0:
            above_top -= 1
            length, slope = above[above_top], above_slope[above_top]
            below[below_top], below_slope[below_top], below_top = length, slope, below_top + 1
            value, peak = value + length * (slope + running), peak + length
        while below_top > below_bottom and below_slope[below_top - 1] + running < 0.0:
            below_top -= 1
            length, slope = below[below_top], below_slope[below_top]
            above[above_top], above_slope[above_top], above_top = length, slope, above_top + 1
            value, peak = value - length * (slope + running), peak - length
    return value


@kernel
def partial_areas(
    x: SortedRows,
    y: SortedRows,
    i: Ints,
    j: Ints,
    loss_cost: float,
    surplus: Floats,
    net: Difference,
    out: Floats,
) -> None:
    """Write each pair's partial W1 on a line. Their totals differ by ``surplus``."""
    for k in range(len(i)):
        n = _subtract(x, i[k], y, j[k], net)
        # No mass moves farther than the span, so a higher price falls on the surplus alone.
        bound = min(loss_cost, (net.position[n - 1] - net.position[0]) / 2) if n else 0.0
        out[k] = max(_best_potential(net, n, bound), 0.0) + (loss_cost - bound) * surplus[k]
