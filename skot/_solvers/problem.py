"""The arrays that all pair kernels read and write."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from skot._arrays import Flags, Floats, Indices, Ints
from skot._blocks import Block
from skot._lanes import WIDTH

CONVERGED, STOPPED, OUT_OF_RANGE = 0, 1, 2


class Pairs(NamedTuple):
    """Rows of a block's two sides. A ``swapped`` pair is solved from right to left."""

    left: Ints
    right: Ints
    swapped: Flags

    def widths(self, block: Block) -> tuple[int, int]:
        """Return the most bins on the left of any pair, and on the right."""
        return block.left.widest(self.left), block.right.widest(self.right)

    def take(self, index: Ints) -> "Pairs":
        """Select some of the pairs."""
        return Pairs(self.left[index], self.right[index], self.swapped[index])

    @classmethod
    def single(cls, swapped: bool = False) -> "Pairs":
        """Name the pair in a block that has only one."""
        return cls(np.zeros(1, np.int64), np.zeros(1, np.int64), np.array([swapped]))


class Results(NamedTuple):
    """One entry for each pair. Potentials follow the order of a row's non-empty bins."""

    values: Floats
    n_iter: Ints
    status: Ints
    left_potential: Floats
    right_potential: Floats

    def put(self, index: Ints | slice, part: "Results") -> None:
        """Overwrite the results of the pairs at ``index``."""
        for whole, new in zip(self[:3], part[:3], strict=True):
            whole[index] = new
        for whole, new in zip(self[3:], part[3:], strict=True):
            width = min(whole.shape[1], new.shape[1])
            if width:
                whole[index, :width] = new[:, :width]


def new_results(n_pairs: int, m: int = 0, n: int = 0) -> Results:
    """Allocate results, with potentials only if their widths are given."""
    n_iter, status = np.zeros((2, n_pairs), np.int64)
    left, right = np.full((n_pairs, m), -np.inf), np.full((n_pairs, n), -np.inf)
    return Results(np.zeros(n_pairs), n_iter, status, left, right)


class Marginal(NamedTuple):
    """Buffers for one side of one problem."""

    mass: Floats
    offset: Indices  # an arc's cost lies at the sum of its two ends' offsets
    entry: Indices  # where the bin is among its row's non-empty bins


def new_marginal(size: int) -> Marginal:
    """Allocate for up to ``size`` bins, with room to pad."""
    offset, entry = np.zeros((2, size + WIDTH), np.uint32)
    return Marginal(np.zeros(size + WIDTH), offset, entry)


def oriented_shape(shape: tuple[int, ...], pairs: Pairs) -> tuple[int, int]:
    """Return the most rows and columns that a problem has, once it is swapped."""
    m, n = shape
    if pairs.swapped.all():
        return n, m
    return (max(m, n), max(m, n)) if pairs.swapped.any() else (m, n)


@register_jitable
def padded(n: int) -> int:
    """Round up to a whole number of vectors."""
    return (n + WIDTH - 1) & -WIDTH
