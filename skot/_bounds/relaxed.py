"""Lower bounds from problems that keep only one of the two marginals.

Queries are on the block's right, and training rows on its left.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from skot._bounds.witnesses import Frontier
from skot._core.arrays import Floats, Ints
from skot._core.blocks import Block, Side
from skot._core.jit import helper, kernel
from skot._core.lanes import (
    WIDTH,
    aligned,
    fma,
    largest,
    load,
    padded,
    prefetch,
    smallest,
    splat,
    store,
    store_min,
    total,
)
from skot._solvers.exact.pairs import load_net_masses
from skot._solvers.problem import ROUNDING, Marginal, new_marginal


def nearest_partner_bounds(block: Block, by_bin: Any) -> Floats:
    """Bound all pairs, by query, as if one side's mass could all go to its nearest partner.

    ``by_bin`` is the left rows as a CSC matrix, so that the costs are read once, in order.
    """
    cost, right = block.matrix, block.right
    queries = sparse.csr_array((right.weights, right.bins, right.indptr))
    to_queries = np.empty((len(cost), queries.shape[0]))
    to_rows = np.full((by_bin.shape[0], padded(cost.shape[1])), np.inf)
    _find_nearest(cost, right, by_bin.indptr, by_bin.indices, to_queries, to_rows)
    bounds = np.maximum((by_bin @ to_queries).T, queries @ to_rows[:, : cost.shape[1]].T, order="C")
    return bounds * (1 - ROUNDING)


@kernel
def _find_nearest(
    cost: Floats, right: Side, indptr: Ints, rows: Ints, to_queries: Floats, to_rows: Floats
) -> None:
    n = cost.shape[1]
    for i in range(len(cost)):
        for y in range(to_queries.shape[1]):
            least = other = math.inf
            for k in range(np.uint64(right.indptr[y]), np.uint64(right.indptr[y + 1])):
                least, other = other, min(cost[i, right.bins[k]], least)
            to_queries[i, y] = min(least, other)
        for x in rows[indptr[i] : indptr[i + 1]]:
            for j in range(0, n & -WIDTH, WIDTH):
                store_min(to_rows, (x, j), load(cost, (i, j)))
            for j in range(n & -WIDTH, n):
                to_rows[x, j] = min(cost[i, j], to_rows[x, j])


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
        # Rows lie far apart in a large block, so ask for them ahead of time.
        for j in range(0, n, 2 * WIDTH):
            prefetch(cost, a.offset[min(i + 3, m - 1)] + b.offset[j])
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
            store_min(nearest, j, load(table, (i, j)))
            store_min(g, j, load(table, (i, j)) - splat(f))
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
    return bound - ROUNDING * max(size, largest(longest))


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
