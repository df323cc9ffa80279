"""Rows seen along directions, where transport is a matter of sorting."""

import numpy as np

from skot._core.arrays import Floats
from skot._core.measures import Measures, row_reduce
from skot._geometry import PointGeometry
from skot._solvers.line import Quantiles, accumulate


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
