"""The earth mover's distance on a line, in closed form."""

from typing import NamedTuple

import numpy as np

from skot._core.arrays import Flags, Floats, Ints
from skot._core.lanes import padded
from skot._core.measures import Measures
from skot._geometry import PointGeometry
from skot._geometry.ground import check_powers
from skot._metrics.base import Options, PlanMetric, Prepared
from skot._metrics.plans import Plans
from skot._metrics.projections import quantiles
from skot._solvers.line import Quantiles, area_between, quantile_costs, quantile_plans
from skot._solvers.problem import Arcs, Results, new_arcs, new_results

_MOST_BINS_FOR_AREAS = 4096
# With more bins than this for each one filled, merging is faster than areas, and smaller.
_MOST_BINS_PER_ENTRY = 32


class _Summary(NamedTuple):
    steps: Quantiles
    cumulative: Floats  # of the filled rows alone
    slot: Ints  # each row's place in `cumulative`, or -1


class LineEMD(PlanMetric):
    """Matches equal quantiles. At power 1, that is the area between cumulative sums."""

    name, mean = "emd", "line"
    geometry: PointGeometry

    def __init__(self, geometry: PointGeometry, options: Options) -> None:
        super().__init__(geometry, options)
        self._has_areas = (
            geometry.power == 1 and geometry.shares_bins and geometry.n_bins <= _MOST_BINS_FOR_AREAS
        )

    def bounds(self, sizes: Ints) -> str | None:
        return None if self.is_filled(sizes).mean() > 0.5 else "line"

    @property
    def gradient(self) -> PlanMetric:
        return self

    def is_filled(self, sizes: Ints | float) -> Flags:
        """Mark the rows that are compared by area."""
        return (
            np.greater_equal(sizes * _MOST_BINS_PER_ENTRY, self.geometry.n_bins) & self._has_areas
        )

    def steps(self, measures: Measures) -> Quantiles:
        """Return the rows' quantile functions."""
        positions = self.geometry.coordinates(measures, measures.bins).T.copy()
        return quantiles(measures, positions, measures.weights[None].copy())

    def prepare(self, measures: Measures) -> Prepared:
        steps, filled = self.steps(measures), self.is_filled(measures.sizes)
        slot = np.where(filled, filled.cumsum() - 1, -1)
        cumulative = np.zeros((filled.sum(), padded(self.geometry.n_bins)))
        if filled.any():
            kept = slice(None) if filled.all() else np.repeat(filled, measures.sizes)
            rows = np.repeat(slot[filled], measures.sizes[filled])
            cumulative[rows, measures.bins[kept]] = steps.level[0, kept]
            np.maximum.accumulate(cumulative, axis=1, out=cumulative)
        return Prepared(measures, _Summary(steps, cumulative, slot))

    def effort(self, m: float, n: float) -> float:
        return 40 + (self.geometry.n_bins / 4 if self.is_filled(min(m, n)) else 5 * (m + n))

    def costs(self, X: Prepared, Y: Prepared, i: Ints, j: Ints) -> Results:
        x, y, out = X.summary, Y.summary, new_results(len(i))
        if len(x.cumulative) == len(X) and len(y.cumulative) == len(Y):
            out.values[:] = self._areas(X, Y, i, j)
            return out
        by_area = (x.slot[i] >= 0) & (y.slot[j] >= 0)
        if by_area.any():
            out.values[by_area] = self._areas(X, Y, x.slot[i[by_area]], y.slot[j[by_area]])
            i, j = i[~by_area], j[~by_area]
        merged = np.zeros(len(i))
        quantile_costs(x.steps, y.steps, i, j, self.geometry.power, merged)
        out.values[~by_area] = check_powers(merged, self.geometry.p)
        return out

    def _areas(self, X: Prepared, Y: Prepared, x_slots: Ints, y_slots: Ints) -> Floats:
        bins = np.arange(self.geometry.n_bins, dtype=np.uint32)
        widths, out = np.zeros(padded(len(bins))), np.empty(len(x_slots))
        widths[: len(bins) - 1] = np.diff(self.geometry.coordinates(X.measures, bins)[:, 0])
        area_between(X.summary.cumulative, Y.summary.cumulative, widths, x_slots, y_slots, out)
        return out

    def _match(self, X: Measures, Y: Measures, i: Ints, j: Ints) -> tuple[Results, Arcs]:
        m, n = int(X.sizes[i].max()), int(Y.sizes[j].max())
        out, arcs = new_results(len(i), m, n), new_arcs(len(i), m + n - 1)
        (x_rows, i), (y_rows, j) = (np.unique(rows, return_inverse=True) for rows in (i, j))
        x, y = self.steps(X.take(x_rows)), self.steps(Y.take(y_rows))
        quantile_plans(x, y, i, j, self.geometry.power, out, arcs)
        check_powers(out.values, self.geometry.p)
        return out, arcs

    def solve(
        self,
        X: Measures,
        Y: Measures,
        i: Ints,
        j: Ints,
        potentials: bool = False,
        start: Results | None = None,
    ) -> Results:
        return self._match(X, Y, i, j)[0]

    def plans(
        self, X: Measures, Y: Measures, i: Ints, j: Ints, start: Results | None = None
    ) -> tuple[Results, Plans]:
        out, arcs = self._match(X, Y, i, j)
        return out, Plans.of_arcs(arcs, X.indptr[i], Y.indptr[j])
