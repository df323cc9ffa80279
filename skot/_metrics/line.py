"""The earth mover's distance on a line, in closed form."""

import numpy as np

from skot._arrays import Floats, Ints
from skot._geometry import PointGeometry
from skot._measures import Measures
from skot._metrics.base import Index, Metric, Options, Prepared, Probe
from skot._metrics.projections import ProjectionBound, quantiles
from skot._solvers.line import area_between, quantile_costs
from skot._solvers.problem import Results, new_results, padded

_MOST_BINS_FOR_AREAS = 4096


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

    def index(self, train: Prepared) -> Index | None:
        return None if self._by_area else _LineIndex(self, train)

    def costs(
        self, X: Prepared, Y: Prepared, i: Ints, j: Ints, potentials: bool = False
    ) -> Results:
        out = new_results(len(i))
        if self._by_area:
            widths = np.zeros(X.summary.shape[1])
            widths[: self.geometry.n_bins - 1] = np.diff(
                self.geometry.coordinates(
                    X.measures, np.arange(self.geometry.n_bins, dtype=np.uint32)
                )[:, 0]
            )
            area_between(X.summary, Y.summary, widths, i, j, out.values)
        else:
            quantile_costs(X.summary, Y.summary, i, j, self.geometry.power, out.values)
        return out


class _LineIndex(Index):
    def __init__(self, metric: LineEMD, train: Prepared) -> None:
        super().__init__(metric, train)
        self.bound = ProjectionBound(metric.geometry, train.measures)

    def probe(self, X: Prepared, queries: Ints) -> Probe:
        return _LineProbe(self, X, queries)


class _LineProbe(Probe):
    index: _LineIndex

    def first_bounds(self) -> Floats:
        return self.index.bound(self.X.measures, self.queries)
