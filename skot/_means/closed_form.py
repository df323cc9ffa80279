"""Barycentres by formula: on a line's bins, and of Gaussians."""

import numpy as np

from skot._core.arrays import Ints
from skot._core.measures import Measures, one_cloud, pack_rows
from skot._means.base import Averager
from skot._solvers.barycentres.exact import on_a_line
from skot._solvers.barycentres.gaussian import masses_with_moments, mean_factor


class LineMean(Averager):
    """Sends each quantile to its cheapest bin."""

    def mean(self, members: Ints, start: Measures | None = None) -> Measures:
        (rows, weights), geometry = self.take(members), self.geometry
        bins = geometry.coordinates(rows, np.arange(geometry.n_bins, dtype=np.uint32))[:, 0]
        return pack_rows(on_a_line(self.metric.steps(rows), weights, bins, geometry.power)[None])


class GaussianMean(Averager):
    """Returns a sample that has the moments of the mean Gaussian."""

    def mean(self, members: Ints, start: Measures | None = None) -> Measures:
        (rows, weights), geometry = self.take(members), self.geometry
        moments = self.metric.prepare(rows).summary
        centre = moments.anchor[0] + weights @ (moments.anchor - moments.anchor[0] + moments.mean)
        factors = moments.padded_factors(np.arange(len(rows)), moments.rank.max())
        factor = mean_factor(factors, weights)
        if not geometry.shares_bins:
            points = centre + np.sqrt(len(factor)) * np.vstack([factor, -factor])
            return one_cloud(points * geometry.unit ** (1 / geometry.ground.degree))
        offsets = geometry.coordinates(rows, np.arange(geometry.n_bins, dtype=np.uint32)) - centre
        return pack_rows(masses_with_moments(offsets, factor.T @ factor)[None])
