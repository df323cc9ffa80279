"""Transport on a circle under a convex cost (Delon, Salomon and Sobolevski 2010).

The best plan matches quantiles, once one side's levels are turned by a constant. The cost is
convex and piecewise linear in that constant.
"""

import math

from skot._core.arrays import Floats, Ints
from skot._core.jit import helper, kernel
from skot._solvers.line import Quantiles, powered
from skot._solvers.signed import crossing

_ROUNDING = 2.0**-49  # levels this close are one level


@helper
def _turned(
    x: Quantiles, a: int, y: Quantiles, b: int, turn: float, period: float, power: float
) -> tuple[float, float]:
    """Return the cost of sending level ``t`` to ``t + turn``, and its slope to the right."""
    i, i_end, first, last = x.indptr[a], x.indptr[a + 1], y.indptr[b], y.indptr[b + 1] - 1
    laps = math.floor(turn)
    j, shift, offset = first, laps - turn, laps * period
    while j < last and y.level[0, j] + shift <= 0.0:
        j += 1
    value = slope = reached = 0.0
    cost = powered(x.position[0, i] - y.position[0, j] - offset, power)
    while True:
        x_level, y_level = x.level[0, i], y.level[0, j] + shift
        level, y_ends = min(x_level, y_level), y_level <= x_level
        value += (level - reached) * cost if level - reached > _ROUNDING else 0.0
        reached, before = level, cost
        i, j = i + (not y_ends), j + y_ends
        if i == i_end:
            return value, slope
        if j > last:
            j, shift, offset = first, shift + 1.0, offset + period
        cost = powered(x.position[0, i] - y.position[0, j] - offset, power)
        slope += cost - before if y_ends else 0.0


@kernel
def circle_costs(
    x: Quantiles, y: Quantiles, i: Ints, j: Ints, period: float, power: float, out: Floats
) -> None:
    """Write each pair's least cost. Positions lie within one period."""
    for k in range(len(i)):
        low, low_value, low_slope = -1.0, math.inf, -1.0
        high, high_value, high_slope, turn, steps = 1.0, math.inf, 1.0, 0.0, 0
        while low < turn < high:
            value, slope = _turned(x, i[k], y, j[k], turn, period, power)
            if slope < 0.0:
                low, low_value, low_slope = turn, value, slope
            else:
                high, high_value, high_slope = turn, value, slope
            turn, steps = (low + high) / 2, steps + 1
            if value == 0.0 or slope == 0.0 or high - low < _ROUNDING / 8:
                break
            if max(low_value, high_value) < math.inf:
                meeting, bound = crossing(low, low_value, low_slope, high, high_value, high_slope)
                if min(low_value, high_value) <= bound * (1 + 1e-13):
                    break
                # Tangents end on a kink exactly, and halving keeps a steep cost from stalling them.
                turn = meeting if low < meeting < high and steps % 4 else turn
        out[k] = min(low_value, high_value)
