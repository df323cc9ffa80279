"""The two least reduced costs in each lane, kept without a branch."""

import math
from typing import Any

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.jit import helper
from skot._core.lanes import WIDTH, fma, load, splat, store, where
from skot._core.units import COST_MARGIN

LENGTH = 2 * WIDTH


def by_part(potential: Floats, size: int) -> Floats:
    """Negate two-part potentials for `reduced_costs`, padded with bins that nothing picks."""
    parts = np.zeros((2, size))
    parts[:, : len(potential)], parts[0, len(potential) :] = -potential.T, np.inf
    return parts


@helper
def empty_shortlist() -> Any:
    """Return the best values and their partners, then the second best and theirs."""
    return splat(math.inf), splat(0), splat(math.inf), splat(0)


@helper
def reduced_costs(costs: Any, cap: float, theirs: Floats, j: int, own: Floats, i: int) -> Any:
    """Return lanes of reduced costs from bin ``i`` to those from ``j``. See `by_part`."""
    high = load(theirs, (0, j)) - splat(own[i, 0])
    low = load(theirs, (1, j)) - splat(own[i, 1])
    return fma(min(costs, splat(cap)), splat(COST_MARGIN), high) + low


@helper
def offer(shortlist: Any, values: Any, partners: Any) -> Any:
    """Return the shortlist with these lanes considered."""
    best, best_partners, second, second_partners = shortlist
    wins = values < best
    losers, losing_partners = where(wins, best, values), where(wins, best_partners, partners)
    return (
        where(wins, values, best),
        where(wins, partners, best_partners),
        min(losers, second),
        where(losers < second, losing_partners, second_partners),
    )


@helper
def write(shortlist: Any, out: Ints, i: int) -> None:
    """Write the partners to a row of ``out``, the best of each lane first."""
    store(out, (i, 0), shortlist[1])
    store(out, (i, WIDTH), shortlist[3])
