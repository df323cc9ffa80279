"""Estimate the target's class proportions: those that explain it with the least change.

Any proportions can be made to fit, by then moving each feature's centre and spread. A few
candidates are therefore scored by what they leave unexplained, plus how much they must change.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.optimize import nnls
from scipy.special import rel_entr, softmax

from skot._adaptation.domains import SAMPLE_ROWS, Alignment, Domain, has_few_features
from skot._adaptation.two_sample import energy_misfit, sampling_noise
from skot._core.arrays import Floats

_MOST_ROWS = 4 * SAMPLE_ROWS
_LEAST_ROWS, _LEAST_PER_CLASS, _MOST_CLASSES = 10, 3, 100
_TRACE = 0.004  # is spread over all classes, so that every source row keeps some weight
_EM_STEPS = 60
_FAR = 1e4  # of the source's standard deviations
_RIDGE = 1e-3  # of a feature's variance
_SPREAD_FLOOR = 0.1  # keeps a feature that is nearly constant from deciding the change of spread


class _Term(NamedTuple):
    """Adds ``weight * log(floor + x)`` to a score, so that only ratios count, above the noise."""

    weight: float
    floor: float

    def __call__(self, x: Floats) -> Floats:
        return self.weight * np.log(self.floor + x)


# These weights were fitted to real and simulated shifts. See the benchmarks.
_MISFIT, _SHIFT, _STRETCH = _Term(1.0, 0.12), _Term(0.65, 0.05), _Term(1.0, 0.05)
_NOISE = 0.35  # smaller misfits differ by chance
_EXPLAINED, _PER_UNEXPLAINED = 2.0, 2.6
# The stronger the drift, the less the target's place says about its proportions.
_PER_STRETCH = 5.5
# Proportions that move none of the features which tell the classes apart can do little harm.
_UNMOVED_BONUS = 0.85
_FAR_BETTER = 4.0


def with_trace(proportions: Floats) -> Floats:
    """Scale proportions to sum 1, with a trace of every class."""
    return (proportions / proportions.sum() + _TRACE / len(proportions)) / (1 + _TRACE)


def _solve(residuals: Floats, diagonal: Floats, rows: Floats) -> Floats:
    """Return ``rows @ inv(residuals' residuals + diag(diagonal))``, through the smaller side."""
    roots = np.sqrt(diagonal)
    r, b = residuals / roots, (rows / roots).T
    if len(r) >= r.shape[1]:
        return linalg.solve(r.T @ r + np.eye(r.shape[1]), b, assume_a="pos").T / roots
    return (b - r.T @ linalg.solve(r @ r.T + np.eye(len(r)), r @ b, assume_a="pos")).T / roots


def _within_range(target: Domain) -> Domain:
    """Keep a target in a wholly different unit far away, but safe to square."""
    spreads = np.minimum(target.spreads, _FAR) / np.maximum(target.spreads, 1e-300)
    return target.aligned(Alignment(target.centre, spreads, target.centre.clip(-_FAR, _FAR)))


class _Mixture:
    """The source's classes and the target, in units of the source's features."""

    def __init__(self, source: Domain, target: Domain) -> None:
        varies = source.spreads > 0
        centre, unit = source.centre[varies], source.spreads[varies]
        source, target = (
            d._replace(points=(d.points[:, varies] - centre) / unit) for d in (source, target)
        )
        target = _within_range(target)
        members = source.class_members()
        self.means, self.spreads = members.T @ source.points, target.spreads
        within = source.points - self.means[source.labels]
        self.variances, (n, dim) = members.T @ np.square(within), within.shape
        shrinkage = dim / (dim + n)
        level = shrinkage * (source.weights @ np.square(within)).mean() + _RIDGE
        residuals = within * np.sqrt((1 - shrinkage) * source.weights)[:, None]

        # A feature that is wider in the target is trusted less about where the target lies.
        gaps, widening = self.means - target.centre, np.maximum(self.spreads - 1, 0) ** 2
        self.gaps, self.noise = gaps, sampling_noise(source, target)
        self.shifts = _solve(residuals, level + widening, gaps) @ gaps.T

        # Along the discriminant axes, other features cannot hide the classes' shares.
        normals = _solve(residuals, np.full(dim, level + min(1, dim / n)), self.means)
        axes = linalg.svd(normals, full_matrices=False)[2][: len(normals) - 1].T
        along = within @ axes
        root = linalg.cholesky((along.T * source.weights) @ along + 1e-6 * np.eye(axes.shape[1]))
        self.axes = axes @ linalg.inv(root)
        self.whole, self.source = source, source._replace(points=source.points @ self.axes)
        standard = (target.points - target.centre) / np.where(self.spreads > 0, self.spreads, 1)
        self.target = Domain(standard, target.weights).sample(SAMPLE_ROWS)

    def _mixed_spreads(self, proportions: Floats) -> Floats:
        return np.sqrt(
            proportions @ (self.variances + (self.means - proportions @ self.means) ** 2)
        )

    def _aligned_target(self, proportions: Floats) -> Floats:
        """Give the target this mixture's centres and spreads, and return it along the axes."""
        stretched = self.axes * self._mixed_spreads(proportions)[:, None]
        return self.target.points @ stretched + proportions @ self.means @ self.axes

    def least_shift(self) -> Floats:
        """Return the proportions whose mean lies nearest the target's."""
        values, vectors = linalg.eigh(self.shifts / (self.shifts.max() or 1.0))
        system = np.vstack([(vectors * np.sqrt(values.clip(0))).T, np.ones(len(values))])
        return with_trace(nnls(system, np.eye(len(system))[-1], maxiter=100 * len(values))[0])

    def refine(self, proportions: Floats) -> Floats:
        """Alternate between aligning the target and a step of EM on Gaussian classes."""
        means = self.means @ self.axes
        for _ in range(_EM_STEPS):
            logits = self._aligned_target(proportions) @ means.T - np.square(means).sum(axis=1) / 2
            proportions = with_trace(
                self.target.weights @ softmax(logits + np.log(proportions), axis=1)
            )
        return proportions

    def misfit(self, proportions: Floats) -> float:
        """Return how unlike the mixture the aligned target's shape is."""
        mixed = self.source.with_proportions(proportions).sample(SAMPLE_ROWS)
        target = self.target._replace(points=self._aligned_target(proportions))
        # A fitted axis overstates the source's own spread along it, so sizes are not compared.
        return energy_misfit(mixed, target.aligned(Alignment.between(target, mixed)))

    def whole_misfit(self, proportions: Floats) -> float:
        """Likewise along all features, where the classes' shares are harder to see."""
        target = self.target.sample(SAMPLE_ROWS // 2)
        aligned = target.points * self._mixed_spreads(proportions) + proportions @ self.means
        mixed = self.whole.with_proportions(proportions).sample(SAMPLE_ROWS // 2)
        return energy_misfit(mixed, target._replace(points=aligned))

    def shift(self, proportions: Floats) -> float:
        """Return the squared Mahalanobis distance that the centre must move."""
        return max(0.0, float(proportions @ self.shifts @ proportions))

    def leaves_classes_in_place(self, proportions: Floats) -> bool:
        """Whether the features that tell the classes apart need no shift, within the noise."""
        signal = np.maximum(self.means.var(axis=0) - 4 * self.noise, 0)
        return bool(signal @ (proportions @ self.gaps) ** 2 < 4 * self.noise * signal.sum())

    def stretches(self, proportions: Floats) -> Floats:
        """Return the squared logarithm of the factor that each feature's spread needs."""
        factors = (self.spreads + _SPREAD_FLOOR) / (
            self._mixed_spreads(proportions) + _SPREAD_FLOOR
        )
        return np.log(factors) ** 2


def changed_proportions(source: Domain, target: Domain, margin: float = 0.0) -> Floats | None:
    """Return new proportions, if they score better than the source's by ``margin``.

    The source's labels are codes from 0, each of which occurs.
    """
    own = np.bincount(source.labels, source.weights).astype(float)
    enough = len(target.points) >= _LEAST_ROWS and len(source.points) >= max(
        _LEAST_ROWS, _LEAST_PER_CLASS * len(own)
    )
    if not (enough and 1 < len(own) <= _MOST_CLASSES and source.radius and target.radius):
        return None
    if len(source.points) > _MOST_ROWS:
        each = (np.flatnonzero(source.labels == code) for code in range(len(own)))
        parts = [source.take(rows).sample(_MOST_ROWS // len(own)) for rows in each]
        source = Domain(*map(np.concatenate, zip(*parts, strict=True))).with_proportions(own)
    mixture = _Mixture(source, target)
    nearest = mixture.least_shift()
    candidates = [own, nearest, mixture.refine(own), mixture.refine(nearest)]
    misfits = np.array([mixture.misfit(p) for p in candidates])
    shifts = np.array([mixture.shift(p) for p in candidates])
    stretches = np.array([mixture.stretches(p) for p in candidates])
    changes = rel_entr(candidates, own).sum(axis=1)
    scores = (
        _MISFIT(np.maximum(misfits, _NOISE)) + _SHIFT(shifts) + _STRETCH(stretches.mean(axis=1))
    )
    scores += _PER_STRETCH * np.median(stretches, axis=1).min() * changes
    scores -= _UNMOVED_BONUS * np.array([mixture.leaves_classes_in_place(p) for p in candidates])
    # If even the best leaves the whole shape unexplained, the evidence is worth less.
    unexplained = mixture.whole_misfit(candidates[scores.argmin()]) / _EXPLAINED
    # With few features a rotation can pass for new proportions, and a plan can undo it.
    may_be_turned = has_few_features(source.points) and unexplained > 1
    if may_be_turned and mixture.whole_misfit(own) < _FAR_BETTER * _EXPLAINED * unexplained:
        return None
    scores += _PER_UNEXPLAINED * np.log(max(unexplained, 1.0)) * changes
    return candidates[scores.argmin()] if scores.min() < scores[0] - margin else None


def is_artefact(found: Floats, source: Domain, target: Domain) -> bool:
    """Whether the same drift between two halves of a thin source would pass for as large a change.

    With more features than rows, classes look further apart than they are, and any new rows then
    look like a single class.
    """
    if len(source.points) > source.points.shape[1] or np.bincount(source.labels).min() < 2:
        return False
    own = np.bincount(source.labels, source.weights).astype(float)
    order = np.argsort(source.labels, kind="stable")
    first, second = (source.take(order[k::2]).with_proportions(own) for k in (0, 1))
    drift = Alignment(source.with_proportions(found).centre, 1.0, target.centre)
    false = changed_proportions(first, second.aligned(drift))
    return false is not None and abs(false - own).sum() > abs(found - own).sum() / 2
