"""Sinkhorn for rows held densely, when the cost is a sum of one matrix for each axis.

The kernel is then applied one axis at a time, and is never formed. A plain cost matrix
is the case of one axis.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from skot._arrays import Floats
from skot._solvers.batched import Device, LogScalings, Scaled, Scalings, scale_batch
from skot._solvers.exponential import log_product, pad_logs
from skot._solvers.problem import OUT_OF_RANGE, Results, new_results
from skot._solvers.scaling import SMALLEST_SUM
from skot._solvers.sinkhorn import Settings, gibbs_kernel

_MOST_SWEEPS = 5000
_STAGE_RATIO, _STAGE_TOL, _STAGE_SWEEPS = 3.0, 1e-2, 100


def _apply(kernels: Sequence[Any], x: Any, transposed: bool) -> Any:
    n_pairs, after = x.shape
    for kernel in kernels:
        after //= len(kernel)
        if len(kernels) == 1:
            x = x @ (kernel if transposed else kernel.T)
        elif after == 1:
            x = x.reshape(n_pairs, -1, len(kernel)) @ (kernel if transposed else kernel.T)
        else:
            x = (kernel.T if transposed else kernel) @ x.reshape(n_pairs, -1, len(kernel), after)
    return x.reshape(n_pairs, -1)


def _apply_to_logs(log_kernels: Sequence[Floats], x: Floats, transposed: bool) -> Floats:
    n_pairs = len(x)
    for kernel in log_kernels:
        # Each turn takes the first axis and leaves it last.
        lines = x.reshape(n_pairs, len(kernel), -1).transpose(0, 2, 1).reshape(-1, len(kernel))
        x = np.empty(lines.shape)
        log_product(pad_logs(lines), pad_logs(kernel.T if transposed else kernel), x)
    return x.reshape(n_pairs, -1)


def _with_one_replaced(items: Sequence[Any], replacements: Sequence[Any]) -> list[list[Any]]:
    return [[*items[:k], new, *items[k + 1 :]] for k, new in enumerate(replacements)]


class FactoredSinkhorn:
    """Solves batches of dense rows. With NumPy, the objective comes with potentials."""

    def __init__(self, axis_costs: Sequence[Floats], settings: Settings, device: Device) -> None:
        self.costs, self.settings, self.device = axis_costs, settings, device
        kernels = [gibbs_kernel(cost, settings.reg) for cost in axis_costs]
        self._kernels = [device.put(kernel) for kernel in kernels]
        self._weighted = [device.put(k * cost) for k, cost in zip(kernels, axis_costs, strict=True)]

    def _floored(self, masses: Any, xp: Any) -> Any:
        least = self.settings.request.least_mass
        return xp.where(masses < least, least, masses)

    def _results(
        self, a: Any, b: Any, log_u: Any, log_v: Any, found: Scaled, device: Device
    ) -> Results:
        xp, reg = device.xp, self.settings.reg
        f, g = (xp.where(w > 0, reg * (x - xp.log(w)), 0.0) for x, w in ((log_u, a), (log_v, b)))
        objective = device.get(xp.sum(a * f, axis=1) + xp.sum(b * g, axis=1))
        out = new_results(len(a))._replace(
            values=objective, n_iter=found.n_iter, status=found.status
        )
        return out._replace(left_potential=f, right_potential=g) if device.is_numpy else out

    @np.errstate(all="ignore")
    def solve(self, a: Any, b: Any) -> Results:
        """Scale the kernel itself, on the device. Unsolved pairs are marked in ``status``."""
        device, xp = self.device, self.device.xp
        a, b = self._floored(a, xp), self._floored(b, xp)
        domain, v = Scalings(partial(_apply, self._kernels), device), b
        if self.settings.max_iter is not None:
            sums = domain.apply(xp.ones_like(a[:1]), True)
            v = xp.where(b > 0, b / xp.where(sums >= SMALLEST_SUM, sums, math.nan), 0.0)
        found = scale_batch(domain, a, b, v, self.settings.schedule())
        if self.settings.objective:
            out = self._results(a, b, xp.log(found.u), xp.log(found.v), found, device)
        else:
            out = new_results(len(a))._replace(n_iter=found.n_iter, status=found.status)
            for kernels in _with_one_replaced(self._kernels, self._weighted):
                out.values[:] += device.get(
                    xp.sum(found.u * _apply(kernels, found.v, False), axis=1)
                )
        out.status[~np.isfinite(out.values)] = OUT_OF_RANGE
        return out

    def _in_logs(self, reg: float) -> LogScalings:
        return LogScalings(partial(_apply_to_logs, [cost / -reg for cost in self.costs]), Device())

    @np.errstate(all="ignore")
    def solve_in_logs(self, a: Floats, b: Floats) -> Results:
        """Work on logarithms, on the processor, lowering ``reg`` in stages."""
        a, b, reg = self._floored(a, np), self._floored(b, np), self.settings.reg
        domain, schedule = self._in_logs(reg), self.settings.schedule(_MOST_SWEEPS)
        log_b, g = np.log(b), np.zeros_like(b)
        if self.settings.max_iter is not None:
            g = -reg * domain.apply(np.zeros_like(a[:1]), True)
        else:
            stage = sum(float(cost.max()) for cost in self.costs) / 100
            while stage > 2 * reg:
                rough = schedule._replace(tol=_STAGE_TOL, max_sweeps=_STAGE_SWEEPS)
                g = stage * (
                    scale_batch(self._in_logs(stage), a, b, log_b + g / stage, rough).v - log_b
                )
                stage /= _STAGE_RATIO
        found = scale_batch(domain, a, b, log_b + g / reg, schedule)
        out = self._results(a, b, found.u, found.v, found, Device())
        if not self.settings.objective:
            out.values[:] = 0.0
            logs = [cost / -reg for cost in self.costs]
            weighted = [log + np.log(cost) for log, cost in zip(logs, self.costs, strict=True)]
            for kernels in _with_one_replaced(logs, weighted):
                out.values[:] += np.exp(found.u + _apply_to_logs(kernels, found.v, False)).sum(
                    axis=1
                )
        return out
