"""W1 on a tree: each edge's length, times the difference between the masses below it.

Nodes are numbered from the root, with the largest subtree first, so the way up from any node is a
few runs of numbers. A row's masses below the edges are then a step function with few steps, however
deep the tree is. An edge has the number of its lower node.
"""

from typing import NamedTuple

import numpy as np

from skot._core.arrays import Flags, Floats, Ints
from skot._core.jit import kernel

_ROUNDING = 2.0**-50  # masses this close are one mass, rounded in two ways


class Tree(NamedTuple):
    """A tree in that numbering."""

    number: Ints  # of each given node
    start: Ints  # of each node's run
    above: Ints  # the parent of that start, or -1
    lengths: Floats
    sums: Floats  # of the lengths before each edge, in two floats, so that differences keep digits


class Steps(NamedTuple):
    """Row ``r`` has the steps from ``indptr[r]``. Each holds up to its ``end``, exclusive."""

    indptr: Ints
    end: Ints
    mass: Floats


def new_tree(order: Ints, parents: Ints, lengths: Floats) -> Tree:
    """Number a tree, given its nodes with parents first, and the length above each."""
    n = len(order)
    number, start, above = np.zeros((3, n), np.int64)
    tree = Tree(number, start, above, np.zeros(n), np.zeros((n + 1, 2)))
    _number(order, parents, lengths, np.zeros((3, n), np.int64), tree)
    return tree


@kernel
def _number(order: Ints, parents: Ints, lengths: Floats, work: Ints, tree: Tree) -> None:
    sizes, largest, free, number = work[0], work[1], work[2], tree.number
    for k in range(len(order) - 1, 0, -1):
        node, parent = order[k], parents[order[k]]
        sizes[node] += 1
        sizes[parent] += sizes[node]
        largest[parent] = max(largest[parent], sizes[node])
    free[order[0]], tree.above[0] = 1 + largest[order[0]], -1
    for node in order[1:]:
        parent = parents[node]
        if sizes[node] == largest[parent]:
            own, largest[parent] = number[parent] + 1, 0
            tree.start[own], tree.above[own] = tree.start[own - 1], tree.above[own - 1]
        else:
            own = free[parent]
            free[parent] += sizes[node]
            tree.start[own], tree.above[own] = own, number[parent]
        number[node], free[node], tree.lengths[own] = own, own + 1 + largest[node], lengths[node]
    for k in range(len(order)):
        before, length = tree.sums[k, 0], tree.lengths[k]
        total = before + length
        lost = (before - (total - (total - before))) + (length - (total - before))
        tree.sums[k + 1, 0], tree.sums[k + 1, 1] = total, tree.sums[k, 1] + lost


def masses_below(tree: Tree, indptr: Ints, nodes: Ints, masses: Floats) -> Steps:
    """Return the steps of rows in CSR layout, whose entries are at these numbers."""
    n = len(tree.start)
    is_seen, held, turns = np.zeros(n, np.bool_), np.zeros(n), np.empty(n, np.int64)
    ends, values = [], []
    for row in map(slice, indptr[:-1], indptr[1:], strict=True):
        own = turns[: _find_turns(tree, nodes[row], masses[row], is_seen, held, turns)]
        own.sort()
        end, mass = np.empty(2 * len(own) + 1, np.int64), np.empty(2 * len(own) + 1)
        first = _add_up(tree, own, is_seen, held, end, mass)
        ends.append(end[first:])
        values.append(mass[first:])
    return Steps(
        np.cumsum([0, *map(len, ends)]),
        np.concatenate([np.empty(0, np.int64), *ends]),
        np.concatenate([np.empty(0), *values]),
    )


@kernel
def _find_turns(
    tree: Tree, nodes: Ints, masses: Floats, is_seen: Flags, held: Floats, turns: Ints
) -> int:
    """List the nodes at which mass joins a run on its way up."""
    size = 0
    for k in range(len(nodes)):
        node = nodes[k]
        held[node] += masses[k]
        while node >= 0 and not is_seen[node]:
            is_seen[node], turns[size] = True, node
            node, size = tree.above[node], size + 1
    return size


@kernel
def _add_up(tree: Tree, turns: Ints, is_seen: Flags, held: Floats, end: Ints, mass: Floats) -> int:
    """Write the steps from the last to the first, and return where that is. Clear the marks."""
    at, reached = len(end), len(held)
    for k in range(len(turns) - 1, -1, -1):
        node = turns[k]
        if node + 1 < reached:
            at -= 1
            end[at], mass[at] = reached, 0.0
        at -= 1
        end[at], mass[at] = node + 1, held[node]
        is_inner = k > 0 and turns[k - 1] >= tree.start[node]
        upper = turns[k - 1] if is_inner else tree.above[node]
        reached = upper + 1 if is_inner else tree.start[node]
        if upper >= 0:
            held[upper] += held[node]
        is_seen[node], held[node] = False, 0.0
    return at


@kernel
def step_areas(x: Steps, y: Steps, sums: Floats, i: Ints, j: Ints, out: Floats) -> None:
    """Write the area between each pair's steps."""
    for k in range(len(out)):
        a, b, area, reached = (
            np.uint64(x.indptr[i[k]]),
            np.uint64(y.indptr[j[k]]),
            0.0,
            np.uint64(0),
        )
        while reached < np.uint64(len(sums) - 1):
            u, v, first, second = x.end[a], y.end[b], x.mass[a], y.mass[b]
            end, gap = np.uint64(min(u, v)), abs(first - second)
            width = (sums[end, 0] - sums[reached, 0]) + (sums[end, 1] - sums[reached, 1])
            area += width * gap * (gap > _ROUNDING * max(first, second))
            a, b, reached = a + np.uint64(u <= v), b + np.uint64(v <= u), end
        out[k] = area
