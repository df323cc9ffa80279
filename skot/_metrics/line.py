"""The earth mover's distance on a line, in closed form."""

import numpy as np

from skot._arrays import Floats, Ints
from skot._geometry import PointGeometry
from skot._measures import Measures, row_reduce
from skot._metrics.base import Metric, Options, Prepared
from skot._solvers.line import Quantiles, accumulate, area_between, quantile_costs
from skot._solvers.problem import Results, new_results, padded

_MOST_BINS_FOR_AREAS = 4096


def quantiles(measures: Measures, positions: Floats, weights: Floats) -> Quantiles:
    """Describe rows whose entries are sorted in each slice (row) of ``positions``."""
    levels = np.empty_like(weights)
    for slice_weights, level in zip(weights, levels, strict=True):
        accumulate(measures.indptr, slice_weights, level)
    most, least = (
        row_reduce(f, measures.weights, measures.indptr) for f in (np.maximum, np.minimum)
    )
    return Quantiles(measures.indptr, positions, levels, most == least)


class LineEMD(Metric):
    """Matches equal quantiles. At power 1, that is the area between cumulative sums."""

    geometry: PointGeometry

    def __init__(self, geometry: PointGeometry, options: Options) -> None:
        super().__init__(geometry, options)
        self._by_area = (
            geometry.power == 1 and geometry.shares_bins and geometry.n_bins <= _MOST_BINS_FOR_AREAS
        )

    def prepare(self, measures: Measures) -> Prepared:
        positions = self.geometry.coordinates(measures, measures.bins).T.copy()
        steps = quantiles(measures, positions, measures.weights[None].copy())
        if not self._by_area:
            return Prepared(measures, steps)
        cumulative = np.zeros((len(measures), padded(self.geometry.n_bins)))
        cumulative[np.repeat(np.arange(len(measures)), measures.sizes), measures.bins] = (
            steps.level[0]
        )
        return Prepared(measures, np.maximum.accumulate(cumulative, axis=1, out=cumulative))

    def effort(self, m: float, n: float) -> float:
        return 40 + (self.geometry.n_bins / 4 if self._by_area else 5 * (m + n))

    def costs(
        self, X: Prepared, Y: Prepared, i: Ints, j: Ints, potentials: bool = False
    ) -> Results:
        out = new_results(len(i))
        if self._by_area:
            widths = np.zeros(X.summary.shape[1])
            widths[: self.geometry.n_bins - 1] = np.diff(
                self.geometry.coordinates(X.measures)[:, 0]
            )
            area_between(X.summary, Y.summary, widths, i, j, out.values)
        else:
            quantile_costs(X.summary, Y.summary, i, j, self.geometry.power, out.values)
        return out
