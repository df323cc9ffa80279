"""Lloyd's rounds: assign rows to their nearest centres, and move the centres."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures, join
from skot._engine.collectors import Nearest
from skot._engine.matrix import cost_matrix
from skot._engine.search import Search, find_neighbors
from skot._engine.tasks import Runner
from skot._means import make_averager
from skot._metrics import Prepared
from skot._space.training import TrainingRows

_SETTLED = 1e-4  # a round that lowers the objective by a smaller share is the last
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
    """Alternates between assigning distinct, weighted rows and moving their centres."""

    def __init__(
        self, rows: TrainingRows, weights: Floats, runner: Runner, k: int, n_points: int | None
    ) -> None:
        self.rows, self.weights, self.runner = rows, weights, runner._replace(verbose=0)
        self.space, self.k, self.n_points = rows.space, k, n_points

    def _costs(self, rows: TrainingRows, centres: Measures) -> Floats:
        return cost_matrix(self.space.metric, rows.prepared, centres, self.runner)

    def run(self, random_state: Any, most_rounds: int) -> Clustering:
        """Go from one start until the objective settles."""
        rows, measures, seed = self.rows, self.rows.measures, random_state.randint(2**31 - 1)
        averager = make_averager(
            self.space, measures, self.weights, self.runner, self.n_points, seed, is_rough=True
        )
        seeds = _draw_seeds(
            lambda some: self._costs(rows, measures.take(some)), self.weights, self.k, random_state
        )
        centres, samples = [measures.take(row) for row in seeds[:, None]], set(measures.keys)
        objective, refused = math.inf, [np.empty(0, np.int64)] * self.k
        for n_rounds in range(most_rounds + 1):
            labels, distances = nearest_centres(
                TrainingRows.in_space(self.space, join(centres)), rows.prepared, self.runner, False
            )
            costs = self.space.geometry.to_cost(distances)
            before, objective = objective, float(self.weights @ costs)
            if n_rounds == most_rounds or objective >= before * (1 - _SETTLED):
                break
            neediest = iter(np.argsort(-self.weights * costs, kind="stable"))
            for k, centre in enumerate(centres):
                members = np.flatnonzero(labels == k)
                if not members.size:  # an empty cluster takes the row that costs most
                    centres[k] = measures.take(np.array([next(neediest, 0)]))
                elif not np.array_equal(members, refused[k]):
                    # A centre that is still a sample has its size and masses, so start afresh.
                    mean = averager.mean(members, None if centre.keys[0] in samples else centre)
                    gains = costs[members] - self._costs(rows.take(members), mean)[:, 0]
                    if self.weights[members] @ gains > 0:
                        centres[k] = mean
                    else:
                        refused[k] = members
        return Clustering(centres, objective, n_rounds)
