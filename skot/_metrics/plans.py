"""The plans of a list of pairs, in one form whatever solved them."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures
from skot._solvers.problem import Arcs


class Plans(NamedTuple):
    """Pair ``pair[t]`` moves ``mass[t]`` between these entries of the two sides' `Measures`."""

    pair: Ints
    left: Ints
    right: Ints
    mass: Floats

    @classmethod
    def of_arcs(cls, arcs: Arcs, left_starts: Ints, right_starts: Ints) -> Plans:
        """Keep the arcs that hold mass. The starts are the pairs' rows' first entries."""
        used = arcs.mass > 0
        pair = np.repeat(np.arange(len(used)), used.sum(axis=1))
        left, right = arcs.row[used] + left_starts[pair], arcs.col[used] + right_starts[pair]
        return cls(pair, left, right, arcs.mass[used])

    @classmethod
    def of_matrices(cls, plans: Floats, left_starts: Ints, right_starts: Ints) -> Plans:
        """Likewise for a stack of dense plans."""
        pair, row, col = np.nonzero(plans)
        return cls(pair, row + left_starts[pair], col + right_starts[pair], plans[plans != 0])

    def weighted_sum(
        self, weights: Floats, X: Measures, Y: Measures, shape: tuple[int, int]
    ) -> Any:
        """Return the sum of the plans times ``weights``, as a sparse matrix over the bins."""
        bins = X.bins[self.left], Y.bins[self.right]
        return sparse.csr_array((self.mass * weights[self.pair], bins), shape)
