"""What geometries hand to solvers: a cost matrix and the rows that live on it."""

from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices, Ints


def flat_cost(cost: Floats) -> Floats:
    """Flatten a user's matrix. A read-only one is copied, or kernels would compile again."""
    return cost.ravel() if cost.flags.writeable else cost.flatten()


def with_spare_bins(cost: Floats, loss_cost: float) -> Floats:
    """Add a last row and column at ``loss_cost`` from all others, and at 0 from each other."""
    padded = np.empty((len(cost) + 1, cost.shape[1] + 1))
    padded[:-1, :-1], padded[-1], padded[:, -1], padded[-1, -1] = cost, loss_cost, loss_cost, 0.0
    return padded


class Side(NamedTuple):
    """Sparse rows of masses. Bin ``k`` starts at ``k * stride`` in the flat cost matrix."""

    indptr: Ints
    bins: Indices
    weights: Floats
    stride: int

    @classmethod
    def of_one_row(cls, weights: Floats, stride: int = 1) -> Side:
        """Wrap one row that fills every bin."""
        n_bins = len(weights)
        return cls(np.array([0, n_bins]), np.arange(n_bins, dtype=np.uint32), weights, stride)

    def row(self, index: int) -> tuple[Indices, Floats]:
        """Return one row's bins and weights."""
        entries = slice(self.indptr[index], self.indptr[index + 1])
        return self.bins[entries], self.weights[entries]

    def sizes(self, rows: Ints) -> Ints:
        """Return the number of bins in each of ``rows``."""
        return self.indptr[rows + 1] - self.indptr[rows]

    def widest(self, rows: Ints) -> int:
        """Return the most bins that any of ``rows`` has."""
        if len(self.indptr) == 2:  # NumPy's overhead would show in a small `solve`
            return int(self.indptr[1])
        return int(self.sizes(rows).max())


class Block(NamedTuple):
    """A flat cost matrix, with ``left`` on its rows and ``right`` on its columns.

    ``twin[k]`` is the column at the same place as row ``k``, if mass that both sides
    hold there may stay put. Otherwise it is the number of columns. The last row and column
    may be spare bins, from which mass is created and to which it is destroyed.
    """

    cost: Floats
    twin: Indices
    left: Side
    right: Side
    has_spares: bool = False

    @property
    def matrix(self) -> Floats:
        """The cost in two dimensions."""
        return self.cost.reshape(len(self.twin), -1)

    @property
    def n_columns(self) -> int:
        """The number of columns."""
        return len(self.cost) // len(self.twin)

    def moving_all(self) -> Block:
        """Let no mass stay put unsolved, so that every bin gets a potential and its arcs."""
        return self._replace(twin=np.full_like(self.twin, self.n_columns))

    def with_spares(self, padded: Floats) -> Block:
        """Use these costs, from `with_spare_bins`."""
        twin, left = np.append(self.twin, self.twin[-1]), self.left._replace(stride=padded.shape[1])
        return Block(padded.ravel(), twin, left, self.right, True)

    @classmethod
    def of_one_pair(cls, a: Floats, b: Floats, cost: Floats) -> Block:
        """Wrap two vectors of positive masses and their cost matrix."""
        left, right = Side.of_one_row(a, stride=len(b)), Side.of_one_row(b)
        return cls(flat_cost(cost), np.full(len(a), len(b), np.uint32), left, right)
