"""The choice of a barycentre's method, for a space and some of its rows."""

from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures, one_cloud, pack_rows
from skot._core.resources import require_memory
from skot._engine.tasks import Runner
from skot._geometry.euclidean import nearest_points
from skot._geometry.kernels import MatrixKernel
from skot._inputs.checks import warn
from skot._learning.reference import as_clouds, typical_points
from skot._means.free_support import free_support_mean
from skot._means.unequal_mass import as_balanced, mean_total
from skot._metrics.divergence import SinkhornDivergence
from skot._metrics.gaussian import Gaussian
from skot._metrics.line import LineEMD
from skot._metrics.loss import Objective
from skot._metrics.sinkhorn import Sinkhorn
from skot._solvers.barycentres.entropic import entropic_barycentre
from skot._solvers.barycentres.exact import by_linear_program, mean_quantiles, on_a_line
from skot._solvers.barycentres.gaussian import masses_with_moments, mean_factor
from skot._solvers.barycentres.unbalanced import unbalanced_barycentre
from skot._solvers.entropic.settings import LEAST_TOL
from skot._space.space import Space

_MOST_ARCS, _QUICK_ARCS, _ARCS_IN_A_ROUND = 10**6, 10**5, 3000  # in one linear program
_MOST_SWEEPS, _MOST_STEPS, _STEPS_IN_A_ROUND = 200_000, 100, 4
_SETTLED = 1e-5  # a relative gain for which moving a cloud's points again is not worth while
_ROUGH_REG, _ROUGH_TOL, _ROUGH_SWEEPS = 0.5, 1e-3, 300  # the first is in costs to a nearest bin
_FAINT = 1e-4  # of the largest mass; a rough mean drops fainter ones, which only slow solves
_FAR_ODDS = 10
_MOST_KERNEL_BINS = 8192
_FLOATS_PER_BIN = 30  # for each row: the sweeps' state and its history


class Averager:
    """Finds means of some of ``rows``, which are empty only if totals are kept.

    If ``is_rough``, the caller will check each mean and ask again, so speed counts most.
    """

    def __init__(
        self,
        space: Space,
        rows: Measures,
        weights: Floats,
        runner: Runner,
        n_points: int | None,
        seed: int,
        is_rough: bool = False,
    ) -> None:
        self.space, self.rows, self.weights, self.runner = space, rows, weights, runner
        self.n_points, self.seed, self.is_rough = n_points, seed, is_rough
        self.geometry = cast(Any, space.geometry)
        if space.parameters.metric == "sliced":
            raise ValueError("metric='sliced' has no barycentre here. Use 'emd', or OTKMedoids.")
        if not self.geometry.shares_bins and not (
            self.geometry.ground.is_euclidean and self.geometry.power >= 1
        ):
            raise ValueError(
                "A barycentre of clouds needs cost='euclidean' or 'sqeuclidean', and p >= 1."
            )
        if self.geometry.shares_bins and getattr(space.metric, "regularizer", None):
            raise ValueError("A barycentre on fixed bins needs regularizer='entropy'.")
        is_divergence = isinstance(space.metric, SinkhornDivergence)
        if self.geometry.shares_bins and space.parameters.unbalanced and is_divergence:
            raise ValueError("An unbalanced barycentre on fixed bins needs metric='sinkhorn'.")
        self._starts: dict[int, Floats] = {}
        self._most_rough_reg = np.inf

    def mean(
        self, members: Ints, start: Measures | None = None, must_be_exact: bool = False
    ) -> Measures:
        """Return the weighted mean of these rows. ``start`` is an earlier one, for clouds."""
        rows, weights = self.rows.take(members), self.weights[members] / self.weights[members].sum()
        metric, geometry = self.space.metric, self.geometry
        if isinstance(metric, Gaussian):
            return self._gaussian(metric, rows, weights)
        is_unblurred = not isinstance(metric, Sinkhorn) or isinstance(metric, SinkhornDivergence)
        if len(rows) == 1 and is_unblurred and self.n_points is None:
            return rows
        if not geometry.shares_bins:
            return self._of_clouds(metric, rows, weights, start)
        if self.space.parameters.max_cost:
            return self._partial(members, must_be_exact)
        if isinstance(metric, Sinkhorn) and metric.unbalanced:
            return self._unbalanced(rows, weights, metric)
        if isinstance(metric, LineEMD):
            bins = geometry.coordinates(rows, np.arange(geometry.n_bins, dtype=np.uint32))[:, 0]
            return pack_rows(on_a_line(metric.steps(rows), weights, bins, geometry.power)[None])
        if isinstance(metric, Sinkhorn):
            return self._entropic(
                members, rows, weights, metric.settings.reg, is_unblurred, self.is_rough
            )
        arcs = len(rows.bins) * geometry.n_bins
        if arcs <= (
            _MOST_ARCS if must_be_exact else _ARCS_IN_A_ROUND if self.is_rough else _QUICK_ARCS
        ):
            costs = (
                geometry.costs(geometry.points[rows.bins], geometry.points)
                if geometry.matrix is None
                else geometry.matrix[rows.bins]
            )
            return pack_rows(
                by_linear_program(rows.side, weights, costs, geometry.mean_cost or 1.0)[None]
            )
        if must_be_exact:
            raise ValueError(
                f"An exact barycentre here has {arcs:,} unknowns, past the limit of "
                f"{_MOST_ARCS:,}. Use metric='auto' or 'sinkhorn_divergence'."
            )
        if geometry.matrix is None and geometry.axis_costs is None and geometry.ground.is_euclidean:
            return self._by_nearest_bins(rows, weights)
        reg = min(_ROUGH_REG * self._step_cost, self._most_rough_reg)
        return self._entropic(members, rows, weights, reg, geometry.has_positive_kernel, True)

    @cached_property
    def _balanced(self) -> tuple[Averager, float]:
        """The same problem with fixed marginals, and the unit of its masses."""
        space, rows, unit = as_balanced(self.space, self._whole_costs, self.rows)
        averager = Averager(space, rows, self.weights, self.runner, None, self.seed, self.is_rough)
        # All far bins cost the same, so a blur must not reach them, however many they are.
        averager._most_rough_reg = self.space.metric.loss_cost / np.log(
            _FAR_ODDS * self.geometry.n_bins
        )
        return averager, unit

    def _partial(self, members: Ints, must_be_exact: bool) -> Measures:
        averager, unit = self._balanced
        mean = averager.mean(members, must_be_exact=must_be_exact).to_sparse(
            averager.geometry.n_bins
        )
        return pack_rows(mean[:, : self.geometry.n_bins] * unit, normalize=False)

    def _unbalanced(self, rows: Measures, weights: Floats, metric: Sinkhorn) -> Measures:
        """A row's total only weighs its shape, so the mean's shape and total come apart."""
        parameters, kernel = self.space.parameters, MatrixKernel(self._costs, metric.settings.reg)
        total, weights = mean_total(metric, rows.totals, weights), weights * np.sqrt(rows.totals)
        if not total:
            return rows.take(np.zeros(1, np.int64))
        shapes = rows.shares.take(np.flatnonzero(weights)).to_dense(self.geometry.n_bins)
        tol = max(parameters.tol, _ROUGH_TOL if self.is_rough else LEAST_TOL)
        found = unbalanced_barycentre(
            kernel,
            shapes,
            weights[weights > 0] / weights.sum(),
            metric.loss_cost,
            tol,
            parameters.max_iter or _MOST_SWEEPS,
            accelerate=parameters.max_iter is None,
        )
        self._check(found.masses, found.converged or self.is_rough, tol)
        return pack_rows(found.masses[None] * (total / found.masses.sum()), normalize=False)

    def _check(self, masses: Floats, is_done: bool, tol: float) -> None:
        most = self.space.parameters.max_iter
        if not np.isfinite(masses).all() or not (is_done or most):
            raise RuntimeError(f"The barycentre did not reach tol={tol:g}. Raise reg or tol.")
        if not is_done and self.space.parameters.tol > 0:
            warn(
                f"The barycentre stopped at max_iter={most}, short of tol={tol:g}.",
                ConvergenceWarning,
            )

    @cached_property
    def _costs(self) -> list[Floats]:
        return self.geometry.axis_costs or [self._whole_costs]

    @property
    def _whole_costs(self) -> Floats:
        geometry = self.geometry
        if geometry.matrix is not None:
            return geometry.matrix
        if geometry.n_bins > _MOST_KERNEL_BINS:
            raise ValueError(
                f"This barycentre needs at most {_MOST_KERNEL_BINS:,} bins, or a grid with p=2 "
                "and no max_cost. Use metric='auto' with a Euclidean cost, or give the samples as "
                "clouds."
            )
        return geometry.costs(geometry.points, geometry.points)

    @property
    def _step_cost(self) -> float:
        steps = np.where(self._costs[0] > 0, self._costs[0], np.inf).min(axis=1)
        return float(np.median(steps[steps < np.inf])) if (steps < np.inf).any() else 1.0

    def _entropic(
        self,
        members: Ints,
        rows: Measures,
        weights: Floats,
        reg: float,
        debias: bool,
        is_rough: bool,
    ) -> Measures:
        n_bins, parameters = self.geometry.n_bins, self.space.parameters
        require_memory(
            _FLOATS_PER_BIN * len(rows) * n_bins, "The barycentre", "Use fewer rows or bins."
        )
        tol, most = max(parameters.tol, LEAST_TOL), parameters.max_iter or _MOST_SWEEPS
        if is_rough:
            tol, most = max(tol, _ROUGH_TOL), min(most, _ROUGH_SWEEPS)
        known, start = [self._starts.get(k) for k in members.tolist()], None
        if any(logs is not None for logs in known):
            start = np.array(
                [np.zeros(n_bins) if logs is None else logs for logs in known]
                + [np.zeros(n_bins)] * debias
            )
        found = entropic_barycentre(
            MatrixKernel(self._costs, reg),
            rows.to_sparse(n_bins).toarray(),
            weights,
            debias,
            tol,
            most,
            is_rough or parameters.max_iter is None,
            start,
        )
        if self.is_rough:
            self._starts.update(zip(members.tolist(), found.logs, strict=False))
        self._check(found.masses, found.converged or is_rough, tol)
        return pack_rows(
            np.where(found.masses >= _FAINT * is_rough * found.masses.max(), found.masses, 0.0)[
                None
            ]
        )

    def _of_clouds(
        self, metric: Any, rows: Measures, weights: Floats, start: Measures | None
    ) -> Measures:
        geometry, total = metric.geometry, mean_total(metric, rows.totals, weights)
        if not total:
            return rows.take(rows.sizes.argmin(axis=0, keepdims=True))
        rows, weights = rows.take(np.flatnonzero(rows.sizes)), weights[rows.sizes > 0]
        assert rows.points is not None
        is_plain = geometry.power == 2 and not metric.reg and metric.loss_cost == np.inf
        has_formula = is_plain and self.n_points is None and not self.is_rough
        if has_formula and isinstance(metric, LineEMD):
            points, masses = mean_quantiles(
                metric.steps(rows)._replace(position=rows.points.T), weights
            )
            return one_cloud(points[:, None], masses)
        if has_formula and len(rows) == 2:
            plan = metric.plans(rows, rows, np.array([0]), np.array([1]))[1]
            return one_cloud(
                weights[0] * rows.points[plan.left] + weights[1] * rows.points[plan.right],
                plan.mass,
            )
        size = self.n_points or int(
            np.quantile(rows.sizes, 0.5, weights=weights, method="inverted_cdf")
        )
        if start is None:
            start = one_cloud(
                typical_points(geometry, rows, size, np.random.RandomState(self.seed), weights)
            )
        if metric.keeps_totals:
            start = replace(start, weights=start.shares.weights * total)
        if type(metric) is Sinkhorn:  # its steps lower the objective, and not always the cost
            metric = Objective(geometry, self.space.options)
        tol = _SETTLED if geometry.power == 2 else _SETTLED / 1000  # other costs are flatter
        steps = _STEPS_IN_A_ROUND if self.is_rough else _MOST_STEPS
        return free_support_mean(metric, rows, weights, start, self.runner, steps, tol)

    def _by_nearest_bins(self, rows: Measures, weights: Floats) -> Measures:
        """With too many bins for a kernel, average the rows as clouds and round to the bins."""
        clouds, geometry = as_clouds(self.geometry, rows), self.geometry
        metric = Space(replace(self.space.parameters, support="clouds"), clouds).metric
        mean = self._of_clouds(metric, clouds, weights, None)
        assert mean.points is not None
        nearest = nearest_points(
            *map(geometry.ground.embed, (mean.points, geometry.points))
        ).indices
        return pack_rows(np.bincount(nearest, mean.weights, geometry.n_bins)[None])

    def _gaussian(self, metric: Gaussian, rows: Measures, weights: Floats) -> Measures:
        geometry, moments = self.geometry, metric.prepare(rows).summary
        centre = moments.anchor[0] + weights @ (moments.anchor - moments.anchor[0] + moments.mean)
        factor = mean_factor(
            moments.padded_factors(np.arange(len(rows)), moments.rank.max()), weights
        )
        if not geometry.shares_bins:
            points = centre + np.sqrt(len(factor)) * np.vstack([factor, -factor])
            return one_cloud(points * geometry.unit ** (1 / geometry.ground.degree))
        offsets = geometry.coordinates(rows, np.arange(geometry.n_bins, dtype=np.uint32)) - centre
        return pack_rows(masses_with_moments(offsets, factor.T @ factor)[None])
