"""Each point's best partners under given potentials, from a tree of cells.

Here a potential is negated, so that a reduced cost is ``cost + potential`` less a constant.
`cell_bounds` bounds that sum in each cell, so most cells need no visit.
"""

import math

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._core.interrupts import check_stop, stop_flag
from skot._core.jit import kernel
from skot._core.lanes import WIDTH, largest, load, pack, splat, store
from skot._core.partners.shortlist import (
    LENGTH,
    by_part,
    empty_shortlist,
    offer,
    reduced_costs,
    write,
)
from skot._geometry.large.cell_bounds import ROUNDING, Cells, bounds, fit_cell, new_cells
from skot._geometry.large.norms import Norm, add_gaps, raised

_LEAF = 16  # points


def cell_shortlists(
    norm: Norm,
    x: Floats,
    own: Floats,
    y: Floats,
    theirs: Floats,
    hints: Indices,
    cap: float,
    tol: float,
) -> Ints:
    """Return each ``x``'s shortlist by reduced cost. ``hints`` are as the solver gives them.

    It holds the best partner, or one within ``tol`` of it. ``y`` is in `cell_order`.
    """
    (n, dim), levels = y.shape, 1
    while _LEAF * WIDTH**levels < n:
        levels += 1
    axes = np.zeros((dim, -(-n // _LEAF) * _LEAF))
    axes[:, :n] = y.T
    cells = new_cells(
        norm, axes, by_part(theirs, axes.shape[1]), (WIDTH**levels - 1) // (WIDTH - 1)
    )
    _fit_cells(norm, cells, n)
    out, stack = np.empty((len(x), LENGTH), np.int64), np.empty(WIDTH * (levels + 1), np.int64)
    scratch = stack, np.empty(len(stack)), np.empty(WIDTH)
    _search(norm, cells, n, x, own, hints, cap, tol, *scratch, stop_flag(), out)
    check_stop()
    return out


@kernel
def _fit_cells(norm: Norm, cells: Cells, n: int) -> None:
    """Cell ``c``'s children are group ``c + 1``, so the leaves follow the last group's parent."""
    first, size = len(cells.floor) - 1, _LEAF
    while first >= 0:
        for start in range(0, n, size):
            fit_cell(norm, cells, first + start // size, start, min(n, start + size))
        first, size = first // WIDTH - 1, size * WIDTH


@kernel
def _search(
    norm: Norm,
    cells: Cells,
    n: int,
    x: Floats,
    own: Floats,
    hints: Indices,
    cap: float,
    tol: float,
    stack: Ints,
    stack_bounds: Floats,
    scratch: Floats,
    stop: Ints,
    out: Ints,
) -> None:
    first_leaf = len(cells.floor) - 1
    for i in range(len(x)):
        if stop[0]:
            return
        hint = hints[i] if hints[i] < n else out[i - 1, 0] if i else 0
        hinted = first_leaf + hint // _LEAF
        stack[0], stack[1], stack_bounds[0], stack_bounds[1] = -1, hinted, -math.inf, -math.inf
        shortlist, size, limit = empty_shortlist(), 2, math.inf
        level = own[i, 0] + ROUNDING * abs(own[i, 0]) - tol
        while size:
            size -= 1
            cell = stack[size]
            if stack_bounds[size] >= limit:
                continue
            if cell < first_leaf:
                store(scratch, 0, bounds(norm, cells, cell + 1, x[i], cap, scratch))
                for lane in range(WIDTH):
                    child = WIDTH * (cell + 1) + lane
                    stack[size], stack_bounds[size] = child, scratch[lane]
                    size += (scratch[lane] < limit) & (child != hinted)
                continue
            first = (cell - first_leaf) * _LEAF
            for j in range(first, first + _LEAF, WIDTH):
                sums = splat(0.0)
                for d in range(x.shape[1]):
                    sums = add_gaps(norm, load(cells.axes, (d, j)) - splat(x[i, d]), sums)
                values = reduced_costs(raised(norm, sums, scratch), cap, cells.potential, j, own, i)
                shortlist = offer(shortlist, values, splat(j) + pack(0, 1, 2, 3))
            limit = level + largest(shortlist[2])
        write(shortlist, out, i)
