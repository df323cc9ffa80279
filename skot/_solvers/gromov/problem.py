"""One pair's arrays, its objective, and the gradient of that."""

import math
from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.jit import helper, summing_helper
from skot._core.lanes import WIDTH, fma, load, splat, store
from skot._solvers.exact.basis import Tree, new_tree
from skot._solvers.problem import Marginal, new_marginal

N_LEVELS = 16  # in a profile
PANEL = 2 * WIDTH
_ROWS_IN_CACHE = 128


class Shapes(NamedTuple):
    """Samples in CSR layout. Sample ``k``'s square matrix of distances starts at ``starts[k]``.

    A point's profile is the mean of its distances in each of some slices of equal mass.
    """

    indptr: Ints
    masses: Floats
    starts: Ints
    distances: Floats
    profiles: Floats
    largest: Floats


class Plan(NamedTuple):
    """Arcs, some of which may be empty."""

    row: Ints
    col: Ints
    mass: Floats


class Work(NamedTuple):
    """Buffers for one pair. Distances are times the root of their weight, and at most 1."""

    a: Marginal
    b: Marginal
    first: Floats
    second: Floats
    linear: Floats  # the weighted squares of the ground costs
    cost: Floats
    product: Floats  # first @ P @ second
    moved: Floats  # P @ second
    change: Floats  # of that, in panels, for the rows in `changed`
    changed: Ints
    scratch: Floats
    marks: Ints
    plan: Plan
    best: Plan
    tree: Tree


def new_work(m: int, n: int) -> Work:
    """Allocate for up to ``m`` and ``n`` points."""
    width = PANEL * math.ceil(n / PANEL)
    linear, cost, product, moved = np.zeros((4, m + WIDTH, width))
    ends, masses = np.zeros((2, 2, m + n), np.int64), np.zeros((2, m + n))
    plan, best = (Plan(ends[k, 0], ends[k, 1], masses[k]) for k in (0, 1))
    return Work(
        new_marginal(m),
        new_marginal(n),
        np.zeros((m + WIDTH, m + 1)),
        np.zeros((n, width)),
        linear,
        cost,
        product,
        moved,
        np.zeros((width // PANEL, m + 1, PANEL)),
        np.zeros(m + 1, np.int64),
        np.zeros((N_LEVELS, max(m, width))),
        np.zeros((2, m + n), np.int64),
        plan,
        best,
        new_tree(m, n),
    )


@summing_helper
def objective(work: Work, plan: Plan, size: int) -> float:
    """Return a plan's value as a sum of squares, so that it keeps its digits near 0."""
    value = 0.0
    for s in range(size):
        if plan.mass[s] > 0:
            first, second, squares = work.first[plan.row[s]], work.second[plan.col[s]], 0.0
            for t in range(size):
                gap = first[np.uint64(plan.row[t])] - second[np.uint64(plan.col[t])]
                squares += gap * gap * plan.mass[t]
            value += plan.mass[s] * (squares + work.linear[plan.row[s], plan.col[s]])
    return value


@helper
def follow_plan(work: Work, m: int, n: int) -> None:
    """Bring ``product`` up to date with ``plan``. Late steps change few rows, and are cheap."""
    plan, new, n_changed = work.plan, work.cost, 0
    for i in range(m):
        for j in range(0, n, WIDTH):
            store(new, (i, j), splat(0.0))
    for t in range(m + n - 1):
        if plan.mass[t] > 0:
            i, mass = plan.row[t], splat(plan.mass[t])
            for j in range(0, n, WIDTH):
                added = fma(mass, load(work.second, (plan.col[t], j)), load(new, (i, j)))
                store(new, (i, j), added)
    for i in range(m):
        differs = False
        for j in range(np.uint64(n)):
            differs |= abs(new[i, j] - work.moved[i, j]) > 1e-13 * work.a.mass[i]
        if differs:
            for j in range(0, n, WIDTH):
                change = load(new, (i, j)) - load(work.moved, (i, j))
                store(work.change, (j // PANEL, n_changed, j % PANEL), change)
                store(work.moved, (i, j), load(new, (i, j)))
            work.changed[n_changed], n_changed = i, n_changed + 1
    for top in range(0, m, _ROWS_IN_CACHE):
        for panel in range(0 if work.tree.stop[0] else -(-n // PANEL)):
            for i in range(top, min(m, top + _ROWS_IN_CACHE), 4):
                _add_product(work, i, panel, n_changed)


@helper
def _add_product(work: Work, i: int, panel: int, n_changed: int) -> None:
    """Work on four rows and a panel of columns, which just fill the registers."""
    first, change, out, j = work.first, work.change[panel], work.product, panel * PANEL
    r0, r1, r2, r3 = first[i], first[i + 1], first[i + 2], first[i + 3]
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
    for t in range(n_changed):
        a, b, k = load(change, (t, 0)), load(change, (t, WIDTH)), np.uint64(work.changed[t])
        x0, x1, x2, x3 = splat(r0[k]), splat(r1[k]), splat(r2[k]), splat(r3[k])
        a0, b0, a1, b1 = fma(a, x0, a0), fma(b, x0, b0), fma(a, x1, a1), fma(b, x1, b1)
        a2, b2, a3, b3 = fma(a, x2, a2), fma(b, x2, b2), fma(a, x3, a3), fma(b, x3, b3)
    for row, left, right in ((i, a0, b0), (i + 1, a1, b1), (i + 2, a2, b2), (i + 3, a3, b3)):
        store(out, (row, j), load(out, (row, j)) + left)
        store(out, (row, j + WIDTH), load(out, (row, j + WIDTH)) + right)
