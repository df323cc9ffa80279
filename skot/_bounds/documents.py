"""Search bounds for rows that fill few of very many bins, such as documents."""

import numpy as np
from scipy import sparse

from skot._bounds.base import Probe
from skot._bounds.relaxed import nearest_partner_bounds, relax
from skot._bounds.screening import ExactIndex, ExactProbe
from skot._bounds.witnesses import Frontier
from skot._core.arrays import Floats, Ints
from skot._geometry import PointGeometry
from skot._geometry.points import select
from skot._metrics.base import Metric, Prepared, Tally
from skot._metrics.emd import EMD
from skot._solvers.exact.pairs import exact_pairs
from skot._solvers.problem import Pairs, Results

_MOST_ARCS = 2**21  # between a tile of queries and the training vocabulary


class DocumentIndex(ExactIndex):
    """Cancels shared words, then lets each word travel to its nearest partner."""

    def __init__(self, metric: Metric, exact: EMD, train: Prepared, tol: float) -> None:
        super().__init__(metric, exact, train, tol)
        self.words = select(train.measures, np.arange(len(train)))
        self.height = max(len(self.words.bins), len(train))
        rows = self.words.side
        self.by_word = sparse.csr_array((rows.weights, rows.bins, rows.indptr)).tocsc()

    def most_queries(self, X: Prepared) -> int:
        return _MOST_ARCS * len(X) // (1 + self.height * len(X.measures.bins))

    def probe(self, X: Prepared, queries: Ints) -> Probe:
        too_wide = self.height * X.measures.sizes[queries].sum() > 16 * _MOST_ARCS
        return _UnboundedProbe(self, X, queries) if too_wide else _DocumentProbe(self, X, queries)


class _UnboundedProbe(Probe):
    def first_bounds(self) -> Floats:
        return np.zeros((len(self.queries), len(self.train)))


class _DocumentProbe(ExactProbe):
    """Makes all its costs once, with the training words on the rows, where they read fastest."""

    index: DocumentIndex

    def __init__(self, index: DocumentIndex, X: Prepared, queries: Ints) -> None:
        super().__init__(index, X, queries)
        geometry = index.exact.geometry
        assert isinstance(geometry, PointGeometry)
        self.relaxed = np.zeros(len(queries), bool)
        own = select(X.measures, queries)
        self.block = geometry.block(
            self.train.measures, index.words, X.measures, own, backwards=True
        )
        if index.exact.is_partial:  # between equal totals, that is transport at a capped cost
            np.minimum(self.block.cost, 2 * index.exact.loss_cost, out=self.block.cost)

    def first_bounds(self) -> Floats:
        return nearest_partner_bounds(self.block, self.index.by_word) - self.margin

    def tighten(self, frontier: Frontier, limits: Floats) -> None:
        # This bound is slower, so it waits until the first one has ruled most rows out.
        ready = np.flatnonzero(~self.relaxed & (limits < np.inf))
        if ready.size:
            relax(self.block, frontier, ready, self.margin)
            self.relaxed[ready] = True

    def solve_exactly(self, q: Ints, rows: Ints) -> Results:
        exact, X, train, own = (
            self.index.exact,
            self.X.measures,
            self.train.measures,
            self.queries[q],
        )
        if exact.is_partial or exact.goes_by_points(X.sizes[own], train.sizes[rows]).any():
            return exact.solve(X, train, own, rows)  # the block would give other last digits
        swapped = exact.swaps(X, train, own, rows)
        return exact_pairs(self.block, Pairs(rows, q, ~swapped))

    def solve(self, q: Ints, rows: Ints, limits: Floats) -> tuple[Floats, Tally]:
        if self.metric is not self.index.exact:
            return super().solve(q, rows, limits)
        results = self.solve_exactly(q, rows)
        return results.values, Tally.of(results)
