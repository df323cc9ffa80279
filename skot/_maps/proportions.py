"""Estimate the target's class proportions, where the evidence for a change is strong.

Balanced transport fills the target with the source's proportions, so a wrong guess does
harm, and so does none when they have changed.
"""

import numpy as np

from skot._arrays import Floats
from skot._geometry.euclidean import euclidean_distances
from skot._maps.domains import Alignment, Domain
from skot._solvers.single import solve_exact
from skot._solvers.sinkhorn import gibbs_kernel

_SAMPLE, _LEAST_PER_CLASS, _MOST_CLASSES = 400, 10, 100
_LEAST_SHARE = 1e-3


def with_proportions(source: Domain, proportions: Floats) -> Domain:
    """Reweight the source's classes."""
    totals = np.bincount(source.labels, source.weights)
    return source._replace(
        weights=source.weights * proportions[source.labels] / totals[source.labels]
    )


def _aligned(source: Domain, target: Domain) -> Floats:
    return Alignment.between(source, target).forward(source.points)


def _misfit(source: Domain, target: Domain, basis: Floats | None = None) -> float:
    x, y = _aligned(source, target), target.points
    if basis is not None:
        x, y = x @ basis, y @ basis
    return solve_exact(source.weights, target.weights, euclidean_distances(x, y, True)).value


class _Mixture:
    """The target as a mixture of the source's classes, seen along ``basis``.

    The target is centred and has radius 1.
    """

    def __init__(self, source: Domain, target: Domain) -> None:
        self.members = source.class_weights() / source.class_weights().sum(axis=0)
        self.means = self.members.T @ source.points
        within = source.points - self.means[source.labels]
        self.variances = np.square(within).sum(axis=1) @ self.members
        (n_classes, dim), self.weights = self.means.shape, target.weights
        # Features that do not tell the classes apart would only add noise.
        self.basis: Floats = np.eye(min(dim, 3))
        if dim > 3:
            axes = np.linalg.svd(self.means - self.means.mean(axis=0), full_matrices=False)[2]
            self.basis = axes[: n_classes - 1].T
        self.x, self.y = source.points @ self.basis, target.points @ self.basis
        variance = max((within @ self.basis).var(axis=0).mean(), 1e-6 * source.radius**2)
        self.bandwidth = variance * (len(within) / n_classes) ** (-2 / (self.basis.shape[1] + 4))

    def refine(self, proportions: Floats, in_place: bool) -> Floats:
        """Alternate between aligning the domains and fitting the proportions by EM."""
        for turn in range(12):
            centre = proportions @ self.means
            radius = np.sqrt(
                proportions @ (self.variances + np.square(self.means - centre).sum(axis=1))
            )
            alignment = (
                Alignment()
                if in_place and turn == 0
                else Alignment(centre @ self.basis, 1 / radius)
            )
            squares = euclidean_distances(self.y, alignment.forward(self.x), True)
            squares -= squares.min(axis=1, keepdims=True)
            likelihood = gibbs_kernel(squares, self.bandwidth * alignment.ratio**2) @ self.members
            before = proportions
            for _ in range(10):
                proportions = proportions * (self.weights / (likelihood @ proportions) @ likelihood)
                proportions = (proportions + _LEAST_SHARE) / (1 + _LEAST_SHARE * len(proportions))
            if abs(proportions - before).sum() < 2e-3:
                break
        return proportions


def _samples(source: Domain, target: Domain, n_classes: int) -> tuple[Domain, Domain]:
    """Take a few hundred rows of each, in the target's unit, evenly along one direction."""
    direction = np.cos(np.arange(source.points.shape[1]))
    each = max(_LEAST_PER_CLASS, _SAMPLE // n_classes)

    def spaced(domain: Domain, rows: np.ndarray, count: int) -> np.ndarray:
        rows, count = rows[(domain.points[rows] @ direction).argsort()], min(count, len(rows))
        return rows[((np.arange(count) + 0.5) * len(rows) / count).astype(int)]

    own = [spaced(source, np.flatnonzero(source.labels == c), each) for c in range(n_classes)]
    small = (
        source.take(np.concatenate(own)),
        target.take(spaced(target, np.arange(len(target.points)), each * n_classes)),
    )
    x, y = small
    # A source that lies nowhere near the target says nothing by where it lies.
    if (
        not 1 / 4 < x.radius / (y.radius or 1.0) < 4
        or abs(x.centre - y.centre).max() > 10 * y.radius
    ):
        x = x._replace(points=_aligned(x, y))
    scaling = Alignment(y.centre, 1 / (y.radius or 1.0))
    return x._replace(points=scaling.forward(x.points)), y._replace(
        points=scaling.forward(y.points)
    )


def changed_proportions(source: Domain, target: Domain) -> Floats | None:
    """Return the target's class proportions, or None to keep the source's."""
    own = source.class_weights().sum(axis=0) if source.labels.max() < _MOST_CLASSES else np.ones(1)
    n_classes, least_rows = (
        len(own),
        min(np.bincount(source.labels).min(), len(target.points) // len(own)),
    )
    if n_classes == 1 or least_rows < _LEAST_PER_CLASS:
        return None
    source, target = _samples(source, target, n_classes)
    source = with_proportions(source, own)
    if not (source.radius and target.radius):
        return None
    mixture = _Mixture(source, target)
    basis = mixture.basis
    starts = [(own, False), (own, True)]
    if n_classes <= 3:
        starts += [(0.3 * own + 0.7 * vertex, False) for vertex in np.eye(n_classes)]
    guesses = [mixture.refine(*start) for start in starts]
    distinct = {tuple(guess.round(2)): guess for guess in guesses if abs(guess - own).sum() > 0.04}
    if not distinct:
        return None
    misfits = {
        key: _misfit(with_proportions(source, guess), target, basis)
        for key, guess in distinct.items()
    }
    key = min(misfits, key=misfits.__getitem__)
    before = _misfit(source, target, basis)
    if misfits[key] >= 0.5 * before:
        return None
    # Dropping classes can fit any shift along a few directions, but seldom along all.
    allowed = 1.05 if misfits[key] < 0.1 * before else 0.75
    convincing = _misfit(with_proportions(source, distinct[key]), target) < allowed * _misfit(
        source, target
    )
    return distinct[key] if convincing else None
