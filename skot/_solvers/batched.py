"""Sinkhorn as matrix products over a batch of pairs, for NumPy or PyTorch arrays.

The kernel is an operator, so it can be dense, separable or made afresh in tiles. Only
functions that the array API standard and both libraries share are used.
"""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from skot._arrays import Floats, Ints
from skot._interrupts import check_stop
from skot._jit import kernel
from skot._solvers.log_domain import Schedule
from skot._solvers.problem import CONVERGED, OUT_OF_RANGE, STOPPED
from skot._solvers.scaling import RATE_WINDOW, SMALLEST_SUM, faster_relaxation

#: Maps rows ``x`` to rows ``K x``, or with the flag set, to rows ``K' x``.
Operator = Callable[[Any, bool], Any]


class Device(NamedTuple):
    """An array library, and where its arrays live."""

    library: str = "numpy"
    name: str = "cpu"

    @property
    def xp(self) -> ModuleType:
        """The library's namespace."""
        return import_module(self.library)

    @property
    def is_numpy(self) -> bool:
        """Whether skot's own kernels can read the arrays."""
        return self.library == "numpy"

    def put(self, array: Any) -> Any:
        """Return a NumPy array on the device."""
        return self.xp.asarray(array, device=self.name, copy=None if self.is_numpy else True)

    def get(self, array: Any) -> Any:
        """Return a device's array as a NumPy array."""
        return np.asarray(self.xp.asarray(array, device="cpu"))


class Scaled(NamedTuple):
    """The plans ``u[k, :, None] * K * v[k]``, whose row sums are exact."""

    u: Any
    v: Any
    n_iter: Ints
    status: Ints


class Scalings:
    """Holds scalings as they are, which is fast but can leave the range of floats."""

    def __init__(self, apply: Operator, device: Device) -> None:
        self.apply, self.device, self.xp = apply, device, device.xp

    def sums(self, x: Any, transposed: bool, mass: Any) -> Any:
        """Return the kernel's product with ``x``, made harmless where there is no mass."""
        return self.apply(x, transposed) + (mass == 0)

    def fitted(self, sums: Any, mass: Any) -> Any:
        """Return the scaling whose marginal is exact."""
        return mass / sums

    def marginal(self, x: Any, sums: Any) -> Any:
        """Return the plan's marginal on the side of ``x``."""
        return x * sums

    def relaxed(self, x: Any, sums: Any, mass: Any, omega: Any) -> Any:
        """Step past `fitted`, as the compiled sweeps do. Masses are positive."""
        current = x * sums
        low = self.xp.minimum(current, mass)
        return x * ((mass - low) * omega + low) / ((current - low) * omega + low)

    def in_range(self, sums: Any) -> Any:
        """Mark the pairs in which nothing that matters has underflowed."""
        return self.xp.all(sums >= SMALLEST_SUM, axis=1)


class LogScalings(Scalings):
    """Holds logarithms, for an operator that takes and gives them."""

    def sums(self, x: Any, transposed: bool, mass: Any) -> Any:
        return self.apply(x, transposed)

    def fitted(self, sums: Any, mass: Any) -> Any:
        return self.xp.log(mass) - sums

    def marginal(self, x: Any, sums: Any) -> Any:
        return self.xp.exp(x + sums)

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
def scale_batch(domain: Scalings, a: Any, b: Any, v: Any, schedule: Schedule) -> Scaled:
    """Sweep from ``v``. Each pair leaves the batch when its own error is below ``tol``."""
    xp, device, n_pairs = domain.xp, domain.device, len(a)
    out = Scaled(xp.empty_like(a), xp.empty_like(b), *np.zeros((2, n_pairs), np.int64))
    active, relaxation = np.arange(n_pairs), np.full(n_pairs, schedule.relaxation)
    u, earlier_error = a, np.zeros(n_pairs)
    for sweep in range(1, schedule.max_sweeps + 1):
        omega = device.put(relaxation[:, None]) if sweep > 1 and schedule.relaxation > 1 else None
        check_stop()
        row_sums = domain.sums(v, False, a)
        u = domain.fitted(row_sums, a) if omega is None else domain.relaxed(u, row_sums, a, omega)
        column_sums = domain.sums(u, True, b)
        gaps = xp.sum(xp.abs(domain.marginal(u, row_sums) - a), axis=1)
        error = device.get(gaps + xp.sum(xp.abs(domain.marginal(v, column_sums) - b), axis=1))
        sound = device.get(domain.in_range(row_sums) & domain.in_range(column_sums))
        status = np.where(
            sound & ~np.isnan(error),
            np.where(error < schedule.tol, CONVERGED, STOPPED),
            OUT_OF_RANGE,
        )
        leaving = (status != STOPPED) | (sweep == schedule.max_sweeps)
        if leaving.any():
            gone, slots = device.put(leaving), device.put(active[leaving])
            out.u[slots], out.v[slots] = domain.fitted(row_sums[gone], a[gone]), v[gone]
            out.n_iter[active[leaving]], out.status[active[leaving]] = sweep, status[leaving]
            if leaving.all():
                break
            a, b, u, v, column_sums = (x[~gone] for x in (a, b, u, v, column_sums))
            active, relaxation, error, earlier_error = (
                x[~leaving] for x in (active, relaxation, error, earlier_error)
            )
            omega = None if omega is None else omega[~gone]
        v = (
            domain.fitted(column_sums, b)
            if omega is None
            else domain.relaxed(v, column_sums, b, omega)
        )
        if omega is not None and sweep % RATE_WINDOW == 0:
            _adapt(relaxation, error / earlier_error)
            earlier_error = error
    return out
