"""Find whether one sample is the other with its points in another order.

Symmetries make descents stop short of such a match, so it is searched for directly: points are
matched one after another, and a choice is taken back when the next point has no partner.
"""

import math

from skot._core.jit import helper
from skot._solvers.gromov.problem import Work

_TOLERANCE = 1e-6  # of the largest distance; single precision rounds by less
_STEPS_PER_ARC = 200  # then the search gives up


@helper
def _are_alike(work: Work, i: int, j: int) -> bool:
    same_mass = abs(work.a.mass[i] - work.b.mass[j]) <= 1e-14 * work.a.mass[i]
    return same_mass and work.cost[i, j] <= _TOLERANCE**2


@helper
def match_copy(work: Work, n: int) -> bool:
    """Write the match to ``best``, if one is found. ``cost`` compares the points' profiles."""
    order, partner, tried, is_taken = work.best.row, work.best.col, work.marks[0], work.marks[1]
    gaps = work.scratch[0]
    for i in range(n):
        has_partner = False
        for j in range(n):
            has_partner |= _are_alike(work, i, j)
        if not has_partner:
            return False
        order[i], gaps[i], tried[i], is_taken[i] = i, math.inf, 0, 0
    # Take each point next to earlier ones, which then leave it few partners.
    for k in range(1, n):
        for t in range(k, n):
            gaps[order[t]] = min(gaps[order[t]], work.first[order[k - 1], order[t]])
            if gaps[order[t]] < gaps[order[k]]:
                order[k], order[t] = order[t], order[k]
    k, steps = 0, _STEPS_PER_ARC * n * n
    while 0 <= k < n and steps > 0 and not work.tree.stop[0]:
        if tried[k] == n:
            tried[k], k = 0, k - 1
            is_taken[partner[max(k, 0)] % n] = 0
            continue
        # A point first tries its own place, so that a sample is at exactly 0 from itself.
        i, j, t = order[k], (order[k] + tried[k]) % n, k - 1
        tried[k], steps = tried[k] + 1, steps - 1
        if is_taken[j] or not _are_alike(work, i, j):
            continue
        while t >= 0 and abs(work.first[i, order[t]] - work.second[j, partner[t]]) <= _TOLERANCE:
            t, steps = t - 1, steps - 1
        if t < 0:
            partner[k], is_taken[j], k = j, 1, k + 1
    for t in range(2 * n - 1):
        work.best.mass[t] = work.a.mass[order[t]] if t < n else 0.0
        if t >= n:
            order[t] = partner[t] = 0
    return k == n
