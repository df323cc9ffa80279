"""A large pair's costs, with the spare bins of partial transport."""

from dataclasses import dataclass, replace

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._solvers.multiscale.costs import PairCosts


@dataclass(frozen=True)
class WithSpareBins:
    """Adds row ``m`` and column ``n``, as `with_spare_bins` does to a matrix."""

    real: PairCosts
    m: int
    n: int
    loss_cost: float

    @property
    def scale(self) -> float:
        return self.real.scale

    @property
    def T(self) -> WithSpareBins:
        return replace(self, real=self.real.T, m=self.n, n=self.m)

    def ordered(self) -> tuple[WithSpareBins, Indices, Indices]:
        real, rows, cols = self.real.ordered()
        rows, cols = np.append(rows, np.uint32(self.m)), np.append(cols, np.uint32(self.n))
        return replace(self, real=real), rows, cols

    def with_rows_paired(self, masses: Ints) -> WithSpareBins:
        """An odd row out merges with the spare one."""
        pairs = self.m // 2
        return replace(self, real=self.real.with_rows_paired(masses[: 2 * pairs]), m=pairs)

    def between(self, rows: Indices, cols: Indices) -> Floats:
        costs = self.real.between(np.minimum(rows, self.m - 1), np.minimum(cols, self.n - 1))
        spare = np.flatnonzero((rows == self.m) | (cols == self.n))
        is_loss = (rows[spare] < self.m) | (cols[spare] < self.n)
        costs[spare] = min(self.loss_cost * self.scale, 1e300) * is_loss
        return costs

    def shortlists(
        self, own: Floats, theirs: Floats, hints: Indices, cap: float, tol: float
    ) -> Ints:
        real = self.real.shortlists(own[:-1], theirs[:-1], hints[:-1], cap, tol)
        out = np.full((self.m + 1, real.shape[1] + 1), self.n)
        highest = np.flatnonzero(theirs[:-1, 0] == theirs[:-1, 0].max())
        out[:-1, :-1], out[-1, 0] = real, highest[theirs[highest, 1].argmax()]
        return out
