"""Keep the best of several candidates for a mean, the samples themselves among them."""

from collections.abc import Callable

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures
from skot._engine.matrix import cost_matrix
from skot._engine.tasks import Runner
from skot._metrics import Metric

_NEAREST = 8  # samples that are tried; the farther ones lose to these, or nearly tie
_UNDER_A_CAP = 256  # capped costs hide where the samples crowd, so far ones are tried too
_TRIAL_ROWS, _HOPELESS = 8, 1.5  # a candidate that costs so much more on a few rows is dropped
_ROUNDING = 1e-9  # must not choose between two candidates


class Contest:
    """Holds the candidate with the least weighted cost from ``rows`` so far."""

    def __init__(
        self, metric: Metric, rows: Measures, weights: Floats, runner: Runner, first: Measures
    ) -> None:
        self._metric, self._rows, self._weights, self._runner = metric, rows, weights, runner
        spread = np.random.RandomState(0).permutation(len(rows))
        self._order = spread[np.argsort(-weights[spread], kind="stable")]
        self.best, self._costs = first, self._costs_to(first, np.arange(len(rows)))

    def _costs_to(self, candidate: Measures, some: Ints) -> Floats:
        rows = self._metric.prepare(self._rows.take(some))
        return cost_matrix(self._metric, rows, candidate, self._runner)[:, 0]

    def offer(self, candidate: Measures) -> bool:
        """Return whether the candidate is the new best."""
        weights, costs = self._weights, np.zeros(len(self._rows))
        trial, rest = np.split(self._order, [_TRIAL_ROWS])
        costs[trial] = self._costs_to(candidate, trial)
        if rest.size:
            # The best's mean cost counts too, or a few unusually near rows would decide.
            usual = max(
                weights[trial] @ self._costs[trial], weights[trial].sum() * (weights @ self._costs)
            )
            if weights @ costs > _HOPELESS * usual:
                return False
            costs[rest] = self._costs_to(candidate, rest)
        if is_better := bool(weights @ costs < weights @ self._costs * (1 - _ROUNDING)):
            self.best, self._costs = candidate, costs
        return is_better

    def against_samples(
        self, improve: Callable[[Measures], Measures], most_bins: float = np.inf
    ) -> Measures:
        """Try the heaviest and the nearest samples, and go on from any that wins."""
        is_open = self._rows.sizes <= most_bins
        far = self._order[is_open[self._order]][:_UNDER_A_CAP].tolist()
        far = far if self._metric.loss_cost < np.inf else []
        while True:
            order = np.append(self._order[0], self._costs.argsort(kind="stable"))
            tried = list(dict.fromkeys(order[is_open[order]].tolist()))[:_NEAREST]
            tried, far = list(dict.fromkeys(tried + far)), []
            is_open[tried] = False
            if not sum(self.offer(self._rows.take(np.array([k]))) for k in tried):
                return self.best
            self.offer(improve(self.best))
