"""Tell when two domains differ by their class proportions and nothing else.

The energy distance decides. Its estimate is unbiased, so it is near zero between two
samples of one distribution in any number of dimensions.
"""

import numpy as np
from scipy.optimize import minimize

from skot._adaptation.domains import Domain
from skot._core.arrays import Floats
from skot._geometry.euclidean import euclidean_distances

_NOISE = 2.0  # two samples of one distribution seldom differ by more, in `Energy`'s unit
_LEAST_GAIN = 4  # new proportions must remove most of the difference


def _mean_distances(points: Floats, groups: Floats) -> Floats:
    """Return the mean distances between groups' distinct rows. Each column sums to 1."""
    pairs = 1 - groups.T @ groups
    return groups.T @ euclidean_distances(points, points, False) @ groups / np.maximum(pairs, 1e-12)


class Energy:
    """The energy distance from mixtures of the source's classes to the target.

    Its unit is the size of its own sampling noise in one dimension, which is the largest.
    """

    def __init__(self, source: Domain, target: Domain) -> None:
        members = source.class_members()
        self.own = _mean_distances(source.points, members)
        self.across = (
            members.T @ euclidean_distances(source.points, target.points, False) @ target.weights
        )
        self.other = _mean_distances(target.points, target.weights[:, None]).item()
        self.unit = self.other * (source.weights @ source.weights + target.weights @ target.weights)

    def __call__(self, proportions: Floats) -> float:
        between = 2 * proportions @ self.across - proportions @ self.own @ proportions
        return float((between - self.other) / self.unit)

    def is_noise(self, proportions: Floats) -> bool:
        """Whether the target could be a sample of this mixture."""
        return self(proportions) < _NOISE

    def explanation(self, own: Floats) -> Floats | None:
        """Return proportions that account for a real difference, if there are any."""
        if self.is_noise(own):
            return None
        sums_to_one = {"type": "eq", "fun": lambda p: p.sum() - 1}
        best = minimize(
            self, own, method="SLSQP", bounds=[(0, 1)] * len(own), constraints=sums_to_one
        ).x
        return best if self.is_noise(best) and self(best) < self(own) / _LEAST_GAIN else None
