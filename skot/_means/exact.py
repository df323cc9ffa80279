"""Barycentres on fixed bins under the exact metric: a guess, and then better masses."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from skot._core.arrays import Floats, Ints
from skot._core.blocks import with_spare_bins
from skot._core.measures import Measures, pack_rows
from skot._geometry.euclidean import nearest_points
from skot._geometry.kernels import MatrixKernel
from skot._learning.reference import as_clouds
from skot._means.base import MOST_WHOLE_BINS, Averager, whole_costs
from skot._means.contest import Contest
from skot._means.entropic import by_sweeps, without_faint_masses
from skot._means.free_support import free_support_mean
from skot._means.masses import better_masses
from skot._solvers.barycentres.exact import by_linear_program
from skot._space.parameters import Parameters
from skot._space.space import Space

_MOST_UNKNOWNS = 10**6  # in a linear program
_MOST_COSTS = 2**24  # held for `better_masses`
_GUESS_REG, _GUESS_STEPS = 0.5, 6  # the first is in costs to a nearest bin


class ExactMean(Averager):
    """Starts from the better of the plain mean and a guess that moves the samples together."""

    def mean(self, members: Ints, start: Measures | None = None) -> Measures:
        rows, weights = self.take(members)
        if len(rows) == 1:
            return rows
        if self.must_be_exact:
            return self._by_linear_program(rows, weights)
        plain = weights @ rows.to_sparse(self.geometry.n_bins)
        improve = partial(self._improved, rows, weights, plain)
        if start is not None and (found := improve(start)) is not start:
            return found
        contest = Contest(self.metric, rows, weights, self.runner, pack_rows(plain[None]))
        if (guess := self._guess(rows, weights)) is not None:
            contest.offer(guess)
        if (found := improve(contest.best)) is not contest.best:
            contest.offer(found)
        return contest.best if self.is_rough else contest.against_samples(improve)

    def _by_linear_program(self, rows: Measures, weights: Floats) -> Measures:
        if (size := len(rows.bins) * self.geometry.n_bins) > _MOST_UNKNOWNS:
            raise ValueError(
                f"An exact barycentre here has {size:,} unknowns, past the limit of "
                f"{_MOST_UNKNOWNS:,}. Use metric='auto' or 'sinkhorn_divergence'."
            )
        costs = self.geometry.costs_between(rows.bins, np.arange(self.geometry.n_bins))
        unit = self.geometry.mean_cost or 1.0
        return pack_rows(by_linear_program(rows.side, weights, costs, unit)[None])

    def _improved(
        self, rows: Measures, weights: Floats, plain: Floats, centre: Measures
    ) -> Measures:
        """Spread a centre's mass anew, over its own bins and all others that there is room for."""
        used, slots = np.unique(rows.bins, return_inverse=True)
        room, priority = _MOST_COSTS // max(len(used), len(rows)), plain.copy()
        if room < len(centre.bins):
            return centre
        priority[centre.bins] = np.inf
        columns = np.sort(np.argsort(-priority, kind="stable")[:room])
        table = slots, self.geometry.costs_between(used, columns), columns.searchsorted(centre.bins)
        masses = np.zeros((1, len(plain)))
        masses[0, columns] = better_masses(
            self.metric, rows, weights, centre, table, self.runner, self.is_rough
        )
        return pack_rows(masses)

    def _guess(self, rows: Measures, weights: Floats) -> Measures | None:
        """Move points where the bins have Euclidean places, unless sweeps go one axis at a time."""
        geometry = self.geometry
        if geometry.axis_costs is None and geometry.is_euclidean and geometry.power >= 1:
            clouds = as_clouds(geometry, rows)
            metric = Space(replace(self.space.parameters, support="clouds"), clouds).metric
            start = clouds.take(np.lexsort((rows.sizes, weights))[-1:])
            mean = free_support_mean(metric, clouds, weights, start, self.runner, _GUESS_STEPS)[0]
            assert mean.points is not None
            bins = nearest_points(*map(geometry.ground.embed, (mean.points, geometry.points)))
            return pack_rows(np.bincount(bins.indices, mean.weights, geometry.n_bins)[None])
        if geometry.axis_costs is None and geometry.n_bins > MOST_WHOLE_BINS:
            return None
        costs = geometry.axis_costs or [whole_costs(geometry)]
        steps = costs[0].min(axis=1, where=costs[0] > 0, initial=np.inf)
        step = np.median(steps[steps < np.inf]) if (steps < np.inf).any() else 1.0
        kernel = MatrixKernel(costs, _GUESS_REG * float(step))
        masses = by_sweeps(kernel, rows, weights, geometry.has_positive_kernel).masses
        return without_faint_masses(masses) if np.isfinite(masses).all() else None


class PartialMean(Averager):
    """Restates partial transport with fixed marginals.

    Costs are capped, and a spare bin makes up what each row lacks of the largest total.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        costs = np.minimum(whole_costs(self.geometry), 2 * self.metric.loss_cost)
        table, self._unit = self.rows.to_sparse(len(costs)), 1.0
        if self.metric.keeps_totals:
            costs, totals = with_spare_bins(costs, self.metric.loss_cost), self.rows.totals
            self._unit = float(totals.max()) or 1.0
            table = sparse.hstack([table, sparse.csr_array(self._unit - totals[:, None])])
        space = Space(Parameters(support=(len(costs),), cost=costs, metric="emd"))
        effort = {"is_rough": self.is_rough, "must_be_exact": self.must_be_exact}
        self._balanced = ExactMean(space, pack_rows(table), self.weights, self.runner, **effort)

    def mean(self, members: Ints, start: Measures | None = None) -> Measures:
        mean = self._balanced.mean(members).to_dense(self._balanced.geometry.n_bins)
        return pack_rows(mean[:, : self.geometry.n_bins] * self._unit, normalize=False)
