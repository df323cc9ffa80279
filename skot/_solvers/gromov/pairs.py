"""Conditional gradients with whole steps, from three starts (Peyré, Cuturi and Solomon 2016).

The first start matches the points' profiles, and its cost is a lower bound (Mémoli 2011). The
second spreads each point over all others. The third joins the two remotest points.
"""

import math
from functools import partial

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.blocks import Block
from skot._core.interrupts import run_stoppably
from skot._core.jit import helper, kernel
from skot._core.lanes import WIDTH, fma, load, splat, store
from skot._solvers.exact.basis import basic_arc
from skot._solvers.exact.simplex import MASS_UNIT, solve_roughly
from skot._solvers.gromov.copies import match_copy
from skot._solvers.gromov.problem import N_LEVELS, Shapes, Work, follow_plan, new_work, objective
from skot._solvers.problem import ROUNDING, Arcs, Pairs, Results, new_results

_MOST_STEPS, _LEAST_GAIN = 1000, 1e-12
_LEAST_SWAP = 0.02  # of the objective; a smaller gain is not worth another descent


def gromov_pairs(
    x: Shapes,
    y: Shapes,
    pairs: Pairs,
    ground: tuple[Block, Ints, Ints],
    weight: float,
    limits: Floats,
    arcs: Arcs,
) -> Results:
    """Return each pair's distance, or infinity if its lower bound is past its limit.

    ``ground`` is a block of ground costs and each pair's rows in it, which only a positive
    ``weight`` reads. Plans go to ``arcs``, if they have room.
    """
    sizes = np.diff(x.indptr)[pairs.left], np.diff(y.indptr)[pairs.right]
    m, n = (int(side.max()) for side in np.where(pairs.swapped, sizes[::-1], sizes))
    work, out = new_work(m, n), new_results(len(limits))
    solve = partial(_solve_pairs, x, y, pairs, *ground, weight, limits, work, out, arcs)
    run_stoppably(solve, work.tree.stop, steps=30 * m * n * (m + n) * len(limits))
    return out


@kernel
def _solve_pairs(
    x: Shapes,
    y: Shapes,
    pairs: Pairs,
    block: Block,
    rows: Ints,
    cols: Ints,
    weight: float,
    limits: Floats,
    work: Work,
    out: Results,
    arcs: Arcs,
) -> None:
    for k in range(len(limits)):
        first, second, s, t, own = x, y, pairs.left[k], pairs.right[k], arcs
        if pairs.swapped[k]:
            first, second, s, t, own = y, x, t, s, Arcs(arcs.col, arcs.row, arcs.mass)
        m, n = first.indptr[s + 1] - first.indptr[s], second.indptr[t + 1] - second.indptr[t]
        largest = math.sqrt(1 - weight) * max(first.largest[s], second.largest[t])
        if weight:
            largest = max(
                largest,
                _load_ground(
                    block, rows[k], cols[k], pairs.swapped[k], math.sqrt(weight), work.linear
                ),
            )
        unit = largest or 1.0
        factor = math.sqrt(1 - weight) / unit
        _load_shape(first, s, factor, work.a.mass, work.first)
        _load_shape(second, t, factor, work.b.mass, work.second)
        for i in range(m if weight else 0):
            for j in range(n):
                work.linear[i, j] = (work.linear[i, j] / unit) ** 2
        _compare_profiles(
            first.profiles[first.indptr[s] :],
            second.profiles[second.indptr[t] :],
            factor,
            m,
            n,
            work,
        )
        out.values[k] = math.inf
        if not (m == n and match_copy(work, n)):
            out.n_iter[k] = _descend_from_starts(work, m, n, (limits[k] / unit) ** 2)
            if not out.n_iter[k]:
                continue
        out.values[k] = unit * math.sqrt(objective(work, work.best, m + n - 1))
        for t in range(m + n - 1 if arcs.mass.size else 0):
            own.row[k, t], own.col[k, t] = work.best.row[t], work.best.col[t]
            own.mass[k, t] = work.best.mass[t]


@helper
def _load_ground(block: Block, x: int, y: int, swapped: bool, factor: float, out: Floats) -> float:
    left, right, largest = block.left, block.right, 0.0
    for i, row in enumerate(left.bins[left.indptr[x] : left.indptr[x + 1]]):
        for j, col in enumerate(right.bins[right.indptr[y] : right.indptr[y + 1]]):
            cost = factor * block.cost[row * left.stride + col]
            out[(j, i) if swapped else (i, j)], largest = cost, max(largest, cost)
    return largest


@helper
def _load_shape(shapes: Shapes, k: int, factor: float, masses: Floats, out: Floats) -> None:
    n = shapes.indptr[k + 1] - shapes.indptr[k]
    for i in range(n):
        masses[i] = shapes.masses[shapes.indptr[k] + i]
        row = shapes.distances[shapes.starts[k] + i * n :]
        for j in range(np.uint64(n)):
            out[i, j] = factor * row[j]


@helper
def _compare_profiles(x: Floats, y: Floats, factor: float, m: int, n: int, work: Work) -> None:
    factor /= math.sqrt(N_LEVELS)
    for j in range(n):
        for level in range(N_LEVELS):
            work.scratch[level, j] = factor * y[j, level]
    for i in range(m):
        for j in range(0, n, WIDTH):
            squares = load(work.linear, (i, j))
            for level in range(N_LEVELS):
                gap = load(work.scratch, (level, j)) - splat(factor * x[i, level])
                squares = fma(gap, gap, squares)
            store(work.cost, (i, j), squares)


@helper
def _descend_from_starts(work: Work, m: int, n: int, limit: float) -> int:
    """Leave the best plan in ``best``. Return the number of solves, or 0 if past the limit."""
    plan, best, least, n_solves = work.plan, work.best, math.inf, 0
    for i in range(m):
        for j in range(0, n, WIDTH):
            store(work.moved, (i, j), splat(0.0))
            store(work.product, (i, j), splat(0.0))
    for start in range(3):
        if start:
            _start_by_means(work, m, n, start == 2)
        value, has_swapped = math.inf, False
        for step in range(_MOST_STEPS):
            cost = _solve(work, m, n, step > 1)
            if not n_solves and cost - ROUNDING > limit:
                return 0
            n_solves += 1
            follow_plan(work, m, n)
            # The objective, less a part that no plan changes.
            before, value = value, 0.0
            for t in range(m + n - 1):
                i, j = plan.row[t], plan.col[t]
                value += plan.mass[t] * (work.linear[i, j] - 2 * work.product[i, j])
            if value < least:
                least = value
                for t in range(m + n - 1):
                    best.row[t], best.col[t], best.mass[t] = plan.row[t], plan.col[t], plan.mass[t]
            for i in range(m):
                for j in range(0, n, WIDTH):
                    slope = fma(splat(-4.0), load(work.product, (i, j)), load(work.linear, (i, j)))
                    store(work.cost, (i, j), slope)
            has_settled = value > before - _LEAST_GAIN
            if work.tree.stop[0] or (has_settled and (has_swapped or not _swap(work, m, n))):
                break
            has_swapped = has_settled
    return n_solves


@helper
def _swap(work: Work, m: int, n: int) -> bool:
    """Move the gradient to where two arcs have exchanged ends, if that gains enough.

    With few points, a swap changes the plan so much that the gradient alone cannot see its gain.
    """
    plan, first, second, slope = work.plan, work.first, work.second, work.cost
    gain = _LEAST_SWAP * objective(work, plan, m + n - 1) + _LEAST_GAIN
    ends = (0, 0, 0, 0)
    amount = 0.0
    for s in range(m + n - 1):
        for t in range(s if plan.mass[s] > 0 else 0):
            i, j, k, q = plan.row[s], plan.col[s], plan.row[t], plan.col[t]
            mass = min(plan.mass[s], plan.mass[t])
            bend = (first[i, i] - 2 * first[i, k] + first[k, k]) * (
                second[j, j] - 2 * second[j, q] + second[q, q]
            )
            own = mass * (slope[i, j] + slope[k, q] - slope[i, q] - slope[k, j] + 2 * mass * bend)
            if own > gain:
                gain, ends, amount = own, (i, j, k, q), mass
    i, j, k, q = ends
    for row in range(m if amount else 0):
        factor = 4 * amount * (first[i, row] - first[k, row])
        for col in range(n):
            slope[row, col] -= factor * (second[q, col] - second[j, col])
    return amount > 0


@helper
def _start_by_means(work: Work, m: int, n: int, is_anchored: bool) -> None:
    """Write the gradient at the plan ``a x b``, or at one arc between the two remotest points."""
    x, y = work.scratch[0], work.scratch[1]
    _distances_from(work.first, work.a.mass, m, is_anchored, x)
    _distances_from(work.second, work.b.mass, n, is_anchored, y)
    for i in range(m):
        for j in range(n):
            work.cost[i, j] = work.linear[i, j] - 4 * x[i] * y[j]


@helper
def _distances_from(matrix: Floats, masses: Floats, n: int, is_anchored: bool, out: Floats) -> None:
    remotest = 0
    for i in range(n):
        out[i] = 0.0
        for k in range(n):
            out[i] += matrix[i, k] * masses[k]
        remotest = i if out[i] > out[remotest] else remotest
    for i in range(n if is_anchored else 0):
        out[i] = matrix[remotest, i]


@helper
def _solve(work: Work, m: int, n: int, keeps_basis: bool) -> float:
    """Write an optimal plan for ``cost``, whose entries lie within 5 of 0. Return its cost."""
    tree, plan, cost = work.tree, work.plan, 0.0
    solve_roughly(work.cost, 5.0, work.a, work.b, m, n, tree, keeps_basis)
    for t in range(m + n - 1):
        i, j = basic_arc(tree, t, n)
        mass = tree.flow[tree.children[t]] / MASS_UNIT
        plan.row[t], plan.col[t], plan.mass[t] = i, j, mass if mass > 2.0**-50 else 0.0
        cost += plan.mass[t] * work.cost[i, j]
    return cost
