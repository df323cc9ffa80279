"""From a plan between pairs of bins to one between the bins, and lists of arcs."""

from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._core.grouping import group
from skot._core.jit import kernel


class ArcList(NamedTuple):
    """Arcs from rows to columns, in arrays of any one shape."""

    row: Indices
    col: Indices

    @property
    def T(self) -> ArcList:
        return ArcList(self.col, self.row)


class Flows(NamedTuple):
    """A feasible plan whose arcs, the empty ones included, are a spanning tree."""

    row: Indices
    col: Indices
    flow: Ints

    @property
    def T(self) -> Flows:
        return Flows(self.col, self.row, self.flow)


def staircase(a: Ints, b: Ints) -> Flows:
    """Match the masses in their given order."""
    levels = np.concatenate([a.cumsum()[:-1], b.cumsum()[:-1]])
    order = levels.argsort(kind="stable")
    row = np.concatenate([[0], (order < len(a) - 1).cumsum()]).astype(np.uint32)
    flow = np.diff(np.concatenate([[0], levels[order], [a.sum()]]))
    return Flows(row, np.arange(len(row), dtype=np.uint32) - row, flow)


def split_rows(coarse: Flows, preference: Floats, a: Ints) -> Flows:
    """Share out row ``i``'s arcs between rows ``2i`` and ``2i + 1``, whose masses are in ``a``.

    The first fills up with the arcs of least ``preference``. One arc serves both.
    """
    size = len(coarse.flow) + len(a) // 2
    fine = Flows(np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size, np.int64))
    starts = np.zeros((len(a) + 1) // 2 + 1, np.uint32)
    ranked = preference.argsort().astype(np.uint32)
    _split(coarse, ranked, coarse.row[ranked], a, starts, np.empty_like(ranked), fine)
    return fine


@kernel
def _split(
    coarse: Flows,
    ranked: Indices,
    keys: Indices,
    a: Ints,
    starts: Indices,
    order: Indices,
    fine: Flows,
) -> None:
    group(keys, starts, order)
    size = 0
    for pair in range(len(starts) - 1):
        row, room = 2 * pair, a[2 * pair]
        for t in order[starts[pair] : starts[pair + 1]]:
            col, flow = coarse.col[ranked[t]], coarse.flow[ranked[t]]
            if flow >= room and row == 2 * pair and row + 1 < len(a):
                fine.row[size], fine.col[size], fine.flow[size] = row, col, room
                size, row, flow = size + 1, row + 1, flow - room
            fine.row[size], fine.col[size], fine.flow[size] = row, col, flow
            size, room = size + 1, room - flow


def distinct_arcs(lists: list[ArcList], m: int, n: int) -> ArcList:
    """Return each of the lists' arcs once, by row."""
    row, col = (np.concatenate(ends, axis=None) for ends in zip(*lists, strict=True))
    order, kept = np.empty((2, len(row)), np.uint32)
    size = _distinct(row, col, np.zeros(m + 1, np.uint32), order, np.full(n, m, np.uint32), kept)
    return ArcList(row[:size], kept[:size])


@kernel
def _distinct(
    row: Indices, col: Indices, starts: Indices, order: Indices, seen_by: Indices, kept: Indices
) -> int:
    group(row, starts, order)
    size = np.uint64(0)
    for i in range(len(starts) - 1):
        for t in range(starts[i], starts[i + 1]):
            j = col[order[t]]
            row[size], kept[size] = i, j
            size, seen_by[j] = size + np.uint64(seen_by[j] != i), i
    return int(size)
