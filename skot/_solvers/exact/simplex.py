"""The network simplex for one transport problem of total mass at most 1."""

import math

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.jit import helper
from skot._core.lanes import WIDTH, largest, load, pack, padded, smallest, splat, store, where
from skot._solvers.exact.basis import FAR, Tree, basic_arc, pivot, start_greedily
from skot._solvers.problem import Marginal

MASS_UNIT = 2.0**61
LEAST_CAP_GAIN = 16  # a cap that frees fewer than four bits is not worth another solve
_ARCS_PER_BLOCK = 256
_RELATIVE_ERROR = 2.0**-40


@helper
def _scale_masses(a: Marginal, b: Marginal, m: int, n: int, flow: Ints) -> int:
    """Write balanced integer masses to ``flow``. Return the most that rounding leaves over."""
    first_row, excess = padded(n), 0
    for i in range(m):
        flow[first_row + i] = max(1, int(a.mass[i] * MASS_UNIT))
        excess += flow[first_row + i]
    for j in range(n):
        flow[j] = max(1, int(b.mass[j] * MASS_UNIT))
        excess -= flow[j]
    flow[0 if excess > 0 else first_row] += abs(excess)
    return abs(excess) + m + n + int(MASS_UNIT * 2.0**-51)


@helper
def _cost_scale(cap: float, m: int, n: int) -> float:
    """Keep the sums along a row, a column or a path in the tree below 2**60."""
    return math.ldexp(1.0, min(1000, 60 - math.frexp(cap)[1] - math.frexp(max(m, n) + 1.0)[1]))


@helper
def _scale_costs(
    cost: Floats, a: Marginal, b: Marginal, m: int, n: int, cap: float, out: Ints
) -> float:
    """Write integer costs, cut off at ``cap``, to ``out``. Return the factor applied."""
    scale = _cost_scale(cap, m, n)
    for i in range(m):
        row = a.offset[i]
        for j in range(n):
            out[i, j] = int(min(cost[row + b.offset[j]], cap) * scale)
        store(out, (i, n), splat(FAR))
    return scale


@helper
def _optimise(tree: Tree, m: int, n: int) -> int:
    """Pivot on the best arc of each block of rows, until none helps. Count the pivots."""
    cost, potential, first_row = tree.cost, tree.potential, padded(n)
    block = min(m, max(2, _ARCS_PER_BLOCK // first_row))
    i, clean_rows, pivots = 0, 0, 0
    while clean_rows < m and not tree.stop[0]:
        least, position = splat(0), splat(0)
        for _ in range(block):
            row_least = load(cost, (i, 0)) + load(potential, 0)
            for j in range(WIDTH, n, WIDTH):
                row_least = min(load(cost, (i, j)) + load(potential, j), row_least)
            row_least = row_least - splat(potential[first_row + i])
            position = where(row_least < least, splat(i), position)
            least = min(row_least, least)
            i = i + 1 if i + 1 < m else 0
        reduced = smallest(least)
        if reduced == 0:
            clean_rows += block
            continue
        row = largest(where(least == splat(reduced), position, splat(0)))
        wanted, column = splat(reduced + potential[first_row + row]), splat(0)
        for j in range(0, n, WIDTH):
            found = load(cost, (row, j)) + load(potential, j) == wanted
            column = where(found, splat(j) + pack(0, 1, 2, 3), column)
        pivot(tree, first_row + row, largest(column), reduced, first_row + m)
        clean_rows, pivots = 0, pivots + 1
    return pivots


@helper
def network_simplex(
    cost: Floats, a: Marginal, b: Marginal, m: int, n: int, tree: Tree
) -> tuple[float, float, int]:
    """Leave an optimal basis in ``tree``, for positive masses and non-negative costs.

    Return the least cost, the factor by which the tree's costs and potentials are
    scaled, and the number of pivots.
    """
    cap, pivots = 0.0, 0
    for i in range(m):
        row_cap = 0.0
        for j in range(n):
            row_cap = max(row_cap, cost[a.offset[i] + b.offset[j]])
        cap = max(cap, row_cap)
    while True:
        noise = _scale_masses(a, b, m, n, tree.flow)
        scale = _scale_costs(cost, a, b, m, n, cap, tree.cost)
        start_greedily(tree, m, n)
        pivots += _optimise(tree, m, n)
        value, largest_used = 0.0, 0.0
        for k in range(m + n - 1):
            node = tree.children[k]
            if tree.flow[node] <= noise:
                tree.flow[node] = 0  # left by rounding, perhaps on an arc of huge cost
                continue
            i, j = basic_arc(tree, k, n)
            arc_cost = cost[a.offset[i] + b.offset[j]]
            value += tree.flow[node] / MASS_UNIT * arc_cost
            largest_used = max(largest_used, arc_cost)
        if largest_used == 0.0:
            return 0.0, math.inf, pivots  # zero potentials are optimal
        # Huge unused costs leave the others too few bits. No optimal plan uses an arc
        # that costs more than a whole path of this plan's arcs, so cut costs off there and repeat.
        lower_cap = 2.0 * min(m, n) * largest_used
        if value * scale * _RELATIVE_ERROR >= 1.0 or lower_cap >= cap / LEAST_CAP_GAIN:
            return value, scale, pivots
        cap = lower_cap


@helper
def solve_roughly(
    cost: Floats,
    most: float,
    a: Marginal,
    b: Marginal,
    m: int,
    n: int,
    tree: Tree,
    keeps_basis: bool,
) -> None:
    """Leave a basis in ``tree`` that is optimal to rounding, for costs within ``most`` of 0.

    With ``keeps_basis``, start from the one that a solve for the same masses left there.
    """
    scale, first_row = _cost_scale(2 * most, m, n), padded(n)
    for i in range(m):
        for j in range(n):
            tree.cost[i, j] = int((cost[i, j] + most) * scale)
        store(tree.cost, (i, n), splat(FAR))
    if not keeps_basis:
        _scale_masses(a, b, m, n, tree.flow)
        start_greedily(tree, m, n)
    else:
        potential, path = tree.potential, tree.urgency
        potential[_root(tree)] = 0
        for node in tree.children[: m + n - 1]:
            potential[node] = FAR
        for node in tree.children[: m + n - 1]:
            depth, above = 0, np.int64(node)
            while potential[above] == FAR:
                path[depth], depth, above = above, depth + 1, np.int64(tree.parent[above])
            for k in range(depth - 1, -1, -1):
                arc = tree.cost[max(path[k], above) - first_row, min(path[k], above)]
                potential[path[k]] = potential[above] + (arc if path[k] > above else -arc)
                above = path[k]
    _optimise(tree, m, n)


@helper
def _root(tree: Tree) -> int:
    node = tree.children[0]
    while tree.parent[node] != node:
        node = tree.parent[node]
    return node
