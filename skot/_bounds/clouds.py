"""Search bounds for clouds and large grids, whose costs are made when they are needed."""

import numpy as np

from skot._bounds.ascent import MOST_POINTS
from skot._bounds.base import Probe
from skot._bounds.cloud_ascent import CloudAscent
from skot._bounds.duals import DualBounds, Frontier, exact_dual_bounds, new_dual_bounds
from skot._bounds.projections import ProjectionBound
from skot._bounds.screening import DUALS_PER_ROUND, ExactIndex, ExactProbe
from skot._core.arrays import Floats, Indices, Ints
from skot._core.blocks import Side
from skot._core.measures import Measures
from skot._geometry import PointGeometry
from skot._metrics.base import Metric, Prepared
from skot._metrics.emd import EMD
from skot._solvers.problem import ROUNDING

_ARCS_AT_ONCE, _MOST_ARCS = 2**17, 2**22
_MANY_POINTS = 512  # in a query; with fewer, all its costs are quicker to make than to search
_FILL = 8  # rows fill the bins if they hold more than one in this many
_FEW_DIMENSIONS = 3  # with more, projections rule out too few rows to save any ascent
_FEW_POINTS = 16  # with fewer, an ascent is as quick as comparing projections
_TRIAL_ROWS, _WORTHWHILE_SHARE = 24, 0.15


class CloudIndex(ExactIndex):
    """Bounds by projections, then by dual ascent, or else by solved pairs' potentials."""

    least_batch = DUALS_PER_ROUND

    def __init__(self, metric: Metric, exact: EMD, train: Prepared, tol: float) -> None:
        super().__init__(metric, exact, train, tol)
        assert isinstance(exact.geometry, PointGeometry)
        self.geometry = exact.geometry
        geometry, rows = self.geometry, train.measures
        moves_all = not exact.is_partial  # which ascent and projections rely on
        is_euclidean = moves_all and geometry.ground.is_euclidean and geometry.power in (1, 2)
        self.bound = None
        is_filled = geometry.shares_bins and rows.sizes.mean() * _FILL > geometry.n_bins
        self.fills_bins = is_filled and geometry.norm is not None
        if exact.goes_by_points(*[rows.sizes.mean()] * 2) and self.fills_bins:
            self.least_batch = 1  # a solve takes far longer than its transform
        if is_euclidean and not geometry.shares_bins and rows.sizes.max() <= MOST_POINTS:
            self.ascent, self.least_batch = CloudAscent(exact, rows), 1
        pays = geometry.points.shape[1] <= _FEW_DIMENSIONS and rows.sizes.mean() > _FEW_POINTS
        if moves_all and geometry.power >= 1 and (pays or not self.ascent):
            self.bound = ProjectionBound(geometry, rows)

    def probe(self, X: Prepared, queries: Ints) -> Probe:
        return _CloudProbe(self, X, queries)


class _CloudProbe(ExactProbe):
    index: CloudIndex

    def first_bounds(self) -> Floats:
        if self.metric.keeps_totals:
            own, others = self.X.measures.totals[self.queries, None], self.train.measures.totals
            return self.metric.loss_cost * (abs(own - others) - ROUNDING * (own + others))
        if self.index.bound is None:
            return np.zeros((len(self.queries), len(self.train)))
        return self.index.bound(self.X.measures, self.queries) - self.margin

    def bounds_before_ascent(self) -> Floats | None:
        return self.first_bounds() if self.index.bound else None

    def tighten(self, frontier: Frontier, limits: Floats) -> None:
        if self.index.ascent:
            self.ascend_again(frontier, limits)
            return
        owners, potentials = self.latest
        for q in np.unique(owners):
            size, f = frontier.size[q], potentials[owners == q]
            f = f[np.isfinite(f).any(axis=1), : self.X.measures.sizes[self.queries[q]]]
            if size > self.index.least_batch and limits[q] < np.inf and len(f):
                self._raise(q, f, frontier.rows[q, :size], frontier.lower[q, :size], limits[q])

    def _dual_bounds(
        self, q: int, f: Floats, Y: Measures, cols: Indices, slack: float
    ) -> DualBounds:
        """Extend potentials on a query's bins to some bins of ``Y``."""
        index, X = self.index, self.X.measures
        (bins, a), geometry = X.side.row(self.queries[q]), index.geometry
        out = new_dual_bounds(np.zeros(len(f), np.int64), len(cols))
        loss_cost = index.exact.loss_cost
        if geometry.norm and (len(a) > _MANY_POINTS or len(a) * len(cols) > _MOST_ARCS):
            g = np.minimum(geometry.point_costs(X, bins, Y, cols).c_transforms(f), loss_cost)
            out.g[:] = g - slack * abs(g).max(axis=1, keepdims=True)
            out.offset[:] = (f * (1 - slack * np.sign(f))) @ a
        else:
            cost = geometry.costs(geometry.places(X, bins), geometry.places(Y, cols))
            exact_dual_bounds(cost, False, loss_cost, slack, Side.of_one_row(a), out.query, f, out)
        return out

    def _raise(self, q: int, f: Floats, rows: Ints, lower: Floats, limit: float) -> None:
        geometry, X, train = self.index.geometry, self.X.measures, self.train.measures
        bins, slack = X.side.row(self.queries[q])[0], self.index.slack
        if geometry.shares_bins and geometry.is_metric:
            f = -self._dual_bounds(
                q, f, X, bins, 0.0
            ).g  # mass that stayed put has no potential yet
        step = max(1, _ARCS_AT_ONCE * len(train) // (len(bins) * len(train.bins)))
        if self.index.fills_bins:  # so one transform serves all rows
            found = self._dual_bounds(
                q, f, train, np.arange(geometry.n_bins, dtype=np.uint32), slack
            )
            sums = train.take(rows).to_sparse(geometry.n_bins) @ found.g.T
            np.maximum(lower, (sums + found.offset).max(axis=1), out=lower)
            return
        for start in range(0, len(rows), step):
            # The costs take a good part of a solve, so stop unless they rule rows out.
            if start >= _TRIAL_ROWS and (lower[:start] > limit).mean() < _WORTHWHILE_SHARE:
                return
            indptr, entries = train.entries(rows[start : start + step])
            found = self._dual_bounds(q, f, train, train.bins[entries], slack)
            sums = np.add.reduceat(found.g * train.weights[entries], indptr[:-1], axis=1)
            part = lower[start : start + step]
            np.maximum(part, (sums + found.offset[:, None]).max(axis=0), out=part)
