"""Barycentres on fixed bins under the Sinkhorn metrics."""

from functools import cached_property

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures, pack_rows
from skot._core.resources import require_memory
from skot._geometry.kernels import MatrixKernel
from skot._inputs.checks import warn
from skot._means.base import Averager, mean_total, whole_costs
from skot._solvers.barycentres.entropic import Barycentre, entropic_barycentre
from skot._solvers.barycentres.unbalanced import unbalanced_barycentre
from skot._solvers.entropic.settings import LEAST_TOL

_MOST_SWEEPS, _ROUGH_SWEEPS, _ROUGH_TOL = 200_000, 300, 1e-3
_FAINT = 1e-4  # of the largest mass; a rough mean drops fainter ones, which only slow solves
_FLOATS_PER_BIN = 30  # for each row: the sweeps' state and its history


def by_sweeps(
    kernel: MatrixKernel,
    rows: Measures,
    weights: Floats,
    debias: bool,
    tol: float = _ROUGH_TOL,
    most: int = _ROUGH_SWEEPS,
    accelerate: bool = True,
    start: Floats | None = None,
) -> Barycentre:
    """Sweep over dense copies of the rows, by default roughly."""
    n_bins = int(np.prod([len(cost) for cost in kernel.costs]))
    require_memory(
        _FLOATS_PER_BIN * len(rows) * n_bins, "The barycentre", "Use fewer rows or bins."
    )
    dense = rows.to_dense(n_bins)
    return entropic_barycentre(kernel, dense, weights, debias, tol, most, accelerate, start)


def without_faint_masses(masses: Floats) -> Measures:
    """Pack a rough mean."""
    return pack_rows(np.where(masses >= _FAINT * masses.max(), masses, 0.0)[None])


class EntropicMean(Averager):
    """Blurred, or under the divergence debiased."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metric.regularizer:
            raise ValueError("A barycentre on fixed bins needs regularizer='entropy'.")
        self._starts: dict[int, Floats] = {}
        self._tol = max(self.space.parameters.tol, _ROUGH_TOL if self.is_rough else LEAST_TOL)
        self._max_iter = self.space.parameters.max_iter

    @cached_property
    def _kernel(self) -> MatrixKernel:
        costs = self.geometry.axis_costs or [whole_costs(self.geometry)]
        return MatrixKernel(costs, self.metric.settings.reg)

    def mean(self, members: Ints, start: Measures | None = None) -> Measures:
        (rows, weights), debias = self.take(members), self.metric.is_debiased
        if len(rows) == 1 and debias:
            return rows
        known, logs = [self._starts.get(k) for k in members.tolist()] + [None] * debias, None
        if any(own is not None for own in known):
            logs = np.array([np.zeros(self.geometry.n_bins) if x is None else x for x in known])
        most = min(self._max_iter or _MOST_SWEEPS, _ROUGH_SWEEPS if self.is_rough else np.inf)
        accelerate = self.is_rough or self._max_iter is None
        found = by_sweeps(
            self._kernel, rows, weights, debias, self._tol, int(most), accelerate, logs
        )
        self._check(found)
        if not self.is_rough:
            return pack_rows(found.masses[None])
        self._starts.update(zip(members.tolist(), found.logs, strict=False))
        return without_faint_masses(found.masses)

    def _check(self, found: Barycentre) -> None:
        is_done, most, tol = found.converged or self.is_rough, self._max_iter, self._tol
        if not np.isfinite(found.masses).all() or not (is_done or most):
            raise RuntimeError(f"The barycentre did not reach tol={tol:g}. Raise reg or tol.")
        if not is_done and self.space.parameters.tol > 0:
            message = f"The barycentre stopped at max_iter={most}, short of tol={tol:g}."
            warn(message, ConvergenceWarning)


class UnbalancedMean(EntropicMean):
    """A row's total only weighs its shape, so the mean's shape and total come apart."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metric.is_debiased:
            raise ValueError("An unbalanced barycentre on fixed bins needs metric='sinkhorn'.")

    def mean(self, members: Ints, start: Measures | None = None) -> Measures:
        rows, weights = self.take(members)
        total = mean_total(self.metric, rows.totals, weights)
        if not total:
            return rows.take(np.zeros(1, np.int64))
        weights = weights * np.sqrt(rows.totals)
        found = unbalanced_barycentre(
            self._kernel,
            rows.shares.take(np.flatnonzero(weights)).to_dense(self.geometry.n_bins),
            weights[weights > 0] / weights.sum(),
            self.metric.loss_cost,
            self._tol,
            self._max_iter or _MOST_SWEEPS,
            accelerate=self._max_iter is None,
        )
        self._check(found)
        return pack_rows(found.masses[None] * (total / found.masses.sum()), normalize=False)
