"""In regression, keep only the part of a move that another population cannot explain.

Heavier people have wider girths, and moving girths alone would break that rule. Another population
shifts the mean along the directions in which rows already vary, and changes the correlations. Drift
shifts and stretches each feature on its own.
"""

import numpy as np
from scipy import linalg
from scipy.special import softmax

from skot._adaptation.domains import Alignment, Domain
from skot._adaptation.two_sample import sampling_noise
from skot._core.arrays import Floats

_MOST_ROWS, _MOST_AXES = 4000, 64
_TOO_FAR = 2.0  # standard deviations along a typical axis; no population is as far from another
_EXPLAINED = 0.25  # stretches are drift if they leave less than this of the covariances' gap
_SIZES = np.logspace(-5, 2, 30)  # of either kind of shift, all equally likely


def pooled_units(source: Domain, target: Domain) -> Floats:
    """Return each feature's spread within a domain, or 1 if it has none."""
    units = np.hypot(source.spreads, target.spreads) / np.sqrt(2)
    return np.where(units > 0, units, 1.0)


class _Axes:
    """The principal axes of both domains, each about its own centre."""

    def __init__(self, source: Domain, target: Domain) -> None:
        self.units = pooled_units(source, target)
        samples = (domain.sample(_MOST_ROWS) for domain in (source, target))
        self._parts = [
            (d.points - d.centre) / self.units * d.weights[:, None] ** 0.5 for d in samples
        ]
        _, sizes, axes = linalg.svd(np.vstack(self._parts), full_matrices=False)
        self.variances, self.axes = sizes[sizes > 1e-4] ** 2 / 2, axes[sizes > 1e-4]

    def along(self, move: Floats) -> Floats:
        return self.axes @ (move / self.units)

    def covariance_gap(self) -> float:
        """Return the squared distance between the domains' covariances, in logarithms."""
        parts = (part @ self.axes[:_MOST_AXES].T for part in self._parts)
        first, second = (z.T @ z + 0.01 * np.eye(z.shape[1]) for z in parts)
        return float(np.square(np.log(linalg.eigvalsh(first, second))).sum())


def _share_of_drift(shift: Floats, variances: Floats, noise: float) -> Floats:
    """Return each axis's expected share of drift, if the shift is the sum of both kinds."""
    selection, drift = (grid.reshape(-1, 1) for grid in np.meshgrid(_SIZES, _SIZES))
    total = (selection + noise) * variances + drift
    # Where the data cannot tell, as with one feature, the prior leans toward a population.
    prior = np.log(selection / (selection + drift))[:, 0]
    return softmax((prior - (shift**2 / total + np.log(total)).sum(axis=1)) / 2) @ (drift / total)


def without_population_shift(whole: Alignment, source: Domain, target: Domain) -> Alignment:
    """Return the part of an alignment that looks like drift."""
    axes, centre = _Axes(source, target), source.centre
    if not axes.variances.size:
        return whole
    ratio, stretched = whole.ratio, _Axes(source.aligned(whole), target)
    if stretched.variances.size and stretched.covariance_gap() < _EXPLAINED * axes.covariance_gap():
        axes = stretched
    else:
        ratio = 1.0
    shift, move = axes.along(target.centre - centre), whole.forward(centre) - centre
    if np.mean(shift**2 / axes.variances) > _TOO_FAR**2:
        return whole
    left = 1 - _share_of_drift(shift, axes.variances, sampling_noise(source, target))
    return Alignment(
        centre, ratio, centre + move - (left * axes.along(move)) @ axes.axes * axes.units
    )
