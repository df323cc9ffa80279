"""Sinkhorn as matrix products over a batch of pairs, for NumPy or PyTorch arrays.

The kernel is an operator, so it can be dense, separable or made afresh in tiles. Only
functions that the array API standard and both libraries share are used.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.devices import Device
from skot._core.interrupts import check_stop
from skot._core.jit import kernel
from skot._solvers.entropic.log_domain import Schedule
from skot._solvers.entropic.scaling import RATE_WINDOW, SMALLEST_SUM, faster_relaxation
from skot._solvers.problem import CONVERGED, OUT_OF_RANGE, STOPPED


class Kernel(Protocol):
    """``K = exp(-cost / reg)`` as an operator on batches of rows. Geometries supply it."""

    reg: float
    device: Device

    @property
    def largest_cost(self) -> float:
        """Roughly the largest cost."""

    def at(self, reg: float) -> Kernel:
        """Return the same cost's kernel at another ``reg``."""

    def log_apply(self, log_x: Any, transposed: bool) -> Any:
        """Return the rows ``log(K x)``, or ``log(K' x)``."""

    def transport_cost_from_logs(self, log_u: Any, log_v: Any) -> Any:
        """Return ``<P, C>`` for each plan ``u[k, :, None] * K * v[k]``."""


class StoredKernel(Kernel, Protocol):
    """A kernel that is held in memory, and so is faster without logarithms."""

    def apply(self, x: Any, transposed: bool) -> Any:
        """Return the rows ``K x``, or ``K' x``."""

    def transport_cost(self, u: Any, v: Any) -> Any:
        """Return ``<P, C>`` for each plan."""


class ScaledPlans(NamedTuple):
    """The plans ``u[k, :, None] * K * v[k]``, whose row sums are exact."""

    u: Any
    v: Any
    n_iter: Ints
    status: Ints


class Scalings:
    """Holds scalings as they are, which is fast but can leave the range of floats."""

    def __init__(self, kernel: Any) -> None:
        self.kernel, self.device, self.xp = kernel, kernel.device, kernel.device.xp

    def sums(self, x: Any, transposed: bool, mass: Any) -> Any:
        """Return the kernel's product with ``x``, made harmless where there is no mass."""
        return self.kernel.apply(x, transposed) + (mass == 0)

    def fitted(self, sums: Any, mass: Any) -> Any:
        """Return the scaling whose marginal is exact."""
        return mass / sums

    def error(self, x: Any, sums: Any, mass: Any) -> Any:
        """Return the L1 error of each plan's marginal on the side of ``x``."""
        return self.xp.sum(self.xp.abs(x * sums - mass), axis=1)

    def shifted(self, u: Any, v: Any, a: Any, b: Any) -> Any:
        """Return ``v`` times the best constant, which matters only if marginals are free."""
        return v

    def relaxed(self, x: Any, sums: Any, mass: Any, omega: Any) -> Any:
        """Step past `fitted`, as the compiled sweeps do. Masses are positive."""
        current = x * sums
        low = self.xp.minimum(current, mass)
        return x * ((mass - low) * omega + low) / ((current - low) * omega + low)

    def in_range(self, sums: Any) -> Any:
        """Mark the pairs in which nothing that matters has underflowed."""
        return self.xp.all(sums >= SMALLEST_SUM, axis=1)


class LogScalings(Scalings):
    """Holds logarithms."""

    def sums(self, x: Any, transposed: bool, mass: Any) -> Any:
        return self.kernel.log_apply(x, transposed)

    def fitted(self, sums: Any, mass: Any) -> Any:
        return self.xp.log(mass) - sums

    def error(self, x: Any, sums: Any, mass: Any) -> Any:
        return self.xp.sum(self.xp.abs(self.xp.exp(x + sums) - mass), axis=1)

    def relaxed(self, x: Any, sums: Any, mass: Any, omega: Any) -> Any:
        # An overshoot that levels off raises the dual objective from any start.
        step = self.fitted(sums, mass) - x
        return x + step + (omega - 1) * step / (1 + self.xp.abs(step))

    def in_range(self, sums: Any) -> Any:
        return self.xp.all(self.xp.isfinite(sums), axis=1)


@kernel
def _adapt(relaxation: Floats, progress: Floats) -> None:
    for k in range(len(relaxation)):
        relaxation[k] = faster_relaxation(relaxation[k], progress[k])


@np.errstate(all="ignore")  # a pair that leaves the range gets a status
def scale_batch(
    domain: Scalings, a: Any, b: Any, v: Any, schedule: Schedule, noise: float = 0.0
) -> ScaledPlans:
    """Sweep from ``v``. Each pair leaves the batch once a test finds its error below ``tol``.

    It also leaves, unfinished, if an error below the kernel's ``noise`` has stopped falling.
    """
    xp, device, n_pairs = domain.xp, domain.device, len(a)
    out = ScaledPlans(xp.empty_like(a), xp.empty_like(b), *np.zeros((2, n_pairs), np.int64))
    active, relaxation = np.arange(n_pairs), np.full(n_pairs, schedule.relaxation)
    u, earlier_error, omega, sound = a, np.zeros(n_pairs), None, True
    for sweep in range(1, schedule.max_sweeps + 1):
        check_stop()
        row_sums = domain.sums(v, False, a)
        u = domain.fitted(row_sums, a) if omega is None else domain.relaxed(u, row_sums, a, omega)
        column_sums = domain.sums(u, True, b)
        sound = domain.in_range(row_sums) & domain.in_range(column_sums) & sound
        is_last = sweep == schedule.max_sweeps
        if is_last or sweep % device.sweeps_per_test == 0:
            gaps = domain.error(v, column_sums, b)
            gaps = gaps if omega is None else gaps + domain.error(u, row_sums, a)
            error, sound = device.get(xp.where(sound, gaps, math.nan)), True
            status = np.where(
                np.isnan(error), OUT_OF_RANGE, np.where(error < schedule.tol, CONVERGED, STOPPED)
            )
            is_stuck = (sweep % RATE_WINDOW == 0) & (earlier_error < 2 * error) & (error < noise)
            if (leaving := (status != STOPPED) | is_last | (is_stuck & (earlier_error > 0))).any():
                gone, slots = device.put(np.flatnonzero(leaving)), active[leaving]
                out.u[device.put(slots)] = domain.fitted(row_sums[gone], a[gone])
                out.v[device.put(slots)] = v[gone]
                out.n_iter[slots], out.status[slots] = sweep, status[leaving]
                if leaving.all():
                    break
                kept = device.put(np.flatnonzero(~leaving))
                a, b, u, v, column_sums = (x[kept] for x in (a, b, u, v, column_sums))
                active, relaxation, error, earlier_error = (
                    x[~leaving] for x in (active, relaxation, error, earlier_error)
                )
                omega = None if omega is None else omega[kept]
        v = (
            domain.shifted(u, domain.fitted(column_sums, b), a, b)
            if omega is None
            else domain.relaxed(v, column_sums, b, omega)
        )
        if schedule.relaxation > 1 and (sweep == 1 or sweep % RATE_WINDOW == 0):
            if sweep > 1:
                _adapt(relaxation, error / earlier_error)
                earlier_error = error
            omega = device.put(relaxation[:, None])
    return out
