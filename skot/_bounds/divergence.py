"""Search bounds for the Sinkhorn divergence."""

import numpy as np

from skot._bounds.base import Index, Probe
from skot._bounds.duals import Frontier, entropic_dual_bounds, new_dual_bounds, new_frontier
from skot._bounds.potentials import apply_dual_bounds
from skot._bounds.screening import gives_bound
from skot._core.arrays import Floats, Ints
from skot._core.lanes import aligned
from skot._metrics import Prepared, Tally
from skot._metrics.divergence import SinkhornDivergence


class DivergenceIndex(Index):
    """Needs nothing but the rows' own terms, which the metric has prepared."""

    def probe(self, X: Prepared, queries: Ints) -> Probe:
        return _DivergenceProbe(self, X, queries)


class _DivergenceProbe(Probe):
    """Any ``f`` on the query's bins, with its soft c-transform, bounds ``O`` for all rows."""

    metric: SinkhornDivergence

    def first_bounds(self) -> Floats:
        own = self.metric.costs(self.X, self.X, self.queries, self.queries, potentials=True)
        self._latest = np.arange(len(self.queries)), own.left_potential
        frontier = new_frontier(np.full((len(self.queries), len(self.train)), -np.inf))
        self.tighten(frontier, np.full(len(self.queries), np.inf))
        return frontier.lower

    def solve(self, q: Ints, rows: Ints, limits: Floats) -> tuple[Floats, Tally]:
        results = self.metric.costs(self.X, self.train, self.queries[q], rows, potentials=True)
        chosen = gives_bound(q)
        self._latest = q[chosen], results.left_potential[chosen]
        return results.values, Tally.of(results)

    def tighten(self, frontier: Frontier, limits: Floats) -> None:
        metric, (q, f) = self.metric, self._latest
        cost, gibbs, i = metric.geometry.matrix, metric.whole_kernel, self.queries[q]
        assert cost is not None and gibbs is not None
        found, scratch = new_dual_bounds(q, len(cost)), aligned(2, len(cost))
        entropic_dual_bounds(
            cost,
            gibbs.reshape(cost.shape),
            metric.settings.reg,
            self.X.measures.side,
            i,
            f,
            scratch,
            found,
        )
        found.offset[:] -= self.X.summary.objective[i] / 2 + 2 * metric.accuracy
        apply_dual_bounds(frontier, self.train, self.train.summary.objective / -2, found)
