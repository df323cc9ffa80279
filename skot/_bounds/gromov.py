"""Search bounds for Gromov-Wasserstein, from the points' distance profiles."""

import numpy as np
from scipy.spatial.distance import cdist

from skot._bounds.base import Index, Probe
from skot._core.arrays import Floats, Ints
from skot._metrics import Metric, Prepared, Tally
from skot._metrics.gromov import Gromov, profile
from skot._solvers.gromov.problem import N_LEVELS
from skot._solvers.problem import ROUNDING


def _signatures(rows: Prepared, some: Ints) -> Floats:
    """Return the profile, over a sample's points, of each level of their own profiles.

    Transport between two samples' profiles costs no less than it does level by level.
    """
    shapes, out = rows.summary.shapes, np.zeros((len(some), N_LEVELS**2))
    for signature, k in zip(out, some, strict=True):
        if len(masses := shapes.masses[(own := slice(*shapes.indptr[k : k + 2]))]):
            signature[:] = profile(shapes.profiles[own].T, masses).ravel() / N_LEVELS
    return out


class GromovIndex(Index):
    """Orders rows by their signatures. A solve stops at its first step, if that rules it out."""

    def __init__(self, metric: Metric, train: Prepared) -> None:
        super().__init__(metric, train)
        self.unit = train.summary.shapes.largest.max() or 1.0
        self.signatures = _signatures(train, np.arange(len(train))) / self.unit

    def probe(self, X: Prepared, queries: Ints) -> Probe:
        return _GromovProbe(self, X, queries)


class _GromovProbe(Probe):
    index: GromovIndex
    metric: Gromov

    def first_bounds(self) -> Floats:
        gaps = cdist(_signatures(self.X, self.queries) / self.index.unit, self.index.signatures)
        factor = self.index.unit * np.sqrt(1 - self.metric.options.feature_weight)
        return ((gaps * (1 - ROUNDING) - ROUNDING).clip(0) * factor) ** self.metric.geometry.p

    def solve(self, q: Ints, rows: Ints, limits: Floats) -> tuple[Floats, Tally]:
        results = self.metric.costs(self.X, self.train, self.queries[q], rows, limits[q])
        return results.values, Tally.of(results)
