"""Lower bounds from duality.

If ``f[i] + g[j] <= cost[i, j]`` everywhere, no plan from ``a`` to ``b`` costs less than
``a @ f + b @ g``. So one solved pair's potentials bound all other pairs. In partial transport,
both must also be at most the cost of losing mass.
"""

import math
from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._core.blocks import Side
from skot._core.exponential import exponentiate_below_peak
from skot._core.jit import helper, kernel
from skot._core.lanes import WIDTH, fma, largest, load, splat, store_min
from skot._solvers.entropic.scaling import SMALLEST_SUM


class Frontier(NamedTuple):
    """Query ``q``'s candidates are ``rows[q, : size[q]]``. A NaN bound marks one as taken."""

    rows: Ints
    lower: Floats
    size: Ints


def new_frontier(lower: Floats) -> Frontier:
    """Make every row a candidate for every query, with these bounds."""
    n_queries, n_rows = lower.shape
    return Frontier(np.tile(np.arange(n_rows), (n_queries, 1)), lower, np.full(n_queries, n_rows))


@kernel
def drop_beyond(frontier: Frontier, limits: Floats) -> None:
    """Remove the candidates that are taken, or whose bound is past their query's limit."""
    for q in range(len(limits)):
        lower, rows, kept = frontier.lower[q], frontier.rows[q], 0
        for k in range(frontier.size[q]):
            bound = lower[k]
            lower[kept], rows[kept] = bound, rows[k]
            kept += bound <= limits[q]
        frontier.size[q] = kept


class DualBounds(NamedTuple):
    """Bounds that are linear in the row: ``offset[k] + b @ g[k]`` for query ``query[k]``."""

    query: Ints  # ascending
    offset: Floats
    g: Floats


def new_dual_bounds(query: Ints, n_bins: int) -> DualBounds:
    """Allocate one bound for each entry of ``query``."""
    return DualBounds(query, np.empty(len(query)), np.empty((len(query), n_bins)))


@helper
def _c_transform(cost: Floats, bins: Indices, f: Floats, ceiling: float, g: Floats) -> None:
    """Write the largest ``g`` up to ``ceiling`` that fits ``f``; there ``-inf`` binds nothing."""
    for j in range(len(g)):
        g[j] = ceiling
    for t in range(len(bins)):
        if f[t] > -math.inf:
            row, whole = bins[t], len(g) & -WIDTH
            for j in range(0, whole, WIDTH):
                store_min(g, j, load(cost, (row, j)) - splat(f[t]))
            for j in range(whole, len(g)):
                g[j] = min(cost[row, j] - f[t], g[j])


@kernel
def exact_dual_bounds(
    cost: Floats,
    is_metric: bool,
    loss_cost: float,
    slack: float,
    X: Side,
    rows: Ints,
    f: Floats,
    out: DualBounds,
) -> None:
    """Extend each ``f[k]``, solved on the bins of ``X[rows[k]]``, to a bound on all rows.

    The bound is lowered by ``slack`` times the size of the potentials.
    """
    for k in range(len(rows)):
        first, last, g = X.indptr[rows[k]], X.indptr[rows[k] + 1], out.g[k]
        _c_transform(cost, X.bins[first:last], f[k], loss_cost, g)
        offset = size = 0.0
        for j in range(len(g)):
            g[j] = g[j] if g[j] < math.inf else 0.0  # no mass moved
            size = max(size, abs(g[j]))
        for t in range(first, last):
            # Under a metric, this also covers the bins whose mass stayed put.
            potential = -g[X.bins[t]] if is_metric else f[k, t - first]
            offset += X.weights[t] * (potential - slack * abs(potential))
        for j in range(len(g)):
            g[j] -= slack * size
        out.offset[k] = offset


@kernel
def entropic_dual_bounds(
    cost: Floats,
    gibbs: Floats,
    reg: float,
    X: Side,
    rows: Ints,
    f: Floats,
    scratch: Floats,
    out: DualBounds,
) -> None:
    """Likewise for the entropic objective, whose c-transform is a product with ``gibbs``."""
    terms, sums = scratch[0], scratch[1]
    for k in range(len(rows)):
        first, last, g = X.indptr[rows[k]], X.indptr[rows[k] + 1], out.g[k]
        _c_transform(cost, X.bins[first:last], f[k], math.inf, g)  # lower, but never underflows
        offset = 0.0
        for t in range(first, last):
            terms[t - first], offset = f[k, t - first], offset + X.weights[t] * f[k, t - first]
        top = exponentiate_below_peak(terms, last - first, reg, False)[0]
        for j in range(len(g)):
            sums[j] = 0.0
        for t in range(first, last):
            scale, row = X.weights[t] * terms[t - first], gibbs[X.bins[t]]
            for j in range(len(g)):
                sums[j] += scale * row[j]
        for j in range(len(g)):
            if sums[j] >= SMALLEST_SUM:
                g[j] = -top - reg * math.log(sums[j])
        out.offset[k] = offset


@kernel
def best_sums(left: Floats, right: Floats, out: Floats) -> None:
    """Write ``max(left[q] + right[r])`` for all rows, which hold pairs of whole vectors."""
    for start in range(0, len(right), 32):
        for q in range(len(left)):
            for r in range(start, min(start + 32, len(right))):
                even = odd = splat(-math.inf)
                for k in range(0, left.shape[1], 2 * WIDTH):
                    even = max(load(left, (q, k)) + load(right, (r, k)), even)
                    odd = max(load(left, (q, k + WIDTH)) + load(right, (r, k + WIDTH)), odd)
                out[q, r] = largest(max(even, odd))


@kernel
def raise_bounds(
    frontier: Frontier, train: Side, row_offset: Floats, duals: DualBounds, table: Floats
) -> None:
    """Raise candidates' bounds by their query's dual bounds, four at a time through ``table``."""
    n_bins, first = len(table) - 1, 0
    while first < len(duals.query):
        q, last = duals.query[first], first
        for lane in range(WIDTH):
            if first + lane < len(duals.query) and duals.query[first + lane] == q:
                last = first + lane
            for j in range(n_bins):
                table[j, lane] = duals.g[last, j]
            table[n_bins, lane] = duals.offset[last]
        first = last + 1
        for k in range(frontier.size[q]):
            row = frontier.rows[q, k]
            start, stop = np.uint64(train.indptr[row]), np.uint64(train.indptr[row + 1])
            even, odd = load(table, (n_bins, 0)), splat(row_offset[row])
            for t in range(start, stop):
                even, odd = odd, fma(splat(train.weights[t]), load(table, (train.bins[t], 0)), even)
            bound = largest(even + odd)
            if bound > frontier.lower[q, k]:
                frontier.lower[q, k] = bound
