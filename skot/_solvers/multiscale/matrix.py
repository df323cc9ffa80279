"""A large pair's costs, where they are given as a matrix."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._core.partners.order import cell_order
from skot._core.partners.scans import column_shortlists, row_shortlists

_LANDMARKS = 16


@dataclass(frozen=True)
class MatrixCosts:
    """Some ``rows`` and ``cols`` of a matrix, times ``scale``, and perhaps transposed."""

    matrix: Floats
    rows: Indices
    cols: Indices
    scale: float = 1.0
    is_transposed: bool = False

    @property
    def T(self) -> MatrixCosts:
        return replace(self, is_transposed=not self.is_transposed)

    @cached_property
    def _held(self) -> tuple[Floats, Indices, Indices]:
        """A matrix of just these costs, and where the rows and columns are in it."""
        if self.matrix.shape == (len(self.rows), len(self.cols)):
            return self.matrix, self.rows, self.cols
        rows, cols = (np.arange(len(bins), dtype=np.uint32) for bins in (self.rows, self.cols))
        return self.matrix[self.rows[:, None], self.cols], rows, cols

    def ordered(self) -> tuple[MatrixCosts, Indices, Indices]:
        """Bins are alike if their costs to a few landmarks differ by about a constant."""
        matrix, rows, cols = self._held
        # A power of two changes no digit, and keeps sums of costs in range.
        scale = math.ldexp(1.0, min(400 - math.frexp(matrix.max())[1], 1000))
        orders = []
        for cost, own, others in ((matrix, rows, cols), (matrix.T, cols, rows)):
            places = cost[own[:, None], others[:: 1 + len(others) // _LANDMARKS]] * scale
            orders.append(cell_order(places - places.mean(axis=1, keepdims=True)))
        costs = MatrixCosts(matrix, rows[orders[0]], cols[orders[1]], scale, self.is_transposed)
        return costs, orders[self.is_transposed], orders[not self.is_transposed]

    def with_rows_paired(self, masses: Ints) -> MatrixCosts:
        if self.is_transposed:
            return replace(self, cols=self.cols[: len(masses) : 2])
        return replace(self, rows=self.rows[: len(masses) : 2])

    def between(self, rows: Indices, cols: Indices) -> Floats:
        rows, cols = (cols, rows) if self.is_transposed else (rows, cols)
        return self.matrix[self.rows[rows], self.cols[cols]] * self.scale

    def shortlists(
        self, own: Floats, theirs: Floats, hints: Indices, cap: float, tol: float
    ) -> Ints:
        matrix, rows, cols = self._held
        scan, mine, others = (
            (column_shortlists, cols, rows) if self.is_transposed else (row_shortlists, rows, cols)
        )
        ranks = others.argsort()
        return ranks[scan(matrix, self.scale, cap, own[mine.argsort()], theirs[ranks])[mine]]
