"""W1 on a tree: each edge's length, times the difference between the masses below it.

In a `Tree`'s numbering, a row's masses below the edges are a step function with few steps, however
deep the tree is.
"""

from typing import NamedTuple

import numpy as np

from skot._core.arrays import Flags, Floats, Ints
from skot._core.jit import kernel
from skot._core.trees import Tree, run_length

_ROUNDING = 2.0**-50  # masses this close are one mass, rounded in two ways


class Steps(NamedTuple):
    """Row ``r`` has the steps from ``indptr[r]``. Each holds up to its ``end``, exclusive."""

    indptr: Ints
    end: Ints
    mass: Floats


@kernel
def fill_masses_below(
    tree: Tree, indptr: Ints, nodes: Ints, masses: Floats, slots: Ints, out: Floats
) -> None:
    """Write the mass below every edge, for each row that has a slot in ``out``."""
    for row, slot in enumerate(slots):
        if slot >= 0:
            below = out[slot]
            for k in range(indptr[row], indptr[row + 1]):
                below[nodes[k]] += masses[k]
            for node in range(len(tree.parent) - 1, 0, -1):
                below[np.uint64(tree.parent[node])] += below[np.uint64(node)]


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
        a = np.uint64(x.indptr[i[k]])
        b = np.uint64(y.indptr[j[k]])
        area = 0.0
        reached = np.uint64(0)
        while reached < np.uint64(len(sums) - 1):
            u, v, first, second = x.end[a], y.end[b], x.mass[a], y.mass[b]
            end, gap = np.uint64(min(u, v)), abs(first - second)
            width = run_length(sums, reached, end)
            area += width * gap * (gap > _ROUNDING * max(first, second))
            a, b, reached = a + np.uint64(u <= v), b + np.uint64(v <= u), end
        out[k] = area
