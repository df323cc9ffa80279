"""What a few of the target's labels say about a map."""

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import RidgeCV

from skot._adaptation.domains import SAMPLE_ROWS, Alignment, Domain
from skot._core.arrays import Flags, Floats

_PRIOR = np.array([0.05, 0.9, 0.05])  # of no move, the cautious one and the whole
_LEVEL_SPREAD = 0.5  # the usual error in the level, in the labels' standard deviations
_CLEAR = 2.0  # a squared standard score, below which an error in the level is left alone
_PENALTIES = np.logspace(-3, 4, 8)


def is_known(target: Domain) -> Flags:
    """Mark the rows that have a label."""
    return target.labels >= 0 if target.has_classes else ~np.isnan(target.labels).all(axis=1)


def _linear_rule(source: Domain, labels: Floats) -> tuple[Floats, Floats]:
    """Return a ridge regression's slopes for each output, and its held-out squared errors."""
    units = np.where(source.spreads > 0, source.spreads, np.inf)
    model = RidgeCV(_PENALTIES, alpha_per_target=True)
    model.fit((source.points - source.centre) / units, labels, source.weights * len(labels))
    return np.atleast_2d(model.coef_) / units, -np.atleast_1d(model.best_score_)


def settled_by_values(
    cautious: Alignment, whole: Alignment, source: Domain, target: Domain
) -> tuple[Alignment, bool]:
    """Weigh how far to move by a linear model's errors on the known rows, and correct its level.

    Also return whether the level was corrected.
    """
    outputs = np.flatnonzero(~np.isnan(target.labels).all(axis=0) & (np.ptp(source.labels, 0) > 0))
    if not outputs.size or len(source.points) < 3:
        return cautious, False
    source, target = source.sample(4 * SAMPLE_ROWS), target.take(is_known(target))
    centre, labels = source.centre, Domain(source.labels[:, outputs], source.weights)
    slopes, own_errors = _linear_rule(source, (labels.points - labels.centre) / labels.spreads)
    known = (target.labels[:, outputs] - labels.centre) / labels.spreads
    counts = np.sum(~np.isnan(known), axis=0)

    def errors(alignment: Alignment) -> tuple[Floats, Floats]:
        """Return their mean, and their variance, with the source's as two more rows."""
        left = known - (alignment.backward(target.points) - centre) @ slopes.T
        squares = counts * np.nanvar(left, axis=0) + 2 * own_errors
        return np.nanmean(left, axis=0), squares / (counts + 1) + 1e-12

    def log_odds(level: Floats, variance: Floats) -> float:
        spread = variance / counts + _LEVEL_SPREAD**2  # of a Student's t with 3 degrees of freedom
        fit = (counts + 1) * np.log(variance) + np.log(spread) + 4 * np.log1p(level**2 / spread / 3)
        return -float(fit.sum()) / 2

    moves = Alignment(centre, 1.0, centre), cautious, whole
    shares = softmax([log_odds(*errors(move)) for move in moves] + np.log(_PRIOR))
    ratio = shares @ [np.broadcast_to(move.ratio, centre.shape) for move in moves]
    end = centre + shares @ [move.forward(centre) - centre for move in moves]
    level, variance = errors(Alignment(centre, ratio, end))
    level = level * np.maximum(0, 1 - _CLEAR * variance / counts / np.maximum(level**2, 1e-300))
    # The shortest move in the features' own spreads that raises each prediction by its level.
    steps = np.linalg.lstsq(slopes * source.spreads, level)[0] * source.spreads
    return Alignment(centre, ratio, end - steps * ratio), bool(level.any())


def right_classes(moved: Domain, known: Domain) -> Flags:
    """Mark the known rows that a linear model of the moved source gets right."""
    moved = moved.sample(4 * SAMPLE_ROWS)
    members = (moved.labels[:, None] == np.arange(moved.labels.max() + 1)) * 1.0
    slopes = _linear_rule(moved, members)[0]
    scores = (known.points - moved.centre) @ slopes.T + moved.weights @ members
    return scores.argmax(axis=1) == known.labels


def is_clearly_better(new: Flags, old: Flags) -> bool:
    """Whether more rows are right, by two standard errors (McNemar 1947)."""
    gained, lost = np.count_nonzero(new & ~old), np.count_nonzero(old & ~new)
    return bool(gained - lost > 2 * np.sqrt(gained + lost))
