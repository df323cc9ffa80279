"""Maps with a formula: between Gaussians, and between each feature's histograms."""

from dataclasses import dataclass

import numpy as np

from skot._adaptation.domains import Alignment, Domain
from skot._core.arrays import Floats
from skot._geometry.kernels import Workspace

_ROWS_PER_FEATURE = 4  # with fewer, a covariance is shrunk toward a multiple of the identity


@dataclass
class GaussianMap:
    """The affine Monge map, after an alignment.

    It is ``matrix`` on the span of ``basis``, and the identity across it.
    """

    alignment: Alignment
    basis: Floats
    matrix: Floats

    @classmethod
    def of_alignment(cls, alignment: Alignment, dim: int) -> GaussianMap:
        """Return the map that only aligns."""
        return cls(alignment, np.empty((dim, 0)), np.empty((0, 0)))

    @classmethod
    def fit(cls, source: Domain, target: Domain) -> GaussianMap:
        """Match the means and covariances."""
        alignment, dim = Alignment.between(source, target), source.points.shape[1]
        if not all(radii := (source.radius, target.radius)):
            return cls.of_alignment(alignment, dim)
        x, y = (
            (d.points - d.centre) / radius * np.sqrt(d.weights)[:, None]
            for d, radius in zip((source, target), radii, strict=True)
        )
        if dim > len(x) + len(y):
            basis = np.linalg.qr(np.vstack([x, y]).T)[0]
            x, y = x @ basis, y @ basis
        else:
            basis = np.eye(dim)
        # Both are shrunk alike, or equal covariances would not give the identity.
        shrinkage = max(1 - min(len(x), len(y)) / (_ROWS_PER_FEATURE * dim), 1e-7)
        identity = np.eye(basis.shape[1])
        covariances = ((1 - shrinkage) * dim * (z.T @ z) + shrinkage * identity for z in (x, y))
        own, other = (_root(covariance, shrinkage) for covariance in covariances)
        # Roots of a product of covariances would lose half the digits, and can turn negative.
        _, sizes, axes = np.linalg.svd(other @ own)
        half = np.linalg.solve(own, axes.T * np.sqrt(sizes))
        return cls(alignment, basis, half @ half.T)

    def _bend(self, X: Floats, matrix: Floats) -> Floats:
        offsets = (X - self.alignment.destination) @ self.basis
        return X + (offsets @ matrix - offsets) @ self.basis.T

    def forward(self, X: Floats, workspace: Workspace) -> Floats:
        """Move source rows."""
        return self._bend(self.alignment.forward(X), self.matrix)

    def backward(self, X: Floats, workspace: Workspace) -> Floats:
        """Move target rows back."""
        return self.alignment.backward(self._bend(X, np.asarray(np.linalg.inv(self.matrix), float)))


def _root(covariance: Floats, least: float) -> Floats:
    values, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(np.maximum(values, least))) @ axes.T


def _knots(own: Floats, a: Floats, other: Floats, b: Floats) -> Floats:
    """Return one feature's distinct values, and the mean of the quantiles that each takes."""
    (values, slots), order = np.unique(own, return_inverse=True), other.argsort()
    levels, other_levels = (
        np.concatenate([[0], w.cumsum()]) for w in (np.bincount(slots, a), b[order])
    )
    cuts = np.union1d(levels, other_levels)
    middles, masses = (cuts[1:] + cuts[:-1]) / 2, np.diff(cuts)
    i, j = (np.searchsorted(edges[1:-1], middles) for edges in (levels, other_levels))
    masses_by_value = np.bincount(i, masses, len(values))
    sums = np.bincount(i, masses * other[order][j], len(values))
    filled = masses_by_value > 0
    return np.array([values[filled], sums[filled] / masses_by_value[filled]])


def _interpolate(X: Floats, knots: list[Floats]) -> Floats:
    out = np.empty_like(X)
    for k, (values, images) in enumerate(knots):
        slope = np.ptp(images) / np.ptp(values) if len(values) > 1 else 1.0
        out[:, k] = np.interp(X[:, k], values, images) + slope * (
            X[:, k] - X[:, k].clip(values[0], values[-1])
        )
    return out


@dataclass
class QuantileMap:
    """Matches each feature's histogram. Beyond the fitted range it continues in a line."""

    there: list[Floats]
    back: list[Floats]

    @classmethod
    def fit(cls, source: Domain, target: Domain) -> QuantileMap:
        """Solve exact transport on each feature."""
        pairs = list(zip(source.points.T, target.points.T, strict=True))
        a = source.weights
        b = target.weights
        return cls([_knots(x, a, y, b) for x, y in pairs], [_knots(y, b, x, a) for x, y in pairs])

    def forward(self, X: Floats, workspace: Workspace) -> Floats:
        """Move source rows."""
        return _interpolate(X, self.there)

    def backward(self, X: Floats, workspace: Workspace) -> Floats:
        """Move target rows back."""
        return _interpolate(X, self.back)
