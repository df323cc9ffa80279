"""Lloyd's rounds: assign rows to their nearest centres, and move the centres."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures, draw_evenly, join
from skot._engine.collectors import Nearest
from skot._engine.matrix import cost_matrix
from skot._engine.search import Search, find_neighbors
from skot._engine.tasks import Runner
from skot._means import make_averager
from skot._metrics import Prepared
from skot._space.training import TrainingRows

_SETTLED = 2e-4  # a round that lowers the objective by a smaller share is the last
_ROWS_PER_CLUSTER = 50  # in the sample on which starts are compared
_FEW_CENTRES = 3  # solving against these takes less time than bounding them


def nearest_centres(
    centres: TrainingRows, rows: Prepared, runner: Runner, warns: bool = True
) -> tuple[Ints, Floats]:
    """Return each row's nearest centre, and its distance."""
    index = centres.index if len(centres.measures) > _FEW_CENTRES else None
    found, tally = find_neighbors(
        Search(centres.space.metric, index, rows, centres.prepared, partial(Nearest, 1)), runner
    )
    if warns:
        centres.space.warn_if_stopped(tally)
    return found.indices, found.distances


class Clustering(NamedTuple):
    """Centres, and the weighted sum of the rows' costs to their nearest."""

    centres: list[Measures]
    objective: float
    n_rounds: int


def _draw_seeds(
    costs_to: Callable[[Ints], Floats], weights: Floats, n_seeds: int, random_state: Any
) -> Ints:
    """Draw rows by greedy k-means++ (Arthur and Vassilvitskii 2007)."""
    chosen: list[int] = []
    nearest = np.full(len(weights), np.inf)
    for k in range(n_seeds):
        odds = weights * nearest if k else weights.copy()
        odds[chosen] = 0.0
        odds = odds if odds.any() else weights
        n_trials = 2 + int(math.log(n_seeds)) if k else 1
        trials = random_state.choice(len(weights), n_trials, p=odds / odds.sum())
        costs = np.minimum(costs_to(trials), nearest[:, None])
        best = (weights @ costs).argmin()
        chosen, nearest = [*chosen, trials[best]], costs[:, best]
    return np.array(chosen)


class MeanRounds:
    """Alternates between assigning distinct, weighted rows and moving their centres.

    Starts are compared on a sample, which shows the clusters as well. Only the best sees all rows.
    """

    def __init__(
        self,
        rows: TrainingRows,
        weights: Floats,
        runner: Runner,
        k: int,
        n_points: int | None,
        seed: Any,
    ) -> None:
        self.runner = runner._replace(verbose=0)
        self.space = rows.space
        self.k = k
        self.n_points = n_points
        self._all = self._sample = rows, weights
        if len(weights) > 2 * (size := _ROWS_PER_CLUSTER * k):
            some, shares = draw_evenly(weights, seed.random(size))
            self._sample = (rows.take(some), shares) if len(some) >= size // 2 else self._all

    def _costs(self, rows: TrainingRows, centres: Measures) -> Floats:
        return cost_matrix(self.space.metric, rows.prepared, centres, self.runner)

    def run(self, random_state: Any, most_rounds: int) -> Clustering:
        """Go from one start until the sample's objective settles."""
        (rows, weights), seed = self._sample, random_state.randint(2**31 - 1)
        seeds = _draw_seeds(
            lambda some: self._costs(rows, rows.measures.take(some)), weights, self.k, random_state
        )
        centres = [rows.measures.take(row) for row in seeds[:, None]]
        return self._settle(rows, weights, centres, seed, most_rounds)

    def finish(self, best: Clustering, random_state: Any, most_rounds: int) -> Clustering:
        """Go on with all rows."""
        if self._sample is self._all:
            return best
        return self._settle(*self._all, best.centres, random_state.randint(2**31 - 1), most_rounds)

    def _settle(
        self,
        rows: TrainingRows,
        weights: Floats,
        centres: list[Measures],
        seed: int,
        most_rounds: int,
    ) -> Clustering:
        measures, samples = rows.measures, set(rows.measures.keys)
        averager = make_averager(
            self.space, measures, weights, self.runner, self.n_points, seed, is_rough=True
        )
        objective, refused = math.inf, [np.empty(0, np.int64)] * self.k
        for n_rounds in range(most_rounds + 1):
            labels, distances = nearest_centres(
                TrainingRows.in_space(self.space, join(centres)), rows.prepared, self.runner, False
            )
            costs = self.space.geometry.to_cost(distances)
            before, objective = objective, float(weights @ costs)
            if n_rounds == most_rounds or objective >= before * (1 - _SETTLED):
                break
            neediest = iter(np.argsort(-weights * costs, kind="stable"))
            for k, centre in enumerate(centres):
                members = np.flatnonzero(labels == k)
                if not members.size:  # an empty cluster takes the row that costs most
                    centres[k] = measures.take(np.array([next(neediest, 0)]))
                elif not np.array_equal(members, refused[k]):
                    # A centre that is still a sample has its size and masses, so start afresh.
                    start = None if centre.keys[0] in samples else centre
                    mean = averager.mean(members, start)
                    if start is not None and averager.only_improves:
                        is_better = mean is not start
                    else:
                        gains = costs[members] - self._costs(rows.take(members), mean)[:, 0]
                        is_better = bool(weights[members] @ gains > 0)
                    if is_better:
                        centres[k] = mean
                    else:
                        refused[k] = members
        return Clustering(centres, objective, n_rounds)
