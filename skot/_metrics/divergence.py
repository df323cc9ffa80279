"""The Sinkhorn divergence: the entropic objective without its bias."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures
from skot._metrics.base import Prepared, Tally
from skot._metrics.sinkhorn import Sinkhorn
from skot._solvers.entropic.settings import LEAST_TOL
from skot._solvers.problem import CONVERGED, ROUNDING, Results


class SelfTerms(NamedTuple):
    """Each row's objective against itself, and whether that converged."""

    objective: Floats
    status: Ints


class SinkhornDivergence(Sinkhorn):
    """``O(a, b) - O(a, a) / 2 - O(b, b) / 2``, where ``O`` is the entropic objective.

    If it is unbalanced, the solver leaves out ``reg * total(a) * total(b)``. That adds the term
    ``reg / 2 * (total(a) - total(b))**2``, which keeps the divergence from being negative.
    """

    name = "sinkhorn_divergence"
    is_debiased = _reports_objective = True

    def bounds(self, sizes: Ints) -> str | None:
        is_plain = not (self.unbalanced or self.settings.max_iter or self.regularizer)
        holds = is_plain and self.settings.objective and self.device.is_reproducible
        return "divergence" if holds and self.geometry.matrix is not None else None

    @cached_property
    def accuracy(self) -> float:
        """How far below its limit a converged objective can lie."""
        largest = self.geometry.typical_costs.max()
        return (
            max(self.settings.tol, LEAST_TOL) + ROUNDING
        ) * largest + 1e-14 * self.settings.reg * self.settings.objective

    def prepare(self, measures: Measures) -> Prepared:
        terms = SelfTerms(np.zeros(len(measures)), np.zeros(len(measures), np.int64))
        tally = Tally()
        filled = np.flatnonzero(measures.sizes)
        step = self.pairs_per_tile(measures, measures)
        for start in range(0, len(filled), step):
            rows = filled[start : start + step]
            results = self.solve(measures, measures, rows, rows)
            terms.objective[rows], terms.status[rows] = results.values, results.status
            tally += Tally.of(results)
        return Prepared(measures, terms, tally)

    def empty_costs(self, X: Prepared, Y: Prepared, i: Ints, j: Ints) -> Floats:
        bias = (X.summary.objective[i] + Y.summary.objective[j]) / 2
        return np.maximum(super().empty_costs(X, Y, i, j) - bias * self.keeps_totals, 0.0)

    def costs(
        self, X: Prepared, Y: Prepared, i: Ints, j: Ints, potentials: bool = False
    ) -> Results:
        out = self.solve(X.measures, Y.measures, i, j, potentials)
        bias = (X.summary.objective[i] + Y.summary.objective[j]) / 2
        out.values[:] -= bias
        out.status[:] |= X.summary.status[i] | Y.summary.status[j]
        suspects = (out.values < 0) & (out.status == CONVERGED)
        if suspects.any() and (self.regularizer or not self.geometry.has_positive_kernel):
            sizes = np.maximum(X.measures.totals[i] * Y.measures.totals[j], 1.0)
            least = (out.values / sizes)[suspects].min()
            if least < -2 * self.accuracy:
                raise ValueError(
                    f"The Sinkhorn divergence is negative ({least:.3g}): the kernel "
                    "exp(-cost / reg) is not positive definite, or the regularizer is not the "
                    "entropy. Use a Euclidean cost with p <= 2, cost='cityblock' or 'cosine', a "
                    "smaller reg, or metric='emd'."
                )
        if not self.device.is_reproducible:
            # A device rounds each batch in its own way, yet equal rows must be at exactly 0.
            equal = X.measures.keys[i] == Y.measures.keys[j]
            out.values[equal & (out.values <= self.accuracy)] = 0.0
        np.maximum(out.values, 0.0, out=out.values)
        return out
