"""One large pair of rows, with its results in the layout of a list of pairs."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._core.interrupts import run_stoppably, stop_flag
from skot._core.resources import require_memory
from skot._solvers.multiscale.costs import PairCosts
from skot._solvers.multiscale.levels import solve_by_levels
from skot._solvers.problem import Arcs, Results

MOST_BINS = 2**22  # in one pair, which then takes up to an hour
_FLOATS_PER_BIN = 110
_STEPS_PER_BIN = 2 * 10**5  # as `run_stoppably` counts them


class Row(NamedTuple):
    """A row's masses. Mass that both rows hold at equal ``places`` may stay put."""

    masses: Floats
    places: Indices | None = None


def solve_large(
    left: Row,
    right: Row,
    costs_between: Callable[[Ints, Ints], PairCosts],
    swapped: bool,
    out: Results,
    arcs: Arcs,
    k: int,
) -> None:
    """Write pair ``k``'s results. ``costs_between`` takes the entries whose mass must move."""
    a, b = left.masses.copy(), right.masses.copy()
    if len(a) + len(b) > MOST_BINS:
        raise ValueError(
            f"Rows with {len(a):,} and {len(b):,} non-empty bins are past the limit of "
            f"{MOST_BINS:,} in all for exact transport. Use fewer bins, or metric='sliced'."
        )
    require_memory(_FLOATS_PER_BIN * (len(a) + len(b)), "Exact transport", "Use fewer bins.")
    if left.places is not None and right.places is not None:
        _, i, j = np.intersect1d(left.places, right.places, return_indices=True)
        shared = np.minimum(a[i], b[j])
        a[i] -= shared
        b[j] -= shared
    rows, cols = np.flatnonzero(a), np.flatnonzero(b)
    if not (rows.size and cols.size):
        return
    costs = costs_between(rows, cols)
    problem = (b[cols], a[rows], costs.T) if swapped else (a[rows], b[cols], costs)
    steps = _STEPS_PER_BIN * (len(rows) + len(cols))
    found = run_stoppably(partial(solve_by_levels, *problem), stop_flag(), steps)
    if swapped:
        found = found._replace(row=found.col, col=found.row, f=found.g, g=found.f)
    out.values[k], out.n_iter[k] = found.value, found.pivots
    if out.left_potential.size:
        out.left_potential[k, rows], out.right_potential[k, cols] = found.f, found.g
    if arcs.mass.size:
        for whole, part in zip(arcs, (rows[found.row], cols[found.col], found.mass), strict=True):
            whole[k, : len(part)] = part
