"""Transport on a line, where the optimal plan matches equal quantiles."""

from typing import NamedTuple

import numpy as np

from skot._core.arrays import Flags, Floats, Ints
from skot._core.jit import helper, kernel
from skot._core.lanes import WIDTH, fma, load, splat, total, where
from skot._core.units import UNDERFLOWED
from skot._solvers.problem import Arcs, Results

_BINS_IN_CACHE = 1024
_ROUNDING = 2.0**-50  # levels this close are one level, rounded in two ways


class Quantiles(NamedTuple):
    """Step functions: row ``r`` reaches ``level[s, k]`` at ``position[s, k]`` in slice ``s``.

    Its ``k`` runs from ``indptr[r]`` to ``indptr[r + 1]``, and its last level is 1.
    """

    indptr: Ints
    position: Floats
    level: Floats
    uniform: Flags  # whether a row's weights are all equal


@kernel
def accumulate(indptr: Ints, weights: Floats) -> None:
    """Replace each row with its running sums, compensated and scaled to end at exactly 1."""
    for row in range(len(indptr) - 1):
        running = lost = 0.0
        for k in range(indptr[row], indptr[row + 1]):
            term = weights[k] - lost
            weights[k] = max(running + term, running)
            running, lost = weights[k], (weights[k] - running) - term
        for k in range(indptr[row], indptr[row + 1]):
            weights[k] /= running


@kernel
def block_means(x: Quantiles, out: Floats) -> None:
    """Add to ``out[s, row, t]`` the mean position in the row's ``t``-th block of quantiles."""
    n_blocks = out.shape[2]
    for s in range(len(out)):
        for row in range(out.shape[1]):
            reached = 0.0
            for k in range(x.indptr[row], x.indptr[row + 1]):
                while reached < x.level[s, k] * n_blocks:
                    level = min(x.level[s, k] * n_blocks, int(reached) + 1.0)
                    out[s, row, int(reached)] += (level - reached) * x.position[s, k]
                    reached = level


@helper
def powered(gap: float, power: float) -> float:
    if power == 1.0 or power == 2.0 or gap == 0.0:
        return abs(gap) if power == 1.0 else gap * gap
    return max(abs(gap) ** power, UNDERFLOWED)


@helper
def _merge(x: Quantiles, a: int, y: Quantiles, b: int, s: int, power: float) -> float:
    i, j = np.uint64(x.indptr[a]), np.uint64(y.indptr[b])
    value, reached = 0.0, 0.0
    while reached < 1.0:
        x_level, y_level = x.level[s, i], y.level[s, j]
        level = min(x_level, y_level)
        mass = level - reached if level - reached > _ROUNDING * level else 0.0
        value += mass * powered(x.position[s, i] - y.position[s, j], power)
        reached = level
        i, j = i + np.uint64(x_level <= y_level), j + np.uint64(y_level <= x_level)
    return value


@helper
def _match_ranks(x: Quantiles, a: int, y: Quantiles, b: int, s: int, power: float) -> float:
    i, j, n = x.indptr[a], y.indptr[b], x.indptr[a + 1] - x.indptr[a]
    whole = n & -WIDTH if power == 1.0 or power == 2.0 else 0
    sums = splat(0.0)
    for k in range(0, whole, WIDTH):
        gap = load(x.position, (s, i + k)) - load(y.position, (s, j + k))
        sums = sums + (gap * gap if power == 2.0 else max(gap, splat(0.0) - gap))
    value = total(sums)
    for k in range(whole, n):
        value += powered(x.position[s, i + k] - y.position[s, j + k], power)
    return value / n


@kernel
def quantile_costs(x: Quantiles, y: Quantiles, i: Ints, j: Ints, power: float, out: Floats) -> None:
    """Add each pair's mean cost over the slices to ``out``."""
    for s in range(len(x.position)):
        for k in range(len(i)):
            a, b = i[k], j[k]
            same_size = x.indptr[a + 1] - x.indptr[a] == y.indptr[b + 1] - y.indptr[b]
            if same_size and x.uniform[a] and y.uniform[b]:
                out[k] += _match_ranks(x, a, y, b, s, power) / len(x.position)
            else:
                out[k] += _merge(x, a, y, b, s, power) / len(x.position)


@kernel
def quantile_plans(
    x: Quantiles, y: Quantiles, i: Ints, j: Ints, power: float, out: Results, arcs: Arcs
) -> None:
    """Walk each pair's staircase of arcs. It is an optimal basis, and so fixes the potentials."""
    for k in range(len(i)):
        first, second = x.indptr[i[k]], y.indptr[j[k]]
        m, n = x.indptr[i[k] + 1] - first, y.indptr[j[k] + 1] - second
        f, g = out.left_potential[k], out.right_potential[k]
        row, col, reached, row_is_new, g[0] = 0, 0, 0.0, True, 0.0
        for t in range(m + n - 1):
            x_level, y_level = x.level[0, first + row], y.level[0, second + col]
            level = min(x_level, y_level)
            mass = level - reached if level - reached > _ROUNDING * level else 0.0
            cost = powered(x.position[0, first + row] - y.position[0, second + col], power)
            arcs.row[k, t], arcs.col[k, t], arcs.mass[k, t] = row, col, mass
            out.values[k] += mass * cost
            if row_is_new:
                f[row] = cost - g[col]
            else:
                g[col] = cost - f[row]
            row_is_new = col == n - 1 or (x_level <= y_level and row < m - 1)
            row, col, reached = row + row_is_new, col + (not row_is_new), level


@kernel
def area_between(x: Floats, y: Floats, widths: Floats, i: Ints, j: Ints, out: Floats) -> None:
    """Write the area between each pair's cumulative sums, which are padded to whole vectors."""
    out[:] = 0.0
    for first in range(0, len(widths), _BINS_IN_CACHE):
        for k in range(len(i)):
            even, odd, a, b = splat(0.0), splat(0.0), x[i[k]], y[j[k]]
            for t in range(first, min(first + _BINS_IN_CACHE, len(widths)), WIDTH):
                u, v = load(a, t), load(b, t)
                high, low = max(u, v), min(u, v)
                gap = where(high - low > splat(_ROUNDING) * high, high - low, splat(0.0))
                even, odd = odd, fma(gap, load(widths, t), even)
            out[k] += total(even + odd)
