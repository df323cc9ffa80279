"""Alternating dual ascent for any convex regulariser, finished by Newton steps.

Potentials and costs are in units of ``reg``. The plan is ``a[i] * b[j] * z``, where ``z``
is the conjugate's derivative at ``f[i] + g[j] - cost[i, j]``.
"""

import math
from typing import NamedTuple

from skot._core.arrays import Floats
from skot._core.blocks import Block
from skot._core.jit import helper, kernel, summing_helper
from skot._core.lanes import WIDTH, largest, load, padded, splat, where
from skot._solvers.convex.regularizers import Regularizer, conjugate, derivative
from skot._solvers.entropic.log_domain import Dual, Schedule
from skot._solvers.entropic.newton import Newton, find_step
from skot._solvers.entropic.pair_loops import Request, load_pair
from skot._solvers.entropic.scaling import Scaling
from skot._solvers.problem import CONVERGED, OUT_OF_RANGE, STOPPED, Pairs, Results


class Half(NamedTuple):
    """One side: its masses and potential, and the costs with its bins on the rows."""

    mass: Floats
    dual: Dual
    cost: Floats


@summing_helper
def _row_sums(
    phi: Regularizer, f: float, g: Floats, cost: Floats, b: Floats, n: int
) -> tuple[float, float]:
    """Return the share of its mass that a bin sends at potential ``f``, and the derivative."""
    sent = slope = 0.0
    for j in range(n):
        _, z, curvature = conjugate(phi, f + (g[j] - cost[j]))
        sent, slope = sent + b[j] * z, slope + b[j] * curvature
    return sent, slope


@summing_helper
def _write_row(
    phi: Regularizer,
    f: float,
    g: Floats,
    cost: Floats,
    a: float,
    b: Floats,
    n: int,
    plan: Floats,
    hessian: Floats,
) -> tuple[float, float, float]:
    sent = slope = charge = 0.0
    for j in range(n):
        value, z, curvature = conjugate(phi, f + (g[j] - cost[j]))
        plan[j], hessian[j] = a * (b[j] * z), b[j] * curvature
        sent, slope, charge = sent + b[j] * z, slope + b[j] * curvature, charge + b[j] * value
    return a * sent, slope, charge


@helper
def _balance(phi: Regularizer, own: Half, m: int, other: Half, n: int, total: float) -> None:
    """Give each bin its exact mass, by Newton's method within a bracket."""
    g, b = other.dual.potential, other.mass
    for i in range(m):
        peaks, masses = splat(-math.inf), splat(0.0)
        for j in range(0, n, WIDTH):
            surplus = where(load(b, j) > splat(0.0), load(g, j) - load(own.cost, (i, j)), peaks)
            peaks, masses = max(surplus, peaks), where(surplus > peaks, load(b, j), masses)
        best = largest(peaks)
        partner = largest(where(peaks == splat(best), masses, splat(0.0)))
        low, high = derivative(phi, 1.0 / total) - best, derivative(phi, 1.0 / partner) - best
        x, last_step = min(max(own.dual.potential[i], low), high), math.inf
        for _ in range(200):
            sent, slope = _row_sums(phi, x, g, own.cost[i], b, n)
            if abs(sent - 1.0) < 2e-13:
                break
            low, high = (x, high) if sent < 1.0 else (low, x)
            guess = x - (sent - 1.0) / slope
            if not (low < guess < high and abs(guess - x) < last_step):
                # The bracket can span many orders of magnitude, so split it nearer its foot.
                guess = low + min((high - low) / 2.0, math.sqrt(high - low) + 1.0)
            if guess == x:
                break
            x, last_step = guess, 0.75 * abs(guess - x)
        own.dual.potential[i] = x


@helper
def _evaluate(
    phi: Regularizer, rows: Half, m: int, cols: Half, n: int, s: Scaling, plan: Floats
) -> tuple[float, float]:
    """Write the plan, and its Hessian as `find_step` reads it. Return the dual and the error."""
    dual = error = 0.0
    for j in range(padded(n)):
        s.column_sum[j], s.v[j], s.b[j] = 0.0, j < n, cols.mass[j]
    for i in range(m):
        f, g = rows.dual.potential[i], cols.dual.potential
        sent, slope, charge = _write_row(
            phi, f, g, rows.cost[i], rows.mass[i], cols.mass, n, plan[i], s.kernel[i]
        )
        for j in range(n):
            s.column_sum[j] += plan[i, j]
        for j in range(n, padded(n)):
            s.kernel[i, j] = 0.0
        s.slot[i], s.row_sum[i], s.a[i] = i, slope, rows.mass[i] * slope
        dual = dual + rows.mass[i] * (rows.dual.potential[i] - charge)
        error = error + abs(sent - rows.mass[i])
    for j in range(n):
        dual = dual + cols.mass[j] * cols.dual.potential[j]
        error = error + abs(s.column_sum[j] - cols.mass[j])
    return dual, error


@helper
def _stretch(cols: Half, n: int, last_length: float, w: Newton) -> float:
    """Make a half-sweep's move the next step, and return a secant guess at its best length."""
    along = change = 0.0
    for j in range(n):
        step = cols.dual.potential[j] - w.trial_v[j]
        if last_length > 0.0:
            along += cols.mass[j] * w.step[j] * (w.step[j] - step)
            change += cols.mass[j] * (w.step[j] - step) ** 2
        w.step[j] = step
    return min(max(last_length * along / change, 1.0), 30.0) if change > 0.0 else 1.0


@helper
def _ascend(
    phi: Regularizer,
    rows: Half,
    m: int,
    cols: Half,
    n: int,
    schedule: Schedule,
    s: Scaling,
    w: Newton,
    plan: Floats,
    history: Floats,
) -> tuple[int, int, float]:
    """Iterate from the columns' potential. Return a status, the iterations and the dual."""
    g, total = cols.dual.potential, 0.0
    for j in range(n):
        total += cols.mass[j]
    scale = derivative(phi, max(m, n) / total) - derivative(phi, 1.0 / total) + 1e-3
    done, caution, first_error = 0, 1.0, math.inf
    length, floor, by_newton = 0.0, -math.inf, False
    while True:
        _balance(phi, rows, m, cols, n, total)
        dual, error = _evaluate(phi, rows, m, cols, n, s, plan)
        error /= total
        if length > 0.0 and not dual >= floor:
            # The step went too far.
            length = length / 4.0 if length > 1e-9 else 0.0
            caution = min(4.0 * caution, 1e6) if by_newton else caution
            for j in range(n):
                g[j] = w.trial_v[j] + length * w.step[j]
            continue
        if done < len(history):
            history[done, 0], history[done, 1] = dual * schedule.reg, error
        done, first_error = done + 1, error if done == 0 else first_error
        if not error < math.inf:
            return OUT_OF_RANGE, done, dual
        if error < schedule.tol or done >= schedule.max_sweeps or s.stop[0]:
            return CONVERGED if error < schedule.tol else STOPPED, done, dual
        if not schedule.newton or (by_newton and length > 0.0):
            _balance(phi, cols, n, rows, m, total)
            length = 0.0
            continue
        # A Newton step costs about as much as n / 50 sweeps, so it waits for slow progress.
        by_newton |= error > first_error * 0.1 ** ((done - 1.5) / (1.0 + n / 100.0))
        for j in range(n):
            w.trial_v[j] = g[j]
        if by_newton:
            w.leak[:n] = caution * error * total / (n * scale)
            find_step(s, m, n, w)
            length, caution = 1.0, max(caution / 4.0, 1e-6)
        else:
            _balance(phi, cols, n, rows, m, total)
            length = _stretch(cols, n, length, w)
        floor = dual - 1e-14 * (abs(dual) + total)
        for j in range(n):
            g[j] = w.trial_v[j] + length * w.step[j]


@kernel
def ascend_pairs(
    block: Block,
    pairs: Pairs,
    phi: Regularizer,
    schedule: Schedule,
    request: Request,
    rows: Half,
    cols: Half,
    s: Scaling,
    w: Newton,
    plan: Floats,
    history: Floats,
    out: Results,
) -> None:
    """Solve pairs from the potentials in ``out``; for NaN ones, from zero on the rows."""
    for k in range(len(pairs.left)):
        m, n = load_pair(
            block, pairs, k, request.least_mass, rows.mass, rows.dual, cols.mass, cols.dual
        )
        f, g, reg = out.left_potential, out.right_potential, schedule.reg
        if pairs.swapped[k]:
            f, g = g, f
        total = 0.0
        for i in range(m):
            rows.dual.potential[i], total = 0.0, total + rows.mass[i]
            for j in range(n):
                rows.cost[i, j] = block.cost[rows.dual.offset[i] + cols.dual.offset[j]] / reg
        for first in range(0, m, 8):  # a cache line at a time
            for j in range(n):
                for i in range(first, min(first + 8, m)):
                    cols.cost[j, i] = rows.cost[i, j]
        for j in range(n):
            cols.dual.potential[j] = 0.0 if math.isnan(g[k, j]) else g[k, j] / reg
        if math.isnan(g[k, 0]):
            _balance(phi, cols, n, rows, m, total)
        out.status[k], out.n_iter[k], dual = _ascend(
            phi, rows, m, cols, n, schedule, s, w, plan, history
        )
        value = 0.0
        for i in range(m):
            f[k, i] = rows.dual.potential[i] * reg
            for j in range(n):
                value += plan[i, j] * block.cost[rows.dual.offset[i] + cols.dual.offset[j]]
        for i in range(m if out.plan.size else 0):
            for j in range(n):
                row, col = (j, i) if pairs.swapped[k] else (i, j)
                out.plan[k, row, col] = plan[i, j]
        for j in range(n):
            g[k, j] = cols.dual.potential[j] * reg
        out.values[k] = dual * reg if request.objective else value
