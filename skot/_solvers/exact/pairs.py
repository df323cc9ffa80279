"""Exact transport for lists of pairs on a block of costs."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.blocks import Block, flat_cost
from skot._core.interrupts import check_stop, run_stoppably
from skot._core.jit import helper, kernel
from skot._core.lanes import padded
from skot._solvers.exact.basis import Tree, basic_arc, new_tree
from skot._solvers.exact.simplex import MASS_UNIT, network_simplex
from skot._solvers.multiscale.matrix import MatrixCosts
from skot._solvers.multiscale.pairs import Row, solve_large
from skot._solvers.problem import (
    Arcs,
    Marginal,
    Pairs,
    Results,
    new_arcs,
    new_marginal,
    new_results,
    oriented_shape,
    spare_masses,
)

MOST_DENSE_SIZE = 6500  # see `dense_size`
_FEW_ARCS = 2**16  # solved in milliseconds, so Ctrl-C need not reach them
_NO_ARCS = new_arcs(0, 0)


def dense_size(m: Any, n: Any) -> Any:
    """Return a size for pairs of ``m`` and ``n`` bins, past which solving by levels is faster.

    The dense simplex slows with the cube of it, and one limit suits both square and thin pairs.
    """
    return m + n + 3 * np.minimum(m, n)


class Buffers(NamedTuple):
    """Room for one pair at a time."""

    left: Marginal
    right: Marginal
    net: Floats  # by column, and all zero between pairs
    tree: Tree


def new_buffers(m: int, n: int, n_columns: int, shape: tuple[int, int] | None = None) -> Buffers:
    """Allocate for up to ``m`` and ``n`` bins, or for problems of a ``shape`` once swapped."""
    return Buffers(
        new_marginal(m), new_marginal(n), np.zeros(n_columns + 1), new_tree(*shape or (m, n))
    )


@helper
def load_pair(block: Block, x: int, y: int, buffers: Buffers) -> tuple[int, int, float]:
    """Return the numbers of bins to solve for, with any spare ones, and their masses' unit."""
    m, n = _load_net_masses(block, x, y, buffers.left, buffers.right, buffers.net)
    if block.has_spares:
        return m + 1, n + 1, _add_spares(block, x, y, buffers.left, buffers.right, m, n)
    return m, n, 1.0


@helper
def _load_net_masses(
    block: Block, x: int, y: int, a: Marginal, b: Marginal, net: Floats
) -> tuple[int, int]:
    """Load a pair, less the mass that may stay put. Return the numbers of bins left."""
    left, right = block.left, block.right
    first, second = left.indptr[x], right.indptr[y]
    for k in range(second, right.indptr[y + 1]):
        net[right.bins[k]] = right.weights[k]
    m = n = 0
    for k in range(first, left.indptr[x + 1]):
        twin = block.twin[left.bins[k]]
        shared = min(left.weights[k], net[twin])
        net[twin] -= shared
        a.mass[m], a.offset[m] = left.weights[k] - shared, left.bins[k] * left.stride
        a.entry[m] = k - first
        m += left.weights[k] > shared
    for k in range(second, right.indptr[y + 1]):
        b.mass[n], b.offset[n], b.entry[n] = net[right.bins[k]], right.bins[k], k - second
        n += net[right.bins[k]] > 0.0
        net[right.bins[k]] = 0.0
    return m, n


@helper
def _add_spares(block: Block, x: int, y: int, a: Marginal, b: Marginal, m: int, n: int) -> float:
    """Append the spare bins as `spare_masses` describes. Return the masses' new unit."""
    most = max(
        _total(block.left.weights, block.left.indptr[x], block.left.indptr[x + 1]),
        _total(block.right.weights, block.right.indptr[y], block.right.indptr[y + 1]),
    )
    a.mass[m], b.mass[n], unit = spare_masses(_total(a.mass, 0, m), _total(b.mass, 0, n), most)
    a.offset[m], b.offset[n] = len(block.cost) - block.left.stride, block.left.stride - 1
    for i in range(m + 1):
        a.mass[i] /= unit
    for j in range(n + 1):
        b.mass[j] /= unit
    return unit


@helper
def _total(masses: Floats, start: int, stop: int) -> float:
    total = 0.0
    for k in range(start, stop):
        total += masses[k]
    return total


@helper
def _write_basis(
    tree: Tree,
    a: Marginal,
    b: Marginal,
    m: int,
    n: int,
    spares: int,
    unit: float,
    arcs: Arcs,
    k: int,
) -> None:
    """Write the tree's arcs between the ``m`` and ``n`` real bins as pair ``k``'s plan."""
    size = 0
    for t in range(m + n - 1 + 2 * spares):
        i, j = basic_arc(tree, t, n + spares)
        if i < m and j < n:
            arcs.row[k, size], arcs.col[k, size] = a.entry[i], b.entry[j]
            arcs.mass[k, size] = tree.flow[tree.children[t]] / MASS_UNIT * unit
            size += 1


@kernel
def _solve_pairs(block: Block, pairs: Pairs, buffers: Buffers, out: Results, arcs: Arcs) -> None:
    tree, spares = buffers.tree, int(block.has_spares)
    for k in range(len(pairs.left)):
        m, n, unit = load_pair(block, pairs.left[k], pairs.right[k], buffers)
        if m == 0 or n == 0:
            continue
        m, n = m - spares, n - spares
        a, b, f, g, own = buffers.left, buffers.right, out.left_potential, out.right_potential, arcs
        if pairs.swapped[k]:
            a, b, f, g, m, n, own = b, a, g, f, n, m, Arcs(arcs.col, arcs.row, arcs.mass)
        value, scale, out.n_iter[k] = network_simplex(
            block.cost, a, b, m + spares, n + spares, tree
        )
        out.values[k] = value * unit
        if f.size:
            origin = tree.potential[n] if spares else 0  # spare bins have no potential
            for i in range(m):
                f[k, a.entry[i]] = (tree.potential[padded(n + spares) + i] - origin) / scale
            for j in range(n):
                g[k, b.entry[j]] = (origin - tree.potential[j]) / scale
        if arcs.mass.size:
            _write_basis(tree, a, b, m, n, spares, unit, own, k)


def _solve_dense(block: Block, pairs: Pairs, potentials: bool, arcs: Arcs) -> Results:
    m, n = pairs.widths(block)
    out = new_results(len(pairs.left), m * potentials, n * potentials)
    m, n = m + block.has_spares, n + block.has_spares
    buffers = new_buffers(m, n, block.n_columns, oriented_shape((m, n), pairs))
    work = partial(_solve_pairs, block, pairs, buffers, out, arcs)
    run_stoppably(work, buffers.tree.stop, steps=m * n * max(m + n, 20 * len(pairs.left)))
    return out


def exact_pairs(
    block: Block,
    pairs: Pairs,
    potentials: bool = False,
    arcs: Arcs = _NO_ARCS,
) -> Results:
    """Return each pair's least cost, and write its plan to ``arcs`` if they are given.

    Mass that the block lets stay put gets no arc, and a bin that has no other gets no
    potential.
    """
    m, n = pairs.widths(block)
    if dense_size(m, n) <= MOST_DENSE_SIZE:
        return _solve_dense(block, pairs, potentials, arcs)
    out = new_results(len(pairs.left), m * potentials, n * potentials)
    is_large = (
        dense_size(block.left.sizes(pairs.left), block.right.sizes(pairs.right)) > MOST_DENSE_SIZE
    )
    for k in np.flatnonzero(is_large).tolist():
        _solve_large(block, pairs, out, arcs, k)
    if (small := np.flatnonzero(~is_large)).size:
        own = new_arcs(len(small), arcs.mass.shape[1])
        out.put(small, _solve_dense(block, pairs.take(small), potentials, own))
        arcs.put(small, own)
    return out


def _solve_large(block: Block, pairs: Pairs, out: Results, arcs: Arcs, k: int) -> None:
    (left, a), (right, b) = block.left.row(pairs.left[k]), block.right.row(pairs.right[k])

    def costs_between(rows: Ints, cols: Ints) -> MatrixCosts:
        return MatrixCosts(block.matrix, left[rows], right[cols])

    rows = Row(a, block.twin[left]), Row(b, right)
    loss_cost = block.cost[-2] if block.has_spares else np.inf
    solve_large(*rows, costs_between, loss_cost, pairs.swapped[k], out, arcs, k)


@kernel
def _solve_one(
    cost: Floats, a: Marginal, b: Marginal, tree: Tree, f: Floats, g: Floats, plan: Floats
) -> tuple[float, int]:
    """Solve one small problem, for which a block and lists would be most of the work."""
    m, n = plan.shape
    for i in range(m):
        a.mass[i], a.offset[i] = f[i], i * n
    for j in range(n):
        b.mass[j], b.offset[j] = g[j], j
    value, scale, pivots = network_simplex(cost, a, b, m, n, tree)
    for i in range(m):
        f[i] = tree.potential[padded(n) + i] / scale
    for j in range(n):
        g[j] = -tree.potential[j] / scale
    for t in range(m + n - 1):
        plan[basic_arc(tree, t, n)] = tree.flow[tree.children[t]] / MASS_UNIT
    return value, pivots


def exact_plan(a: Floats, b: Floats, cost: Floats) -> tuple[Floats, float, Floats, Floats, int]:
    """Solve one problem whose masses are positive and sum to 1.

    Return its plan, cost, two potentials and number of pivots.
    """
    (m, n), plan = cost.shape, np.zeros(cost.shape)
    if m * n <= _FEW_ARCS and m + n <= MOST_DENSE_SIZE // 2:
        f, g = a.copy(), b.copy()  # masses go in, and potentials come out
        value, pivots = _solve_one(
            flat_cost(cost), new_marginal(m), new_marginal(n), new_tree(m, n), f, g, plan
        )
        check_stop()
        return plan, value, f, g, pivots
    arcs = new_arcs(1, m + n - 1)
    out = exact_pairs(Block.of_one_pair(a, b, cost), Pairs.single(), True, arcs)
    used = arcs.mass > 0
    plan[arcs.row[used], arcs.col[used]] = arcs.mass[used]
    return (
        plan,
        float(out.values[0]),
        out.left_potential[0],
        out.right_potential[0],
        int(out.n_iter[0]),
    )
