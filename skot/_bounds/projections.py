"""Search bounds from the rows' quantiles along a few directions."""

import numpy as np
from scipy.spatial.distance import cdist

from skot._bounds.base import Index, Probe
from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures
from skot._geometry import PointGeometry
from skot._metrics import Prepared
from skot._metrics.line import LineEMD
from skot._metrics.projections import project
from skot._solvers.line import block_means
from skot._solvers.problem import ROUNDING

_FRAMES, _MOST_DIRECTIONS, _BLOCKS = 4, 8, 16
_ENTRIES_AT_ONCE = 2**17


class ProjectionBound:
    """Bounds exact costs under a norm, at powers of 1 or more.

    Along one direction, a plan moves mass at least as far as the means of blocks of
    quantiles differ. Orthogonal directions add up as in Pythagoras's theorem.
    """

    def __init__(self, geometry: PointGeometry, train: Measures) -> None:
        self.geometry, dim = geometry, geometry.points.shape[1]
        self.origin = geometry.coordinates(train, train.bins[:1])
        if dim == 2:
            angles = np.arange(_FRAMES) * np.pi / (2 * _FRAMES)
            self.frames = np.array(
                [[[np.cos(t), np.sin(t)], [-np.sin(t), np.cos(t)]] for t in angles]
            )
        else:
            # Most of the movement is along the points' principal axes.
            sample = geometry.coordinates(train, train.bins[:: 1 + len(train.bins) // 1000])
            axes = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False)[2]
            self.frames = axes[None, :_MOST_DIRECTIONS]
        self.train, self.reach = self._signatures(train, np.arange(len(train)))

    def _signatures(self, measures: Measures, rows: Ints) -> tuple[Floats, float]:
        """Return block means by direction, row and block, and the points' largest coordinate."""
        directions, parts, reach = np.concatenate(self.frames), [], 0.0
        for some in np.array_split(
            rows, min(len(rows), 1 + int(measures.sizes[rows].sum()) // _ENTRIES_AT_ONCE)
        ):
            chunk = measures.take(some)
            parts.append(np.zeros((len(directions), len(some), _BLOCKS)))
            block_means(project(self.geometry, chunk, directions, self.origin), parts[-1])
            reach = max(
                reach,
                abs(self.geometry.coordinates(chunk, chunk.bins) - self.origin).max(initial=0),
            )
        return np.concatenate(parts, axis=1), reach

    def __call__(self, X: Measures, queries: Ints) -> Floats:
        """Return a bound for each query and training row."""
        geometry, (own, reach) = self.geometry, self._signatures(X, queries)
        dim, width = geometry.points.shape[1], self.frames.shape[1]
        best = np.zeros((len(queries), self.train.shape[1]))
        for first in range(0, len(own), width):
            squares = np.zeros_like(best)
            for x, y in zip(
                own[first : first + width], self.train[first : first + width], strict=True
            ):
                squares += (
                    cdist(x, y, "sqeuclidean") / _BLOCKS
                    if geometry.power >= 2
                    else (cdist(x, y, "cityblock") / _BLOCKS) ** 2
                )
            np.maximum(best, squares, out=best)
        lengths = np.sqrt(best / (dim if geometry.ground.name == "chebyshev" else 1))
        return np.maximum(lengths - ROUNDING * dim * max(reach, self.reach), 0.0) ** geometry.power


class LineIndex(Index):
    """Bounds the cost on a line."""

    def __init__(self, metric: LineEMD, train: Prepared) -> None:
        super().__init__(metric, train)
        self.bound = ProjectionBound(metric.geometry, train.measures)

    def probe(self, X: Prepared, queries: Ints) -> Probe:
        return _LineProbe(self, X, queries)


class _LineProbe(Probe):
    index: LineIndex

    def first_bounds(self) -> Floats:
        return self.index.bound(self.X.measures, self.queries)
