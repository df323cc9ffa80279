"""The arrays that all pair kernels read and write."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from skot._core.arrays import Flags, Floats, Indices, Ints
from skot._core.blocks import Block
from skot._core.lanes import WIDTH

CONVERGED, STOPPED, OUT_OF_RANGE = 0, 1, 2
ROUNDING = 1e-11  # relative slack, far above the rounding error of a bound or a solve


class Pairs(NamedTuple):
    """Rows of a block's two sides. A ``swapped`` pair is solved from right to left."""

    left: Ints
    right: Ints
    swapped: Flags

    def widths(self, block: Block) -> tuple[int, int]:
        """Return the most bins on the left of any pair, and on the right."""
        return block.left.widest(self.left), block.right.widest(self.right)

    def take(self, index: Ints | slice) -> Pairs:
        """Select some of the pairs."""
        return Pairs(self.left[index], self.right[index], self.swapped[index])

    @classmethod
    def single(cls, swapped: bool = False) -> Pairs:
        """Name the pair in a block that has only one."""
        return cls(np.zeros(1, np.int64), np.zeros(1, np.int64), np.array([swapped]))


class Results(NamedTuple):
    """One entry for each pair. Potentials and plans follow the order of a row's non-empty bins."""

    values: Floats
    n_iter: Ints
    status: Ints
    left_potential: Floats
    right_potential: Floats
    plan: Floats  # a regularised plan; exact ones are `Arcs`
    method: Ints  # the entropic `Method` that gave the result, or 0

    def put(self, index: Ints | slice, part: Results) -> None:
        """Overwrite the results of the pairs at ``index``."""
        for whole, new in zip(self[:3], part[:3], strict=True):
            whole[index] = new
        self.method[index] = part.method
        for whole, new in zip(self[3:6], part[3:6], strict=True):
            if whole.size and new.size:
                shared = tuple(map(slice, map(min, whole.shape[1:], new.shape[1:], strict=True)))
                whole[index, *shared] = new[:, *shared]

    def mirrored(self) -> Results:
        """Exchange the two sides' potentials."""
        return self._replace(
            left_potential=self.right_potential, right_potential=self.left_potential
        )

    def take(self, index: Ints | slice) -> Results:
        """Select some of the pairs."""
        return Results._make(field[index] for field in self)


def new_results(n_pairs: int, m: int = 0, n: int = 0, *, plans: bool = False) -> Results:
    """Allocate results, with potentials only if their widths are given."""
    n_iter, status, method = np.zeros((3, n_pairs), np.int64)
    left, right = np.full((n_pairs, m), -np.inf), np.full((n_pairs, n), -np.inf)
    plan = np.zeros((n_pairs, m * plans, n * plans))
    return Results(np.zeros(n_pairs), n_iter, status, left, right, plan, method)


class Arcs(NamedTuple):
    """Sparse plans: pair ``k`` moves ``mass[k, t]`` from ``row[k, t]`` to ``col[k, t]``."""

    row: Ints
    col: Ints
    mass: Floats

    def put(self, index: Ints | slice, part: Arcs) -> None:
        """Overwrite the plans of the pairs at ``index``, if plans are kept."""
        for whole, new in zip(self, part, strict=True) if self.mass.size else ():
            whole[index] = new


def new_arcs(n_pairs: int, n_arcs: int) -> Arcs:
    """Allocate arcs without mass."""
    row, col = np.zeros((2, n_pairs, n_arcs), np.int64)
    return Arcs(row, col, np.zeros((n_pairs, n_arcs)))


class Marginal(NamedTuple):
    """Buffers for one side of one problem."""

    mass: Floats
    offset: Indices  # an arc's cost lies at the sum of its two ends' offsets
    entry: Indices  # where the bin is among its row's non-empty bins


def new_marginal(size: int) -> Marginal:
    """Allocate for up to ``size`` bins, with room to pad."""
    room = size + WIDTH
    return Marginal(np.zeros(room), np.zeros(room, np.uint32), np.zeros(room, np.uint32))


def oriented_shape(shape: tuple[int, ...], pairs: Pairs) -> tuple[int, int]:
    """Return the most rows and columns that a problem has, once it is swapped."""
    m, n = shape
    if pairs.swapped.all():
        return n, m
    return (max(m, n), max(m, n)) if pairs.swapped.any() else (m, n)


@register_jitable
def spare_masses(left: float, right: float, most: float) -> tuple[float, float, float]:
    """Return the masses of a spare row and column that make partial transport a balanced problem.

    Each can serve the other side's whole total. Both hold ``most`` more, so that the free arc
    between them is always in use, and their potentials are 0. ``most`` is at least either
    total. The third result is a power of two above the new totals.
    """
    return right + most, left + most, math.ldexp(4.0, math.frexp(most)[1])
