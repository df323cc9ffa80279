"""W2 between the Gaussians that have the rows' means and covariances."""

from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures
from skot._core.resources import require_memory
from skot._geometry import Geometry, PointGeometry, require_euclidean
from skot._geometry.ground import raise_to
from skot._metrics.base import Metric, Options, Prepared
from skot._solvers.bures import squared_bures
from skot._solvers.problem import Results, new_results

_FLOATS_AT_ONCE = 2**16


class Moments(NamedTuple):
    """Each row's mean, and a factor ``F`` of its covariance ``F' F``.

    A factor is ``rank[r]`` rows of ``factors``, from ``start[r]``. The last row is zero.
    """

    anchor: Floats  # a point of the row, kept apart so that a far origin costs no digits
    mean: Floats
    factors: Floats
    start: Ints
    rank: Ints

    def padded_factors(self, rows: Ints, height: int) -> Floats:
        """Stack some rows' factors, with zero rows up to ``height``."""
        steps = np.arange(height)
        places = np.where(steps < self.rank[rows, None], self.start[rows, None] + steps, -1)
        return self.factors.take(places, axis=0)


class Gaussian(Metric):
    """Works with thin factors, so few points in many dimensions are cheap and stable."""

    name, mean = "gaussian", "gaussian"
    geometry: PointGeometry

    def __init__(self, geometry: Geometry, options: Options) -> None:
        super().__init__(require_euclidean(geometry, "gaussian"), options)
        self.dim = self.geometry.points.shape[1]

    def prepare(self, measures: Measures) -> Prepared:
        rank = np.minimum(measures.sizes, self.dim)
        size = (rank.sum() + 2 * len(measures)) * self.dim
        require_memory(size, "Holding the rows' covariances", "Use fewer rows or dimensions.")
        anchor, mean = np.zeros((2, len(measures), self.dim))
        out = Moments(
            anchor, mean, np.zeros((rank.sum() + 1, self.dim)), rank.cumsum() - rank, rank
        )
        for rows, entries in measures.by_size(_FLOATS_AT_ONCE // self.dim):
            points = self.geometry.coordinates(measures, measures.bins[entries])
            anchor[rows], points = points[:, 0], points - points[:, :1]
            weights = measures.weights[entries][:, :, None]
            mean[rows] = (weights.mT @ points)[:, 0]
            factors: Any = np.linalg.qr((points - mean[rows, None]) * np.sqrt(weights), mode="r")
            out.factors[out.start[rows, None] + np.arange(factors.shape[1])] = factors
        return Prepared(measures, out)

    def effort(self, m: float, n: float) -> float:
        rank = min(max(m, n), self.dim)
        return 200 + rank * self.dim * (40 + rank) + 10 * rank**3

    def costs(self, X: Prepared, Y: Prepared, i: Ints, j: Ints) -> Results:
        x, y, out = X.summary, Y.summary, new_results(len(i))
        gaps = (x.anchor.take(i, 0) - y.anchor.take(j, 0)) + (x.mean.take(i, 0) - y.mean.take(j, 0))
        squares = np.einsum("kd,kd->k", gaps, gaps)
        heights = np.maximum(x.rank[i], y.rank[j])
        swapped = self.swaps(X.measures, Y.measures, i, j)
        for group in np.flatnonzero(np.bincount(2 * heights + swapped)):
            height, flip = divmod(int(group), 2)
            pairs = np.flatnonzero(2 * heights + swapped == group)
            f, g = x.padded_factors(i[pairs], height), y.padded_factors(j[pairs], height)
            squares[pairs] += squared_bures(g, f) if flip else squared_bures(f, g)
        out.values[:] = raise_to(squares ** (self.geometry.ground.degree / 2), self.geometry.p)
        return out
