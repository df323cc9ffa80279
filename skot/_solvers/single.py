"""One problem of total mass 1, with a dense plan and potentials on every bin."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from skot._arrays import Flags, Floats
from skot._solvers.exact import exact_plan
from skot._solvers.problem import CONVERGED
from skot._solvers.sinkhorn import Settings, first_potential, sinkhorn_plan
from skot._units import cost_spread


class Solution(NamedTuple):
    """A solved problem. Entropic potentials are relative to the product of the masses."""

    plan: Floats
    value: float
    objective: float
    f: Floats
    g: Floats
    n_iter: int
    converged: bool


def _between(cost: Floats, rows: Flags, cols: Flags) -> Floats:
    return cost if rows.all() and cols.all() else cost[np.ix_(rows, cols)]


def solve_exact(a: Floats, b: Floats, cost: Floats) -> Solution:
    """Solve without a regulariser."""
    rows, cols = a > 0, b > 0
    found = exact_plan(a[rows], b[cols], _between(cost, rows, cols))
    used = np.flatnonzero(rows)[found.rows], np.flatnonzero(cols)[found.cols]
    plan, f, g = np.zeros(cost.shape), np.empty(len(a)), np.empty(len(b))
    plan[used], f[rows], g[cols] = found.mass, found.f, found.g
    g[~cols] = (cost[np.ix_(rows, ~cols)] - found.f[:, None]).min(axis=0)
    f[~rows] = (cost[~rows] - g).min(axis=1)
    value = float(found.mass @ cost[used])
    return Solution(plan, value, value, f, g, found.n_iter, True)


def soft_minimum(excess: Floats, weights: Floats, reg: float) -> Floats:
    """Return ``-reg * log(exp(-excess / reg) @ weights)``, without underflow."""
    least = excess.min(axis=1)
    with np.errstate(over="ignore"):
        exponents = (least[:, None] - excess) / reg + np.log(weights)
    return least - reg * logsumexp(exponents, axis=1) if len(excess) else least


def solve_entropic(
    a: Floats, b: Floats, cost: Floats, reg: float, max_iter: int | None, tol: float
) -> Solution:
    """Solve with the entropy. Under ``max_iter``, empty rows count in the first half-sweep."""
    rows, cols = a > 0, b > 0
    inner = _between(cost, rows, cols)
    start = None if max_iter is None else first_potential(cost, reg)[cols]
    step = 1 + np.array(inner.shape) // 256  # a sample is enough to choose a method
    settings = Settings(reg, tol, max_iter, spread=cost_spread(inner[:: step[0], :: step[1]]))
    plan, out = sinkhorn_plan(a[rows], b[cols], inner, settings, start)
    if inner is not cost:
        plan, inner_plan = np.zeros(cost.shape), plan
        plan[np.ix_(rows, cols)] = inner_plan
    f, g = np.empty(len(a)), np.empty(len(b))
    f[rows], g[cols] = out.left_potential[0], out.right_potential[0]
    f[~rows] = soft_minimum(cost[np.ix_(~rows, cols)] - g[cols], b[cols], reg)
    g[~cols] = soft_minimum(cost[np.ix_(rows, ~cols)].T - f[rows], a[rows], reg)
    converged = bool(out.status[0] == CONVERGED)
    # The dual objective converges faster, but is not the objective of an unfinished plan.
    objective = float(a @ f + (b if converged else plan.sum(axis=0)) @ g)
    value = float(out.values[0])
    if reg > 1e8 * cost.max() and converged:
        objective = value  # equal to eight digits, and free of reg times the rounding error
    return Solution(plan, value, objective, f, g, int(out.n_iter[0]), converged)
