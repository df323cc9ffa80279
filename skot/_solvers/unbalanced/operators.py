"""Unbalanced sweeps through a kernel operator, which need not hold its costs."""

from typing import Any

import numpy as np

from skot._core.arrays import Floats
from skot._core.exponential import soft_minimum
from skot._solvers.entropic.batched import Kernel, LogScalings, scale_batch
from skot._solvers.entropic.log_domain import Schedule
from skot._solvers.entropic.settings import LEAST_TOL
from skot._solvers.problem import CONVERGED, OUT_OF_RANGE

_MOST_SWEEPS = 100_000


class PenalisedScalings(LogScalings):
    """Sweeps toward the marginal ``mass * exp(-potential / penalty)``, on the processor."""

    def __init__(self, kernel: Kernel, penalty: float) -> None:
        super().__init__(kernel)
        self.ratio, self.damping = kernel.reg / penalty, penalty / (penalty + kernel.reg)

    def _wanted(self, x: Floats, mass: Floats) -> tuple[Floats, Floats]:
        """Return the logarithms of the marginal that ``x`` asks for, and of its total."""
        logs = np.log(mass) - self.ratio * (x - np.log(mass))
        return logs, -soft_minimum(np.zeros((1, logs.shape[1])), logs, 1.0)

    def fitted(self, sums: Any, mass: Any) -> Any:
        return np.log(mass) - self.damping * sums

    def error(self, x: Any, sums: Any, mass: Any) -> Any:
        wanted, total = self._wanted(x, mass)
        excess = np.expm1(np.minimum(x + sums - wanted, 1.0))
        return (np.exp(wanted - total) * abs(excess)).sum(axis=1)

    def shifted(self, u: Any, v: Any, a: Any, b: Any) -> Any:
        # Sweeps barely move a shift between the potentials, but its best size has a formula.
        return v - (self._wanted(u, a)[1] - self._wanted(v, b)[1]) / (2 * self.ratio)


def unbalanced_potentials(
    a: Floats, b: Floats, kernel: Kernel, penalty: float, max_iter: int | None, tol: float
) -> tuple[Floats, Floats, int, bool]:
    """Return the potentials for positive masses, the sweeps done, and whether they converged."""
    reg, log_a, log_b = kernel.reg, np.log(a), np.log(b)
    schedule = Schedule(
        reg, max(tol, LEAST_TOL), max_iter or _MOST_SWEEPS, relaxation=1.0, newton=False
    )
    found = scale_batch(PenalisedScalings(kernel, penalty), a[None], b[None], log_b[None], schedule)
    converged = bool(found.status[0] == CONVERGED)
    if found.status[0] == OUT_OF_RANGE or not (converged or max_iter):
        raise RuntimeError(f"Unbalanced Sinkhorn did not reach tol={tol:g}. Raise reg or tol.")
    return reg * (found.u[0] - log_a), reg * (found.v[0] - log_b), int(found.n_iter[0]), converged
