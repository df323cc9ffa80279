"""Lloyd's rounds: assign rows to their nearest centres, and move the centres."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures, join
from skot._engine.collectors import Nearest
from skot._engine.matrix import fill_matrix
from skot._engine.search import Search, find_neighbors
from skot._engine.tasks import Runner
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


class ClusterRounds:
    """Alternates between assigning distinct, weighted rows and moving their centres."""

    def __init__(self, rows: TrainingRows, weights: Floats, runner: Runner) -> None:
        self.rows, self.weights, self.runner = rows, weights, runner._replace(verbose=0)
        self.space = rows.space

    def costs(self, members: Ints, centres: Measures) -> Floats:
        """Return the costs from these rows to each of a few centres."""
        metric, out = self.space.metric, np.empty((len(members), len(centres)))
        own = (
            self.rows.prepared
            if len(members) == len(self.weights)
            else self.rows.take(members).prepared
        )
        fill_matrix(metric, own, metric.prepare(centres), self.runner, out)
        return metric.geometry.to_cost(out)

    def seeds(self, n_clusters: int, random_state: Any) -> list[Measures]:
        """Draw rows by greedy k-means++ (Arthur and Vassilvitskii 2007)."""
        measures, everyone = self.rows.measures, np.arange(len(self.weights))
        chosen: list[int] = []
        nearest = np.full(len(everyone), np.inf)
        for k in range(n_clusters):
            odds = self.weights * nearest if k else self.weights.copy()
            odds[chosen] = 0.0
            odds = odds if odds.any() else self.weights
            trials = random_state.choice(
                everyone, 2 + int(math.log(n_clusters)) if k else 1, p=odds / odds.sum()
            )
            costs = np.minimum(self.costs(everyone, measures.take(trials)), nearest[:, None])
            best = (self.weights @ costs).argmin()
            chosen, nearest = [*chosen, trials[best]], costs[:, best]
        return [measures.take(np.array([row])) for row in chosen]

    def run(
        self,
        centres: list[Measures],
        improve: Callable[[Ints, Measures, Floats], Measures],
        most_rounds: int,
    ) -> Clustering:
        """``improve`` proposes a centre, given a cluster's members, its centre and their costs."""
        objective, refused = math.inf, [np.empty(0, np.int64)] * len(centres)
        for n_rounds in range(most_rounds + 1):
            labels, distances = nearest_centres(
                TrainingRows.in_space(self.space, join(centres)),
                self.rows.prepared,
                self.runner,
                warns=False,
            )
            costs = self.space.geometry.to_cost(distances)
            before, objective = objective, float(self.weights @ costs)
            if n_rounds == most_rounds or objective >= before * (1 - _SETTLED):
                break
            neediest = iter(np.argsort(-self.weights * costs, kind="stable"))
            for k, centre in enumerate(centres):
                members = np.flatnonzero(labels == k)
                if not members.size:  # an empty cluster takes the row that costs most
                    centres[k] = self.rows.measures.take(np.array([next(neediest, 0)]))
                elif not np.array_equal(members, refused[k]):
                    proposal, weights = (
                        improve(members, centre, costs[members]),
                        self.weights[members],
                    )
                    if weights @ self.costs(members, proposal)[:, 0] < weights @ costs[members]:
                        centres[k] = proposal
                    else:
                        refused[k] = members
        return Clustering(centres, objective, n_rounds)
