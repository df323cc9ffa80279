"""The earth mover's distance."""

from skot._arrays import Ints
from skot._geometry import Geometry, PointGeometry
from skot._metrics.base import Index, Metric, Options, Prepared
from skot._metrics.clouds import CloudIndex
from skot._metrics.documents import DocumentIndex
from skot._metrics.duals import BankIndex
from skot._metrics.line import LineEMD
from skot._solvers.exact import exact_pairs
from skot._solvers.problem import Pairs, Results, new_results


class EMD(Metric):
    """The least cost of moving one row onto the other, by the network simplex."""

    def costs(
        self, X: Prepared, Y: Prepared, i: Ints, j: Ints, potentials: bool = False
    ) -> Results:
        x, y = X.measures, Y.measures
        out = new_results(len(i), *((x.sizes[i].max(), y.sizes[j].max()) if potentials else ()))
        swapped = self.swaps(x, y, i, j)
        for patch in self.geometry.patches(x, y, i, j):
            pairs = Pairs(patch.left, patch.right, swapped[patch.where])
            out.put(patch.where, exact_pairs(patch.block, pairs, potentials))
        return out

    def index(self, train: Prepared) -> Index | None:
        return self.bounds_for(self, train, 0.0)

    def bounds_for(self, metric: Metric, train: Prepared, tol: float) -> Index | None:
        """Bound a metric that is the cost of some plan, with marginals right to ``tol``."""
        geometry = self.geometry
        if isinstance(geometry, PointGeometry):
            few_dimensions = geometry.points.shape[1] <= 3
            few_bins_filled = len(train.measures.bins) < len(train) * geometry.n_bins / 20
            if geometry.shares_bins and not few_dimensions and few_bins_filled:
                return DocumentIndex(metric, self, train, tol)
            if geometry.matrix is None:
                return CloudIndex(metric, self, train, tol)
        return BankIndex(metric, self, train, tol)


def make_emd(geometry: Geometry, options: Options) -> Metric:
    """Return the fastest exact method for the geometry."""
    if isinstance(geometry, PointGeometry) and geometry.is_convex_line:
        return LineEMD(geometry, options)
    return EMD(geometry, options)
