"""Potentials that follow a large tree's pivots, without a visit to each node that moves.

A walk round the tree meets each node once and each arc twice. It is kept as a ring of
blocks, so either side of an arc is a run of blocks, and a block's nodes share one offset.
"""

from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices
from skot._core.jit import helper

_BLOCK = 128  # a split relabels up to half of this, and a pivot walks over whole blocks
_BLOCKS_PER_PIVOT = 6  # at most; they last until the next `tidy`


class Tour(NamedTuple):
    """Items are the nodes, then two for each arc. Block ``b`` is ``items[start[b] : stop[b]]``."""

    items: Indices
    spare: Indices
    place: Indices  # by item
    block: Indices  # by item
    start: Indices
    stop: Indices
    after: Indices
    before: Indices
    offset: Floats
    base: Floats  # by node
    used: Indices  # how many blocks, and how many places in `items`


def new_tour(nodes: int) -> Tour:
    """Allocate for a tree of this many nodes."""
    blocks = nodes // 2 + 2 * _BLOCKS_PER_PIVOT
    items, spare, place, block = np.empty((4, 3 * nodes + blocks), np.uint32)
    start, stop, after, before = np.empty((4, blocks), np.uint32)
    offset, base, used = np.empty(blocks), np.empty(nodes), np.empty(2, np.uint32)
    return Tour(items, spare, place, block, start, stop, after, before, offset, base, used)


@helper
def potential_at(tour: Tour, node: int) -> float:
    """Return how much a node's potential has changed since `begin`."""
    return tour.base[node] + tour.offset[tour.block[node]]


@helper
def _join(tour: Tour, first: int, second: int) -> None:
    tour.after[first], tour.before[second] = second, first


@helper
def _cut_into_blocks(tour: Tour) -> None:
    """Lay out the items that ``spare`` holds in order."""
    size = 3 * len(tour.base) - 2
    count = -(-size // _BLOCK)
    for b in range(count):
        tour.start[b], tour.stop[b], tour.offset[b] = b * _BLOCK, min(size, (b + 1) * _BLOCK), 0.0
        _join(tour, b, b + 1 if b + 1 < count else 0)
        for p in range(tour.start[b], tour.stop[b]):
            item = tour.spare[p]
            tour.items[p], tour.place[item], tour.block[item] = item, p, b
    tour.used[0], tour.used[1] = count, size


@helper
def begin(tour: Tour, parent: Indices) -> None:
    """Walk round a tree whose root is last. Arcs are numbered by the node below them."""
    nodes, following = len(parent), tour.place
    for node in range(nodes):
        following[node], tour.base[node] = node, 0.0
    for node in range(nodes - 1):
        above, down = parent[node], nodes + 2 * node
        following[down], following[down + 1] = following[node], following[above]
        following[above], following[node] = down, down + 1
    item = np.uint32(0)
    for p in range(3 * nodes - 2):
        tour.spare[p], item = item, following[item]
    _cut_into_blocks(tour)


@helper
def is_full(tour: Tour) -> bool:
    """Whether another pivot may not fit."""
    return tour.used[0] + _BLOCKS_PER_PIVOT > len(tour.start)


@helper
def tidy(tour: Tour) -> None:
    """Replace the many short blocks that pivots leave with few long ones."""
    for node in range(len(tour.base)):
        tour.base[node] = potential_at(tour, node)
    b, size = tour.block[0], np.uint64(0)
    while size < 3 * len(tour.base) - 2:
        for p in range(tour.start[b], tour.stop[b]):
            tour.spare[size], size = tour.items[p], size + np.uint64(1)
        b = tour.after[b]
    _cut_into_blocks(tour)


@helper
def _split(tour: Tour, item: int, drop: bool) -> tuple[int, int]:
    """End a block at an item, which may be dropped. Return the blocks on both sides of the cut."""
    b, p = tour.block[item], tour.place[item]
    start, stop = tour.start[b], tour.stop[b]
    if drop and p == start:
        tour.start[b] = p + 1
        return tour.before[b], b if p + 1 < stop else tour.after[b]
    if p + 1 == stop:
        tour.stop[b] = stop - drop
        return b, tour.after[b]
    new = tour.used[0]
    tour.used[0], tour.offset[new] = new + 1, tour.offset[b]
    if p - start < stop - p:  # the shorter part gets the new label
        first, second = new, b
        _join(tour, tour.before[b], new)
    else:
        first, second = b, new
        _join(tour, new, tour.after[b])
    _join(tour, first, second)
    tour.start[first], tour.stop[first] = start, p + 1 - drop
    tour.start[second], tour.stop[second] = p + 1, stop
    for q in range(tour.start[new], tour.stop[new]):
        tour.block[tour.items[q]] = new
    return first, second


@helper
def _insert(tour: Tour, item: int, first: int, second: int) -> None:
    new, p = tour.used[0], tour.used[1]
    tour.used[0], tour.used[1] = new + 1, p + 1
    tour.items[p], tour.place[item], tour.block[item] = item, p, new
    tour.start[new], tour.stop[new], tour.offset[new] = p, p + 1, 0.0
    _join(tour, first, new)
    _join(tour, new, second)


@helper
def exchange(tour: Tour, arc: int, row: int, column: int, reduced: float) -> int:
    """Move an arc to lie between two nodes, and make it tight. Count the blocks that shift."""
    item = len(tour.base) + 2 * arc
    a, b = _split(tour, item, True)
    _join(tour, a, b)
    last, first = tour.items[tour.stop[a] - 1], tour.items[tour.start[b]]
    c, d = _split(tour, item + 1, True)
    _join(tour, c, tour.block[first])
    _join(tour, tour.block[last], d)
    row_last, row_first = _split(tour, row, False)
    column_last, column_first = _split(tour, column, False)
    # There are now two rings. Shift whichever ends first.
    a, b, count = row_first, column_first, 1
    while a != row_last and b != column_last:
        a, b, count = tour.after[a], tour.after[b], count + 1
    b, change = (row_first, reduced) if a == row_last else (column_first, -reduced)
    for _ in range(count):
        tour.offset[b] += change
        b = tour.after[b]
    _insert(tour, item, row_last, column_first)
    _insert(tour, item + 1, column_last, row_first)
    return count
