"""Each bin's best partners under given potentials, from a pass over a matrix of costs."""

from typing import Any

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.jit import helper, kernel
from skot._core.lanes import WIDTH, load, pack, padded, splat, store, store_min, where
from skot._core.partners.shortlist import (
    LENGTH,
    by_part,
    empty_shortlist,
    offer,
    reduced_costs,
    write,
)

_STRIDE = 40_503  # between the columns at which rows start, so that ties do not all go one way


def row_shortlists(
    cost: Floats, scale: float, cap: float, own: Floats, theirs: Floats, first_row: int = 0
) -> Ints:
    """Return each row's shortlist by ``min(scale * cost, cap) - own - theirs``."""
    out = np.empty((len(cost), LENGTH), np.int64)
    _along_rows(cost, scale, cap, own, by_part(theirs, padded(len(theirs))), first_row, out)
    return out


def column_shortlists(cost: Floats, scale: float, cap: float, own: Floats, theirs: Floats) -> Ints:
    """Likewise for each column: its best row in each of a few interleaved sets."""
    shape = LENGTH, padded(len(own))
    least, out = np.full(shape, np.inf), np.zeros(shape, np.int64)
    _down_columns(cost, scale, cap, theirs, by_part(own, shape[1]), least, out)
    return out.T[: len(own)]


@helper
def _costs_at(cost: Floats, i: int, j: int) -> Any:
    last = cost.shape[1] - 1
    if j + WIDTH <= cost.shape[1]:
        return load(cost, (i, j))
    return pack(cost[i, j], cost[i, min(j + 1, last)], cost[i, min(j + 2, last)], cost[i, last])


@kernel
def _along_rows(
    cost: Floats, scale: float, cap: float, own: Floats, theirs: Floats, first_row: int, out: Ints
) -> None:
    n = theirs.shape[1]
    for i in range(len(cost)):
        shortlist, start = empty_shortlist(), (first_row + i) * _STRIDE * WIDTH % n
        for first, last in ((start, n), (0, start)):
            for j in range(first, last, WIDTH):
                values = reduced_costs(_costs_at(cost, i, j) * splat(scale), cap, theirs, j, own, i)
                shortlist = offer(shortlist, values, splat(j) + pack(0, 1, 2, 3))
        write(shortlist, out, i)


@kernel
def _down_columns(
    cost: Floats, scale: float, cap: float, rows: Floats, columns: Floats, least: Floats, out: Ints
) -> None:
    for i in range(len(cost)):
        k = i % LENGTH
        for j in range(0, columns.shape[1], WIDTH):
            values = reduced_costs(_costs_at(cost, i, j) * splat(scale), cap, columns, j, rows, i)
            best = load(least, (k, j))
            store(out, (k, j), where(values < best, splat(i), load(out, (k, j))))
            store_min(least, (k, j), values)
