"""Sinkhorn for one problem at any ``reg``: scalings are absorbed before they overflow.

The plan is ``u[i] * exp((f[i] + g[j] - cost[i, j]) / reg) * v[j]``.
"""

import math
from typing import NamedTuple

from skot._core.arrays import Floats, Indices
from skot._core.exponential import exponentiate_below_peak
from skot._core.jit import helper
from skot._core.lanes import padded, splat, store
from skot._solvers.entropic.newton import Newton, newton_step
from skot._solvers.entropic.scaling import Scaling, iterate
from skot._solvers.problem import OUT_OF_RANGE, STOPPED


class Dual(NamedTuple):
    """One side's absorbed potential, and its bins' offsets in the flat cost matrix."""

    potential: Floats
    offset: Indices


class Schedule(NamedTuple):
    """How to iterate. With ``newton``, a Newton step follows every second sweep."""

    reg: float
    tol: float
    max_sweeps: int
    relaxation: float
    newton: bool


@helper
def _exponentials(
    cost: Floats, offset: int, other: Dual, n: int, reg: float, out: Floats
) -> tuple[float, float]:
    """Write ``exp((potential - cost - best) / reg)`` for one bin. Return ``best`` and the sum."""
    for j in range(n):
        out[j] = other.potential[j] - cost[offset + other.offset[j]]
    return exponentiate_below_peak(out, n, reg, False)


@helper
def _balance(
    cost: Floats, own: Dual, mass: Floats, m: int, other: Dual, n: int, reg: float, scratch: Floats
) -> None:
    """Do half a sweep in the log domain."""
    for i in range(m):
        best, terms = _exponentials(cost, own.offset[i], other, n, reg, scratch)
        own.potential[i] = reg * (math.log(mass[i]) - math.log(terms)) - best


@helper
def _absorb(cost: Floats, f: Dual, g: Dual, s: Scaling, m: int, n: int, reg: float) -> None:
    """Build the kernel around ``g``, with ``f`` such that each row's largest entry is 1."""
    for i in range(m):
        f.potential[i] = -_exponentials(cost, f.offset[i], g, n, reg, s.kernel[i])[0]
        store(s.kernel, (i, n), splat(s.kernel[i, 0]))
    for i in range(padded(m)):
        s.slot[i] = i if i < m else 0
    for j in range(padded(n)):
        s.v[j] = j < n


@helper
def solve_absorbed(
    cost: Floats, f: Dual, g: Dual, s: Scaling, m: int, n: int, schedule: Schedule, w: Newton
) -> tuple[int, int]:
    """Iterate from the potential ``g``. Return a status and the number of sweeps."""
    sweeps, caution, status = 0, 1.0, OUT_OF_RANGE
    while True:
        fresh = status == OUT_OF_RANGE
        if fresh:
            _absorb(cost, f, g, s, m, n, schedule.reg)
        budget = (
            min(2, schedule.max_sweeps - sweeps)
            if schedule.newton
            else schedule.max_sweeps - sweeps
        )
        status, done, error = iterate(s, m, n, budget, schedule.tol, schedule.relaxation)
        sweeps += done
        last = sweeps + 1 >= schedule.max_sweeps
        if s.stop[0]:
            return status, sweeps
        if status == STOPPED and sweeps < schedule.max_sweeps:
            caution = newton_step(s, m, n, error, caution, w)
        elif status != OUT_OF_RANGE or (fresh and last and done == 0):
            return status, sweeps
        else:
            for j in range(n):
                g.potential[j] += schedule.reg * math.log(s.v[j])
            if not last:
                _balance(cost, f, s.a, m, g, n, schedule.reg, s.column_sum)
                _balance(cost, g, s.b, n, f, m, schedule.reg, s.row_sum)
                sweeps += 1
