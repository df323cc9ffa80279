"""Choose medoids by eager swaps: FasterPAM (Schubert and Rousseeuw 2021)."""

import math
from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._core.interrupts import check_stop
from skot._core.jit import helper, kernel, summing_helper

_ROUNDING = 1e-12  # of the objective; a smaller gain must not choose between two rows


class _Rows(NamedTuple):
    """Each row's nearest medoid, and its costs to the nearest two."""

    weights: Floats
    owner: Indices
    least: Floats
    second: Floats
    loss: Floats  # if the candidate replaced its owner


@helper
def _assign(costs: Floats, medoids: Ints, ceiling: float, rows: _Rows) -> None:
    for i in range(np.uint64(len(costs))):
        rows.least[i] = rows.second[i] = ceiling
    for slot in range(len(medoids)):
        own = costs[medoids[slot]]
        for i in range(np.uint64(len(own))):
            cost, least = own[i], rows.least[i]
            rows.owner[i] = slot if cost <= least else rows.owner[i]
            rows.least[i], rows.second[i] = min(cost, least), min(max(cost, least), rows.second[i])


@summing_helper
def _add_candidate(costs: Floats, rows: _Rows) -> tuple[float, float]:
    """Return the gain and the objective if no medoid left, and write the rows' losses."""
    gain = objective = 0.0
    for i in range(np.uint64(len(costs))):
        kept = min(costs[i], rows.least[i])
        gain += rows.weights[i] * (rows.least[i] - kept)
        objective += rows.weights[i] * kept
        rows.loss[i] = rows.weights[i] * (min(costs[i], rows.second[i]) - kept)
    return gain, objective


@kernel
def _swap_in_turn(
    costs: Floats, medoids: Ints, ceiling: float, rows: _Rows, losses: Floats, last_swap: int
) -> tuple[int, int]:
    """Try each row that was not tried since the last swap. Return the count, and the last."""
    n_swaps = 0
    _assign(costs, medoids, ceiling, rows)
    for candidate in range(len(costs)):
        if candidate == last_swap and not n_swaps:
            break
        gain, objective = _add_candidate(costs[candidate], rows)
        losses[:] = 0.0
        for i in range(np.uint64(len(costs))):
            losses[rows.owner[i]] += rows.loss[i]
        leaving, loss = 0, math.inf
        for slot in range(len(medoids)):
            if losses[slot] < loss - _ROUNDING * objective:
                leaving, loss = slot, losses[slot]
        if gain - loss > _ROUNDING * objective:
            medoids[leaving], n_swaps, last_swap = candidate, n_swaps + 1, candidate
            _assign(costs, medoids, ceiling, rows)
    return n_swaps, last_swap


def swap_medoids(costs: Floats, weights: Floats, medoids: Ints) -> int:
    """Let each row in turn replace a medoid, until no such swap gains. Count the swaps.

    ``costs[c, i]`` is the cost from row ``i`` to the centre ``c``, or infinite if it is too
    high to matter.
    """
    rows = _Rows(weights, np.zeros(len(costs), np.uint32), *np.empty((3, len(costs))))
    losses = np.empty(len(medoids))
    ceiling, n_swaps = 2 * float(costs.max(where=costs < np.inf, initial=0)), 0
    more, last_swap = 1, -1
    while more:
        more, last_swap = _swap_in_turn(costs, medoids, ceiling, rows, losses, last_swap)
        check_stop()
        n_swaps += more
    return n_swaps
