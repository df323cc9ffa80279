"""Lower bounds from problems that keep only one of the two marginals.

Queries are on the block's right, and training rows on its left.
"""

import math

import numpy as np
from scipy import sparse

from skot._arrays import Floats, Ints
from skot._blocks import Block, Side
from skot._jit import helper, kernel
from skot._lanes import WIDTH, fma, largest, load, smallest, splat, store, total
from skot._solvers.bounds import Frontier, c_transform
from skot._solvers.exact import load_net_masses
from skot._solvers.problem import Marginal, new_marginal, padded
from skot._solvers.scaling import aligned

_SLACK = 1e-11


def nearest_partner_bounds(block: Block) -> Floats:
    """Bound all pairs, by query, as if one side's mass could all go to its nearest partner."""
    cost, left, right = block.matrix, block.left, block.right
    to_queries = np.empty((len(cost), len(right.indptr) - 1))
    _nearest_in_each(cost, right, to_queries)
    forth = (
        sparse.csr_array((left.weights, left.bins, left.indptr), (len(left.indptr) - 1, len(cost)))
        @ to_queries
    )
    bounds = np.ascontiguousarray(forth.T)
    _raise_by_way_back(cost, left, right, np.zeros(len(cost)), np.empty(cost.shape[1]), bounds)
    return bounds * (1 - _SLACK)


@kernel
def _nearest_in_each(cost: Floats, right: Side, out: Floats) -> None:
    for row in range(len(out)):
        for y in range(out.shape[1]):
            least = other = math.inf
            for k in range(np.uint64(right.indptr[y]), np.uint64(right.indptr[y + 1])):
                arc = cost[row, right.bins[k]]
                least, other = other, arc if arc < least else least
            out[row, y] = min(least, other)


@kernel
def _raise_by_way_back(
    cost: Floats, left: Side, right: Side, zeros: Floats, nearest: Floats, bounds: Floats
) -> None:
    for x in range(bounds.shape[1]):
        c_transform(cost, left.bins[left.indptr[x] : left.indptr[x + 1]], zeros, nearest)
        for y in range(len(bounds)):
            back = 0.0
            for k in range(np.uint64(right.indptr[y]), np.uint64(right.indptr[y + 1])):
                back += right.weights[k] * nearest[right.bins[k]]
            bounds[y, x] = max(bounds[y, x], back)


def relax(block: Block, frontier: Frontier, queries: Ints, margin: float) -> None:
    """Raise the candidates' bounds to the better of two relaxations, less ``margin``."""
    m, n = block.left.widest(np.arange(frontier.rows.shape[1])), block.right.widest(queries)
    net, table = np.zeros(block.matrix.shape[1] + 1), aligned(m + 2, n)
    _relax(block, frontier, queries, margin, new_marginal(m), new_marginal(n), net, table)


@helper
def _two_sided_bound(
    cost: Floats, a: Marginal, b: Marginal, m: int, n: int, table: Floats
) -> float:
    """Send one side's mass to its nearest partners, and charge the other by a c-transform."""
    nearest, g, far = table[m], table[m + 1], splat(math.inf)
    for j in range(n, padded(n)):
        b.mass[j], b.offset[j] = 0.0, b.offset[0]
    for j in range(0, n, WIDTH):
        store(nearest, j, far)
        store(g, j, far)
    for i in range(m):
        for j in range(padded(n)):
            table[i, j] = cost[a.offset[i] + b.offset[j]]
    rows_first = columns_first = size = 0.0
    for i in range(m):
        least = far
        for j in range(0, n, WIDTH):
            least = min(load(table, (i, j)), least)
        f = smallest(least)
        rows_first, size = rows_first + a.mass[i] * f, max(size, f)
        for j in range(0, n, WIDTH):
            store(nearest, j, min(load(table, (i, j)), load(nearest, j)))
            store(g, j, min(load(table, (i, j)) - splat(f), load(g, j)))
    for i in range(m):
        least = far
        for j in range(0, n, WIDTH):
            least = min(load(table, (i, j)) - load(nearest, j), least)
        columns_first += a.mass[i] * smallest(least)
    charges = trips = longest = splat(0.0)
    for j in range(0, n, WIDTH):
        charges = fma(load(b.mass, j), load(g, j), charges)
        trips = fma(load(b.mass, j), load(nearest, j), trips)
        longest = max(longest, load(nearest, j))
    bound = max(rows_first + total(charges), columns_first + total(trips))
    return bound - _SLACK * max(size, largest(longest))


@kernel
def _relax(
    block: Block,
    frontier: Frontier,
    queries: Ints,
    margin: float,
    a: Marginal,
    b: Marginal,
    net: Floats,
    table: Floats,
) -> None:
    for q in queries:
        for k in range(frontier.size[q]):
            m, n = load_net_masses(block, frontier.rows[q, k], q, a, b, net)
            if m > 0 and n > 0:
                bound = _two_sided_bound(block.cost, a, b, m, n, table) - margin
                frontier.lower[q, k] = max(frontier.lower[q, k], bound)
