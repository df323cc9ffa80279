"""Large exact problems, by POT's simplex. It works in floats, so its answers are checked."""

import math
import sys
from functools import partial

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.blocks import Block
from skot._core.interrupts import run_in_background
from skot._core.units import power_of_two
from skot._solvers.exact.simplex import LEAST_CAP_GAIN
from skot._solvers.problem import Arcs, Pairs, Results

_EPSILON = float(np.finfo(float).eps)
_MOST_GAP = 1e-10  # between the plan's cost and the dual bound, relatively
_MOST_MASS_ERROR = 1e-11


def _plan(a: Floats, b: Floats, cost: Floats) -> tuple[Ints, Ints, Floats, Floats]:
    """Return POT's arcs, their masses, and its potential on the columns."""
    import ot  # takes a second, so only on demand

    cap = float(cost.max())
    while True:
        # POT's tolerances suit costs near 1. See `network_simplex` for the cap.
        unit = power_of_two(cap)
        work = partial(ot.emd, a, b, np.minimum(cost, cap) / unit, numItermax=sys.maxsize, log=True)
        plan, log = run_in_background(work)
        rows, cols = np.nonzero(plan > 4 * _EPSILON)
        lower_cap = 2.0 * min(cost.shape) * float(cost[rows, cols].max(initial=0))
        if not 0.0 < lower_cap < cap / LEAST_CAP_GAIN:
            return rows, cols, plan[rows, cols], log["v"] * unit
        cap = lower_cap


def solve_by_pot(block: Block, pair: Pairs, out: Results, arcs: Arcs) -> bool:
    """Fill in one pair's results, if duality proves them. Return whether it did."""
    (left, a), (right, b) = block.left.row(pair.left[0]), block.right.row(pair.right[0])
    cost = block.matrix
    if cost.shape != (len(a), len(b)):
        cost = cost[np.ix_(left, right)]
    if swapped := pair.swapped[0]:
        a, b, cost = b, a, cost.T
    rows, cols, mass, g = _plan(a, b, cost)
    value = math.fsum(mass * cost[rows, cols])
    g = g - b @ g if value else np.zeros(len(b))
    f = (cost - g).min(axis=1)  # feasible with g, so no plan costs less than a @ f + b @ g
    gap = abs(value - math.fsum(a * f) - math.fsum(b * g)) + _EPSILON * (a @ abs(f) + b @ abs(g))
    misplaced = sum(abs(np.bincount(k, mass, len(w)) - w).sum() for k, w in ((rows, a), (cols, b)))
    if not (gap <= _MOST_GAP * value and misplaced <= _MOST_MASS_ERROR):
        return False
    if swapped:
        rows, cols, f, g = cols, rows, g, f
    out.values[0], out.n_iter[0] = value, 1
    if out.left_potential.size:
        out.left_potential[0, : len(f)], out.right_potential[0, : len(g)] = f, g
    if arcs.mass.size:
        for whole, part in zip(arcs, (rows, cols, mass), strict=True):
            whole[0, : len(part)] = part
    return True
