"""Rows seen along directions, where transport is a matter of sorting."""

import numpy as np
from scipy.spatial.distance import cdist

from skot._arrays import Floats, Ints
from skot._geometry import PointGeometry
from skot._measures import Measures, row_reduce
from skot._solvers.bounds import ROUNDING
from skot._solvers.line import Quantiles, accumulate, block_means

_FRAMES, _MOST_DIRECTIONS, _BLOCKS = 4, 8, 16
_ENTRIES_AT_ONCE = 2**17


def quantiles(measures: Measures, positions: Floats, weights: Floats) -> Quantiles:
    """Describe rows whose entries are sorted in each slice (row) of ``positions``."""
    for slice_weights in weights:
        accumulate(measures.indptr, slice_weights)
    most, least = (
        row_reduce(f, measures.weights, measures.indptr) for f in (np.maximum, np.minimum)
    )
    return Quantiles(measures.indptr, positions, weights, most == least)


def project(
    geometry: PointGeometry, measures: Measures, directions: Floats, origin: Floats | float
) -> Quantiles:
    """Sort each row along each direction, on its own so that the batch changes no bit."""
    positions, weights = np.empty((2, len(directions), len(measures.bins)))
    for first, last in zip(measures.indptr, measures.indptr[1:], strict=False):
        along = directions @ (geometry.coordinates(measures, measures.bins[first:last]) - origin).T
        own = measures.weights[first:last]
        if (own == own[:1]).all():
            positions[:, first:last], weights[:, first:last] = np.sort(along), own
        else:
            order = along.argsort()
            positions[:, first:last] = np.take_along_axis(along, order, axis=1)
            weights[:, first:last] = own[order]
    return quantiles(measures, positions, weights)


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
            rows, min(len(rows), 1 + measures.sizes[rows].sum() // _ENTRIES_AT_ONCE)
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
