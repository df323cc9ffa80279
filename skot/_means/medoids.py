"""Medoids by swaps, on a matrix whose pairs are solved only where a swap could depend on them."""

from typing import Any

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.resources import require_memory
from skot._engine.matrix import solve_pairs
from skot._engine.search import lower_bounds
from skot._engine.tasks import Runner
from skot._means.rounds import Clustering, draw_seeds
from skot._solvers.medoids import swap_medoids
from skot._space.training import TrainingRows

_MOST_ROWS, _ROWS_PER_MEDOID = 2000, 8  # in the matrix; the second holds with many medoids


class MedoidSearch:
    """Swaps medoids among distinct, weighted rows, or among a sample of them if they are many.

    A row never goes to a centre beyond its second-nearest medoid, whichever one leaves. So past
    that, a lower bound serves as well as the cost.
    """

    def __init__(
        self, rows: TrainingRows, weights: Floats, runner: Runner, n_medoids: int, seed: Any
    ) -> None:
        if len(weights) > (most := max(_MOST_ROWS, _ROWS_PER_MEDOID * n_medoids)):
            # One draw from each of many slices of equal weight.
            levels = (np.arange(most) + seed.random(most)) / most
            some, counts = np.unique(weights.cumsum()[:-1].searchsorted(levels), return_counts=True)
            rows, weights = rows.take(some), counts / most
        n = len(weights)
        require_memory(3 * n * n, "The medoids' matrix", "Lower n_clusters.")
        self.rows, self.weights, self.runner = rows, weights, runner._replace(verbose=0)
        self.n_medoids, self.metric = n_medoids, rows.space.metric
        # From row ``i`` to centre ``c`` at ``[c, i]``: the cost if it is known, and else a bound.
        self._costs, self._is_known = np.zeros((n, n)), np.zeros((n, n), bool)
        self._has_bounds = False

    def _solve(self, c: Ints, i: Ints) -> None:
        rows = self.rows.prepared
        costs = solve_pairs(self.metric, rows, rows, i, c, self.runner)
        for places in ((c, i), (i, c))[: 1 + self.metric.is_symmetric]:
            self._costs[places], self._is_known[places] = costs, True

    def _costs_to(self, centres: Ints) -> Floats:
        """Return the costs from all rows, in a column for each centre."""
        slots, i = np.nonzero(~self._is_known[centres])
        self._solve(centres[slots], i)
        return self._costs[centres].T

    def _limits(self, medoids: Ints) -> Floats:
        costs = np.pad(self._costs_to(medoids), ((0, 0), (0, 1)), constant_values=np.inf)
        return np.partition(costs, 1)[:, 1]

    def run(self, random_state: Any, most_rounds: int) -> Clustering:
        """Swap from one start until no swap gains."""
        medoids = draw_seeds(self._costs_to, self.weights, self.n_medoids, random_state)
        is_symmetric = self.metric.is_symmetric
        if not self._has_bounds and self.rows.index:
            lower = lower_bounds(self.rows.index, self._limits(medoids), self.runner).T
            lower = np.maximum(lower, lower.T) if is_symmetric else lower
            np.copyto(self._costs, lower, where=~self._is_known)
        self._has_bounds = True
        for n_rounds in range(1, most_rounds + 1):  # noqa: B007
            wanted = (self._costs < self._limits(medoids)) & ~self._is_known
            self._solve(*np.nonzero(np.tril(wanted | wanted.T) if is_symmetric else wanted))
            if not swap_medoids(self._costs, self.weights, medoids):
                break
        objective = float(self.weights @ self._costs_to(medoids).min(axis=1))
        return Clustering([self.rows.measures.take(medoids)], objective, n_rounds)
