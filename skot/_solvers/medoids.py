"""Choose medoids by eager swaps: FasterPAM (Schubert and Rousseeuw 2021)."""

import math

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.interrupts import check_stop
from skot._core.jit import helper, kernel

_ROUNDING = 1e-12  # of the objective; a smaller gain must not choose between two rows


@helper
def _assign(costs: Floats, medoids: Ints, ceiling: float, two_least: Floats, owner: Ints) -> None:
    """Find each row's nearest medoid, and its costs to the nearest two."""
    two_least[:] = ceiling
    for slot in range(len(medoids)):
        for i, cost in enumerate(costs[medoids[slot]]):
            if cost <= two_least[0, i]:
                two_least[0, i], two_least[1, i], owner[i] = cost, two_least[0, i], slot
            elif cost < two_least[1, i]:
                two_least[1, i] = cost


@kernel
def _swap_in_turn(
    costs: Floats,
    weights: Floats,
    medoids: Ints,
    ceiling: float,
    two_least: Floats,
    owner: Ints,
    losses: Floats,
    last_swap: int,
) -> tuple[int, int]:
    """Try each row that was not tried since the last swap. Return the count, and the last."""
    n_swaps, least, second = 0, two_least[0], two_least[1]
    _assign(costs, medoids, ceiling, two_least, owner)
    for candidate in range(len(costs)):
        if candidate == last_swap and not n_swaps:
            break
        gain, objective, losses[:] = 0.0, 0.0, 0.0
        for i, cost in enumerate(costs[candidate]):
            kept = min(cost, least[i])
            gain, objective = gain + weights[i] * (least[i] - kept), objective + weights[i] * kept
            losses[owner[i]] += weights[i] * (min(cost, second[i]) - kept)
        leaving, loss = 0, math.inf
        for slot in range(len(medoids)):
            if losses[slot] < loss - _ROUNDING * objective:
                leaving, loss = slot, losses[slot]
        if gain - loss > _ROUNDING * objective:
            medoids[leaving], n_swaps, last_swap = candidate, n_swaps + 1, candidate
            _assign(costs, medoids, ceiling, two_least, owner)
    return n_swaps, last_swap


def swap_medoids(costs: Floats, weights: Floats, medoids: Ints) -> int:
    """Let each row in turn replace a medoid, until no such swap gains. Count the swaps.

    ``costs[c, i]`` is the cost from row ``i`` to the centre ``c``, or infinite if it is too
    high to matter.
    """
    scratch = np.empty((2, len(costs))), np.zeros(len(costs), np.int64), np.empty(len(medoids))
    ceiling, n_swaps = 2 * float(costs.max(where=costs < np.inf, initial=0)), 0
    more, last_swap = 1, -1
    while more:
        more, last_swap = _swap_in_turn(costs, weights, medoids, ceiling, *scratch, last_swap)
        check_stop()
        n_swaps += more
    return n_swaps
