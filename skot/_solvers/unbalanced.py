"""Entropic transport whose marginals are penalised, not fixed."""

import numpy as np
from scipy.special import kl_div, logsumexp

from skot._arrays import Floats
from skot._solvers.exponential import log_product, pad_logs

_MOST_SWEEPS = 100_000


def unbalanced_potentials(
    a: Floats, b: Floats, cost: Floats, reg: float, penalty: float, max_iter: int | None, tol: float
) -> tuple[Floats, Floats, int, bool]:
    """Minimise ``<P, C> + reg KL(P | a x b) + penalty (KL(P 1 | a) + KL(P' 1 | b))``.

    Masses are positive. Return the potentials, the sweeps done, and whether they converged.
    """
    log_a, log_b, damping = np.log(a), np.log(b), penalty / (penalty + reg)
    by_rows, by_columns = pad_logs(cost / -reg), pad_logs(cost.T / -reg)

    def answer(log_kernel: Floats, log_mass: Floats, potential: Floats) -> Floats:
        sums = np.empty((1, len(log_kernel)))
        log_product(pad_logs((log_mass + potential / reg)[None]), log_kernel, sums)
        return -damping * reg * sums[0]

    g = np.zeros(len(b))
    for sweep in range(1, (max_iter or _MOST_SWEEPS) + 1):
        f = answer(by_rows, log_b, g)
        new_g = answer(by_columns, log_a, f)
        shares = np.exp(log_b - g / penalty - logsumexp(log_b - g / penalty))
        error = shares @ abs(np.expm1(np.minimum((g - new_g) / (damping * reg), 1.0)))
        if error < max(tol, 1e-12) or sweep == max_iter:
            return f, g, sweep, bool(error < max(tol, 1e-12))
        # Sweeps barely move a shift between the potentials, but its best size has a formula.
        g = new_g - penalty / 2 * (
            logsumexp(log_a - f / penalty) - logsumexp(log_b - new_g / penalty)
        )
    raise RuntimeError(f"Unbalanced Sinkhorn did not reach tol={tol:g}. Raise reg or tol.")


def unbalanced_plan_by_pot(
    a: Floats, b: Floats, cost: Floats, penalty: float, tol: float
) -> tuple[Floats, Floats, Floats, int]:
    """Solve without the entropy, until the duality gap vouches for the plan."""
    import ot  # takes a second, so only on demand

    plan, n_iter = np.outer(a, b), 0
    while n_iter < _MOST_SWEEPS * 3:
        steps = max(200, n_iter // 2)
        plan = ot.unbalanced.mm_unbalanced(
            a, b, cost, penalty, G0=plan, numItermax=steps, stopThr=0
        )
        n_iter, rows, cols = n_iter + steps, plan.sum(axis=1), plan.sum(axis=0)
        g = (cost + penalty * np.log(np.maximum(rows / a, 1e-300))[:, None]).min(axis=0)
        f = (cost - g).min(axis=1)
        primal = np.vdot(plan, cost) + penalty * (kl_div(rows, a).sum() + kl_div(cols, b).sum())
        with np.errstate(over="ignore"):
            dual = -penalty * (a @ np.expm1(-f / penalty) + b @ np.expm1(-g / penalty))
        if primal - dual <= max(tol, 1e-12) * max(primal, a.sum() * min(penalty, cost.max())):
            return plan, f, g, n_iter
    raise RuntimeError(
        f"POT's unbalanced solver did not reach tol={tol:g}. Give a reg, or raise tol."
    )
