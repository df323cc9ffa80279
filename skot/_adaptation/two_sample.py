"""Statistics that say whether two domains differ by more than sampling noise."""

import math

import numpy as np

from skot._adaptation.domains import Domain
from skot._core.arrays import Floats, Ints
from skot._geometry.euclidean import euclidean_distances

_STANDARD_ERRORS = 3.0
_NARROWER, _KEPT_SPREAD = 2.0, 0.75  # standard errors in one feature, and a ratio in another
_OUTSIDE_ROWS = 5.0  # about this many rows can leave a feature's range by chance
_OTHER_SHAPE = 0.6  # an `energy_misfit` that standardised samples of one shape seldom reach
_INDEPENDENT_FEATURES = 10  # features are correlated, so more than this add little certainty
_LEAST_KURTOSIS = 1.5  # a two-valued feature's spread is otherwise taken as free of noise


def sampling_noise(first: Domain, second: Domain) -> float:
    """Return the variance of the difference between two means of unit-variance values."""
    return float(first.weights @ first.weights + second.weights @ second.weights)


def energy_misfit(first: Domain, second: Domain) -> float:
    """Return the energy distance, scaled to average 1 between samples of one distribution."""

    def mean_distance(x: Domain, y: Domain) -> float:
        return float(x.weights @ euclidean_distances(x.points, y.points, False) @ y.weights)

    across = mean_distance(first, second)
    energy = 2 * across - mean_distance(first, first) - mean_distance(second, second)
    return max(energy, 0.0) / (across * sampling_noise(first, second)) if across else 0.0


def _is_significant(squares: Floats) -> bool:
    """Whether squared standard scores are too large together, or one of them is on its own."""
    if not squares.size:
        return False
    together = 1 + _STANDARD_ERRORS * math.sqrt(2 / min(len(squares), _INDEPENDENT_FEATURES))
    alone = (_STANDARD_ERRORS + math.sqrt(2 * math.log(len(squares)))) ** 2
    return bool(squares.mean() > together or squares.max() > alone)


def centres_differ(source: Domain, target: Domain) -> bool:
    """Whether the features' means differ."""
    gaps, spreads = target.centre - source.centre, np.maximum(source.spreads, target.spreads)
    varies = spreads > 0
    squares = np.square(gaps[varies] / spreads[varies]) / sampling_noise(source, target)
    return bool(gaps[~varies].any()) or _is_significant(squares)


def _spread_scores(source: Domain, target: Domain) -> tuple[Floats, Floats, Ints]:
    """Return the logarithms of the spreads' ratios, their standard scores, and which features."""
    own, other = source.spreads, target.spreads
    varies = np.flatnonzero((own > 0) & (other > 0))
    kurtosis = np.maximum(
        *(
            d.weights @ np.square(np.square((d.points - d.centre)[:, varies] / s[varies]))
            for d, s in ((source, own), (target, other))
        )
    )
    variances = (np.maximum(kurtosis, _LEAST_KURTOSIS) - 1) / 4 * sampling_noise(source, target)
    logs = np.log(other[varies]) - np.log(own[varies])
    return logs, logs / np.sqrt(variances), varies


def spreads_differ(source: Domain, target: Domain) -> bool:
    """Whether the features' standard deviations differ."""
    return _is_significant(_spread_scores(source, target)[1] ** 2)


def is_selection(source: Domain, target: Domain) -> bool:
    """Whether the target looks like the source's rows that passed some test.

    It then stays within the source's range, and is nowhere wider. Where it is narrowest, its
    histogram has another shape, which a change of unit or origin would not give it.
    """
    logs, scores, features = _spread_scores(source, target)
    if (
        not features.size
        or scores.max() > _STANDARD_ERRORS
        or scores.min() > -_NARROWER
        or logs.max() < math.log(_KEPT_SPREAD)
    ):
        return False
    outside = (target.points < source.points.min(axis=0)) | (
        target.points > source.points.max(axis=0)
    )
    if (target.weights @ outside).max() > _OUTSIDE_ROWS * sampling_noise(source, target):
        return False
    k = features[scores.argmin()]
    shapes = (
        Domain((d.points[:, [k]] - d.centre[k]) / d.spreads[k], d.weights).sample(1000)
        for d in (source, target)
    )
    return energy_misfit(*shapes) > _OTHER_SHAPE
