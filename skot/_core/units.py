"""The size of costs, measured without overflow."""

import math

import numpy as np

from skot._core.arrays import Floats

# A positive cost is rounded up to the first, so that a check against the second can see it.
UNDERFLOWED, LEAST_COST = 1e-290, 1e-280
# Reduced costs are taken of costs times this, so that a cost's own rounding violates nothing.
COST_MARGIN = 1 + 2.0**-46


def power_of_two(x: float) -> float:
    """Return the power of two at or just below ``x``. Dividing by it changes no digit."""
    return math.ldexp(1.0, math.frexp(x)[1] - 1)


def cost_spread(cost: Floats) -> float:
    """Return a cost's standard deviation once its row and column means are removed."""
    unit = power_of_two(float(cost.max()))
    centred = cost / unit
    centred -= centred.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    return unit * math.sqrt(np.einsum("ij,ij->", centred, centred) / cost.size)


def thinned(cost: Floats) -> Floats:
    """Return a few hundred of a matrix's rows and columns, enough to judge its scale by."""
    return cost[:: 1 + len(cost) // 256, :: 1 + cost.shape[1] // 256]
