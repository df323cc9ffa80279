"""Blocks for pairs that share few costs or none: each pair's own matrix, one above the other."""

from collections.abc import Iterator

import numpy as np

from skot._core.arrays import Floats, Indices, Ints, check_non_negative
from skot._core.blocks import Block, Side
from skot._core.measures import Measures
from skot._geometry.base import Patch
from skot._geometry.euclidean import paired_distances
from skot._geometry.points import PointGeometry

_STACK_ARCS = 2**19  # enough to hide a call's overhead, and few enough to stay in cache


def pair_patches(
    geometry: PointGeometry, X: Measures, Y: Measures, i: Ints, j: Ints
) -> Iterator[Patch]:
    """Cover pairs as `Geometry.patches` does, with the small ones stacked, narrowest first."""
    m, n = X.sizes[i], Y.sizes[j]
    stacks = (m * n <= min(_STACK_ARCS, geometry.most_arcs)) & geometry.ground.is_euclidean
    if (rest := np.flatnonzero(~stacks)).size:
        for patch in PointGeometry.patches(geometry, X, Y, i[rest], j[rest]):
            yield patch._replace(where=rest[patch.where])
    order = np.flatnonzero(stacks)
    order = order[np.lexsort((j[order], n[order]))]
    while order.size:
        some = order[: _STACK_ARCS // n[order[0]]]
        count = np.searchsorted(m[some].cumsum() * n[some], _STACK_ARCS, "right")
        some, order = order[:count], order[count:]
        own, columns = np.arange(count), np.empty(0, np.uint32)
        yield Patch(some, _stack(geometry, X, Y, i[some], j[some]), own, own, columns)


def _points(geometry: PointGeometry, X: Measures, i: Ints) -> tuple[Floats, Indices, Ints]:
    """Return embedded points, each entry's place among them, and the rows' spans of entries."""
    points = geometry.points if X.points is None else X.points
    if geometry.ground.length_unit == 1.0 and points.dtype == np.float64 and points.flags.carray:
        return points, X.bins, np.column_stack([X.indptr[i], X.indptr[i + 1]])
    rows, i = np.unique(i, return_inverse=True)  # the points need converting, so take only these
    indptr, entries = X.entries(rows)
    bins, places = np.unique(X.bins[entries], return_inverse=True)
    spans = np.column_stack([indptr[i], indptr[i + 1]])
    return geometry.ground.embed(points[bins]), places.astype(np.uint32), spans


def _stack(geometry: PointGeometry, X: Measures, Y: Measures, i: Ints, j: Ints) -> Block:
    squared = geometry.squares_are_costs or geometry.ground.degree == 2
    cost = paired_distances(*_points(geometry, X, i), *_points(geometry, Y, j), squared)
    check_non_negative(cost.max(keepdims=True), "The cost")
    (height, width), (x_ends, x), (y_ends, y) = cost.shape, X.entries(i), Y.entries(j)
    left = Side(x_ends, np.arange(height, dtype=np.uint32), X.weights[x], width)
    columns = (y - np.repeat(Y.indptr[j], Y.sizes[j])).astype(np.uint32)
    twin = np.full(height, width, np.uint32)
    if geometry.shares_bins and geometry.is_metric:
        pairs = np.arange(len(i)) * geometry.n_bins
        own = X.bins[x] + np.repeat(pairs, X.sizes[i])
        others = Y.bins[y] + np.repeat(pairs, Y.sizes[j])
        found = others[:-1].searchsorted(own)
        twin = np.where(others[found] == own, columns[found], twin)
    return Block(geometry.powered(cost).ravel(), twin, left, Side(y_ends, columns, Y.weights[y], 1))
