"""The Sinkhorn divergence: the entropic objective without its bias."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from skot._arrays import Floats, Ints
from skot._measures import Measures
from skot._metrics.base import Index, Prepared, Probe, Tally
from skot._metrics.duals import apply_witnesses
from skot._metrics.screening import is_witness
from skot._metrics.sinkhorn import Sinkhorn
from skot._solvers.bounds import ROUNDING, Frontier, entropic_witnesses, new_frontier, new_witnesses
from skot._solvers.problem import CONVERGED, Results
from skot._solvers.sinkhorn import LEAST_TOL


class SelfTerms(NamedTuple):
    """Each row's objective against itself, and whether that converged."""

    objective: Floats
    status: Ints


class SinkhornDivergence(Sinkhorn):
    """``O(a, b) - O(a, a) / 2 - O(b, b) / 2``, where ``O`` is the entropic objective."""

    _reports_objective = True

    @cached_property
    def accuracy(self) -> float:
        """How far below its limit a converged objective can lie."""
        largest = self.geometry.typical_costs.max()
        return (
            max(self.settings.tol, LEAST_TOL) + ROUNDING
        ) * largest + 1e-14 * self.settings.reg * self.settings.objective

    def index(self, train: Prepared) -> Index | None:
        usable = self.settings.max_iter is None and self.settings.objective
        usable = usable and not self.regularizer and self.device.is_numpy
        return (
            _DivergenceIndex(self, train) if usable and self.geometry.matrix is not None else None
        )

    def prepare(self, measures: Measures) -> Prepared:
        terms, tally = (
            SelfTerms(np.zeros(len(measures)), np.zeros(len(measures), np.int64)),
            Tally(),
        )
        filled = np.flatnonzero(measures.sizes)
        step = self.pairs_per_tile(measures, measures)
        for start in range(0, len(filled), step):
            rows = filled[start : start + step]
            results = self.solve(measures, measures, rows, rows)
            terms.objective[rows], terms.status[rows] = results.values, results.status
            tally += Tally.of(results)
        return Prepared(measures, terms, tally)

    def costs(
        self, X: Prepared, Y: Prepared, i: Ints, j: Ints, potentials: bool = False
    ) -> Results:
        out = self.solve(X.measures, Y.measures, i, j, potentials)
        bias = (X.summary.objective[i] + Y.summary.objective[j]) / 2
        out.values[:] -= bias
        out.status[:] |= X.summary.status[i] | Y.summary.status[j]
        suspects = (out.values < 0) & (out.status == CONVERGED)
        if suspects.any() and (self.regularizer or not self.geometry.has_positive_kernel):
            least = out.values[suspects].min()
            if least < -2 * self.accuracy:
                raise ValueError(
                    f"The Sinkhorn divergence is negative ({least:.3g}): the kernel "
                    "exp(-cost / reg) is not positive definite, or the regularizer is not the "
                    "entropy. Use a Euclidean cost with p <= 2, cost='cityblock' or 'cosine', a "
                    "smaller reg, or metric='emd'."
                )
        if not self.device.is_numpy:
            # A device rounds each batch in its own way, yet equal rows must be at exactly 0.
            equal = X.measures.keys[i] == Y.measures.keys[j]
            out.values[equal & (out.values <= self.accuracy)] = 0.0
        np.maximum(out.values, 0.0, out=out.values)
        return out


class _DivergenceIndex(Index):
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
        chosen = is_witness(q)
        self._latest = q[chosen], results.left_potential[chosen]
        return results.values, Tally.of(results)

    def tighten(self, frontier: Frontier, limits: Floats) -> None:
        metric, (q, f) = self.metric, self._latest
        cost, gibbs, i = metric.geometry.matrix, metric.whole_kernel, self.queries[q]
        assert cost is not None and gibbs is not None
        found, scratch = new_witnesses(q, len(cost)), np.empty(len(cost))
        entropic_witnesses(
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
        apply_witnesses(frontier, self.train, self.train.summary.objective / -2, found)
