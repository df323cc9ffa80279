"""Barycentres of clouds, whose points move, and whose masses are free if the samples' differ."""

from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures, draw_evenly, one_cloud, row_reduce
from skot._learning.reference import typical_points
from skot._means.base import Averager, mean_total, weighted_median
from skot._means.contest import Contest
from skot._means.free_support import free_support_mean
from skot._means.masses import better_masses
from skot._metrics.emd import EMD
from skot._solvers.barycentres.exact import mean_quantiles

_MOST_STEPS, _STEPS_IN_A_ROUND, _TRIAL_ROWS = 100, 6, 32
_MOST_COSTS = 2**25  # held for `better_masses`


def _every_few(rows: Measures, weights: Floats, step: int) -> tuple[Measures, Floats]:
    """Return some rows to stand for all, and their weights."""
    if step == 1:
        return rows, weights
    some, shares = draw_evenly(weights, np.full(-(-len(rows) // step), 0.5))
    return rows.take(some), shares


class CloudMean(Averager):
    """Finds a local minimum, unless a formula gives the best."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.geometry.is_euclidean and self.geometry.power >= 1):
            raise ValueError(
                "A barycentre of clouds needs cost='euclidean' or 'sqeuclidean', and p >= 1."
            )

    @property
    def only_improves(self) -> bool:
        return not (self.metric.reg or self.metric.keeps_totals)

    def mean(self, members: Ints, start: Measures | None = None) -> Measures:
        (samples, shares), metric = self.take(members), self.metric
        if len(samples) == 1 and self.n_points is None and (metric.is_debiased or not metric.reg):
            return samples
        if not (total := mean_total(metric, samples.totals, shares)):
            return samples.take(samples.sizes.argmin(axis=0, keepdims=True))
        rows, weights = samples.take(np.flatnonzero(samples.sizes)), shares[samples.sizes > 0]
        if (found := self._by_formula(rows, weights)) is not None:
            return found
        move = partial(self._moved, rows, weights)
        start = self._start(rows, weights, total) if start is None else start
        if metric.keeps_totals:
            start = replace(start, weights=start.shares.weights * total)
        if self.is_rough or metric.reg:
            return move(start)
        contest = Contest(metric, samples, shares, self.runner, move(start))
        if (found := self._reweighed(rows, weights, contest.best)) is not contest.best:
            contest.offer(found)
        return contest.against_samples(move, self.n_points or np.inf)

    def _start(self, rows: Measures, weights: Floats, total: float) -> Measures:
        """Return typical points, with equal masses unless others do better after a few steps."""
        size = self.n_points or int(weighted_median(rows.sizes, weights))
        points = typical_points(
            self.geometry, rows, size, np.random.RandomState(self.seed), weights
        )
        equal = Measures.of_one_cloud(points, np.full(size, total / size))
        rows, weights = _every_few(rows, weights, 1 + len(rows) // _TRIAL_ROWS)
        if (unequal := self._reweighed(rows, weights, equal)) is equal:
            return equal
        trials = (
            free_support_mean(self.metric, rows, weights, start, self.runner, _STEPS_IN_A_ROUND)
            for start in (equal, unequal)
        )
        return min(trials, key=itemgetter(1))[0]

    def _by_formula(self, rows: Measures, weights: Floats) -> Measures | None:
        metric, kind = self.metric, self.metric.mean
        if self.geometry.power != 2 or self.n_points or self.is_rough:
            return None
        assert rows.points is not None
        if kind == "line":
            steps = metric.steps(rows)._replace(position=rows.points.T)
            points, masses = mean_quantiles(steps, weights)
            return one_cloud(points[:, None], masses)
        if kind == "exact" and len(rows) == 2:
            plan = metric.plans(rows, rows, np.array([0]), np.array([1]))[1]
            points = weights[0] * rows.points[plan.left] + weights[1] * rows.points[plan.right]
            return one_cloud(points, plan.mass)
        return None

    def _moved(self, rows: Measures, weights: Floats, centre: Measures) -> Measures:
        if not centre.sizes[0]:
            return centre
        steps = _STEPS_IN_A_ROUND if self.is_rough else _MOST_STEPS
        return free_support_mean(self.metric, rows, weights, centre, self.runner, steps)[0]

    def _reweighed(self, rows: Measures, weights: Floats, centre: Measures) -> Measures:
        """Give a centre's points the masses that suit exact transport of the rows' shapes."""
        least, most = (row_reduce(f, rows.weights, rows.indptr) for f in (np.minimum, np.maximum))
        if (least == most).all():
            return centre
        step = 1 + len(rows.bins) * len(centre.bins) // _MOST_COSTS
        rows, weights = _every_few(rows.shares, weights, step)
        if len(rows.bins) * len(centre.bins) > 2 * _MOST_COSTS:
            return centre
        assert rows.points is not None and centre.points is not None
        exact = EMD(self.geometry, self.space.options._replace(normalize=True))
        costs = np.minimum(self.geometry.costs(rows.points, centre.points), 2 * exact.loss_cost)
        table = np.arange(len(costs)), costs, np.arange(len(centre.bins))
        masses = better_masses(
            exact, rows, weights, centre.shares, table, self.runner, self.is_rough
        )
        return one_cloud(centre.points, masses * centre.totals[0], not self.metric.keeps_totals)
