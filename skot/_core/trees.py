"""Trees, numbered so that the way up from any node is a few runs of numbers.

The numbers start at the root, and take each node's largest subtree first. An edge has the number of
its lower node.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from skot._core.arrays import Floats, Ints
from skot._core.jit import helper, kernel


class Tree(NamedTuple):
    """A tree in that numbering."""

    number: Ints  # of each given node
    parent: Ints
    start: Ints  # of each node's run
    above: Ints  # the parent of that start, or -1
    lengths: Floats
    sums: Floats  # of the lengths before each edge, in two floats, so that differences keep digits


def rooted(graph: Any, parts: Ints) -> Tree:
    """Hang each part of a forest from one more node, by an edge of no length."""
    n, roots = len(parts), np.unique(parts, return_index=True)[1]
    heads = np.concatenate([graph.indices, roots])
    joined = sparse.csr_array(
        (np.ones(len(heads)), heads, np.append(graph.indptr, len(heads))), (n + 1,) * 2
    )
    order, parents = (x.astype(np.int64) for x in breadth_first_order(joined, n))
    tails, lengths = np.repeat(np.arange(n), np.diff(graph.indptr)), np.zeros(n + 1)
    is_upward = parents[tails] == graph.indices
    lengths[tails[is_upward]] = graph.data[is_upward]
    number, parent, start, above = np.zeros((4, n + 1), np.int64)
    tree = Tree(number, parent, start, above, np.zeros(n + 1), np.zeros((n + 2, 2)))
    _number(order, parents, lengths, np.zeros((3, n + 1), np.int64), tree)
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
        tree.parent[own] = number[parent]
        number[node], free[node], tree.lengths[own] = own, own + 1 + largest[node], lengths[node]
    for k in range(len(order)):
        before, length = tree.sums[k, 0], tree.lengths[k]
        total = before + length
        lost = (before - (total - (total - before))) + (length - (total - before))
        tree.sums[k + 1, 0], tree.sums[k + 1, 1] = total, tree.sums[k, 1] + lost


@helper
def run_length(sums: Floats, first: Any, end: Any) -> float:
    """Return the length of the edges from ``first`` up to ``end``."""
    return (sums[end, 0] - sums[first, 0]) + (sums[end, 1] - sums[first, 1])


@kernel
def fill_paths(tree: Tree, sources: Ints, targets: Ints, out: Floats) -> None:
    """Write the lengths of the paths between these numbers."""
    for i in range(len(sources)):
        for j in range(len(targets)):
            low, high, length = min(sources[i], targets[j]), max(sources[i], targets[j]), 0.0
            while tree.start[high] > low:
                length += run_length(tree.sums, tree.start[high], high + 1)
                low, high = min(low, tree.above[high]), max(low, tree.above[high])
            out[i, j] = length + run_length(tree.sums, low + 1, high + 1)
