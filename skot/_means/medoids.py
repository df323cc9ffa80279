"""Medoids by swaps, on a matrix whose pairs are solved only where a swap could depend on them."""

from typing import Any

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.measures import draw_evenly
from skot._core.resources import require_memory
from skot._engine.matrix import fill_matrix, solve_pairs
from skot._engine.search import lower_bounds
from skot._engine.tasks import Runner
from skot._means.rounds import Clustering
from skot._solvers.medoids import swap_medoids
from skot._space.training import TrainingRows

_MOST_ROWS, _ROWS_PER_MEDOID = 2000, 8  # in the matrix; the second holds with many medoids
_FIRST_SHARE, _FIRST_ROWS_PER_MEDOID, _QUICK_SEARCHES = 5, 2, 3
_FEW_MEDOIDS = 8  # with fewer, too many pairs are within the limits for a closer bound to pay


class MedoidSearch:
    """Swaps medoids among distinct, weighted rows, or among a sample of them if they are many.

    A row never goes to a centre beyond its second-nearest medoid, whichever one leaves. So a pair
    whose lower bound is past that needs no solve.
    """

    def __init__(
        self, rows: TrainingRows, weights: Floats, runner: Runner, n_medoids: int, seed: Any
    ) -> None:
        if len(weights) > (most := max(_MOST_ROWS, _ROWS_PER_MEDOID * n_medoids)):
            some, weights = draw_evenly(weights, seed.random(most))
            rows = rows.take(some)
        n = len(weights)
        require_memory(3 * n * n, "The medoids' matrix", "Lower n_clusters.")
        self.rows, self.weights, self.runner = rows, weights, runner._replace(verbose=0)
        self.n_medoids, self.metric = n_medoids, rows.space.metric
        # From row ``i`` to centre ``c`` at ``[c, i]``. A cost is infinite until it is solved.
        self._costs, self._lower = np.full((n, n), np.inf), np.zeros((n, n))
        if rows.index is None:  # nothing rules a pair out
            fill_matrix(self.metric, rows.prepared, rows.prepared, self.runner, self._costs)
            self._costs = np.ascontiguousarray(self.metric.geometry.to_cost(self._costs).T)

    def _solve(self, c: Ints, i: Ints) -> None:
        rows = self.rows.prepared
        self._costs[c, i] = solve_pairs(self.metric, rows, rows, i, c, self.runner)
        if self.metric.is_symmetric:
            self._costs[i, c] = self._costs[c, i]

    def _least(self, medoids: Ints, rank: int) -> Floats:
        """Return each row's cost to its nearest or second-nearest medoid, of those solved."""
        costs = np.pad(self._costs[medoids], ((0, 1), (0, 0)), constant_values=np.inf)
        rows = np.flatnonzero(np.partition(costs, rank, axis=0)[rank] == np.inf)
        slots, places = np.nonzero(costs[:-1, rows] == np.inf)
        self._solve(medoids[slots], rows[places])
        costs[:-1] = self._costs[medoids]
        return np.partition(costs, rank, axis=0)[rank]

    def _solve_within(self, limits: Floats) -> None:
        """Solve every pair that may cost less than its row's limit."""
        if self.rows.index is None:
            return
        wanted = (self._lower < limits) & (self._costs == np.inf)
        if is_symmetric := self.metric.is_symmetric:  # the row with the higher limit serves both
            ranks = limits.argsort().argsort()
            wanted &= ranks >= ranks[:, None]
        if wanted.any():
            refined = wanted.T & (self.n_medoids >= _FEW_MEDOIDS)
            lower = lower_bounds(self.rows.index, refined, limits, self.runner).T
            np.maximum(
                self._lower, np.maximum(lower, lower.T) if is_symmetric else lower, out=self._lower
            )
            wanted &= self._lower < limits
        self._solve(*np.nonzero(wanted.T)[::-1] if is_symmetric else np.nonzero(wanted))

    def run(self, random_state: Any, most_rounds: int) -> Clustering:
        """Swap from one start until no swap gains."""
        medoids = self._start(random_state)
        for n_rounds in range(1, most_rounds + 1):  # noqa: B007
            self._solve_within(self._least(medoids, 1))
            if not swap_medoids(self._costs, self.weights, medoids):
                break
        objective = float(self.weights @ self._least(medoids, 0))
        return Clustering([self.rows.measures.take(medoids)], objective, n_rounds)

    def finish(self, best: Clustering, random_state: Any, most_rounds: int) -> Clustering:
        """Return the best start's medoids, which need nothing more."""
        return best

    def _start(self, random_state: Any) -> Ints:
        """Return the best of a few quick searches. Poor medoids would rule out few pairs."""
        costs, weights, rows = self._costs, self.weights, np.arange(len(self.weights))
        if not (costs < np.inf).any():  # so go by some rows' costs among themselves
            size = max(len(rows) // _FIRST_SHARE, _FIRST_ROWS_PER_MEDOID * self.n_medoids)
            rows = np.sort(random_state.permutation(rows)[:size])
            i, c = np.nonzero(np.tri(len(rows), k=0 if self.metric.is_symmetric else len(rows)))
            self._solve(rows[c], rows[i])
            costs, weights = costs[np.ix_(rows, rows)], weights[rows]
        keys = random_state.exponential(size=(_QUICK_SEARCHES, len(rows))) / weights
        tries = [np.resize(own.argsort(), self.n_medoids) for own in keys]
        for medoids in tries:
            swap_medoids(costs, weights, medoids)
        objectives = np.array([weights @ costs[medoids].min(axis=0) for medoids in tries])
        return rows[tries[np.argmax(objectives <= objectives.min() * (1 + 1e-9))]]
