"""Improve a barycentre's masses by primal-dual steps on its linear program.

The steps are those of Chambolle and Pock (2011), restarted from their average after each round.
A round keeps only the arcs that are in use or nearly worth using, so its time is about that of one
pass over the costs.
"""

import math
from itertools import count
from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._core.blocks import Side
from skot._core.interrupts import check_stop
from skot._core.jit import helper, kernel

_STEPS = 40  # in a round
# Costs are measured in primal steps, which are this share of a bin's cost to its third nearest.
_STEP, _NEAREST = 1 / 3, 3
_MARGIN, _MOST_NEW_ARCS = 1.5, 32  # an entry's arcs within this of its best join a round
_LEAST_REACH = 0.1  # of the mean; limits a potential's step where a sample has hardly an arc
_SOLVED = 1e-10  # a round that changes the shares and potentials by less is the last
_CREEPING = 30.0  # times the other side's change
_ROUND_OVERHEAD = 20_000  # in updates of an arc


class Arcs(NamedTuple):
    """Entry ``e`` sends a ``share`` of its mass to each ``column`` from ``indptr[e]``."""

    indptr: Ints
    column: Indices
    share: Floats


class _Round(NamedTuple):
    """The sums of a round. All but the first two have a row for each sample."""

    trial: Floats
    mean_share: Floats
    mean_potential: Floats
    step: Floats
    say: Floats  # each sample's in the mass of each bin
    received: Floats


@kernel
def _choose_arcs(
    rows: Side, costs: Floats, g: Floats, old: Arcs, new: Arcs, reduced: Floats, held: Floats
) -> None:
    for k in range(len(g)):
        for e in range(rows.indptr[k], rows.indptr[k + 1]):
            least, size = math.inf, new.indptr[e]
            for j in range(len(reduced)):
                reduced[j], held[j] = costs[rows.bins[e], j] - g[k, j], 0.0
                least = min(least, reduced[j])
            for t in range(old.indptr[e], old.indptr[e + 1]):
                held[old.column[t]] = old.share[t]
            margin, room = _MARGIN, _MOST_NEW_ARCS
            while margin > 1e-3 and _count_below(reduced, least + margin) > room:
                margin /= 2
            for j in range(len(reduced)):
                if held[j] > 0 or (reduced[j] <= least + margin and room > 0):
                    new.column[size], new.share[size] = j, held[j]
                    size, room = size + 1, room - (held[j] == 0)
            new.indptr[e + 1] = size


@helper
def _count_below(values: Floats, limit: float) -> int:
    count = 0
    for j in range(len(values)):
        count += values[j] <= limit
    return count


@helper
def _level(values: Floats, arcs: range, top: float) -> float:
    """Return the level above which the values sum to 1, by Newton's method from below."""
    level, count = top - 1.0, len(values) + 1
    while True:
        excess, above = -1.0, 0
        for t in arcs:
            excess += max(values[t] - level, 0.0)
            above += values[t] > level
        level += excess / above
        if above == 1 or above >= count:
            return level
        count = above


@kernel
def _run_round(rows: Side, arcs: Arcs, cost: Floats, g: Floats, r: _Round, masses: Floats) -> None:
    for _ in range(_STEPS):
        masses[:] = 0.0
        for k in range(len(g)):
            own, received = g[k], r.received[k]
            for e in range(rows.indptr[k], rows.indptr[k + 1]):
                some = range(np.uint64(arcs.indptr[e]), np.uint64(arcs.indptr[e + 1]))
                top = -math.inf
                for t in some:
                    r.trial[t] = arcs.share[t] + own[arcs.column[t]] - cost[t]
                    top = max(top, r.trial[t])
                level = _level(r.trial, some, top)
                for t in some:
                    share = max(r.trial[t] - level, 0.0)
                    received[arcs.column[t]] += rows.weights[e] * (2 * share - arcs.share[t])
                    arcs.share[t] = share
                    r.mean_share[t] += share * (1 / _STEPS)
            for j in range(len(masses)):
                masses[j] += r.say[k, j] * received[j]
        for k in range(len(g)):
            for j in range(len(masses)):
                g[k, j] += r.step[k, j] * (masses[j] - r.received[k, j])
                r.mean_potential[k, j] += g[k, j] * (1 / _STEPS)
                r.received[k, j] = 0.0


def _in_steps(rows: Side, weights: Floats, costs: Floats, f: Floats) -> tuple[Floats, Floats]:
    """Return the costs and the columns' potentials, in primal steps."""
    rank, sizes = min(_NEAREST, costs.shape[1] - 1), np.diff(rows.indptr)
    gaps = np.partition(costs, rank)[:, rank] - costs.min(axis=1)
    unit = _STEP * float(gaps[rows.bins] @ (rows.weights * np.repeat(weights, sizes)))
    unit = unit or _STEP * float(np.ptp(costs)) or 1.0
    entries = map(slice, rows.indptr[:-1], rows.indptr[1:], strict=True)
    g = np.array([(costs[rows.bins[own]] - f[own, None]).min(axis=0) for own in entries])
    return costs / unit, (g - weights @ g) / unit


def improved_masses(
    rows: Side, weights: Floats, costs: Floats, arcs: Arcs, f: Floats, n_rounds: int, work: float
) -> Floats:
    """Return masses on the columns of ``costs``, from the rows' plans and potentials ``f``.

    It stops at the optimum, or after ``n_rounds`` and about ``work`` updates of an arc.
    """
    (costs, g), n_entries = _in_steps(rows, weights, costs, f), len(f)
    n_columns, owners = g.shape[1], np.repeat(np.arange(len(g)), np.diff(rows.indptr))
    scale = 1.0
    for n_done in count(1):
        check_stop()
        room = len(arcs.share) + min(_MOST_NEW_ARCS, n_columns) * n_entries
        new = Arcs(np.zeros(n_entries + 1, np.int64), np.empty(room, np.uint32), np.empty(room))
        _choose_arcs(rows, costs, g, arcs, new, *np.empty((2, n_columns)))
        entry = np.repeat(np.arange(n_entries), np.diff(new.indptr))
        arcs = Arcs(new.indptr, new.column[: len(entry)], new.share[: len(entry)])
        owner, mass = owners[entry], rows.weights[entry]
        # A potential's step is safe if it is the inverse of all mass that can reach its bin.
        reach = np.bincount(owner * n_columns + arcs.column, mass, g.size).reshape(g.shape)
        step = 1 / np.maximum(reach, _LEAST_REACH * reach.mean(axis=0) + 1e-9)
        say = weights[:, None] * step / (weights @ step)
        sums = _Round(
            np.empty(len(entry)),
            np.zeros(len(entry)),
            np.zeros(g.shape),
            step,
            say,
            np.zeros(g.shape),
        )
        cost, masses = costs[rows.bins[entry], arcs.column], np.empty(n_columns)
        _run_round(rows, arcs._replace(share=arcs.share.copy()), cost, g.copy(), sums, masses)
        mass *= weights[owner]
        moved = mass @ abs(sums.mean_share - arcs.share)
        shifted = weights @ (abs(sums.mean_potential - g) * reach).sum(axis=1)
        arcs, g = arcs._replace(share=sums.mean_share), sums.mean_potential
        work -= _STEPS * (len(entry) + g.size / 4) + n_entries * n_columns + _ROUND_OVERHEAD
        if moved + shifted < _SOLVED or (n_done >= n_rounds and work <= 0):
            break
        # Where two masses or costs nearly tie, one side creeps while the other waits. Lengthen
        # its steps for as long as that lasts.
        is_creeping = max(moved, shifted) > _CREEPING * min(moved, shifted)
        wanted = scale * (4.0 if moved > shifted else 0.25) if is_creeping else scale**0.7
        if (factor := min(max(wanted, 1e-6), 1e6) / scale) != 1:
            costs, g, scale = costs * factor, g * factor, scale * factor
    return np.bincount(arcs.column, mass * arcs.share, n_columns).astype(float)
