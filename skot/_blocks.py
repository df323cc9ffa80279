"""What geometries hand to solvers: a cost matrix and the rows that live on it."""

from typing import NamedTuple

import numpy as np

from skot._arrays import Floats, Indices, Ints


def flat_cost(cost: Floats) -> Floats:
    """Flatten a user's matrix. A read-only one is copied, or kernels would compile again."""
    return cost.ravel() if cost.flags.writeable else cost.flatten()


class Side(NamedTuple):
    """Sparse rows of masses. Bin ``k`` starts at ``k * stride`` in the flat cost matrix."""

    indptr: Ints
    bins: Indices
    weights: Floats
    stride: int

    @classmethod
    def of_one_row(cls, weights: Floats, stride: int = 1) -> "Side":
        """Wrap one row that fills every bin."""
        n_bins = len(weights)
        return cls(np.array([0, n_bins]), np.arange(n_bins, dtype=np.uint32), weights, stride)

    def row(self, index: int) -> tuple[Indices, Floats]:
        """Return one row's bins and weights."""
        entries = slice(self.indptr[index], self.indptr[index + 1])
        return self.bins[entries], self.weights[entries]

    def widest(self, rows: Ints) -> int:
        """Return the most bins that any of ``rows`` has."""
        return int((self.indptr[rows + 1] - self.indptr[rows]).max())


class Block(NamedTuple):
    """A flat cost matrix, with ``left`` on its rows and ``right`` on its columns.

    ``twin[k]`` is the column at the same place as row ``k``, if mass that both sides
    hold there may stay put. Otherwise it is the number of columns.
    """

    cost: Floats
    twin: Indices
    left: Side
    right: Side

    @property
    def matrix(self) -> Floats:
        """The cost in two dimensions."""
        return self.cost.reshape(len(self.twin), -1)

    @classmethod
    def of_one_pair(cls, a: Floats, b: Floats, cost: Floats) -> "Block":
        """Wrap two vectors of positive masses and their cost matrix."""
        left, right = Side.of_one_row(a, stride=len(b)), Side.of_one_row(b)
        return cls(flat_cost(cost), np.full(len(a), len(b), np.uint32), left, right)
