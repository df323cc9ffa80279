"""Damped Newton steps on the column potentials, for plans that sweeps reach too slowly.

The Hessian is the Laplacian of a graph that joins columns which share a row. Its
elimination needs no subtraction, so it is accurate however uneven the weights.
"""

import math
from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats
from skot._core.jit import helper
from skot._core.lanes import WIDTH, aligned, fma, load, splat, store, where
from skot._solvers.entropic.scaling import Scaling, row_products

_NEGLIGIBLE = 1e-15
_LONGEST_STEP = 40.0


class Newton(NamedTuple):
    """Buffers for Newton steps."""

    graph: Floats  # weights above the diagonal; the last row is scratch space
    step: Floats
    leak: Floats
    trial_v: Floats
    trial_sum: Floats


def new_newton(n: int) -> Newton:
    """Allocate for up to ``n`` columns."""
    step, leak, trial_v = aligned(3, n)
    return Newton(aligned(n + 1, n), step, leak, trial_v, np.empty(WIDTH))


@helper
def _add_row(graph: Floats, target: int, source: int, factor: float, n: int) -> None:
    for k in range(target & -WIDTH, n, WIDTH):
        store(
            graph,
            (target, k),
            fma(splat(factor), load(graph, (source, k)), load(graph, (target, k))),
        )


@helper
def find_step(s: Scaling, m: int, n: int, w: Newton) -> None:
    """Write the Newton direction to ``w.step``. ``w.leak`` adds to the diagonal, and is used up."""
    graph, step, leak, share = w.graph, w.step, w.leak, len(w.graph) - 1
    for j in range(n):
        step[j] = s.b[j] - s.v[j] * s.column_sum[j]
        for k in range(j & -WIDTH, n, WIDTH):
            store(graph, (j, k), splat(0.0))
    for i in range(m):
        for j in range(0, n, WIDTH):
            part = load(s.kernel, (s.slot[i], j)) * load(s.v, j) / splat(s.row_sum[i])
            store(graph, (share, j), where(part > splat(_NEGLIGIBLE), part, splat(0.0)))
        for j in range(n):
            if graph[share, j] > 0.0 and not s.stop[0]:
                _add_row(graph, j, share, s.a[i] * graph[share, j], n)
    for j in range(n):
        degree = leak[j]
        for k in range(j + 1, n):
            degree += graph[j, k]
        for k in range(j + 1, n):
            if graph[j, k] > _NEGLIGIBLE * degree and not s.stop[0]:
                factor = graph[j, k] / degree
                leak[k] += factor * leak[j]
                step[k] += factor * step[j]
                _add_row(graph, k, j, factor, n)
        leak[j] = degree
    for j in range(n - 1, -1, -1):
        pull = step[j]
        for k in range(j + 1, n):
            pull += graph[j, k] * step[k]
        step[j] = pull / leak[j]


@helper
def _try_step(s: Scaling, m: int, n: int, length: float, w: Newton) -> float:
    """Write the stepped ``v`` to ``trial_v``, and return the dual objective's gain."""
    gain = 0.0
    store(w.trial_v, n, splat(0.0))
    for j in range(n):
        w.trial_v[j] = s.v[j] * math.exp(length * w.step[j])
        gain += s.b[j] * length * w.step[j]
    for i in range(0, m, WIDTH):
        store(w.trial_sum, 0, row_products(s.kernel, s.slot, i, w.trial_v, n) / load(s.row_sum, i))
        for lane in range(WIDTH):
            gain -= s.a[i + lane] * math.log(w.trial_sum[lane])
    return gain


@helper
def newton_step(s: Scaling, m: int, n: int, error: float, caution: float, w: Newton) -> float:
    """Improve ``s.v``, just after a textbook sweep. Return the next step's caution."""
    for j in range(n):
        w.leak[j] = caution * error / n
    find_step(s, m, n, w)
    length = first_length(w, n)
    for _ in range(30):
        # Close to the solution, the gain is smaller than its own rounding error.
        if _try_step(s, m, n, length, w) > -1e-14:
            for j in range(n):
                s.v[j] = w.trial_v[j]
            break
        length /= 2.0
    return next_caution(caution, length)


@helper
def first_length(w: Newton, n: int) -> float:
    """Return the share of the step to try first, which keeps the scalings in range."""
    longest = 0.0
    for j in range(n):
        longest = max(longest, abs(w.step[j]))
    return min(1.0, _LONGEST_STEP / longest)


@helper
def next_caution(caution: float, length: float) -> float:
    """Damp less after a whole step, and more after a shortened one."""
    return max(caution / 4.0, 1e-4) if length == 1.0 else min(caution / length, 1e3)
