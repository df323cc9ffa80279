"""Search bounds for Gromov-Wasserstein, from the points' distance profiles and the spectra."""

import numpy as np
from scipy.spatial.distance import cdist

from skot._bounds.base import Index, Probe
from skot._core.arrays import Floats, Ints
from skot._metrics import Metric, Prepared, Tally
from skot._metrics.gromov import Gromov, profile
from skot._solvers.gromov.problem import N_LEVELS
from skot._solvers.problem import ROUNDING


def _signatures(rows: Prepared, some: Ints) -> Floats:
    """Return vectors whose Euclidean distances are at most those between the samples' structures.

    A structure is its mean, its points' mean distances about that, and a centred rest. The
    objective is a sum over these three parts. For the last, no plan does better than to match the
    eigenvalues in order (Hadley, Rendl and Wolkowicz 1992).
    """
    shapes, out = rows.summary.shapes, np.zeros((len(some), 1 + 3 * N_LEVELS))
    for signature, k in zip(out, some, strict=True):
        if not (n := len(masses := shapes.masses[slice(*shapes.indptr[k : k + 2])])):
            continue
        matrix = shapes.distances[slice(*shapes.starts[k : k + 2])].reshape(n, n)
        mean, roots = masses @ (means := matrix @ masses), np.sqrt(masses)
        rest = (matrix - means - means[:, None] + mean) * roots * roots[:, None]
        values = np.sort(np.append(np.linalg.eigvalsh(rest), np.zeros(2 * N_LEVELS)))
        levels = profile(means[None] - mean, masses)[0] * np.sqrt(2 / N_LEVELS)
        signature[:] = np.hstack([mean, levels, values[:N_LEVELS], values[-N_LEVELS:]])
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
