"""A basis that is too large for bit sets: parents, flows and costs alone."""

from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._core.grouping import group
from skot._core.jit import kernel
from skot._solvers.multiscale.refinement import ArcList, Flows


class Basis(NamedTuple):
    """A strongly feasible tree. Rows are nodes ``0 .. m - 1``, and the last column is the root.

    ``flow`` and ``cost`` are on the arc above each node. A potential is the sum of two floats,
    so a reduced cost is as accurate as its own cost, however large the potentials are.
    """

    m: int
    parent: Indices
    flow: Ints
    cost: Floats
    potential: Floats

    def arcs(self) -> ArcList:
        """Return the row and column of the arc above each node but the root."""
        m, nodes = self.m, np.arange(len(self.parent) - 1, dtype=np.uint32)
        return ArcList(
            np.concatenate([nodes[:m], self.parent[m:-1]]),
            np.concatenate([self.parent[:m], nodes[m:]]) - np.uint32(m),
        )


def basis_of(flows: Flows, m: int) -> Basis:
    """Hang a spanning tree's arcs from the root. Its costs and potentials are left at zero."""
    (row, col, flow), nodes = flows, len(flows.flow) + 1
    parent, queue = np.full((2, nodes), nodes, np.uint32)
    basis = Basis(m, parent, np.zeros(nodes, np.int64), np.zeros(nodes), np.zeros((nodes, 2)))
    ends = np.column_stack([row, col + np.uint32(m)]).ravel()
    _hang(ends, flow, np.zeros(nodes + 1, np.uint32), np.empty_like(ends), queue, basis)
    return basis


@kernel
def _hang(
    ends: Indices, flow: Ints, starts: Indices, order: Indices, queue: Indices, basis: Basis
) -> None:
    group(ends, starts, order)
    parent, unseen = basis.parent, len(queue)
    queue[0] = parent[unseen - 1] = unseen - 1
    size = 1
    for node in queue:
        for end in order[starts[node] : starts[node + 1]]:
            child, above = ends[end ^ 1], node
            if parent[child] != unseen:
                continue
            if flow[end >> 1] == 0 and child >= basis.m:
                # An empty arc must point to the root, so one of this column's rows hangs instead.
                t = starts[child]
                while flow[order[t] >> 1] == 0:
                    t += 1
                child, above = ends[order[t] ^ 1], parent[node]
                if parent[child] != unseen:
                    continue
            parent[child], basis.flow[child], queue[size] = above, flow[end >> 1], child
            size += 1


@kernel
def set_potentials(basis: Basis, cap: float, stack: Indices) -> float:
    """Make the tree's arcs tight, with costs cut off at ``cap``. Return the largest potential."""
    parent, potential, largest = basis.parent, basis.potential, 0.0
    for k in range(len(parent) - 1):
        potential[k, 0] = np.nan
    for first in range(len(parent) - 1):
        node: Any = np.uint32(first)
        size = 0
        while np.isnan(potential[node, 0]):
            stack[size], node, size = node, parent[node], size + 1
        high, low = potential[node, 0], potential[node, 1]
        for t in range(size - 1, -1, -1):
            node = stack[t]
            step = min(basis.cost[node], cap) * (1.0 if node < basis.m else -1.0)
            total = high + step
            taken = total - high
            high, low = total, low + ((high - (total - taken)) + (step - taken))
            potential[node, 0] = high + low
            potential[node, 1] = low - (potential[node, 0] - high)
            largest = max(largest, abs(high))
    return largest
