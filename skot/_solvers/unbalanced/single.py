"""One unbalanced problem, with or without the entropy."""

from dataclasses import replace

import numpy as np
from scipy.special import kl_div

from skot._core.arrays import Floats
from skot._core.blocks import Block
from skot._core.units import cost_spread, thinned
from skot._solvers.entropic.settings import LEAST_TOL, Settings
from skot._solvers.problem import CONVERGED, Pairs, Results
from skot._solvers.single import Solution
from skot._solvers.unbalanced.loops import restore_totals
from skot._solvers.unbalanced.pairs import Unbalanced

_LEAST_REG = 1e-12  # of the costs that matter; their rounding hides a smaller one


def _with_totals(
    found: Results, block: Block, a: Floats, b: Floats, reg: float, penalty: float
) -> Results:
    found = Results._make(field.copy() for field in found)
    totals = a.sum(keepdims=True), b.sum(keepdims=True)
    restore_totals(block.left, block.right, Pairs.single(), *totals, reg, penalty, True, found)
    return found


def _penalties(plan: Floats, a: Floats, b: Floats, penalty: float) -> float:
    return penalty * float(kl_div(plan.sum(axis=1), a).sum() + kl_div(plan.sum(axis=0), b).sum())


def solve_unbalanced(
    a: Floats, b: Floats, cost: Floats, penalty: float, settings: Settings
) -> Solution:
    """Solve with the entropy, for positive masses."""
    reg, block = settings.reg, Block.of_one_pair(a / a.sum(), b / b.sum(), cost)
    settings = replace(settings, objective=True, spread=cost_spread(thinned(cost)))
    found = Unbalanced(settings, penalty).solve(block, Pairs.single(), None, plans=True)
    found = _with_totals(found, block, a, b, reg, penalty)
    plan, converged = found.plan[0], bool(found.status[0] == CONVERGED)
    value, objective = float(np.vdot(plan, cost)), float(found.values[0] + reg * a.sum() * b.sum())
    if not converged:  # the dual objective is not that of an unfinished plan
        entropy = reg * float(kl_div(plan, np.outer(a, b) + 1e-320).sum())
        objective = value + entropy + _penalties(plan, a, b, penalty)
    f, g = found.left_potential[0], found.right_potential[0]
    return Solution(plan, value, objective, f, g, int(found.n_iter[0]), converged, reg)


def solve_unbalanced_exactly(
    a: Floats, b: Floats, cost: Floats, penalty: float, tol: float
) -> Solution:
    """Solve without the entropy: lower ``reg`` until the duality gap vouches for the plan."""
    block, tol = Block.of_one_pair(a / a.sum(), b / b.sum(), cost), max(tol, LEAST_TOL)
    size, n_iter = min(penalty, float(cost.max()) or penalty), 0
    settings = Settings(_LEAST_REG * size, min(tol, _LEAST_REG * size / penalty), None, True)
    for found in Unbalanced(settings, penalty).stages(block, Pairs.single(), plans=True):
        n_iter = n_iter + int(found.n_iter[0])
        found = _with_totals(found, block, a, b, 0.0, penalty)
        plan, g = found.plan[0], (cost - found.left_potential.T).min(axis=0)
        f, value = (cost - g).min(axis=1), float(np.vdot(plan, cost))
        objective = value + _penalties(plan, a, b, penalty)
        with np.errstate(over="ignore"):
            gap = objective + penalty * (a @ np.expm1(-f / penalty) + b @ np.expm1(-g / penalty))
        if gap <= tol * objective:
            break
    # An objective near zero, or far below the penalty, is known only to the rounding of its terms.
    if not gap <= tol * objective + (100 * _LEAST_REG * size + 1e-15 * penalty) * (
        a.sum() + b.sum()
    ):
        raise RuntimeError(
            f"The unbalanced solver did not reach tol={tol:g}. Give a reg, or raise tol."
        )
    return Solution(plan, value, objective, f, g, n_iter, True)
