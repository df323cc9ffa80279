"""Sinkhorn's matrix scaling for one problem, whose plan is ``u[i] * K[i, j] * v[j]``."""

import math
from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._core.interrupts import stop_flag
from skot._core.jit import helper
from skot._core.lanes import (
    WIDTH,
    aligned,
    fma,
    load,
    padded,
    smallest,
    splat,
    store,
    total,
    totals,
    where,
)
from skot._solvers.problem import CONVERGED, OUT_OF_RANGE, STOPPED

# While every sum is above this, whatever underflowed in it was far too small to matter.
SMALLEST_SUM = 1e-100
_CACHED_ENTRIES = 1792
RATE_WINDOW = 8


class Scaling(NamedTuple):
    """One problem's state. Its row ``i`` is ``kernel[slot[i]]``.

    Rows and columns are padded to whole vectors by massless copies of the first.
    """

    kernel: Floats
    slot: Indices
    a: Floats
    b: Floats
    u: Floats
    v: Floats
    row_sum: Floats  # K v
    column_sum: Floats  # K' u
    stop: Ints  # set by another thread to end the solve early


def new_scaling(kernel_rows: int, m: int, n: int) -> Scaling:
    """Allocate for up to ``m`` rows and ``n`` columns."""
    (a, u, row_sum), (b, v, column_sum) = aligned(3, m), aligned(3, n)
    slot = np.zeros(m + WIDTH, np.uint32)
    return Scaling(aligned(kernel_rows, n), slot, a, b, u, v, row_sum, column_sum, stop_flag())


@helper
def _rescaled(scale: Any, sums: Any, mass: Any, relaxation: float) -> Any:
    """Move ``scale`` to ``mass / sums``, or past it.

    Near the solution this is the usual ``(mass / current) ** relaxation``. It needs no
    power, and raises the dual objective from any start for relaxations below 2.
    """
    if relaxation == 1.0:
        return mass / sums
    current, omega = scale * sums, splat(relaxation)
    low = min(mass, current)
    step = fma(omega, mass - low, low) / fma(omega, current - low, low)
    return where(mass > splat(0.0), scale * step, mass)


@helper
def row_products(matrix: Floats, slot: Indices, i: int, v: Floats, n: int) -> Any:
    """Return the products of rows ``i .. i + 3`` with ``v``."""
    r0, r1, r2, r3 = slot[i], slot[i + 1], slot[i + 2], slot[i + 3]
    s0 = s1 = s2 = s3 = splat(0.0)
    for j in range(0, n, WIDTH):
        x = load(v, j)
        s0, s1 = fma(load(matrix, (r0, j)), x, s0), fma(load(matrix, (r1, j)), x, s1)
        s2, s3 = fma(load(matrix, (r2, j)), x, s2), fma(load(matrix, (r3, j)), x, s3)
    return totals(s0, s1, s2, s3)


@helper
def _add_and_multiply(s: Scaling, done: int, i: int, n: int) -> Any:
    """Add four finished rows to the column sums, and return `row_products` of four others.

    In one loop, the finished rows come from the fastest cache while the others load.
    """
    p0, p1, p2, p3 = s.slot[done], s.slot[done + 1], s.slot[done + 2], s.slot[done + 3]
    u0 = splat(s.u[done])
    u1 = splat(s.u[done + 1])
    u2 = splat(s.u[done + 2])
    u3 = splat(s.u[done + 3])
    r0, r1, r2, r3 = s.slot[i], s.slot[i + 1], s.slot[i + 2], s.slot[i + 3]
    s0 = s1 = s2 = s3 = splat(0.0)
    for j in range(0, n, WIDTH):
        x = load(s.v, j)
        s0, s1 = fma(load(s.kernel, (r0, j)), x, s0), fma(load(s.kernel, (r1, j)), x, s1)
        s2, s3 = fma(load(s.kernel, (r2, j)), x, s2), fma(load(s.kernel, (r3, j)), x, s3)
        y = fma(
            load(s.kernel, (p1, j)), u1, fma(load(s.kernel, (p0, j)), u0, load(s.column_sum, j))
        )
        store(
            s.column_sum, j, fma(load(s.kernel, (p3, j)), u3, fma(load(s.kernel, (p2, j)), u2, y))
        )
    return totals(s0, s1, s2, s3)


@helper
def add_rows(s: Scaling, i: int, n: int) -> None:
    """Add rows ``i .. i + 3``, times their ``u``, to the column sums."""
    r0, r1, r2, r3 = s.slot[i], s.slot[i + 1], s.slot[i + 2], s.slot[i + 3]
    u0, u1, u2, u3 = splat(s.u[i]), splat(s.u[i + 1]), splat(s.u[i + 2]), splat(s.u[i + 3])
    for j in range(0, n, WIDTH):
        x = fma(
            load(s.kernel, (r1, j)), u1, fma(load(s.kernel, (r0, j)), u0, load(s.column_sum, j))
        )
        store(
            s.column_sum, j, fma(load(s.kernel, (r3, j)), u3, fma(load(s.kernel, (r2, j)), u2, x))
        )


@helper
def _update_rows(s: Scaling, m: int, n: int, lag: int, relaxation: float) -> float:
    """Update ``u`` and both sums. Return the rows' error, or NaN if a sum is too small."""
    error, least = splat(0.0), splat(1.0)
    for j in range(0, n, WIDTH):
        store(s.column_sum, j, splat(0.0))
    for i in range(0, m, WIDTH):
        sums = (
            row_products(s.kernel, s.slot, i, s.v, n)
            if i < lag
            else _add_and_multiply(s, i - lag, i, n)
        )
        mass = load(s.a, i)
        u = _rescaled(load(s.u, i), sums, mass, relaxation)
        store(s.u, i, u)
        store(s.row_sum, i, sums)
        error, least = error + max(u * sums - mass, mass - u * sums), min(least, sums)
    for i in range(max(0, padded(m) - lag), m, WIDTH):
        add_rows(s, i, n)
    return total(error) if smallest(least) >= SMALLEST_SUM else math.nan


@helper
def faster_relaxation(relaxation: float, progress: float) -> float:
    """Raise the relaxation toward its optimum, given how the error shrank over a window."""
    rate = math.sqrt(math.sqrt(math.sqrt(progress)))
    if not math.sqrt(relaxation - 1.0) < rate < 1.0:
        return relaxation
    # Young's relation gives the rate of plain sweeps, and from it the best relaxation.
    plain_rate = (rate + relaxation - 1.0) ** 2 / (rate * relaxation**2)
    best = 2.0 / (1.0 + math.sqrt(max(0.0, 1.0 - plain_rate)))
    # Early plateaus overstate it, so go only part of the way to 2.
    return max(relaxation, min(best, 0.4 + 0.8 * relaxation, 1.99))


@helper
def iterate(
    s: Scaling, m: int, n: int, max_sweeps: int, tol: float, relaxation: float
) -> tuple[int, int, float]:
    """Sweep from ``s.v``. A relaxation of 1 gives textbook sweeps; a larger one adapts.

    Return a status, the sweeps done and the marginals' error. ``v`` is always sound,
    and unless the status is ``OUT_OF_RANGE``, ``u = a / row_sum`` completes the plan.
    """
    lag = max(WIDTH, _CACHED_ENTRIES // n & -WIDTH)  # rows between the two uses of a row
    sweeps, earlier_error = 0, 0.0
    while True:
        omega = relaxation if sweeps else 1.0
        error = _update_rows(s, m, n, lag, omega)
        excess, least = splat(0.0), splat(1.0)
        for j in range(0, n, WIDTH):
            sums = load(s.column_sum, j)
            gap = load(s.v, j) * sums - load(s.b, j)
            excess, least = excess + max(gap, splat(0.0) - gap), min(least, sums)
        error += total(excess)
        if not error < math.inf:
            return OUT_OF_RANGE, sweeps, error
        if error < tol or sweeps + 1 >= max_sweeps or s.stop[0]:
            return CONVERGED if error < tol else STOPPED, sweeps + 1, error
        if smallest(least) < SMALLEST_SUM:
            return OUT_OF_RANGE, sweeps, error
        for j in range(0, n, WIDTH):
            store(s.v, j, _rescaled(load(s.v, j), load(s.column_sum, j), load(s.b, j), omega))
        sweeps += 1
        if relaxation > 1.0 and sweeps % RATE_WINDOW == 0:
            relaxation = faster_relaxation(relaxation, error / earlier_error)
            earlier_error = error
