"""Classification and regression by the nearest rows under optimal transport."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skot._base.estimator import declared, fitting
from skot._base.neighbors import NeighborsBase
from skot._core.arrays import Flags, Floats, Ints
from skot._inputs.checks import check_choice
from skot._inputs.declared import parameter


def _check_weights(weights: Any, name: str) -> None:
    if not (weights is None or callable(weights)):
        check_choice(weights, name, ("uniform", "distance"))


@declared
class _VotingNeighbors(NeighborsBase):
    """Predicts from a weighted vote of the neighbours."""

    _: KW_ONLY
    weights: str | Callable[[Floats], Floats] | None = parameter("uniform", _check_weights)

    def _fit_voters(self, X: Any, y: Any) -> None:
        self._fit_search(X)
        if len(y) != self.n_samples_fit_:
            raise ValueError(
                f"Found inconsistent numbers of samples: X has {self.n_samples_fit_}, and y has "
                f"{len(y)}."
            )

    def _check_targets(self, y: Any, dtype: Any) -> Any:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return check_array(y, ensure_2d=False, dtype=dtype, copy=True, input_name="y")

    def _votes(self, X: Any) -> tuple[Ints, Floats, Flags]:
        """Return the neighbours, their weights, and which queries say nothing."""
        _check_weights(self.weights, "weights")
        distances, indices, empty = self._nearest(X)
        # Rows with nothing in reach all tie, and only their order made these few the neighbours.
        is_precomputed = self.effective_metric_ == "precomputed"
        is_near = distances < (np.inf if is_precomputed else self._fitted.space.metric.farthest)
        empty = empty | ~is_near[:, 0]
        weights = np.ones_like(distances)
        if callable(self.weights):
            with np.errstate(divide="ignore"):
                weights = np.array(self.weights(distances), np.float64)
            if weights.shape == distances.shape:
                weights[~is_near], weights[empty] = 0.0, 1.0
                decided = np.isposinf(weights).any(axis=1)
                weights[decided] = np.isposinf(weights[decided])
            if (
                weights.shape != distances.shape
                or not (weights >= 0).all()
                or not weights.any(axis=1).all()
            ):
                raise ValueError(
                    "weights must return non-negative numbers in the shape of the "
                    "distances, and not only zeros for any query."
                )
        elif self.weights == "distance":
            # Relative to the nearest, nothing overflows and exact matches take the whole vote.
            np.divide(distances[:, :1], distances, out=weights, where=distances > 0)
        return indices, weights * (is_near | empty[:, None]), empty


def _shares(codes: Ints, indices: Ints, weights: Floats, empty: Flags) -> Floats:
    shares = np.zeros((len(indices), codes.max() + 1))
    np.add.at(shares, (np.arange(len(indices))[:, None], codes[indices]), weights)
    shares[empty] = np.bincount(codes)
    return shares / shares.sum(axis=1, keepdims=True)


@declared
class OTKNeighborsClassifier(ClassifierMixin, MultiOutputMixin, _VotingNeighbors):
    """Classify by a vote of the nearest training rows under optimal transport.

    Two rows are as far apart as the least ``<P, C>`` over the plans ``P`` that move one onto the
    other: the earth mover's distance (Rubner, Tomasi and Guibas 2000), or a relative of it.

    The search is exact. With ``metric="precomputed"``, ``X`` holds distances to the
    training rows, dense or as a sparse graph. ``metric`` defaults to ``"auto"``.

    Parameters
    ----------
    {search_parameters}
    {weights_parameter}
    {distance_parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them
        The labels, for each column of ``y`` if it has several.
    n_samples_fit_ : int
        The number of training rows.
    {distance_attributes}

    Examples
    --------
    >>> from skot import OTKNeighborsClassifier
    >>> X, y = [[1, 0, 0, 0, 0], [0, 0, 0, 0, 1]], ["left", "right"]
    >>> model = OTKNeighborsClassifier(n_neighbors=1, support="line").fit(X, y)
    >>> model.predict([[0, 0, 0, 1, 0]]).tolist()
    ['right']
    """

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Keep the samples ``X`` and their labels ``y``, and prepare the search."""
        y = self._check_targets(y, dtype=None)
        if y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self._fit_voters(X, y)
        self.classes_: Any
        if y.ndim == 1:
            self.classes_, self._labels_ = np.unique(y, return_inverse=True)
        else:
            classes, codes = zip(*(np.unique(c, return_inverse=True) for c in y.T), strict=True)
            self.classes_, self._labels_ = list(classes), np.column_stack(codes)
        return self

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote, in a list if ``y`` has several columns.

        An all-zero row gets the training shares, and so does one that has nothing within
        ``max_cost`` of any training row.
        """
        votes = self._votes(X)
        if self._labels_.ndim == 1:
            return _shares(self._labels_, *votes)
        return [_shares(codes, *votes) for codes in self._labels_.T]

    def predict(self, X: Any) -> Any:
        """Return the class with the most votes. Ties go to the first in ``classes_``."""
        shares = self.predict_proba(X)
        if self._labels_.ndim == 1:
            return self.classes_[shares.argmax(axis=1)]
        outputs = zip(self.classes_, shares, strict=True)
        return np.column_stack([classes[own.argmax(axis=1)] for classes, own in outputs])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.classifier_tags.poor_score = True  # scaling rows to sum 1 discards their size
        return tags


@declared
class OTKNeighborsRegressor(RegressorMixin, MultiOutputMixin, _VotingNeighbors):
    """Predict the mean target of the nearest training rows under optimal transport.

    Two rows are as far apart as the least ``<P, C>`` over the plans ``P`` that move one onto the
    other: the earth mover's distance (Rubner, Tomasi and Guibas 2000), or a relative of it.

    The search is exact. With ``metric="precomputed"``, ``X`` holds distances to the
    training rows, dense or as a sparse graph. ``metric`` defaults to ``"auto"``.

    Parameters
    ----------
    {search_parameters}
    {weights_parameter}
    {distance_parameters}

    Attributes
    ----------
    n_samples_fit_ : int
        The number of training rows.
    {distance_attributes}

    Examples
    --------
    >>> from skot import OTKNeighborsRegressor
    >>> X, y = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]], [10, 20, 40]
    >>> OTKNeighborsRegressor(n_neighbors=2, support="line").fit(X, y).predict([[0, 0, 1, 0]])
    array([30.])
    """

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Keep the samples ``X`` and their targets ``y``, which may have several columns."""
        self._targets_ = self._check_targets(y, dtype=np.float64)
        self._fit_voters(X, self._targets_)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the neighbours' weighted mean. An all-zero row gets the training mean."""
        indices, weights, empty = self._votes(X)
        shares = weights / weights.sum(axis=1, keepdims=True)
        means: Floats = np.einsum("qk,qk...->q...", shares, self._targets_[indices])
        means[empty] = self._targets_.mean(axis=0)
        return means

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # scaling rows to sum 1 discards their size
        return tags
