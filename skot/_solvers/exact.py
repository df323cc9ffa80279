"""Exact transport: many small pairs by our simplex, and large ones by POT's."""

import sys
from functools import partial
from typing import NamedTuple

import numpy as np

from skot._arrays import Floats, Ints
from skot._blocks import Block, flat_cost
from skot._interrupts import run_in_background, run_stoppably
from skot._jit import helper, kernel
from skot._solvers.basis import Tree, basic_arc, new_tree
from skot._solvers.problem import (
    Marginal,
    Pairs,
    Results,
    new_marginal,
    new_results,
    oriented_shape,
    padded,
)
from skot._solvers.simplex import MASS_UNIT, network_simplex
from skot._units import power_of_two

# Our pivots take time in proportion to the number of bins, and POT's do not.
MOST_BINS = 16_384


class Plan(NamedTuple):
    """The entries of an optimal plan that may hold mass, with optimal potentials."""

    rows: Ints
    cols: Ints
    mass: Floats
    f: Floats
    g: Floats
    n_iter: Ints  # one number, in an array so that a kernel can write it


@helper
def load_net_masses(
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


@kernel
def _solve_pairs(
    block: Block,
    pairs: Pairs,
    left: Marginal,
    right: Marginal,
    net: Floats,
    tree: Tree,
    out: Results,
) -> None:
    for k in range(len(pairs.left)):
        m, n = load_net_masses(block, pairs.left[k], pairs.right[k], left, right, net)
        if m == 0 or n == 0:
            continue
        a, b, f, g = left, right, out.left_potential, out.right_potential
        if pairs.swapped[k]:
            a, b, f, g, m, n = b, a, g, f, n, m
        out.values[k], scale, out.n_iter[k] = network_simplex(block.cost, a, b, m, n, tree)
        if f.size:
            for i in range(m):
                f[k, a.entry[i]] = tree.potential[padded(n) + i] / scale
            for j in range(n):
                g[k, b.entry[j]] = -tree.potential[j] / scale


def _run_simplex(block: Block, pairs: Pairs, m: int, n: int, potentials: bool) -> Results:
    out = new_results(len(pairs.left), m * potentials, n * potentials)
    tree = new_tree(*oriented_shape((m, n), pairs))
    net = np.zeros(block.matrix.shape[1] + 1)
    work = partial(_solve_pairs, block, pairs, new_marginal(m), new_marginal(n), net, tree, out)
    run_stoppably(work, tree.stop, steps=m * n * max(m + n, 20 * len(pairs.left)))
    return out


def exact_pairs(block: Block, pairs: Pairs, potentials: bool = False) -> Results:
    """Return each pair's least cost. Bins that no mass leaves or enters get no potential."""
    m, n = pairs.widths(block)
    if m + n <= MOST_BINS:
        return _run_simplex(block, pairs, m, n, potentials)
    out = new_results(len(pairs.left), m * potentials, n * potentials)
    for k in np.arange(len(pairs.left))[:, None]:
        out.put(k, _solve_any_size(block, pairs.take(k)))
    return out


def exact_potentials(block: Block, pairs: Pairs) -> Results:
    """Return `exact_pairs` with a potential on every bin."""
    nothing_shared = block._replace(twin=np.full_like(block.twin, block.matrix.shape[1]))
    return exact_pairs(nothing_shared, pairs, potentials=True)


def _solve_any_size(block: Block, pair: Pairs) -> Results:
    m, n = pair.widths(block)
    if m + n <= MOST_BINS:
        return _run_simplex(block, pair, m, n, True)
    (rows, a), (cols, b) = block.left.row(pair.left[0]), block.right.row(pair.right[0])
    cost = block.matrix[np.ix_(rows, cols)]
    if pair.swapped[0]:
        cols_used, rows_used, mass, g, f, _ = exact_plan(b, a, cost.T)
    else:
        rows_used, cols_used, mass, f, g, _ = exact_plan(a, b, cost)
    out = new_results(1, m, n)
    out.values[0] = mass @ cost[rows_used, cols_used]
    out.left_potential[0], out.right_potential[0] = f, g
    return out


def exact_plan(a: Floats, b: Floats, cost: Floats) -> Plan:
    """Solve one problem whose masses are positive and sum to 1."""
    m, n = cost.shape
    if m + n > MOST_BINS:
        return _plan_by_pot(a, b, cost)
    left, right, tree = new_marginal(m), new_marginal(n), new_tree(m, n)
    left.mass[:m], right.mass[:n] = a, b
    rows, cols = np.empty((2, m + n - 1), np.int64)
    out = Plan(rows, cols, np.empty(m + n - 1), np.empty(m), np.empty(n), np.zeros(1, np.int64))
    run_stoppably(
        partial(_solve_one, flat_cost(cost), left, right, tree, out), tree.stop, m * n * (m + n)
    )
    return out


@kernel
def _solve_one(cost: Floats, a: Marginal, b: Marginal, tree: Tree, out: Plan) -> None:
    m, n = len(out.f), len(out.g)
    for i in range(m):
        a.offset[i] = i * n
    for j in range(n):
        b.offset[j] = j
    _, scale, out.n_iter[0] = network_simplex(cost, a, b, m, n, tree)
    for i in range(m):
        out.f[i] = tree.potential[padded(n) + i] / scale
    for j in range(n):
        out.g[j] = -tree.potential[j] / scale
    for k in range(m + n - 1):
        out.rows[k], out.cols[k] = basic_arc(tree, k, n)
        out.mass[k] = tree.flow[tree.children[k]] / MASS_UNIT


def _plan_by_pot(a: Floats, b: Floats, cost: Floats) -> Plan:
    import ot  # takes a second, so only on demand

    cap = float(cost.max())
    while True:
        # POT's tolerances suit costs near 1. See `network_simplex` for the cap.
        unit = power_of_two(cap)
        work = partial(ot.emd, a, b, np.minimum(cost, cap) / unit, numItermax=sys.maxsize, log=True)
        plan, log = run_in_background(work)
        if log["warning"] is not None:
            raise RuntimeError(f"POT could not solve the transport problem: {log['warning']}")
        rows, cols = np.nonzero(plan > 4 * np.finfo(float).eps)
        lower_cap = 2.0 * min(cost.shape) * float(cost[rows, cols].max())
        if not 0.0 < lower_cap < cap / 16:
            return Plan(
                rows, cols, plan[rows, cols], log["u"] * unit, log["v"] * unit, np.ones(1, np.int64)
            )
        cap = lower_cap
