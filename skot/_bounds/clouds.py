"""Search bounds for clouds and large grids, whose costs are made when they are needed."""

from typing import Any

import numpy as np

from skot._bounds.ascent import MOST_POINTS, AscentBound
from skot._bounds.base import Probe
from skot._bounds.projections import ProjectionBound
from skot._bounds.screening import WITNESSES_PER_ROUND, ExactIndex, ExactProbe
from skot._bounds.witnesses import Frontier, Witnesses, exact_witnesses, new_witnesses
from skot._core.arrays import Floats, Ints
from skot._core.blocks import Side
from skot._core.interrupts import check_stop
from skot._geometry import PointGeometry
from skot._metrics.base import Metric, Prepared
from skot._metrics.emd import EMD

_ARCS_AT_ONCE = 2**17
_MANY_LEFT = 16
_FEW_DIMENSIONS = 3  # with more, projections rule out too few rows to save any ascent
_FEW_POINTS = 16  # with fewer, an ascent is as quick as comparing projections
_TRIAL_ROWS, _WORTHWHILE_SHARE = 24, 0.15


class CloudIndex(ExactIndex):
    """Bounds by projections, then by dual ascent, or else by solved pairs' potentials."""

    least_batch = WITNESSES_PER_ROUND

    def __init__(self, metric: Metric, exact: EMD, train: Prepared, tol: float) -> None:
        super().__init__(metric, exact, train, tol)
        assert isinstance(exact.geometry, PointGeometry)
        self.geometry = exact.geometry
        geometry, rows = self.geometry, train.measures
        is_euclidean = geometry.ground.is_euclidean and geometry.power in (1, 2)
        self.ascent = self.bound = None
        if is_euclidean and not geometry.shares_bins and rows.sizes.max() <= MOST_POINTS:
            self.ascent, self.least_batch = AscentBound(geometry, rows), 1
        pays = geometry.points.shape[1] <= _FEW_DIMENSIONS and rows.sizes.mean() > _FEW_POINTS
        if geometry.power >= 1 and (pays or not self.ascent):
            self.bound = ProjectionBound(geometry, rows)

    def probe(self, X: Prepared, queries: Ints) -> Probe:
        return _CloudProbe(self, X, queries)


class _CloudProbe(ExactProbe):
    index: CloudIndex

    def first_bounds(self) -> Floats:
        if self.index.bound is None:
            return np.zeros((len(self.queries), len(self.train)))
        return self.index.bound(self.X.measures, self.queries) - self.margin

    def refine(self, frontier: Frontier, limits: Floats, k: int) -> None:
        self._guessed = np.full(len(limits), k > 0)
        for q in np.flatnonzero(frontier.size) if self.index.ascent else ():
            self._ascend(frontier, q, limits[q], k)

    def _ascend(self, frontier: Frontier, q: Any, limit: float, k: int) -> None:
        assert self.index.ascent
        check_stop()
        rows, lower = frontier.rows[q, : frontier.size[q]], frontier.lower[q, : frontier.size[q]]
        query = self.X.measures.take(self.queries[q : q + 1])
        lower += self.margin
        self.index.ascent.raise_bounds(query, rows, lower, limit + self.margin, k)
        lower -= self.margin

    def tighten(self, frontier: Frontier, limits: Floats) -> None:
        if self.index.ascent:
            # Where the guess at the limit was much too low, ascend again toward the real one.
            for q in np.flatnonzero(
                self._guessed & (limits < np.inf) & (frontier.size > _MANY_LEFT)
            ):
                self._ascend(frontier, q, limits[q], 0)
                self._guessed[q] = False
            return
        owners, potentials = self.latest
        for q in np.unique(owners):
            size = frontier.size[q]
            if size > WITNESSES_PER_ROUND and limits[q] < np.inf:
                self._raise(
                    q,
                    potentials[owners == q],
                    frontier.rows[q, :size],
                    frontier.lower[q, :size],
                    limits[q],
                )

    def _raise(self, q: int, f: Floats, rows: Ints, lower: Floats, limit: float) -> None:
        geometry, X, train = self.index.geometry, self.X.measures, self.train.measures
        bins, a = X.side.row(self.queries[q])
        x = geometry.places(X, bins)
        own = Side.of_one_row(a)

        def extended(points: Floats, is_metric: bool = False) -> Witnesses:
            out = new_witnesses(np.zeros(len(f), np.int64), len(points))
            exact_witnesses(
                geometry.costs(x, points), is_metric, self.index.slack, own, out.query, f, out
            )
            return out

        f = f[np.isfinite(f).any(axis=1)]
        if not len(f):
            return
        if geometry.shares_bins and geometry.is_metric:
            f = -extended(x, is_metric=True).g  # mass that stayed put has no potential yet
        step = max(1, _ARCS_AT_ONCE * len(train) // (len(a) * len(train.bins)))
        for start in range(0, len(rows), step):
            # The costs take a good part of a solve, so stop unless they rule rows out.
            if start >= _TRIAL_ROWS and (lower[:start] > limit).mean() < _WORTHWHILE_SHARE:
                return
            indptr, entries = train.entries(rows[start : start + step])
            found = extended(geometry.places(train, train.bins[entries]))
            sums = np.add.reduceat(found.g * train.weights[entries], indptr[:-1], axis=1)
            part = lower[start : start + step]
            np.maximum(part, (sums + found.offset[:, None]).max(axis=0), out=part)
