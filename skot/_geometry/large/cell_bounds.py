"""Lower bounds on ``cost + potential`` from a point to all points of a cell.

The potentials lie above a plane, and a convex cost lies above its tangent, so their sum lies
above a plane too. That stays tight however far mass travels, where the nearest point's cost
plus the least potential does not. The cityblock distance has only a few tangents, so each of
them gets a plane of its own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Floats
from skot._core.jit import helper
from skot._core.lanes import WIDTH, fma, load, splat, where
from skot._geometry.large.norms import Norm, add_gaps, raised

ROUNDING = 1e-14  # of each term of a bound
_HUGE = 1e150  # a larger slope could overflow, and any slope gives a valid bound
_MOST_SIGNED_AXES = 4
_CORNER, _SIDE, _SLOPE, _AIM = range(4)
_LEAST, _PLANE = range(2)


class Cells(NamedTuple):
    """Points, and their cells in groups of one for each lane."""

    axes: Floats  # the points' coordinates, by axis
    potential: Floats  # by part
    box: Floats  # by group, axis, field and lane
    floor: Floats  # by group: the least potential, then each plane's height at the corner


def new_cells(norm: Norm, axes: Floats, potential: Floats, groups: int) -> Cells:
    """Allocate empty cells, which no search enters."""
    is_signed = norm == (False, 1.0) and len(axes) <= _MOST_SIGNED_AXES
    floor = np.full((groups, _PLANE + (2 ** len(axes) if is_signed else 1), WIDTH), np.inf)
    return Cells(axes, potential, np.zeros((groups, len(axes), 4, WIDTH)), floor)


@helper
def _is_convex(norm: Norm) -> bool:
    return norm.exponent >= (0.5 if norm.is_euclidean else 1.0)


@helper
def _fit_axis(norm: Norm, cells: Cells, box: Floats, d: int, lane: int, span: range) -> None:
    """Find the cell's extent along one axis, and the potential's slope by least squares."""
    places, values = cells.axes[d], cells.potential[0]
    low = high = places[span.start]
    offsets = squares = heights = products = 0.0
    for k in span:
        offset, height = places[k] - places[span.start], values[k] - values[span.start]
        low, high = min(low, places[k]), max(high, places[k])
        offsets, squares = offsets + offset, squares + offset * offset
        heights, products = heights + height, products + offset * height
    mean = offsets / (span.stop - span.start)
    slope = (products - mean * heights) / (squares - mean * offsets)
    box[d, _CORNER, lane], box[d, _SIDE, lane] = low, high - low
    box[d, _SLOPE, lane] = slope if _is_convex(norm) and abs(slope) < _HUGE else 0.0


@helper
def _aim(norm: Norm, box: Floats, lane: int) -> None:
    """Find the gap at which the cost's slope cancels the plane's. A tangent there is the best."""
    power, steepness, ratio = 2 * norm.exponent, 0.0, 0.0
    for d in range(len(box)):
        steepness += box[d, _SLOPE, lane] ** 2
    if norm.is_euclidean and power == 2.0:
        ratio = 0.5
    elif norm.is_euclidean and power > 1.0 and steepness > 0.0:
        steepness = math.sqrt(steepness)
        ratio = min((steepness / power) ** (1 / (power - 1)) / steepness, _HUGE)
    for d in range(len(box)):
        box[d, _AIM, lane] = ratio * box[d, _SLOPE, lane]


@helper
def fit_cell(norm: Norm, cells: Cells, cell: int, start: int, stop: int) -> None:
    """Describe the points from ``start`` to ``stop``."""
    box, floor, lane = cells.box[cell // WIDTH], cells.floor[cell // WIDTH], cell % WIDTH
    values, span = cells.potential[0], range(np.uint64(start), np.uint64(stop))
    least, size = math.inf, 0.0
    for k in span:
        least, size = min(least, values[k]), max(size, abs(values[k]))
    floor[_LEAST, lane] = least - ROUNDING * size
    for d in range(len(box)):
        _fit_axis(norm, cells, box, d, lane, span)
    _aim(norm, box, lane)
    for signs in range(len(floor) - _PLANE):
        least, rise = math.inf, 0.0
        for d in range(len(box)):
            if len(floor) > _PLANE + 1:
                box[d, _SLOPE, lane] = 1.0 if signs >> d & 1 else -1.0
            rise += abs(box[d, _SLOPE, lane]) * box[d, _SIDE, lane]
        for k in span:
            height = values[k]
            for d in range(len(box)):
                height -= box[d, _SLOPE, lane] * (cells.axes[d, k] - box[d, _CORNER, lane])
            least = min(least, height)
        floor[_PLANE + signs, lane] = least - ROUNDING * (size + rise)


@helper
def _place(cells: Cells, group: int, d: int, coordinate: float) -> tuple[Any, Any]:
    """Return a coordinate as measured from each cell's corner, and the cells' sides."""
    box = cells.box
    return splat(coordinate) - load(box, (group, d, _CORNER, 0)), load(box, (group, d, _SIDE, 0))


@helper
def _by_signs(cells: Cells, group: int, x: Floats) -> Any:
    best = splat(-math.inf)
    for signs in range(cells.floor.shape[1] - _PLANE):
        total = load(cells.floor, (group, _PLANE + signs, 0))
        for d in range(len(x)):
            place = _place(cells, group, d, x[d])[0]
            place = place if signs >> d & 1 else splat(0.0) - place
            total = total + min(place * splat(1 - ROUNDING), place * splat(1 + ROUNDING))
        best = max(total, best)
    return best


@helper
def _touch(cells: Cells, group: int, d: int, coordinate: float) -> tuple[Any, Any, Any]:
    """Return where in each cell the tangent touches, the gap to there, and the cells' sides."""
    place, side = _place(cells, group, d, coordinate)
    touch = min(max(place - load(cells.box, (group, d, _AIM, 0)), splat(0.0)), side)
    return touch, touch - place, side


@helper
def _by_tangent(norm: Norm, cells: Cells, group: int, x: Floats, scratch: Floats) -> Any:
    zero = sums = splat(0.0)
    plane = load(cells.floor, (group, _PLANE, 0))
    for d in range(len(x)):
        touch, gap, _ = _touch(cells, group, d, x[d])
        sums = add_gaps(norm, gap, sums)
        plane = fma(load(cells.box, (group, d, _SLOPE, 0)), touch, plane)
    costs = raised(norm, sums, scratch)
    if not (norm.is_euclidean and norm.exponent == 1.0):  # there the sum is least where it touches
        factor = where(sums > zero, costs / sums * splat(norm.exponent), zero)
        for d in range(len(x)):
            touch, gap, side = _touch(cells, group, d, x[d])
            if norm.is_euclidean:
                slope = factor * (gap + gap)
            else:
                slope = where(gap > zero, factor, where(gap < zero, zero - factor, zero))
            slope = slope + load(cells.box, (group, d, _SLOPE, 0))
            fall = min(slope * (zero - touch), slope * (side - touch))
            plane = fma(fall, splat(1 + ROUNDING), plane)
    return fma(costs, splat(1 - ROUNDING), plane)


@helper
def bounds(norm: Norm, cells: Cells, group: int, x: Floats, cap: float, scratch: Floats) -> Any:
    """Bound ``min(cost, cap) + potential`` from the point ``x``, in each cell of a group."""
    least, best = load(cells.floor, (group, _LEAST, 0)), splat(-math.inf)
    if not (norm.is_euclidean and norm.exponent == 1.0):
        sums = splat(0.0)
        for d in range(len(x)):
            place, side = _place(cells, group, d, x[d])
            sums = add_gaps(norm, min(max(place, splat(0.0)), side) - place, sums)
        best = fma(raised(norm, sums, scratch), splat(1 - ROUNDING), least)
    # Each new bound comes first in `max`, which then ignores it if it overflowed to NaN.
    if cells.floor.shape[1] > _PLANE + 1:
        best = max(_by_signs(cells, group, x), best)
    elif _is_convex(norm):
        best = max(_by_tangent(norm, cells, group, x, scratch), best)
    return min(best, splat(cap) + least)
