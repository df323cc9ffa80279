"""Search bounds under ``max_cost``, from an index of the training points by position.

Two rows cost what it takes to destroy both, less what moves within ``max_cost`` save. So a row with
no point that near to the query's is ruled out unseen.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skot._bounds.base import Index, Probe
from skot._bounds.duals import Frontier
from skot._core.arrays import Floats, Indices, Ints
from skot._core.jit import kernel
from skot._core.measures import Measures
from skot._geometry import PointGeometry
from skot._geometry.large.norms import Norm, cost_between
from skot._metrics import Metric, Prepared
from skot._solvers.problem import ROUNDING

_MOST_DIMENSIONS = 3
_MOST_POINTS = 4096  # in a row; a trial among larger ones could take long
_TRIAL_ROWS, _TRIAL_POINTS = 16, 2048


class _Points(NamedTuple):
    """Points with their masses and rows, and their places along the index's axis."""

    points: Floats
    along: Floats
    mass: Floats
    row: Indices


class ReachIndex(Index):
    """Keeps the training points sorted along their longest axis."""

    def __init__(self, metric: Metric, train: Prepared) -> None:
        super().__init__(metric, train)
        geometry, rows = metric.geometry, train.measures
        assert isinstance(geometry, PointGeometry)
        self.norm: Any = geometry.norm
        self.geometry, self.reach = geometry, (2 * metric.loss_cost) ** (1 / geometry.power)
        self.axis = int(np.ptp(geometry.coordinates(rows, rows.bins), axis=0).argmax())
        own = self._points(rows)
        order = own.along.argsort()
        self.sorted = _Points._make(values[order] for values in own)

    @classmethod
    def where_useful(cls, metric: Metric, train: Prepared) -> ReachIndex | None:
        """Return the index if a typical point has less than one partner in a typical row."""
        geometry, sizes = metric.geometry, train.measures.sizes
        if not isinstance(geometry, PointGeometry) or geometry.norm is None:
            return None
        if geometry.points.shape[1] > _MOST_DIMENSIONS or sizes.max() > _MOST_POINTS:
            return None
        filled = np.flatnonzero(sizes)
        n_rows = min(len(filled), _TRIAL_ROWS, 2 + _TRIAL_POINTS // int(sizes.max()))
        sample = train.measures.take(filled[np.arange(n_rows) * len(filled) // n_rows])
        n_partners = cls(metric, Prepared(sample)).savings(sample)[1]
        # Each point also meets itself.
        return cls(metric, train) if n_partners <= len(sample.bins) * n_rows else None

    def _points(self, rows: Measures) -> _Points:
        points = np.ascontiguousarray(self.geometry.coordinates(rows, rows.bins))
        owners = np.repeat(np.arange(len(rows), dtype=np.uint32), rows.sizes)
        return _Points(points, points[:, self.axis].copy(), rows.weights, owners)

    def savings(self, queries: Measures) -> tuple[Floats, int]:
        """Bound what moves can save, by query and training row. Also count the partners."""
        own, out = self._points(queries), np.zeros((len(queries), len(self.train)))
        reach = self.reach * (1 + ROUNDING)
        low = self.sorted.along.searchsorted(own.along - reach, "left")
        high = self.sorted.along.searchsorted(own.along + reach, "right")
        most = 2 * self.metric.loss_cost
        return out, _add_savings(self.norm, own, self.sorted, low, high, most, out)

    def probe(self, X: Prepared, queries: Ints) -> Probe:
        return _ReachProbe(self, X, queries)


class _ReachProbe(Probe):
    index: ReachIndex

    def first_bounds(self) -> Floats:
        own, loss_cost = self.X.measures.take(self.queries), self.metric.loss_cost * (1 - ROUNDING)
        self._savings = self.index.savings(own)[0]
        out = np.empty_like(self._savings)
        _subtract(
            loss_cost * own.totals, loss_cost * self.train.measures.totals, self._savings, out
        )
        return out

    def refine(self, frontier: Frontier, limits: Floats, k: int) -> None:
        if k and not self.metric.keeps_totals:
            _drop_later_ties(self._savings, frontier.lower, k)


@kernel
def _add_savings(
    norm: Norm, own: _Points, train: _Points, low: Ints, high: Ints, most: float, out: Floats
) -> int:
    """Let each arc carry as much as its lighter end holds."""
    n_partners, is_plain = 0, own.points.shape[1] == 1 and norm.exponent in (0.5, 1.0)
    is_squared = norm.is_euclidean and norm.exponent == 1.0
    is_plain &= norm.is_euclidean or norm.exponent == 1.0
    for a in range(len(low)):
        mass, place, savings = own.mass[a], own.along[a], out[own.row[a]]
        for b in range(np.uint64(low[a]), np.uint64(high[a])):
            if is_plain:
                gap = abs(train.along[b] - place)
                cost = gap * gap if is_squared else gap
            else:
                cost = cost_between(norm, own.points[a], train.points[b])
            savings[train.row[b]] += min(mass, train.mass[b]) * max(most - cost, 0.0)
            n_partners += cost < most
    return n_partners


@kernel
def _subtract(first: Floats, second: Floats, savings: Floats, out: Floats) -> None:
    for q in range(len(first)):
        for row in range(len(second)):
            out[q, row] = first[q] + second[row] - savings[q, row]


@kernel
def _drop_later_ties(savings: Floats, lower: Floats, k: int) -> None:
    """Rows that save nothing are all equally far, so only the first ``k`` can be neighbours."""
    for q in range(len(lower)):
        row, left = 0, k
        while left and row < lower.shape[1]:
            left -= savings[q, row] == 0 and not math.isnan(lower[q, row])
            row += 1
        later, saved = lower[q, row:], savings[q, row:]
        for row in range(len(later)):
            later[row] = later[row] if saved[row] > 0 else math.nan
