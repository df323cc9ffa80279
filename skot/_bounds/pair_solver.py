"""Exact solves inside a search's kernel. They give the very bits that `EMD.costs` does."""

from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._core.blocks import Block, Side
from skot._core.jit import helper
from skot._core.measures import Measures
from skot._geometry import PointGeometry
from skot._geometry.euclidean import Panels, fill_distances, new_panels
from skot._metrics.emd import EMD
from skot._solvers.exact.pairs import MOST_DENSE_SIZE, Buffers, dense_size, load_pair, new_buffers
from skot._solvers.exact.simplex import network_simplex

_NO_POINTS = np.empty((0, 0))


class PairSolver(NamedTuple):
    """Solves queries against training rows, on a whole cost matrix or from their points.

    With points, ``block`` holds one pair's costs at a time.
    """

    block: Block
    x_keys: Ints
    y_keys: Ints
    is_oriented: bool
    buffers: Buffers
    x_points: Floats
    y_points: Floats
    shares_bins: bool
    squared: bool
    costs: Floats
    panels: Panels
    ends: Ints  # of one pair's two clouds
    places: Indices  # 0, 1, 2, ...


def can_solve(metric: EMD, X: Measures, Y: Measures) -> bool:
    """Whether all pairs are small, and their costs are at hand or plain Euclidean ones."""
    geometry, m, n = metric.geometry, int(X.sizes.max()), Y.widest
    if (
        not metric.values_need_simplex
        or dense_size(m, n) > MOST_DENSE_SIZE
        or metric.goes_by_points(m, n)
    ):
        return False
    if geometry.matrix is not None:
        return True
    assert isinstance(geometry, PointGeometry)
    points = [geometry.points if rows.points is None else rows.points for rows in (X, Y)]
    return (
        geometry.is_plain
        and not metric.is_partial
        and all(x.dtype == np.float64 and x.flags.carray for x in points)
    )


def new_pair_solver(metric: EMD, X: Measures, Y: Measures, is_used: bool) -> PairSolver:
    """Allocate for any pair of these rows. One that is not used has the same type, and no room."""
    geometry, (m, n) = metric.geometry, (int(X.sizes.max()), Y.widest) if is_used else (0, 0)
    points, costs = [_NO_POINTS, _NO_POINTS], _NO_POINTS
    if not is_used:
        block = Block(np.empty(0), X.bins[:1], X.side, Y.side)
    elif geometry.matrix is not None:
        block = metric.whole_block(X, Y)
    else:
        assert isinstance(geometry, PointGeometry)
        points = [geometry.points if rows.points is None else rows.points for rows in (X, Y)]
        costs = np.empty((m, n))
        size = geometry.n_bins if geometry.shares_bins else max(m, n)
        cancels = geometry.shares_bins and geometry.is_metric
        twin = np.arange(size, dtype=np.uint32) if cancels else np.full(size, size, np.uint32)
        block = Block(costs.ravel(), twin, X.side, Y.side)
    return PairSolver(
        block,
        X.keys,
        Y.keys,
        metric.is_symmetric and not metric.keeps_order,
        new_buffers(max(m, n) + 1, max(m, n) + 1, len(block.twin)),
        points[0],
        points[1],
        geometry.shares_bins,
        getattr(geometry, "power", 1) == 2,
        costs,
        new_panels(n, points[1].shape[1]),
        np.zeros((2, 2), np.int64),
        np.arange(max(m, n), dtype=np.uint32),
    )


@helper
def solve_pair(s: PairSolver, x: int, y: int) -> tuple[float, int]:
    """Return the least cost between two rows, and the number of pivots."""
    block, a, b = s.block, s.buffers.left, s.buffers.right
    x_points, y_points = s.x_points, s.y_points
    left, right, i, j = block.left, block.right, x, y
    if not s.shares_bins:  # number each cloud's points from 0
        x_points, y_points = x_points[left.indptr[x] :], y_points[right.indptr[y] :]
        s.ends[0, 1] = left.indptr[x + 1] - left.indptr[x]
        s.ends[1, 1] = right.indptr[y + 1] - right.indptr[y]
        left = Side(s.ends[0], s.places, left.weights[left.indptr[x] :], left.stride)
        right = Side(s.ends[1], s.places, right.weights[right.indptr[y] :], right.stride)
        i = j = 0
    m, n, unit = load_pair(
        Block(block.cost, block.twin, left, right, block.has_spares), i, j, s.buffers
    )
    if not (m and n):
        return 0.0, 0
    if s.costs.size:
        fill_distances(
            x_points, a.offset[:m], y_points, b.offset[:n], s.squared, s.panels, s.costs[:m]
        )
        for k in range(m):
            a.offset[k] = k * s.costs.shape[1]
        for k in range(n):
            b.offset[k] = k
    if s.is_oriented and s.x_keys[x] > s.y_keys[y]:
        a, b, m, n = b, a, n, m
    value, _, pivots = network_simplex(block.cost, a, b, m, n, s.buffers.tree)
    return value * unit, pivots
