"""Transport under any convex regulariser."""

from functools import partial

import numpy as np

from skot._core.arrays import Floats
from skot._core.blocks import Block
from skot._core.interrupts import run_stoppably
from skot._core.lanes import WIDTH, aligned
from skot._solvers.convex.ascent import Half, ascend_pairs
from skot._solvers.convex.regularizers import Regularizer
from skot._solvers.entropic.newton import new_newton
from skot._solvers.entropic.pairs import new_duals
from skot._solvers.entropic.scaling import new_scaling
from skot._solvers.entropic.settings import Settings
from skot._solvers.exact.pairs import exact_pairs
from skot._solvers.problem import Pairs, Results, new_results, oriented_shape

_MOST_RECORDS = 10**6
_NEARLY_EXACT = 0.1  # a reg below this share of the cost's spread barely changes the plan


def _run(
    block: Block, pairs: Pairs, phi: Regularizer, settings: Settings, out: Results, history: Floats
) -> Floats:
    """Solve from the potentials in ``out``, and return the last pair's plan."""
    m, n = oriented_shape(pairs.widths(block), pairs)
    f, g = new_duals(m, n)
    rows = Half(np.zeros(m + WIDTH), f, aligned(m, n))
    cols = Half(np.zeros(n + WIDTH), g, aligned(n, m))
    schedule = settings.schedule() if settings.max_iter else settings.newton_schedule()
    state, plan, newton = new_scaling(m, m, n), np.empty((m, n)), new_newton(n * schedule.newton)
    arguments = schedule, settings.request, rows, cols, state, newton, plan, history, out
    steps = len(pairs.left) * m * n * schedule.max_sweeps * 100
    run_stoppably(partial(ascend_pairs, block, pairs, phi, *arguments), state.stop, steps)
    settings.require_convergence(out)
    return plan


def _start(block: Block, pairs: Pairs, settings: Settings) -> Results:
    # Exact potentials are the better start unless the plan is far from exact.
    if settings.max_iter is None and settings.reg < _NEARLY_EXACT * (settings.spread or np.inf):
        return exact_pairs(block.moving_all(), pairs, potentials=True)
    start = new_results(len(pairs.left), *pairs.widths(block))
    start.left_potential[:] = start.right_potential[:] = np.nan
    return start


def ascent_pairs(
    block: Block,
    pairs: Pairs,
    phi: Regularizer,
    settings: Settings,
    start: Results | None,
    plans: bool,
) -> Results:
    """Solve pairs. Under ``max_iter`` none is swapped, and the rows' potential starts at 0."""
    start = start or _start(block, pairs, settings)
    out = new_results(len(pairs.left), *pairs.widths(block), plans=plans)
    out.put(slice(None), start._replace(plan=np.empty(0)))
    _run(block, pairs, phi, settings, out, np.empty((0, 2)))
    return out


def ascent_plan(
    a: Floats,
    b: Floats,
    cost: Floats,
    phi: Regularizer,
    settings: Settings,
    start: Floats | None = None,
) -> tuple[Floats, Results, Floats]:
    """Solve one problem whose masses are positive, with equal totals of any size.

    Return the plan, the results, and each iteration's dual objective and error.
    """
    pair = Pairs.single(swapped=settings.max_iter is None and len(a) < len(b))
    out = _start(Block.of_one_pair(a / a.sum(), b / b.sum(), cost), pair, settings)
    if start is not None:
        out.right_potential[0] = start
    history = np.empty((min(settings.max_iter or _MOST_RECORDS, _MOST_RECORDS), 2))
    plan = _run(Block.of_one_pair(a, b, cost), pair, phi, settings, out, history)
    return plan.T if pair.swapped[0] else plan, out, history[: out.n_iter[0]].copy()
