"""Sinkhorn for one problem at any ``reg``: scalings are absorbed before they overflow.

The plan is ``u[i] * exp((f[i] + g[j] - cost[i, j]) / reg) * v[j]``.
"""

import math
from typing import NamedTuple

from skot._arrays import Floats, Indices
from skot._jit import helper
from skot._solvers.newton import Newton, newton_step
from skot._solvers.problem import OUT_OF_RANGE, STOPPED, padded
from skot._solvers.scaling import Scaling, iterate

# exp is slow where it underflows, and denormal numbers slow every product after it.
LEAST_EXPONENT = -650.0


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
def _exp(x: float) -> float:
    return math.exp(x) if x > LEAST_EXPONENT else 0.0


@helper
def _best_surplus(cost: Floats, offset: int, other: Dual, n: int) -> float:
    best = -math.inf
    for j in range(n):
        best = max(best, other.potential[j] - cost[offset + other.offset[j]])
    return best


@helper
def _balance(
    cost: Floats, own: Dual, mass: Floats, m: int, other: Dual, n: int, reg: float
) -> None:
    """Do half a sweep in the log domain."""
    for i in range(m):
        best, terms = _best_surplus(cost, own.offset[i], other, n), 0.0
        for j in range(n):
            terms += _exp((other.potential[j] - cost[own.offset[i] + other.offset[j]] - best) / reg)
        own.potential[i] = reg * (math.log(mass[i]) - math.log(terms)) - best


@helper
def _absorb(cost: Floats, f: Dual, g: Dual, s: Scaling, m: int, n: int, reg: float) -> None:
    """Build the kernel around ``g``, with ``f`` such that each row's largest entry is 1."""
    for i in range(m):
        best = _best_surplus(cost, f.offset[i], g, n)
        f.potential[i] = -best
        for j in range(n):
            s.kernel[i, j] = _exp((g.potential[j] - cost[f.offset[i] + g.offset[j]] - best) / reg)
        for j in range(n, padded(n)):
            s.kernel[i, j] = s.kernel[i, 0]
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
        if status == STOPPED and sweeps < schedule.max_sweeps:
            caution = newton_step(s, m, n, error, caution, w)
        elif status != OUT_OF_RANGE or (fresh and last and done == 0):
            return status, sweeps
        else:
            for j in range(n):
                g.potential[j] += schedule.reg * math.log(s.v[j])
            if not last:
                _balance(cost, f, s.a, m, g, n, schedule.reg)
                _balance(cost, g, s.b, n, f, m, schedule.reg)
                sweeps += 1
