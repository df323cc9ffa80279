"""Tell when a batch plainly does not come from the fitted target."""

import numpy as np

from skot._adaptation.domains import Domain
from skot._core.arrays import Floats
from skot._geometry.euclidean import euclidean_distances

_BATCH_ROWS, _TARGET_ROWS, _SPACING_ROWS = 64, 2000, 128  # samples that keep the test quick
_LEAST_ROWS_FOR_SIZE = 10  # fewer say too little about their radius
_NEAR = 0.5  # of the target's radius; a batch this near to its rows is never reported


def _some(rows: Floats, most: int) -> Floats:
    return (
        rows
        if len(rows) <= most
        else rows[np.random.default_rng(0).choice(len(rows), most, replace=False)]
    )


def _radius(rows: Floats) -> float:
    return Domain(rows, np.full(len(rows), 1 / len(rows))).radius


def is_unlike_target(batch: Floats, target: Floats, source_radius: float) -> bool:
    """Whether most rows lie far from all target rows, or have the source's very different size."""
    batch, target = _some(batch, _BATCH_ROWS), _some(target, _TARGET_ROWS)
    radius = _radius(target)
    if radius == 0 or len(target) < 3:
        return False
    size = _radius(batch)
    if len(batch) >= _LEAST_ROWS_FOR_SIZE and source_radius / 2 < size < min(
        2 * source_radius, radius / 4
    ):
        return True
    batch, target = batch / radius, target / radius
    nearest = np.median(euclidean_distances(batch, target, False).min(axis=1))
    if nearest <= _NEAR:
        return False
    own = np.partition(euclidean_distances(_some(target, _SPACING_ROWS), target, False), 1)[:, 1]
    return bool(nearest > 2 * np.quantile(own, 0.99))
