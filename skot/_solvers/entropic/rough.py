"""Sweeps in single precision, which bring a pair near its solution several times faster.

They only choose where the sweeps in double precision start. Those decide when to stop.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices
from skot._core.jit import helper
from skot._core.lanes import SINGLE_WIDTH, aligned, fma, load, pair_sums, splat, store, total
from skot._solvers.entropic.scaling import RATE_WINDOW, Scaling, faster_relaxation

_CACHED_ENTRIES = 4096  # rows are used twice, before this many leave the fastest cache
_GAIN = 2.0**50  # of the kernel, whose entries are at most 1, to use more of the range
_LEAST_ENTRY = 1e-37 / _GAIN  # smaller ones would be denormal, which slows some processors
_LEAST_MASS, _LEAST_SUM = 1e-15, 1e-36
_LEAST_TOL, _NEAR_ROUNDING = 1e-6, 5e-6


class Rough(NamedTuple):
    """As `Scaling`, but padded to sixteen lanes."""

    kernel: Any
    a: Any
    b: Any
    u: Any
    v: Any
    column_sum: Any


def new_rough(kernel_rows: int, m: int, n: int) -> Rough:
    """Allocate for up to ``m`` rows and ``n`` columns."""
    (a, u), (b, v, column_sum) = aligned(2, m, np.float32), aligned(3, n, np.float32)
    return Rough(aligned(kernel_rows, n, np.float32), a, b, u, v, column_sum)


@helper
def _lanes(number: float) -> Any:
    return splat(np.float32(number))


@helper
def copy_row(r: Rough, slot: int, row: Floats, n: int) -> None:
    """Round one row of the kernel."""
    store(r.kernel, (slot, (n - 1) & -SINGLE_WIDTH), _lanes(0))
    for j in range(np.uint64(n)):
        r.kernel[slot, j] = row[j] * _GAIN if row[j] > _LEAST_ENTRY else 0.0


@helper
def _copy_masses(masses: Floats, n: int, out: Any) -> None:
    store(out, (n - 1) & -SINGLE_WIDTH, _lanes(0))
    for j in range(np.uint64(n)):
        out[j] = max(masses[j], _LEAST_MASS)


@helper
def _four_products(r: Rough, slot: Indices, i: int, m: int, n: int) -> Any:
    """Return the products of four rows with ``v``, each still in four parts."""
    s0 = s1 = s2 = s3 = _lanes(_LEAST_SUM)
    if i >= m:
        return s0
    k, one = np.uint64(i), np.uint64(1)
    r0, r1, r2, r3 = slot[k], slot[k + one], slot[k + one + one], slot[k + one + one + one]
    for j in range(0, n, SINGLE_WIDTH):
        x = load(r.v, j)
        s0, s1 = fma(load(r.kernel, (r0, j)), x, s0), fma(load(r.kernel, (r1, j)), x, s1)
        s2, s3 = fma(load(r.kernel, (r2, j)), x, s2), fma(load(r.kernel, (r3, j)), x, s3)
    return pair_sums(pair_sums(s0, s1), pair_sums(s2, s3))


@helper
def _add_rows(r: Rough, slot: Indices, first: int, last: int, n: int) -> None:
    for j in range(0, n, SINGLE_WIDTH):
        s0, s1 = load(r.column_sum, j), _lanes(_LEAST_SUM)
        s2 = s3 = s1
        for i in range(np.uint64(first), np.uint64(last), np.uint64(4)):
            i1, i2, i3 = i + np.uint64(1), i + np.uint64(2), i + np.uint64(3)
            s0 = fma(load(r.kernel, (slot[i], j)), splat(r.u[i]), s0)
            s1 = fma(load(r.kernel, (slot[i1], j)), splat(r.u[i1]), s1)
            s2 = fma(load(r.kernel, (slot[i2], j)), splat(r.u[i2]), s2)
            s3 = fma(load(r.kernel, (slot[i3], j)), splat(r.u[i3]), s3)
        store(r.column_sum, j, (s0 + s1) + (s2 + s3))


@helper
def _rescaled(scale: Any, sums: Any, mass: Any, relaxation: float) -> Any:
    """Do as `scaling._rescaled` does. Lanes without mass stay at zero."""
    if relaxation == 1.0:
        return mass / sums
    current, omega = scale * sums, _lanes(relaxation)
    low = min(mass, current)
    return scale * (
        fma(omega, mass - low, low) / fma(omega, current - low, max(low, _lanes(_LEAST_SUM)))
    )


@helper
def _gap(scale: Any, sums: Any, mass: Any) -> Any:
    excess = scale * sums - mass
    return max(excess, _lanes(0) - excess)


@helper
def _update_rows(r: Rough, slot: Indices, m: int, n: int, relaxation: float) -> float:
    """Update ``u`` and the column sums. Return the error of both marginals."""
    error, added = _lanes(0), 0
    for j in range(0, n, SINGLE_WIDTH):
        store(r.column_sum, j, _lanes(_LEAST_SUM))
    for i in range(0, m, SINGLE_WIDTH):
        sums = pair_sums(
            pair_sums(_four_products(r, slot, i, m, n), _four_products(r, slot, i + 4, m, n)),
            pair_sums(_four_products(r, slot, i + 8, m, n), _four_products(r, slot, i + 12, m, n)),
        )
        u = _rescaled(load(r.u, i), sums, load(r.a, i), relaxation)
        store(r.u, i, u)
        error = error + _gap(u, sums, load(r.a, i))
        if (i + SINGLE_WIDTH - added) * n > _CACHED_ENTRIES or i + SINGLE_WIDTH >= m:
            _add_rows(r, slot, added, min(m, i + SINGLE_WIDTH), n)
            added = i + SINGLE_WIDTH
    for j in range(0, n, SINGLE_WIDTH):
        error = error + _gap(load(r.v, j), load(r.column_sum, j), load(r.b, j))
    return float(total(error))


@helper
def approach(
    r: Rough, s: Scaling, m: int, n: int, max_sweeps: int, tol: float, relaxation: float
) -> tuple[int, float]:
    """Sweep from ``v = b``, and leave the result in ``s.v`` if it stayed in range.

    Return the number of sweeps, and the relaxation to go on with.
    """
    _copy_masses(s.a, m, r.a)
    _copy_masses(s.b, n, r.b)
    for j in range(0, n, SINGLE_WIDTH):
        store(r.v, j, load(r.b, j))
    sweeps, earlier_error, last_error, adapted = 0, 0.0, math.inf, relaxation
    while True:
        omega = adapted if sweeps else 1.0
        error = _update_rows(r, s.slot, m, n, omega)
        if not error < math.inf:
            return 0, relaxation
        is_stuck = last_error <= error < _NEAR_ROUNDING
        if error < max(tol, _LEAST_TOL) or is_stuck or sweeps + 1 >= max_sweeps:
            break
        for j in range(0, n, SINGLE_WIDTH):
            store(r.v, j, _rescaled(load(r.v, j), load(r.column_sum, j), load(r.b, j), omega))
        sweeps, last_error = sweeps + 1, error
        if sweeps % RATE_WINDOW == 0:
            adapted, earlier_error = faster_relaxation(adapted, error / earlier_error), error
    for j in range(np.uint64(n)):
        s.v[j] = s.b[j] * max(r.v[j], _LEAST_SUM) / r.b[j]
    return sweeps, adapted
