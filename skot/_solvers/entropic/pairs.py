"""Entropic transport for lists of pairs whose costs are in a block."""

from functools import partial

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.blocks import Block
from skot._core.exponential import soft_minimum
from skot._core.interrupts import run_stoppably
from skot._core.lanes import WIDTH, aligned
from skot._solvers.entropic.log_domain import Dual, Schedule
from skot._solvers.entropic.newton import new_newton
from skot._solvers.entropic.pair_loops import (
    GatheredKernel,
    solve_from_potentials,
    solve_on_shared_kernel,
)
from skot._solvers.entropic.rough import new_rough
from skot._solvers.entropic.scaling import SMALLEST_SUM, Scaling, new_scaling
from skot._solvers.entropic.settings import SWEEPS_BEFORE_NEWTON, Method, Settings
from skot._solvers.exact.pairs import exact_pairs
from skot._solvers.problem import Pairs, Results, new_results, oriented_shape


def first_potential(cost: Floats, reg: float) -> Floats:
    """Return ``reg * log(v / b)`` after half a sweep from ``u = 1`` on all of the rows."""
    return soft_minimum(cost.T, np.zeros(len(cost)), reg)


def new_duals(m: int, n: int) -> tuple[Dual, Dual]:
    """Allocate both sides' potentials."""
    f, g = (Dual(np.zeros(size + WIDTH), np.zeros(size + WIDTH, np.uint32)) for size in (m, n))
    return f, g


def new_gathered_kernel(
    block: Block, pairs: Pairs, shared: Floats, first_scale: Floats, is_rough: bool
) -> tuple[Ints, GatheredKernel, Scaling]:
    """Allocate for solves on a shared kernel. Also return the order that reuses it most."""
    m, n = oriented_shape(pairs.widths(block), pairs)
    slots = oriented_shape(block.matrix.shape, pairs)[0]
    gathered = GatheredKernel(
        shared,
        first_scale,
        aligned(slots, n),
        np.full(slots, -1),
        new_rough(slots * is_rough, m, n),
    )
    order = np.argsort(np.where(pairs.swapped, ~pairs.left, pairs.right), kind="stable")
    return order, gathered, new_scaling(slots, m, n)


def _solve_from(
    block: Block, pairs: Pairs, settings: Settings, schedule: Schedule, start: Results, plans: bool
) -> Results:
    widths = pairs.widths(block)
    m, n = oriented_shape(widths, pairs)
    out, state = new_results(len(pairs.left), *widths, plans=plans), new_scaling(m, m, n)
    newton = new_newton(n if schedule.newton else 0)
    arguments = settings.request, start, state, *new_duals(m, n), newton, out
    steps = len(pairs.left) * m * n * (n * 100 if schedule.newton else schedule.max_sweeps)
    run_stoppably(
        partial(solve_from_potentials, block, pairs, schedule, *arguments), state.stop, steps
    )
    return out


def _solve_from_exact(block: Block, pairs: Pairs, settings: Settings, plans: bool) -> Results:
    """Start from the exact potentials, which entropic ones approach as ``reg`` falls."""
    m, n = block.left.sizes(pairs.left), block.right.sizes(pairs.right)
    # Newton's matrix is columns by columns, so the smaller side goes there.
    pairs = pairs._replace(swapped=np.where(m == n, pairs.swapped, m < n))
    start = exact_pairs(block.moving_all(), pairs, potentials=True)
    return _solve_from(block, pairs, settings, settings.newton_schedule(), start, plans)


def _first_potentials(block: Block, pairs: Pairs, reg: float, first: Floats | None) -> Results:
    start = new_results(len(pairs.left), *pairs.widths(block))
    for k, (x, y) in enumerate(zip(pairs.left, pairs.right, strict=True)):
        rows, cols = block.left.row(x)[0], block.right.row(y)[0]
        start.right_potential[k, : len(cols)] = (
            first_potential(block.matrix[np.ix_(rows, cols)], reg) if first is None else first[cols]
        )
    return start


def _solve_shared(
    block: Block,
    shared: Floats,
    pairs: Pairs,
    settings: Settings,
    first: Floats | None,
    widths: tuple[int, ...],
    plans: bool,
) -> Results:
    out = new_results(len(pairs.left), *widths, plans=plans)
    first_scale = np.empty(0)
    if first is not None:
        with np.errstate(over="ignore"):
            first_scale = np.exp(first / settings.reg)
        first_scale[first_scale > 1 / SMALLEST_SUM] = np.nan  # fails just the pairs that use it
    m, n = oriented_shape(pairs.widths(block), pairs)
    (order, gathered, state) = new_gathered_kernel(
        block, pairs, shared, first_scale, is_rough=settings.max_iter is None
    )
    schedule = settings.schedule()
    arguments = order, schedule, settings.request, gathered, state, *new_duals(m, n), out
    steps = len(order) * m * n * schedule.max_sweeps
    run_stoppably(partial(solve_on_shared_kernel, block, pairs, *arguments), state.stop, steps)
    return out


def sinkhorn_pairs(
    block: Block,
    pairs: Pairs,
    settings: Settings,
    shared: Floats | None = None,
    first: Floats | None = None,
    start: Results | None = None,
    potentials: bool = False,
    plans: bool = False,
) -> Results:
    """Solve pairs, or raise. ``shared`` is ``gibbs_kernel(block.cost, reg)``, if at hand.

    Sweeps begin at each pair's potentials in ``start``, or else at the potential ``first`` on
    the block's columns. Under ``max_iter`` no pair is swapped, and ``first`` is the
    `first_potential`, or None if each left row has no bins but its own.
    """
    m, n = pairs.widths(block)
    widths = (m, n) if potentials or plans else ()

    def on_own_kernel(some: Ints) -> Results:
        these = pairs.take(some)
        guess = start.take(some) if start else _first_potentials(block, these, settings.reg, first)
        # Newton's method costs about as much as this many sweeps.
        schedule = settings.schedule(SWEEPS_BEFORE_NEWTON + min(m, n))
        return _solve_from(block, these, settings, schedule, guess, plans)

    offered = {
        Method.OWN_KERNEL: on_own_kernel,
        Method.NEWTON: lambda some: _solve_from_exact(block, pairs.take(some), settings, plans),
    }
    if shared is not None and start is None:
        offered[Method.SHARED_KERNEL] = lambda some: _solve_shared(
            block, shared, pairs.take(some), settings, first, widths, plans
        )
    out = settings.solve_in_turn(offered, len(pairs.left), min(m, n))
    settings.require_convergence(out)
    return out


def sinkhorn_one(
    a: Floats,
    b: Floats,
    cost: Floats,
    settings: Settings,
    first: Floats | None = None,
    plan: bool = False,
) -> Results:
    """Solve one problem whose masses are positive and sum to 1, with its potentials.

    Under ``max_iter``, ``first`` is the columns' `first_potential`, by default of this cost.
    """
    if settings.max_iter is None:
        first = cost.min(axis=0)
    block = Block.of_one_pair(a, b, cost)
    return sinkhorn_pairs(block, Pairs.single(), settings, first=first, potentials=True, plans=plan)
