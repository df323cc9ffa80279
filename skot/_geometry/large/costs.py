"""A large pair's costs, made from its points when the solver asks for them."""

from dataclasses import dataclass, replace

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._core.interrupts import check_stop
from skot._core.partners.order import cell_order
from skot._core.partners.scans import row_shortlists
from skot._core.partners.shortlist import LENGTH
from skot._geometry.euclidean import euclidean_distances
from skot._geometry.kernels import Workspace, row_tiles
from skot._geometry.large.cells import cell_shortlists
from skot._geometry.large.norms import Norm, paired_costs

#: With more dimensions, cells rule out too few partners to beat a scan.
MOST_CELL_DIMENSIONS = 6


@dataclass(frozen=True)
class PointCosts:
    """The costs from points ``x`` to points ``y``. Only a tile of them is ever held."""

    norm: Norm
    x: Floats
    y: Floats
    scale = 1.0

    @property
    def T(self) -> PointCosts:
        return replace(self, x=self.y, y=self.x)

    def ordered(self) -> tuple[PointCosts, Indices, Indices]:
        rows, cols = cell_order(self.x), cell_order(self.y)
        return replace(self, x=self.x[rows], y=self.y[cols]), rows, cols

    def with_rows_paired(self, masses: Ints) -> PointCosts:
        x, pairs = self.x[: len(masses) : 2].copy(), len(masses) // 2
        shares = masses[1::2] / (masses[: 2 * pairs : 2] + masses[1::2])
        x[:pairs] += shares[:, None] * (self.x[1 : 2 * pairs : 2] - x[:pairs])
        return replace(self, x=x)

    def between(self, rows: Indices, cols: Indices) -> Floats:
        out = np.empty(len(rows))
        paired_costs(self.norm, self.x, rows, self.y, cols, out)
        return out

    def shortlists(
        self, own: Floats, theirs: Floats, hints: Indices, cap: float, tol: float
    ) -> Ints:
        if self.x.shape[1] <= MOST_CELL_DIMENSIONS or not self.norm.is_euclidean:
            return cell_shortlists(self.norm, self.x, own, self.y, theirs, hints, cap, tol)
        parts, exponent = [], self.norm.exponent
        for rows in row_tiles(len(self.x), len(self.y), Workspace()):
            check_stop()
            cost = euclidean_distances(self.x[rows], self.y, squared=exponent != 0.5)
            if exponent not in (0.5, 1.0):
                cost **= exponent
            parts.append(row_shortlists(cost, 1.0, cap, own[rows], theirs, rows.start))
        return np.concatenate(parts)

    def c_transforms(self, potentials: Floats) -> Floats:
        """Return ``min(cost[i, j] - f[i])`` over ``i``, for each ``f``. ``-inf`` binds nothing."""
        out, n = np.empty((len(potentials), len(self.y))), len(self.y)
        own, hints = np.zeros((n, 2)), np.full(n, len(self.x), np.uint32)
        cols = np.arange(n, dtype=np.uint32).repeat(LENGTH)
        for g, f in zip(out, potentials, strict=True):
            order = np.flatnonzero(f > -np.inf)
            order = order[cell_order(self.x[order])]
            costs, f = replace(self, x=self.x[order]), f[order]
            best = costs.T.shortlists(own, np.column_stack([f, 0 * f]), hints, np.inf, 0.0)
            rows = best.astype(np.uint32).ravel()
            g[:] = (costs.between(rows, cols) - f[rows]).reshape(n, LENGTH).min(axis=1)
        return out
