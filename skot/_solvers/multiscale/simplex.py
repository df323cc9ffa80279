"""The network simplex on a list of arcs, for trees of any size."""

from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._core.interrupts import check_stop, stop_flag
from skot._core.jit import helper, kernel
from skot._core.units import COST_MARGIN
from skot._solvers.multiscale.refinement import ArcList
from skot._solvers.multiscale.tour import (
    Tour,
    begin,
    exchange,
    is_full,
    new_tour,
    potential_at,
    tidy,
)
from skot._solvers.multiscale.tree import Basis, set_potentials

_ARCS_PER_BLOCK = 64
_SCARCE = 300  # arcs priced for each violation found
_REACH = 3.0  # times the mean violation; arcs with more slack wait for the next call
_PASSES = 20  # over the list, in one call
_NOISE = 1e-9  # of the worst violation; the tour's plain floats are far more accurate than this


class _Priced(NamedTuple):
    """Arcs between nodes, with their reduced costs when the pivots began."""

    row: Indices
    column: Indices
    cost: Floats
    reduced: Floats


class _Scratch(NamedTuple):
    """One entry for each node."""

    arc: Indices  # the tour's number for the arc above it
    arc_cost: Floats  # by that number
    mark: Indices
    row_path: Indices
    column_path: Indices
    home: Indices  # where one of its arcs is in the list


class Simplex:
    """Improves one basis, in place."""

    def __init__(self, basis: Basis) -> None:
        nodes = len(basis.parent)
        arc, mark, row_path, column_path, home = np.zeros((5, nodes), np.uint32)
        self.basis, self._tour = basis, new_tour(nodes)
        self._scratch = _Scratch(arc, np.empty(nodes), mark, row_path, column_path, home)

    def set_potentials(self, cap: float) -> float:
        """Bring the basis's potentials up to date. Return their largest size."""
        return set_potentials(self.basis, cap, self._scratch.row_path)

    def improve(self, arcs: ArcList, cost: Floats, cap: float, tol: float) -> int:
        """Pivot for a while, unless no reduced cost is below ``-tol``. Count the pivots."""
        columns = arcs.col + np.uint32(self.basis.m)
        priced = _Priced(arcs.row.copy(), columns, cost.copy(), np.empty(len(cost)))
        pivots = _improve(self.basis, priced, self._tour, self._scratch, cap, tol, stop_flag())
        check_stop()
        return pivots


@helper
def _find_cycle(parent: Indices, s: _Scratch, u: int, v: int, stamp: int) -> tuple[Any, Any]:
    """Climb from a row and a column in step. Return how far each is below where they meet."""
    for steps in range(np.uint64(len(parent))):
        s.row_path[steps], s.column_path[steps] = u, v
        if s.mark[u] == 2 * stamp:
            return np.int64(steps), _position(s.column_path, u)
        s.mark[u] = 2 * stamp + 1
        if s.mark[v] == 2 * stamp + 1:
            return _position(s.row_path, v), np.int64(steps)
        s.mark[v] = 2 * stamp
        u, v = parent[u], parent[v]
    return 0, 0


@helper
def _position(path: Indices, node: int) -> np.int64:
    k = np.uint64(0)
    while path[k] != node:
        k += np.uint64(1)
    return np.int64(k)


@helper
def _push(flow: Ints, path: Indices, steps: int, amount: int) -> None:
    for k in range(np.uint64(steps)):
        flow[path[k]] -= amount
        amount = -amount


@helper
def _pivot(basis: Basis, s: _Scratch, row: int, column: int, stamp: int) -> tuple[int, int]:
    """Bring an arc into the tree. Return the number and the row of the arc that it replaces."""
    parent, flow = basis.parent, basis.flow
    row_steps, column_steps = _find_cycle(parent, s, row, column, stamp)
    amount, last, by_column = 2**62, 0, False
    for k in range(0, row_steps, 2):  # ties are broken as in `exact.basis.pivot`
        node = s.row_path[np.uint64(k)]
        if flow[node] < amount:
            amount, last = flow[node], k
    for k in range(0, column_steps, 2):
        node = s.column_path[np.uint64(k)]
        if flow[node] <= amount:
            amount, last, by_column = flow[node], k, True
    path, above = (s.column_path, row) if by_column else (s.row_path, column)
    if amount:
        _push(flow, s.row_path, row_steps, amount)
        _push(flow, s.column_path, column_steps, amount)
    leaving = path[last]
    freed, freed_row = s.arc[leaving], min(leaving, parent[leaving])
    for k in range(last, 0, -1):  # the path up to the leaving arc turns upside down
        node, below = path[np.uint64(k)], path[np.uint64(k - 1)]
        parent[node], flow[node], s.arc[node] = below, flow[below], s.arc[below]
    parent[path[0]], flow[path[0]], s.arc[path[0]] = above, amount, freed
    return freed, freed_row


@helper
def _price(basis: Basis, arcs: _Priced, home: Indices, cap: float, tol: float) -> tuple[Any, float]:
    """Move the arcs that may soon help to the front. Return their number and the worst cost."""
    potential, worst, total, violations = basis.potential, 0.0, 0.0, 0
    for k in range(len(arcs.cost)):
        i, j = arcs.row[k], arcs.column[k]
        reduced = min(arcs.cost[k], cap) * COST_MARGIN + (potential[j, 0] - potential[i, 0])
        arcs.reduced[k] = reduced = reduced + (potential[j, 1] - potential[i, 1])
        worst, total = min(worst, reduced), total + min(reduced, 0.0)
        violations += reduced < -tol
    if not violations:
        return 0, 0.0
    reach, count = -_REACH * total / violations, np.uint64(0)
    for k in range(len(arcs.cost)):
        i, reduced = arcs.row[k], arcs.reduced[k]
        arcs.row[count], arcs.column[count] = i, arcs.column[k]
        arcs.cost[count], arcs.reduced[count], home[i] = arcs.cost[k], reduced, count
        count += np.uint64(reduced < reach)
    return np.int64(count), worst


@kernel
def _improve(
    basis: Basis, arcs: _Priced, tour: Tour, s: _Scratch, cap: float, tol: float, stop: Ints
) -> int:
    count, worst = _price(basis, arcs, s.home, cap, tol)
    if not count:
        return 0
    nodes, tol = len(basis.parent), max(tol / 2, -_NOISE * worst)
    begin(tour, basis.parent)
    for node in range(nodes):
        s.arc[node], s.arc_cost[node], s.mark[node] = node, basis.cost[node], 0
    first = clean = usual_clean = pivots = shifted = 0
    budget = _PASSES * count
    while clean < count and budget > 0 and not stop[0]:
        last, least, best = min(count, first + _ARCS_PER_BLOCK), -tol, np.int64(-1)
        for k in range(np.uint64(first), np.uint64(last)):
            change = potential_at(tour, arcs.column[k]) - potential_at(tour, arcs.row[k])
            reduced = arcs.reduced[k] + change
            if reduced < least:
                least, best = reduced, np.int64(k)
        budget, clean = budget - (last - first), clean + (last - first)
        first = last if last < count else 0
        if best < 0:
            continue
        pivots += 1
        freed, freed_row = _pivot(basis, s, arcs.row[best], arcs.column[best], pivots)
        s.arc_cost[freed] = arcs.cost[best]
        shifted += exchange(tour, freed, arcs.row[best], arcs.column[best], least)
        if shifted > 2 * nodes or is_full(tour):  # by now the walks have cost as much as tidying
            tidy(tour)
            shifted = 0
        # Once violations are scarce, most are new ones along the cut that the last pivot made.
        usual_clean, clean = (31 * usual_clean + clean) // 32, 0
        if usual_clean > _SCARCE:
            first = max(0, min(count, s.home[freed_row]) - _ARCS_PER_BLOCK // 2)
    for node in range(nodes - 1):
        basis.cost[node] = s.arc_cost[s.arc[node]]
    return pivots
