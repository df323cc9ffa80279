"""One problem whose masses are positive, with its dense plan."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import kl_div, rel_entr

from skot._core.arrays import Floats
from skot._core.units import cost_spread, thinned
from skot._solvers.convex.pairs import ascent_plan
from skot._solvers.convex.regularizers import Entropy, Regularizer
from skot._solvers.entropic.pairs import sinkhorn_one
from skot._solvers.entropic.settings import HUGE_REG, Settings
from skot._solvers.exact.pairs import exact_plan
from skot._solvers.problem import CONVERGED


class Solution(NamedTuple):
    """A solved problem. Regularised potentials are relative to the product of the masses."""

    plan: Floats
    value: float
    objective: float
    f: Floats
    g: Floats
    n_iter: int
    converged: bool
    reg: float | None = None
    history: Floats | None = None

    def scaled(self, mass: float) -> Solution:
        """Give an exact or entropic solution of mass 1 another mass, in place."""
        if mass == 1.0:
            return self
        shift = (self.reg or 0.0) * math.log(mass)
        self.plan[:] *= mass
        return self._replace(
            value=mass * self.value, objective=mass * (self.objective - shift), f=self.f - shift
        )


def solve_exact(a: Floats, b: Floats, cost: Floats) -> Solution:
    """Solve without a regulariser, for masses that sum to 1."""
    plan, value, f, g, pivots = exact_plan(a, b, cost)
    return Solution(plan, value, value, f, g, pivots, True)


def solve_entropic(
    a: Floats,
    b: Floats,
    cost: Floats,
    reg: float,
    max_iter: int | None,
    tol: float,
    start: Floats | None = None,
) -> Solution:
    """Solve with the entropy, for masses that sum to 1. ``start`` is a `first_potential`."""
    sample = thinned(cost)
    out = sinkhorn_one(
        a, b, cost, Settings(reg, tol, max_iter, spread=cost_spread(sample)), start, plan=True
    )
    f, g, value = out.left_potential[0], out.right_potential[0], float(out.values[0])
    plan, converged = out.plan[0], bool(out.status[0] == CONVERGED)
    # The dual objective converges faster, but is not the objective of an unfinished plan.
    objective = float(a @ f + (b if converged else plan.sum(axis=0)) @ g)
    if reg > HUGE_REG * sample.max() and reg > HUGE_REG * cost.max():
        objective = value
    return Solution(plan, value, objective, f, g, int(out.n_iter[0]), converged, reg)


def solve_regularized(
    a: Floats,
    b: Floats,
    cost: Floats,
    phi: Regularizer,
    settings: Settings,
    start: Floats | None = None,
) -> Solution:
    """Solve by dual ascent, for masses with equal totals, and keep the history."""
    settings = replace(settings, spread=cost_spread(thinned(cost)))
    plan, out, history = ascent_plan(a, b, cost, phi, settings, start)
    f = out.left_potential[0]
    g = out.right_potential[0]
    converged = bool(out.status[0] == CONVERGED)
    objective = history[-1, 0] + (0.0 if converged else (plan.sum(axis=0) - b) @ g)
    if isinstance(phi, Entropy):
        f = f - settings.reg  # as Sinkhorn defines it
    return Solution(
        plan,
        float(out.values[0]),
        float(objective),
        f,
        g,
        int(out.n_iter[0]),
        converged,
        settings.reg,
        history,
    )


def solve_constrained(a: Floats, b: Floats, cost: Floats, most: float, tol: float) -> Solution:
    """Find the cheapest plan with ``KL(P | a x b) <= most``, for masses that sum to 1."""
    product, spread = np.outer(a, b), cost_spread(cost)
    if most == 0 or spread == 0:
        value = float(a @ cost @ b)
        return Solution(product, value, value, cost @ b - value, a @ cost, 1, True)
    exact = solve_exact(a, b, cost)
    if rel_entr(exact.plan, product).sum() <= most:
        return exact

    def entropic(log_reg: float) -> Solution:
        return solve_entropic(a, b, cost, spread * math.exp(log_reg), None, min(tol, 1e-10))

    def excess(log_reg: float) -> float:
        return float(kl_div(entropic(log_reg).plan, product + 1e-320).sum()) - most

    # The information falls as reg rises. Where optimal plans tie, it may never reach `most`.
    low = high = 0.0
    while excess(high) > 0 and high < 36:
        low, high = high, high + 3
    while (at_low := excess(low)) < 0 and low > -24:
        low, high = low - 3, low
    bracketed = at_low > 0 > excess(high)
    found = entropic(
        brentq(excess, low, high, xtol=1e-9) if bracketed else low if at_low <= 0 else high
    )
    return found._replace(objective=found.value)
