"""Estimate the target's class proportions, where the evidence for a change is strong.

Balanced transport fills the target with the source's proportions, so a wrong guess does
harm, and so does none when they have changed.
"""

from typing import NamedTuple

import numpy as np

from skot._adaptation.domains import Alignment, Domain
from skot._adaptation.label_shift import Energy
from skot._core.arrays import Floats
from skot._core.exponential import gibbs_kernel
from skot._geometry.euclidean import euclidean_distances
from skot._solvers.single import solve_exact

_SAMPLE, _LEAST_PER_CLASS, _MOST_CLASSES = 400, 10, 100
_LEAST_SHARE = 1e-3
_ALIGNMENTS, _EM_STEPS, _SETTLED = 12, 10, 2e-3  # the last is a change in the proportions
_LEAST_CHANGE = 0.04  # a smaller one is within the sample's noise
_MOSTLY_LABELLED = 0.9  # of the target: its labels then give the proportions
# New proportions must cut the misfit to these shares: along the axes that separate the
# classes, and along all. If the first falls below `_DECISIVE`, the second may rise a little.
_ALONG_CLASSES, _ALONG_ALL, _DECISIVE, _NO_WORSE = 0.5, 0.75, 0.1, 1.05
# An aligned source has more freedom than one that stays put, so it must fit this much better.
_ALIGNED_HANDICAP, _REWEIGHTED_HANDICAP = 2, 4
_NEAR_RATIOS, _NEAR_RADII = (1 / 8, 32), 10  # beyond these, the domains differ in unit or origin


def with_proportions(source: Domain, proportions: Floats) -> Domain:
    """Reweight the source's classes."""
    totals = np.bincount(source.labels, source.weights)
    return source._replace(
        weights=source.weights * proportions[source.labels] / totals[source.labels]
    )


def _aligned(source: Domain, target: Domain) -> Floats:
    return Alignment.between(source, target).forward(source.points)


def _misfit(
    source: Domain, target: Domain, basis: Floats | None = None, align: bool = True
) -> float:
    x, y = _aligned(source, target) if align else source.points, target.points
    if basis is not None:
        x, y = x @ basis, y @ basis
    return solve_exact(source.weights, target.weights, euclidean_distances(x, y, True)).value


class _Mixture:
    """The target as a mixture of the source's classes, seen along ``basis``.

    The target is centred and has radius 1.
    """

    def __init__(self, source: Domain, target: Domain) -> None:
        self.members = source.class_members()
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
        for turn in range(_ALIGNMENTS):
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
            for _ in range(_EM_STEPS):
                proportions = _floored(
                    proportions * (self.weights / (likelihood @ proportions) @ likelihood)
                )
            if abs(proportions - before).sum() < _SETTLED:
                break
        return proportions


def _samples(source: Domain, target: Domain, n_classes: int) -> tuple[Domain, Domain, bool]:
    """Take a few hundred rows of each, in the target's unit, evenly along one direction.

    Also say whether the source was near enough to stay where it is.
    """
    each = max(_LEAST_PER_CLASS, _SAMPLE // n_classes)

    def spaced(domain: Domain, rows: np.ndarray, count: int) -> np.ndarray:
        rows, count = rows[domain.take(rows).canonical_order()], min(count, len(rows))
        return rows[((np.arange(count) + 0.5) * len(rows) / count).astype(int)]

    own = [spaced(source, np.flatnonzero(source.labels == c), each) for c in range(n_classes)]
    small = (
        source.take(np.concatenate(own)),
        target.take(spaced(target, np.arange(len(target.points)), each * n_classes)),
    )
    x, y = small
    # A source that lies nowhere near the target says nothing by where it lies.
    near = (
        _NEAR_RATIOS[0] < x.radius / (y.radius or 1.0) < _NEAR_RATIOS[1]
        and abs(x.centre - y.centre).max() < _NEAR_RADII * x.radius
    )
    scaling = Alignment(y.centre, 1 / (y.radius or 1.0))
    points = scaling.forward(x.points if near else _aligned(x, y))
    return x._replace(points=points), y._replace(points=scaling.forward(y.points)), near


def _after_alignment(
    source: Domain, target: Domain, mixture: _Mixture, own: Floats
) -> Floats | None:
    """Return proportions under which the aligned source fits the target far better, if any."""
    starts = [(own, False), (own, True)]
    if len(own) <= 3:
        starts += [(0.3 * own + 0.7 * vertex, False) for vertex in np.eye(len(own))]
    guesses = [mixture.refine(*start) for start in starts]
    distinct = {
        tuple(guess.round(2)): guess for guess in guesses if abs(guess - own).sum() > _LEAST_CHANGE
    }
    if not distinct:
        return None
    misfits = {
        key: _misfit(with_proportions(source, guess), target, mixture.basis)
        for key, guess in distinct.items()
    }
    key, before = min(misfits, key=misfits.__getitem__), _misfit(source, target, mixture.basis)
    if misfits[key] >= _ALONG_CLASSES * before:
        return None
    # Dropping classes can fit any shift along a few directions, but seldom along all.
    allowed = _NO_WORSE if misfits[key] < _DECISIVE * before else _ALONG_ALL
    convincing = _misfit(with_proportions(source, distinct[key]), target) < allowed * _misfit(
        source, target
    )
    return distinct[key] if convincing else None


def _floored(proportions: Floats) -> Floats:
    """Keep a trace of every class, so that all source rows stay in the plan."""
    return (proportions + _LEAST_SHARE) / (proportions + _LEAST_SHARE).sum()


class Change(NamedTuple):
    """The target's class proportions, and all the movement needed, if no plan is."""

    proportions: Floats
    movement: Alignment | None = None


def changed_proportions(source: Domain, target: Domain) -> Change | None:
    """Return how the class proportions have changed, or None to keep the source's."""
    own, counts = (
        np.bincount(source.labels, source.weights).astype(float),
        np.bincount(source.labels),
    )
    if (
        target.labels is not None
        and target.weights[known := target.labels >= 0].sum() >= _MOSTLY_LABELLED
    ):
        return Change(
            _floored(
                np.bincount(target.labels[known], target.weights[known], len(own)).astype(float)
            )
        )
    if (
        not 1 < len(own) <= _MOST_CLASSES
        or counts.min() < _LEAST_PER_CLASS // 2
        or len(target.points) < _LEAST_PER_CLASS
    ):
        return None
    x, y, near = _samples(source, target, len(own))
    x = with_proportions(x, own)
    if not (x.radius and y.radius):
        return None
    mixture = _Mixture(x, y)
    enough = min(counts.min(), len(target.points) // len(own)) >= _LEAST_PER_CLASS
    found = _after_alignment(x, y, mixture, own) if enough else None
    if near and (unmoved := Energy(x, y).explanation(own)) is not None:
        # An offset along the line between two classes can pass for new proportions.
        rival = _misfit(x, y, mixture.basis) * _ALIGNED_HANDICAP
        if found is not None:
            rival = min(
                rival, _misfit(with_proportions(x, found), y, mixture.basis) * _REWEIGHTED_HANDICAP
            )
        if _misfit(with_proportions(x, _floored(unmoved)), y, mixture.basis, align=False) < rival:
            return Change(_floored(unmoved), Alignment())
    if found is None:
        return None
    aligned = x._replace(points=_aligned(with_proportions(x, found), y))
    if Energy(aligned, y).is_noise(found):
        return Change(found, Alignment.between(with_proportions(source, found), target))
    return Change(found)
