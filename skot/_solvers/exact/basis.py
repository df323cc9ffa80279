"""The network simplex's basis: a spanning tree, its greedy start and its pivot.

Masses and costs are 64-bit integers, so pivots are exact. The tree is strongly
feasible (every empty arc points to the root), so they cannot cycle.

Columns are nodes ``0 .. n - 1``, and rows follow from node ``padded(n)``. Each node
keeps its subtree as a bit set, which turns tree walks into a few vector instructions.
"""

import math
from typing import NamedTuple

import numpy as np

from skot._core.arrays import Indices, Ints
from skot._core.interrupts import stop_flag
from skot._core.jit import helper
from skot._core.lanes import WIDTH, load, pack, padded, smallest, splat, store, where

Node = int | np.uint32
FAR = 2**62  # beyond any reduced cost
_INDEX = 2**24 - 1  # the greedy start keeps an index in these low bits of a cost


class Tree(NamedTuple):
    """A basis. ``flow[k]`` is on the arc between node ``k`` and its parent.

    The reduced cost of an arc is ``cost + potential[column] - potential[row]``.
    """

    cost: Ints
    parent: Indices
    flow: Ints
    potential: Ints
    subtree: Ints  # its last two rows are scratch space
    children: Indices  # every node but the root
    urgency: Ints
    stop: Ints  # set by another thread to end the solve early


def new_tree(m: int, n: int) -> Tree:
    """Allocate for up to ``m`` rows and ``n`` columns."""
    m, n = m + WIDTH, n + WIDTH
    words = WIDTH * math.ceil((m + n) / (64 * WIDTH))
    parent, children = np.zeros((2, m + n), np.uint32)
    flow, potential, urgency = np.zeros((3, m + n), np.int64)
    cost, subtree = np.empty((m, n), np.int64), np.empty((m + n, words), np.int64)
    return Tree(cost, parent, flow, potential, subtree, children, urgency, stop_flag())


@helper
def basic_arc(tree: Tree, k: int, n: int) -> tuple[int, int]:
    """Return the row and column of the arc above ``tree.children[k]``."""
    node = tree.children[k]
    return max(node, tree.parent[node]) - padded(n), min(node, tree.parent[node])


@helper
def _toggle(subtree: Ints, node: Node, other: int, words: int) -> None:
    for w in range(0, words, WIDTH):
        store(subtree, (node, w), load(subtree, (node, w)) ^ load(subtree, (other, w)))


@helper
def _contains(subtree: Ints, node: Node, other: int) -> bool:
    return (subtree[node, np.uint64(other >> 6)] >> (other & 63)) & 1 != 0


@helper
def _centre_costs(tree: Tree, m: int, n: int) -> None:
    """Rank arcs by cost less row and column means, which takes fewer pivots than raw cost."""
    cost, discount = tree.cost, tree.potential
    for j in range(0, n, WIDTH):
        column_sum = splat(0)
        for i in range(m):
            column_sum = column_sum + load(cost, (i, j))
        store(discount, j, column_sum)
    for j in range(n):
        discount[j] = (-int(discount[j] / m) & ~_INDEX) + j
    store(discount, n, splat(0))
    for i in range(m):
        row_sum = 0
        for j in range(n):
            row_sum += cost[i, j]
        tree.urgency[i] = ((_cheapest(tree, i, n) - int(row_sum / n)) & ~_INDEX) + i
    store(tree.urgency, m, splat(FAR))


@helper
def _cheapest(tree: Tree, i: int, n: int) -> int:
    least = splat(FAR)
    for j in range(0, n, WIDTH):
        least = min(least, (load(tree.cost, (i, j)) & splat(~_INDEX)) + load(tree.potential, j))
    return smallest(least)


@helper
def start_greedily(tree: Tree, m: int, n: int) -> None:
    """Build a basis from the balanced, positive node masses in ``tree.flow``."""
    cost, flow, potential, first_row = tree.cost, tree.flow, tree.potential, padded(n)
    words = padded((first_row + m + 63) >> 6)
    for node in range(first_row + m):
        for w in range(0, words, WIDTH):
            store(tree.subtree, (node, w), splat(0))
        tree.subtree[node, node >> 6] = 1 << (node & 63)
    _centre_costs(tree, m, n)
    step, columns_left, column = 0, n, 0
    for _ in range(m):
        most_urgent = splat(FAR)
        for k in range(0, m, WIDTH):
            most_urgent = min(most_urgent, load(tree.urgency, k))
        i = smallest(most_urgent) & _INDEX
        tree.urgency[i] = FAR
        row, child = first_row + i, -1
        while child != row:
            # Whichever end runs out hangs from the other. On a tie that is the column,
            # so only rows hang by empty arcs, and those point to the root.
            column = _cheapest(tree, i, n) & _INDEX
            if flow[row] < flow[column] or columns_left == 1:
                child, above = row, column
            else:
                child, above = column, row
                potential[column] = FAR
                columns_left -= 1
            flow[above] -= flow[child]
            tree.parent[child] = above
            _toggle(tree.subtree, above, child, words)
            tree.children[step] = child
            step += 1
    tree.parent[column], potential[column] = column, 0
    for step in range(m + n - 2, -1, -1):
        node = tree.children[step]
        over = tree.parent[node]
        arc = cost[max(node, over) - first_row, min(node, over)]
        potential[node] = potential[over] + (arc if node > over else -arc)


@helper
def pivot(tree: Tree, row: int, column: int, reduced: int, nodes: int) -> None:
    """Bring the arc from node ``row`` to node ``column`` into the basis."""
    parent, flow, subtree = tree.parent, tree.flow, tree.subtree
    words = padded((nodes + 63) >> 6)
    # Flow falls on every second arc up from either end. Of those that empty first, the
    # last one going round from the apex must leave, to keep the tree strongly feasible.
    inner, outer = np.uint32(row), np.uint32(column)
    amount, leaving, apex = FAR, inner, inner
    while not _contains(subtree, apex, column):
        if flow[apex] < amount:
            amount, leaving = flow[apex], apex
        apex = parent[apex]
        if not _contains(subtree, apex, column):
            apex = parent[apex]
    node = outer
    while node != apex:
        if flow[node] <= amount:
            amount, leaving = flow[node], node
        node = parent[node]
        if node != apex:
            node = parent[node]
    if _contains(subtree, leaving, column):
        inner, outer, reduced = outer, inner, -reduced

    # The subtree below the leaving arc holds `inner`, and moves to hang from `outer`.
    for k in range(0, nodes, WIDTH):
        moves = splat(subtree[leaving, k >> 6] >> (k & 63)) << pack(63, 62, 61, 60) < splat(0)
        store(tree.potential, k, load(tree.potential, k) + where(moves, splat(reduced), splat(0)))
    moved, rest = len(subtree) - 1, len(subtree) - 2
    for w in range(0, words, WIDTH):
        store(subtree, (moved, w), load(subtree, (leaving, w)))
        store(subtree, (rest, w), load(subtree, (leaving, w)))
    for node, change in ((outer, -amount), (parent[leaving], amount)):
        while node != apex:
            flow[node] += change
            _toggle(subtree, node, moved, words)
            node, change = parent[node], -change

    # The path from `inner` up to the leaving arc turns upside down.
    node, above, carried, change = inner, outer, amount, -amount
    while above != leaving:
        flow[node], carried = carried, flow[node] + change
        for w in range(0, words, WIDTH):
            below = load(subtree, (node, w))
            store(subtree, (node, w), load(subtree, (rest, w)))
            store(subtree, (rest, w), below ^ load(subtree, (moved, w)))
        following = parent[node]
        parent[node] = above
        node, above, change = following, node, -change
