"""The entropic barycentre under penalised marginals (Chizat, Peyré, Schmitzer, Vialard 2018)."""

import numpy as np
from scipy.special import logsumexp

from skot._core.arrays import Floats
from skot._core.interrupts import check_stop
from skot._solvers.entropic.batched import Kernel


def unbalanced_barycentre(
    kernel: Kernel, rows: Floats, weights: Floats, penalty: float, tol: float, most_sweeps: int
) -> tuple[Floats, bool]:
    """Return the masses, regularised by the plans' own entropy, and whether they converged."""
    softness, filled = kernel.reg / (penalty + kernel.reg), rows.any(axis=1)
    if not filled.any():
        return rows[0], True
    with np.errstate(divide="ignore"):
        log_rows, log_weights = np.log(rows[filled]), np.log(weights[filled, None])
    log_v = np.zeros_like(log_rows)
    for _ in range(most_sweeps):
        check_stop()
        sums = kernel.log_apply((1 - softness) * (log_rows - kernel.log_apply(log_v, False)), True)
        log_mean = logsumexp(log_weights + softness * sums, axis=0) / softness
        before, log_v = log_v, (1 - softness) * (log_mean - sums)
        marginals = np.exp(log_weights + log_v + sums)
        if (marginals * abs(log_v - before)).sum() < tol * marginals.sum():
            return np.exp(log_mean), True
    return np.exp(log_mean), False
