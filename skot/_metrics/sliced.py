"""The sliced distance: the mean exact cost along fixed random directions."""

import numpy as np

from skot._core.arrays import Ints
from skot._core.measures import Measures
from skot._core.resources import require_memory
from skot._geometry import Geometry, PointGeometry, require_euclidean
from skot._geometry.ground import check_powers
from skot._metrics.base import Metric, Options, Prepared
from skot._metrics.projections import project
from skot._solvers.line import quantile_costs
from skot._solvers.problem import Results, new_results


class Sliced(Metric):
    """Sorts each row once along each direction, so that a pair needs only merges."""

    name = "sliced"
    geometry: PointGeometry

    def __init__(self, geometry: Geometry, options: Options) -> None:
        super().__init__(require_euclidean(geometry, "sliced"), options)
        if self.geometry.power < 1:
            raise ValueError("metric='sliced' needs p >= 1: sorting is not optimal below that.")
        # The legacy generator's stream never changes, so a stored seed keeps its directions.
        shape = self.geometry.points.shape[1], options.n_projections
        require_memory(3 * shape[0] * shape[1], "The directions", "Lower n_projections.")
        normals = np.random.RandomState(options.random_state).standard_normal(shape)
        self.directions = (normals / np.linalg.norm(normals, axis=0)).T.copy()

    def prepare(self, measures: Measures) -> Prepared:
        size = 2 * len(self.directions) * len(measures.bins)
        require_memory(size, "Sorting the rows for metric='sliced'", "Lower n_projections.")
        first_bin = np.zeros(1, np.uint32)
        origin = (
            self.geometry.coordinates(measures, first_bin) if self.geometry.shares_bins else 0.0
        )
        return Prepared(measures, project(self.geometry, measures, self.directions, origin))

    def effort(self, m: float, n: float) -> float:
        return len(self.directions) * (10 + 2 * (m + n))

    def costs(self, X: Prepared, Y: Prepared, i: Ints, j: Ints) -> Results:
        out = new_results(len(i))
        quantile_costs(X.summary, Y.summary, i, j, self.geometry.power, out.values)
        check_powers(out.values, self.geometry.p)
        return out
