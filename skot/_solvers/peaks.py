"""Partial transport on a line, between rows whose peaks are farther apart than mass may move."""

import math

from skot._core.arrays import Floats, Ints
from skot._core.jit import helper, kernel
from skot._solvers.signed import SortedRows

_ROUNDING = 2.0**-49  # of a peak; masses this close are one mass, rounded in two ways


@helper
def _star(
    place: float, mass: float, rows: SortedRows, low: int, high: int, power: float, loss_cost: float
) -> float:
    """Return the cost of one peak against several, which it serves from the nearest outwards."""
    right, cost, rounding = low, 0.0, _ROUNDING * mass
    error = 0.0  # of the subtractions from `mass`; a high `loss_cost` would magnify it
    while right < high and rows.position[right] < place:
        right += 1
    left = right - 1
    for _ in range(high - low):
        to_left = place - rows.position[left] if left >= low else math.inf
        to_right = rows.position[right] - place if right < high else math.inf
        gap, other = min(to_left, to_right), rows.mass[left if to_left <= to_right else right]
        left, right = (left - 1, right) if to_left <= to_right else (left, right + 1)
        moved = min(mass, other)
        cost += moved * (gap if power == 1 else gap * gap if power == 2 else gap**power)
        rest = mass - other
        error += (mass - rest) - other
        if rest + error > rounding:
            mass = rest
        else:
            cost += loss_cost * -(rest + error) if rest + error < -rounding else 0.0
            mass = error = rounding = 0.0
    return cost + loss_cost * (mass + error)


@kernel
def separate_peaks(
    x: SortedRows, y: SortedRows, i: Ints, j: Ints, power: float, loss_cost: float, out: Floats
) -> None:
    """Write each pair's cost, or NaN if two peaks with several partners each are partners."""
    reach = (2 * loss_cost) ** (1 / power)
    for k in range(len(out)):
        a, a_end = x.indptr[i[k]], x.indptr[i[k] + 1]
        b, b_end = y.indptr[j[k]], y.indptr[j[k] + 1]
        cost = lost = 0.0
        while a < a_end and b < b_end:
            u, v = x.position[a], y.position[b]
            if abs(u - v) >= reach:
                lost += x.mass[a] if u < v else y.mass[b]
                a, b = a + (u < v), b + (v < u)
                continue
            c, d = a + 1, b + 1
            while c < a_end and x.position[c] - v < reach:
                c += 1
            while d < b_end and y.position[d] - u < reach:
                d += 1
            is_chained = (c < a_end and x.position[c] - y.position[d - 1] < reach) or (
                d < b_end and y.position[d] - x.position[c - 1] < reach
            )
            if is_chained or min(c - a, d - b) > 1:
                cost = math.nan
                break
            if c - a == 1:
                cost += _star(u, x.mass[a], y, b, d, power, loss_cost)
            else:
                cost += _star(v, y.mass[b], x, a, c, power, loss_cost)
            a, b = c, d
        if not math.isnan(cost):
            for mass in x.mass[a:a_end]:
                lost += mass
            for mass in y.mass[b:b_end]:
                lost += mass
        out[k] = cost + loss_cost * lost
