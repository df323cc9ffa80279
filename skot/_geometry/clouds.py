"""The geometry of samples that each bring their own points."""

from collections.abc import Iterator

import numpy as np

from skot._core.arrays import Ints, check_non_negative
from skot._core.blocks import Block, Side
from skot._core.measures import Measures
from skot._geometry.base import Patch
from skot._geometry.euclidean import paired_distances
from skot._geometry.points import PointGeometry

_STACK_ARCS = 2**19  # enough to hide a call's overhead, and few enough to stay in cache


class CloudGeometry(PointGeometry):
    """``points`` are examples, which set the scale."""

    shares_bins = False
    matrix = None
    spread = None

    def patches(self, X: Measures, Y: Measures, i: Ints, j: Ints) -> Iterator[Patch]:
        """Clouds share no costs, so stack small pairs' own matrices, narrowest first."""
        m, n = X.sizes[i], Y.sizes[j]
        stacks = (m * n <= min(_STACK_ARCS, self.most_arcs)) & self.ground.is_euclidean
        if (rest := np.flatnonzero(~stacks)).size:
            for patch in super().patches(X, Y, i[rest], j[rest]):
                yield patch._replace(where=rest[patch.where])
        order = np.flatnonzero(stacks)
        order = order[np.lexsort((j[order], n[order]))]
        while order.size:
            some = order[: _STACK_ARCS // n[order[0]]]
            count = np.searchsorted(m[some].cumsum() * n[some], _STACK_ARCS, "right")
            some, order = order[:count], order[count:]
            own, columns = np.arange(count), np.empty(0, np.uint32)
            yield Patch(some, self._stack(X, Y, i[some], j[some]), own, own, columns)

    def _stack(self, X: Measures, Y: Measures, i: Ints, j: Ints) -> Block:
        if self.ground.length_unit != 1.0:  # the points need scaling, so take only these
            X, Y, i, j = X.take(i), Y.take(j), np.arange(len(i)), np.arange(len(j))
        assert X.points is not None and Y.points is not None
        cost = paired_distances(
            self.ground.embed(X.points),
            np.column_stack([X.indptr[i], X.indptr[i + 1]]),
            self.ground.embed(Y.points),
            np.column_stack([Y.indptr[j], Y.indptr[j + 1]]),
            self._squares_are_costs or self.ground.degree == 2,
        )
        check_non_negative(cost.max(keepdims=True), "The cost")
        (height, width), (x_ends, x), (y_ends, y) = cost.shape, X.entries(i), Y.entries(j)
        left = Side(x_ends, np.arange(height, dtype=np.uint32), X.weights[x], width)
        columns = y - np.repeat(Y.indptr[j], Y.sizes[j])
        right = Side(y_ends, columns.astype(np.uint32), Y.weights[y], 1)
        return Block(self._powered(cost).ravel(), np.full(height, width, np.uint32), left, right)
