"""Sweeps and Newton steps for one unbalanced problem whose masses sum to 1.

The plan is ``u[i] * K[i, j] * v[j]``, with ``u = a * exp(x)``, ``v = b * exp(y)`` and
``K = exp((F[i] + G[j] - cost[i, j]) / reg)``. So a row's potential is ``F + reg * x``.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Floats
from skot._core.exponential import exp, log
from skot._core.jit import helper
from skot._core.lanes import WIDTH, aligned, fma, largest, load, smallest, splat, store, total
from skot._solvers.entropic.log_domain import Dual, Schedule
from skot._solvers.entropic.newton import Newton, find_step, first_length
from skot._solvers.entropic.scaling import (
    RATE_WINDOW,
    SMALLEST_SUM,
    Scaling,
    add_rows,
    faster_relaxation,
    row_products,
)
from skot._solvers.problem import CONVERGED, OUT_OF_RANGE, STOPPED

_LARGEST_LOG = 300.0  # of a scaling; below it, what underflowed in the kernel stays negligible
_NEARLY_BALANCED, _SWEEPS_PER_SHIFT = 0.85, 2


class Free(NamedTuple):
    """One side: its absorbed potential, ``x`` or ``y``, and room for its marginal."""

    dual: Dual
    log_scale: Floats
    marginal: Floats


def new_free(size: int) -> Free:
    """Allocate for up to ``size`` bins."""
    potential, log_scale, marginal = aligned(3, size)
    potential[:] = 0.0
    return Free(Dual(potential, np.zeros(size + WIDTH, np.uint32)), log_scale, marginal)


@helper
def _size(x: Any) -> Any:
    return max(x, splat(0.0) - x)


@helper
def _relax(
    side: Free,
    mass: Floats,
    sums: Floats,
    scale: Floats,
    n: int,
    reg: float,
    penalty: float,
    omega: float,
) -> float:
    """Move one side to its best scaling, or past it. Return its relative error, or NaN."""
    least = splat(1.0)
    for j in range(0, n, WIDTH):
        least = min(least, load(sums, j))
    if not smallest(least) >= SMALLEST_SUM:
        return math.nan
    damping, pull = splat(-penalty / (penalty + reg)), splat(-1 / (penalty + reg))
    error = moved = highest = splat(0.0)
    for j in range(0, n, WIDTH):
        best = fma(damping, log(load(sums, j)), pull * load(side.dual.potential, j))
        store(side.marginal, j, best - load(side.log_scale, j))
    for j in range(0, n, WIDTH):
        step = load(side.marginal, j)
        # An overshoot that levels off raises the dual objective from any start.
        x = load(side.log_scale, j) + fma(step, splat(omega - 1) / (splat(1.0) + _size(step)), step)
        new = load(mass, j) * exp(min(x, splat(_LARGEST_LOG)))
        marginal = max(new, load(scale, j)) * load(sums, j)
        error, moved, highest = fma(marginal, _size(step), error), moved + marginal, max(highest, x)
        store(side.log_scale, j, x)
        store(scale, j, new)
    in_range = largest(highest) < _LARGEST_LOG
    return total(error) / total(moved) * (penalty + reg) / penalty if in_range else math.nan


@helper
def fit_rows(
    s: Scaling, f: Free, m: int, n: int, reg: float, penalty: float, omega: float
) -> float:
    """Update ``u``, and then the column sums. Return the rows' error before it, or NaN."""
    for i in range(0, m, WIDTH):
        store(s.row_sum, i, row_products(s.kernel, s.slot, i, s.v, n))
    error = _relax(f, s.a, s.row_sum, s.u, m, reg, penalty, omega)
    for j in range(0, n, WIDTH):
        store(s.column_sum, j, splat(0.0))
    for i in range(0, m, WIDTH):
        add_rows(s, i, n)
    return error


@helper
def _want(side: Free, mass: Floats, n: int, reg: float, penalty: float) -> float:
    """Write the marginal ``mass * exp(-potential / penalty)``, and return its total."""
    wanted = splat(0.0)
    for j in range(0, n, WIDTH):
        potential = fma(splat(reg), load(side.log_scale, j), load(side.dual.potential, j))
        part = load(mass, j) * exp(min(potential / splat(-penalty), splat(_LARGEST_LOG)))
        store(side.marginal, j, part)
        wanted = wanted + part
    return total(wanted)


@helper
def _shift(
    s: Scaling, f: Free, g: Free, m: int, n: int, schedule: Schedule, penalty: float
) -> None:
    """Sweeps barely move a shift between the potentials, but its best size has a formula."""
    ratio = _want(f, s.a, m, schedule.reg, penalty) / _want(g, s.b, n, schedule.reg, penalty)
    if schedule.tol / 8 < abs(ratio - 1) < math.inf and ratio > 0.0:
        shift = splat(penalty / 2 * math.log(ratio))
        for i in range(0, m, WIDTH):
            store(f.dual.potential, i, load(f.dual.potential, i) + shift)
        for j in range(0, n, WIDTH):
            store(g.dual.potential, j, load(g.dual.potential, j) - shift)


@helper
def reset(s: Scaling, f: Free, g: Free, m: int, n: int) -> None:
    """Start from ``u = a`` and ``v = b``."""
    for i in range(0, m, WIDTH):
        store(f.log_scale, i, splat(0.0))
        store(s.u, i, splat(0.0))
    for j in range(0, n, WIDTH):
        store(g.log_scale, j, splat(0.0))
        store(s.v, j, load(s.b, j))


@helper
def iterate(
    s: Scaling, f: Free, g: Free, m: int, n: int, schedule: Schedule, penalty: float, most: int
) -> tuple[int, int, float]:
    """Do at most this many sweeps, and end on exact rows.

    Return a status, the sweeps done and the error. ``y`` stays finite, whatever the status.
    """
    reg, relaxation, earlier_error = schedule.reg, schedule.relaxation, 0.0
    damping, sweeps, error = penalty / (penalty + reg), 0, math.inf
    tol = schedule.tol
    while sweeps < most and error >= tol and not s.stop[0]:
        omega = relaxation if sweeps else 1.0
        error = fit_rows(s, f, m, n, reg, penalty, omega)
        if error < math.inf:
            error += _relax(g, s.b, s.column_sum, s.v, n, reg, penalty, omega)
        sweeps += 1
        if damping > _NEARLY_BALANCED and sweeps % _SWEEPS_PER_SHIFT == 0 and error < math.inf:
            _shift(s, f, g, m, n, schedule, penalty)
        if relaxation > 1.0 and sweeps % RATE_WINDOW == 0:
            relaxation, earlier_error = faster_relaxation(relaxation, error / earlier_error), error
    if math.isnan(error) or not (fit_rows(s, f, m, n, reg, penalty, 1.0) < math.inf):
        return OUT_OF_RANGE, sweeps, error
    return CONVERGED if error < tol else STOPPED, sweeps, error


@helper
def _gain(
    s: Scaling, f: Free, g: Free, m: int, n: int, ratio: float, length: float, w: Newton
) -> float:
    """Write the stepped ``v`` to ``trial_v``, and return the dual objective's gain over ``reg``."""
    gain, softness = 0.0, ratio / (1 + ratio)
    store(w.trial_v, n, splat(0.0))
    for j in range(n):
        w.trial_v[j] = s.v[j] * math.exp(length * w.step[j])
        gain -= g.marginal[j] * math.expm1(-ratio * length * w.step[j]) / ratio
    for i in range(0, m, WIDTH):
        store(w.trial_sum, 0, row_products(s.kernel, s.slot, i, w.trial_v, n) / load(s.row_sum, i))
        for lane in range(WIDTH):
            rise = math.expm1(softness * math.log(w.trial_sum[lane])) / softness
            gain -= s.u[i + lane] * s.row_sum[i + lane] * rise
    return gain


@helper
def newton_step(
    s: Scaling,
    f: Free,
    g: Free,
    m: int,
    n: int,
    reg: float,
    penalty: float,
    damping: float,
    w: Newton,
) -> float:
    """Improve ``v``, just after `iterate`. Return the share of the step that was taken.

    The Hessian is that of the balanced problem between the present marginals, plus a diagonal.
    """
    ratio, moved = reg / penalty, _want(g, s.b, n, reg, penalty)
    for i in range(m):
        f.marginal[i] = s.u[i] * s.row_sum[i] / (1 + ratio)
    for j in range(n):
        stiffness = ratio * (g.marginal[j] + s.v[j] * s.column_sum[j] / (1 + ratio))
        w.leak[j] = stiffness + damping * moved / n
    find_step(
        Scaling(
            s.kernel, s.slot, f.marginal, g.marginal, s.u, s.v, s.row_sum, s.column_sum, s.stop
        ),
        m,
        n,
        w,
    )
    length = first_length(w, n)
    for _ in range(30):
        if _gain(s, f, g, m, n, ratio, length, w) > -1e-14 * moved:
            for j in range(n):
                s.v[j], g.log_scale[j] = w.trial_v[j], g.log_scale[j] + length * w.step[j]
            break
        length /= 2.0
    return length
