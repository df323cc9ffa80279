"""The entropic barycentre under penalised marginals (Chizat, Peyré, Schmitzer, Vialard 2018)."""

import numpy as np

from skot._core.arrays import Floats
from skot._solvers.barycentres.entropic import Barycentre, iterate, log_product
from skot._solvers.entropic.batched import StoredKernel


def unbalanced_barycentre(
    kernel: StoredKernel,
    rows: Floats,
    weights: Floats,
    penalty: float,
    tol: float,
    most_sweeps: int,
    accelerate: bool,
) -> Barycentre:
    """Average rows that sum to 1, with the plans' own entropy. The result's total is arbitrary."""
    softness, filled = kernel.reg / (penalty + kernel.reg), rows > 0
    with np.errstate(divide="ignore"):
        log_rows = np.log(rows)

    def sweep(log_v: Floats) -> tuple[Floats, Floats, float]:
        log_u = (1 - softness) * (log_rows - log_product(kernel, log_v, False, filled))
        sums = log_product(kernel, log_u, True, True)
        # A power mean, in a form that keeps its digits as it nears the geometric one.
        peaks = sums.max(axis=0)
        log_mean = peaks + np.log1p(weights @ np.expm1(softness * (sums - peaks))) / softness
        change = (1 - softness) * (log_mean - sums) - log_v
        marginals = weights[:, None] * np.exp((received := log_v + change + sums) - received.max())
        error = float((marginals * abs(change)).sum() / marginals.sum())
        return change, np.exp(log_mean - log_mean.max()), error

    return iterate(sweep, np.zeros_like(rows), tol, most_sweeps, accelerate)
