"""Whole entropic solves of dense rows, through a kernel operator."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from skot._solvers.entropic.batched import (
    Kernel,
    LogScalings,
    ScaledPlans,
    Scalings,
    StoredKernel,
    scale_batch,
)
from skot._solvers.entropic.scaling import SMALLEST_SUM
from skot._solvers.entropic.settings import LEAST_TOL, Settings
from skot._solvers.problem import CONVERGED, OUT_OF_RANGE, STOPPED, Results, new_results

_MOST_SWEEPS = 5000
_SYMMETRIC_STEP = 2 / 3  # each step then leaves at most a third of a small error
# A small reg is reached in rough stages, from this share of the largest cost.
_FIRST_STAGE, _STAGE_RATIO, _STAGE_TOL, _STAGE_SWEEPS = 0.01, 3.0, 1e-2, 100


def _floored(masses: Any, settings: Settings, xp: Any) -> Any:
    least = settings.request.least_mass
    return xp.where(masses < least, least, masses)


def _results(kernel: Kernel, a: Any, b: Any, logs: ScaledPlans, potentials: bool) -> Results:
    """Report the objective, and if wanted the potentials, which are 0 on empty bins."""
    device, xp = kernel.device, kernel.device.xp
    f, g = (
        xp.where(w > 0, kernel.reg * (x - xp.log(w)), 0.0) for x, w in ((logs.u, a), (logs.v, b))
    )
    objective = device.get(xp.sum(a * f, axis=1) + xp.sum(b * g, axis=1))
    out = new_results(len(a))._replace(values=objective, n_iter=logs.n_iter, status=logs.status)
    if potentials:
        return out._replace(left_potential=device.get(f), right_potential=device.get(g))
    return out


@np.errstate(all="ignore")
def solve_by_products(
    kernel: StoredKernel, a: Any, b: Any, settings: Settings, potentials: bool, g: Any = None
) -> Results:
    """Scale the kernel itself, on its device. Unsolved pairs are marked in ``status``."""
    xp = kernel.device.xp
    a, b = _floored(a, settings, xp), _floored(b, settings, xp)
    v = b if g is None else b * xp.exp(g / settings.reg)
    if g is None and settings.max_iter is not None:
        sums = kernel.apply(xp.ones_like(a[:1]), True)
        v = xp.where(b > 0, b / xp.where(sums >= SMALLEST_SUM, sums, math.nan), 0.0)
    found = scale_batch(Scalings(kernel), a, b, v, settings.schedule())
    if settings.objective or potentials:
        out = _results(
            kernel, a, b, found._replace(u=xp.log(found.u), v=xp.log(found.v)), potentials
        )
    else:
        out = new_results(len(a))._replace(n_iter=found.n_iter, status=found.status)
    if not settings.objective:
        out.values[:] = kernel.device.get(kernel.transport_cost(found.u, found.v))
    out.status[~np.isfinite(out.values)] = OUT_OF_RANGE
    return out


@np.errstate(all="ignore")
def solve_in_logs(
    kernel: Kernel,
    a: Any,
    b: Any,
    settings: Settings,
    potentials: bool,
    g: Any = None,
    noise: float = 0.0,
) -> Results:
    """Work on logarithms, from the columns' potential ``g`` if there is one."""
    xp, reg, schedule = kernel.device.xp, settings.reg, settings.schedule(_MOST_SWEEPS)
    a, b = _floored(a, settings, xp), _floored(b, settings, xp)
    log_b = xp.log(b)
    if g is None and settings.max_iter is not None:
        g = -reg * kernel.log_apply(xp.zeros_like(a[:1]), True)
    elif g is None:
        g, stage = xp.zeros_like(b), _FIRST_STAGE * kernel.largest_cost
        rough = schedule._replace(tol=_STAGE_TOL, max_sweeps=_STAGE_SWEEPS)
        while stage > 2 * reg:
            log_v = scale_batch(LogScalings(kernel.at(stage)), a, b, log_b + g / stage, rough).v
            g, stage = stage * (log_v - log_b), stage / _STAGE_RATIO
    found = scale_batch(LogScalings(kernel), a, b, log_b + g / reg, schedule, noise)
    out = _results(kernel, a, b, found, potentials)
    if not settings.objective:
        out.values[:] = kernel.device.get(kernel.transport_cost_from_logs(found.u, found.v))
    return out


def solve_roughly(
    rough: Kernel, a: Any, b: Any, settings: Settings, least_tol: float, g: Any = None
) -> Results:
    """Find potentials through a faster kernel, whose rounding allows no less than ``least_tol``."""
    loose = replace(settings, tol=max(settings.tol, least_tol), objective=True)
    return solve_in_logs(rough, a, b, loose, True, g, noise=30 * least_tol)


@np.errstate(all="ignore")
def solve_symmetric(
    kernel: Kernel, a: Any, settings: Settings, f: Any = None, most_passes: int = 200
) -> Results:
    """Solve one row against itself under a symmetric cost, where one potential serves both sides.

    Damped steps then converge quickly, however small ``reg`` is. Sweeps do not.
    """
    xp, log_a = kernel.device.xp, kernel.device.xp.log(a)
    log_u, status = log_a if f is None else log_a + f / kernel.reg, STOPPED
    for n_iter in range(1, most_passes + 1):  # noqa: B007
        sums = kernel.log_apply(log_u, False)
        if 2 * float(xp.sum(xp.abs(xp.exp(log_u + sums) - a))) < max(settings.tol, LEAST_TOL):
            status = CONVERGED
            break
        log_u = log_u + _SYMMETRIC_STEP * (log_a - sums - log_u)
    return _results(
        kernel, a, a, ScaledPlans(log_u, log_u, np.array([n_iter]), np.array([status])), True
    )
