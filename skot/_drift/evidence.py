"""From the distances of all splits to p-values, and to the rows that a change lies in."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from skot._core.arrays import Flags, Floats
from skot._drift.views import N_BINS, Kind, View, Views, binned

_TIE = 1e-4  # standard scores this close are equal but for rounding
_MOST_VIEWS, _ROUNDS, _SMOOTHING = 8, 3, 2.0  # for the rows' scores; the last is in bins


def _standardised(values: Floats) -> Floats:
    """Treat all splits alike, the true one too, which keeps the test valid."""
    spreads = values.std(axis=-1, keepdims=True)
    varies = spreads > 1e-5 * (1 + abs(values).max(axis=-1, keepdims=True))
    return (values - values.mean(axis=-1, keepdims=True)) / np.where(varies, spreads, np.inf)


def _share_at_least(splits: Floats, observed: Floats) -> Floats:
    return (len(splits) - np.sort(splits).searchsorted(observed - _TIE)) / len(splits)


class Evidence(NamedTuple):
    """Standard scores, by view and split, and by feature and split."""

    views: Views
    by_view: Floats
    own: Floats
    residual: Floats
    pairs: Floats

    @classmethod
    def of(cls, views: Views, distances: Floats, gaps: Floats, n_features: int) -> Evidence:
        """Give each feature the best of its views."""
        by_view = _standardised(distances)
        by_feature = np.full((3, n_features, gaps.shape[1]), -np.inf)
        for view, scores in zip(views.binned, by_view, strict=True):
            if view.feature >= 0:
                best = by_feature[view.kind, view.feature]
                np.maximum(best, scores, out=best)
        paired = np.unique(views.owners[views.pairs])
        by_feature[2, paired] = _standardised(gaps[paired])
        return cls(views, by_view, *by_feature)

    def pvalue(self) -> float:
        """Test by whichever kind of view stands out most."""
        kinds = np.array([view.kind for view in self.views.binned])
        parts = [x.max(axis=0) for x in (self.own, self.residual, self.pairs) if x.max() > -np.inf]
        parts += [
            self.by_view[kinds == k].mean(axis=0) for k in np.unique(kinds[kinds > Kind.RESIDUAL])
        ]
        best = _standardised(np.array(parts)).max(axis=0)
        return float(_share_at_least(best, best[0]))

    def feature_pvalues(self) -> tuple[Floats, Floats, Floats]:
        """Return those for a feature's own change and for any, and a score that ranks them.

        Each is compared with the largest over all features (Westfall and Young 1993).
        """
        kinds = np.array([self.own, self.residual, self.pairs])
        scores = kinds.max(axis=0)
        own, either = (_share_at_least(scores.max(axis=0), x[:, 0]) for x in (self.own, scores))
        return own, either, (kinds[..., 0].clip(0) ** 2).sum(axis=0)

    def row_scores(self, is_second: Flags) -> Floats:
        """Return the chance that each row is from the second sample, were both of one size.

        That is an additive logistic model on the views that changed most.
        """
        views, scores = list(self.views.binned), self.by_view[:, 0]
        if self.views.pairs.size:
            ends = self.pairs[self.views.owners[self.views.pairs], 0].min(axis=0)
            first, second = self.views.scores[self.views.pairs[:, ends.argmax()]]
            views.append(View(Kind.RESIDUAL, -1, binned(first * second)))
            scores = np.append(scores, ends.max())
        chosen = [k for k in np.argsort(-scores)[:_MOST_VIEWS] if scores[k] >= scores.max() / 2]
        weights = np.where(is_second, 0.5 / is_second.mean(), 0.5 / (1 - is_second.mean()))
        logits = np.zeros(len(weights))
        for view in [views[k] for k in chosen] * _ROUNDS:
            chances = expit(logits)
            terms = is_second - chances, chances * (1 - chances)
            sums = np.array([np.bincount(view.bins, weights * x, N_BINS) for x in terms])
            slope, bend = gaussian_filter1d(sums, _SMOOTHING) if view.is_ordered else sums
            logits += (slope / (bend + weights.max())).clip(-2, 2)[view.bins] / 2
        return expit(logits)
