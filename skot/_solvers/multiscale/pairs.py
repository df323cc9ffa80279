"""One large pair of rows, with its results in the layout of a list of pairs."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._core.interrupts import run_stoppably, stop_flag
from skot._core.resources import require_memory
from skot._solvers.multiscale.costs import PairCosts
from skot._solvers.multiscale.levels import SparseSolution, solve_by_levels
from skot._solvers.multiscale.spares import WithSpareBins
from skot._solvers.problem import Arcs, Results, spare_masses

MOST_BINS = 2**22  # in one pair, which then takes up to an hour
_FLOATS_PER_BIN = 110
_ROUNDING = 2.0**-49
_STEPS_PER_BIN = 2 * 10**5  # as `run_stoppably` counts them


class Row(NamedTuple):
    """A row's masses. Mass that both rows hold at equal ``places`` may stay put."""

    masses: Floats
    places: Indices | None = None


def solve_large(
    left: Row,
    right: Row,
    costs_between: Callable[[Ints, Ints], PairCosts],
    loss_cost: float,
    swapped: bool,
    out: Results,
    arcs: Arcs,
    k: int,
) -> None:
    """Write pair ``k``'s results. ``costs_between`` takes the entries whose mass must move.

    A finite ``loss_cost`` lets a unit of mass be destroyed or created, and the totals differ.
    """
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
    most = max(left.masses.sum(), right.masses.sum())
    if rows.size and cols.size:
        problem = a[rows], b[cols], costs_between(rows, cols)
        found = _solve(*problem, loss_cost, most, swapped)
    else:
        found = _lose_all(a[rows], b[cols], loss_cost, most)
    out.values[k], out.n_iter[k] = found.value, found.pivots
    if out.left_potential.size:
        out.left_potential[k, rows], out.right_potential[k, cols] = found.f, found.g
    if arcs.mass.size:
        for whole, part in zip(arcs, (rows[found.row], cols[found.col], found.mass), strict=True):
            whole[k, : len(part)] = part


def _lose_all(a: Floats, b: Floats, loss_cost: float, most: float) -> SparseSolution:
    """Solve a pair in which one side has no mass left, and the other perhaps only by rounding."""
    lost, none = a.sum() + b.sum(), np.empty(0, np.uint32)
    price = loss_cost if loss_cost < np.inf and lost > _ROUNDING * most else 0.0
    f, g = np.full(len(a), price), np.full(len(b), price)
    return SparseSolution(none, none, np.empty(0), price * lost, f, g, 0)


def _solve(
    a: Floats, b: Floats, costs: PairCosts, loss_cost: float, most: float, swapped: bool
) -> SparseSolution:
    if swapped:
        found = _solve(b, a, costs.T, loss_cost, most, False)
        return found._replace(row=found.col, col=found.row, f=found.g, g=found.f)
    m, n = len(a), len(b)
    run = partial(run_stoppably, stop=stop_flag(), steps=_STEPS_PER_BIN * (m + n))
    if loss_cost == np.inf:
        return run(partial(solve_by_levels, a, b, costs))
    spare_a, spare_b, unit = spare_masses(a.sum(), b.sum(), most)
    a, b = np.append(a, spare_a) / unit, np.append(b, spare_b) / unit
    row, col, mass, value, f, g, pivots = run(
        partial(solve_by_levels, a, b, WithSpareBins(costs, m, n, loss_cost))
    )
    real, f, g = (row < m) & (col < n), f[:-1] + g[-1], g[:-1] - g[-1]
    return SparseSolution(row[real], col[real], mass[real] * unit, value * unit, f, g, pivots)
