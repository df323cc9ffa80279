"""Search bounds from dual potentials, for geometries that keep their whole cost matrix."""

import numpy as np

from skot._bounds.base import Probe
from skot._bounds.duals import (
    DualBounds,
    Frontier,
    best_sums,
    exact_dual_bounds,
    new_dual_bounds,
    raise_bounds,
)
from skot._bounds.query_costs import BinAscent
from skot._bounds.screening import BinAscentProbe, ExactIndex, ExactProbe
from skot._core.arrays import Floats, Ints
from skot._core.blocks import Side
from skot._core.lanes import WIDTH
from skot._metrics.base import Metric, Prepared, Tally
from skot._metrics.emd import EMD


def apply_dual_bounds(
    frontier: Frontier, train: Prepared, row_offset: Floats, duals: DualBounds
) -> None:
    """Raise bounds to the dual ones, plus a term that depends on the training row alone."""
    table = np.empty((duals.g.shape[1] + 1, WIDTH))
    raise_bounds(frontier, train.measures.side, row_offset, duals, table)


class PotentialIndex(ExactIndex):
    """Bounds exact costs by a few training pairs' potentials, then by each solved pair's."""

    def __init__(self, metric: Metric, exact: EMD, train: Prepared, tol: float) -> None:
        super().__init__(metric, exact, train, tol)
        geometry, rows = exact.geometry, np.flatnonzero(train.measures.sizes)
        assert geometry.matrix is not None
        self.cost = geometry.matrix
        # More pairs save few solves, but shorten the lists that each round goes over.
        n_pairs = WIDTH * int(np.clip(np.sqrt(len(rows)) // 4, 1, 32))
        i, j = np.random.default_rng(0).choice(rows, (2, n_pairs))
        results = exact.solve_net(train.measures, train.measures, i, j)
        self.tally = Tally.of(results)
        g = self.dual_bounds(i, train.measures.side, i, results.left_potential, slack=0.0).g
        f = -g if geometry.is_metric else self._transform_back(g)
        # Under a symmetric cost each pair of potentials also serves the other way round.
        f, g = np.concatenate([[f, g], [g, f] if geometry.is_symmetric else [f, g]], axis=1)
        f, g = (x - self.slack * abs(x).max(axis=1, keepdims=True) for x in (f, g))
        if metric is exact and not exact.keeps_totals:
            self.ascent = BinAscent(exact, train.measures, (f, g))
        else:
            self.f, self.row_terms = f.T.copy(), train.measures.to_sparse(len(self.cost)) @ g.T

    def dual_bounds(self, q: Ints, X: Side, rows: Ints, f: Floats, slack: float) -> DualBounds:
        """Turn the potentials that were solved for ``X[rows]`` into bounds."""
        out = new_dual_bounds(q, len(self.cost))
        exact_dual_bounds(
            self.cost, self.exact.geometry.is_metric, self.exact.loss_cost, slack, X, rows, f, out
        )
        return out

    def _transform_back(self, g: Floats) -> Floats:
        n_bins, first_row = len(self.cost), np.zeros(len(g), np.int64)
        every_bin = Side.of_one_row(np.ones(n_bins))
        out = new_dual_bounds(first_row, n_bins)
        exact_dual_bounds(
            self.cost.T.copy(), False, self.exact.loss_cost, 0.0, every_bin, first_row, g, out
        )
        return out.g

    def probe(self, X: Prepared, queries: Ints) -> Probe:
        return (BinAscentProbe if self.ascent else _PotentialProbe)(self, X, queries)


class _PotentialProbe(ExactProbe):
    index: PotentialIndex

    def first_bounds(self) -> Floats:
        masses = self.X.measures.take(self.queries).to_dense(len(self.index.cost))
        lower = np.empty((len(self.queries), len(self.train)))
        best_sums(masses @ self.index.f, self.index.row_terms, lower)
        return lower

    def tighten(self, frontier: Frontier, limits: Floats) -> None:
        q, f = self.latest
        duals = self.index.dual_bounds(
            q, self.X.measures.side, self.queries[q], f, self.index.slack
        )
        apply_dual_bounds(frontier, self.train, np.zeros(len(self.train)), duals)
