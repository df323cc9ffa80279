"""The barycentre of Gaussians (Álvarez-Esteban, del Barrio, Cuesta-Albertos and Matrán 2016)."""

import numpy as np

from skot._core.arrays import Floats

_MOST_STEPS, _SETTLED = 1000, 1e-12


def mean_factor(factors: Floats, weights: Floats) -> Floats:
    """Return ``F`` such that ``F' F`` is the barycentre of the covariances ``factors' factors``.

    The mean of the factors, each rotated to lie nearest the last mean, needs no inverse.
    """
    values, axes = np.linalg.eigh(np.einsum("k,kid,kie->de", weights, factors, factors))
    mean = (axes * np.sqrt(values.clip(0))).T
    for _ in range(_MOST_STEPS):
        left, _, right = np.linalg.svd(mean @ factors.mT, full_matrices=False)
        before, mean = mean, np.tensordot(weights, left @ right @ factors, 1)
        if abs(mean - before).max() <= _SETTLED * abs(mean).max():
            break
    return mean
