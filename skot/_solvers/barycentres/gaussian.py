"""The barycentre of Gaussians (Álvarez-Esteban, del Barrio, Cuesta-Albertos and Matrán 2016)."""

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import logsumexp, softmax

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


def masses_with_moments(points: Floats, covariance: Floats) -> Floats:
    """Return the most even masses on ``points`` that have mean 0 and this covariance.

    They are a Gaussian's density, corrected for the points' spacing and for their edges.
    """
    dim, (values, axes) = points.shape[1], np.linalg.eigh(covariance)
    variances = values.clip(0) + 1e-4 * (points.var(axis=0).mean() or 1.0)
    z, wanted = points @ axes / np.sqrt(variances), np.diag(values.clip(0) / variances)

    def logits(terms: Floats) -> Floats:
        return z @ terms[:dim] + np.einsum("id,id->i", z @ terms[dim:].reshape(dim, dim), z)

    def dual(terms: Floats) -> tuple[float, Floats]:
        logs = logits(terms)
        masses = softmax(logs)
        gradient = np.concatenate([masses @ z, ((z.T * masses) @ z - wanted).ravel()])
        return logsumexp(logs) - terms[dim:] @ wanted.ravel(), gradient

    start = np.concatenate([np.zeros(dim), -np.eye(dim).ravel() / 2])
    # Where no masses have these moments, the bounds stop at nearby ones.
    found = minimize(dual, start, jac=True, method="L-BFGS-B", bounds=Bounds(-100, 100), tol=1e-12)
    return softmax(logits(found.x))
