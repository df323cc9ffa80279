"""Rows seen along directions, where transport is a matter of sorting."""

import numpy as np

from skot._core.arrays import Floats
from skot._core.measures import Measures, row_reduce
from skot._geometry import PointGeometry
from skot._solvers.line import Quantiles, accumulate

_FLOATS_AT_ONCE = 2**16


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
    for _, entries in measures.by_size(_FLOATS_AT_ONCE // max(directions.shape)):
        points = geometry.coordinates(measures, measures.bins[entries]) - origin
        along, own = (directions @ points.mT).swapaxes(0, 1), measures.weights[entries]
        if (own == own[:, :1]).all():
            positions[:, entries], weights[:, entries] = np.sort(along), own
        else:
            order = along.argsort()
            positions[:, entries] = np.take_along_axis(along, order, axis=2)
            weights[:, entries] = np.take_along_axis(own[None], order, axis=2)
    return quantiles(measures, positions, weights)
