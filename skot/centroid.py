"""Classification by the nearest class barycentre."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from skot._base.centres import CentreEstimator
from skot._base.estimator import declared, fitting
from skot._core.measures import distinct_rows, join
from skot._engine.tasks import Runner
from skot._inputs.checks import check_count
from skot._inputs.declared import parameter
from skot._inputs.targets import read_classes
from skot._means import make_averager


@declared
class OTNearestCentroid(ClassifierMixin, CentreEstimator):
    """Give each sample the class whose `barycenter` is nearest.

    A class's barycentre minimises the sum of ``distance**p`` to its samples (Agueh and Carlier
    2011). A prediction needs at most one solve for each class. ``p`` defaults to 2, and
    ``metric`` to ``"auto"``.

    Parameters
    ----------
    n_points : int, default=None
        For clouds, the size of each centroid. None takes its class's median size.
    {distance_parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    centroids_ : ndarray of shape (n_classes, n_bins), or Clouds
        Their barycentres.
    {distance_attributes}

    Examples
    --------
    >>> from skot import OTNearestCentroid
    >>> X, y = [[1, 0, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 0, 1]], ["low", "low", "high"]
    >>> OTNearestCentroid(support="line").fit(X, y).centroids_.argmax(axis=1).tolist()
    [4, 1]
    """

    _: KW_ONLY
    n_points: int | None = parameter(None, check_count, optional=True)
    p: float = 2

    _most_tasks = None

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Find each class's barycentre."""
        training, weights = self._read_weighted(X, None)
        self.classes_, codes = read_classes(y, len(weights), self)
        self._commonest_ = int(np.bincount(codes).argmax())
        runner, centroids = Runner.of(self), []
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        for code, label in self._tasks("class", enumerate(self.classes_)):
            rows = training.measures.take(np.flatnonzero(codes == code))
            if self.normalize and not rows.sizes.any():
                raise ValueError(f"All rows of class {label} are zero, so it has no centroid.")
            kept, counts = distinct_rows(rows, np.ones(len(rows)), keep_empty=not self.normalize)
            averager = make_averager(
                training.space, rows.take(kept), counts, runner, self.n_points, seed
            )
            centroids.append(averager.mean(np.arange(len(kept))))
        self.centroids_ = self._keep_centres(training, join(centroids))
        return self

    def predict(self, X: Any) -> Any:
        """Return the class of the nearest centroid. Ties go to the first in ``classes_``.

        An all-zero row gets the commonest class, and so does one that has nothing within
        ``max_cost`` of any centroid.
        """
        check_is_fitted(self)
        rows, space = self._read_queries(X), self._fitted.space
        nearest, distances = self._nearest_to(rows)
        is_empty = (rows.measures.sizes == 0) & space.parameters.normalize
        nearest[is_empty | (distances >= space.metric.farthest)] = self._commonest_
        return self.classes_[nearest]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # scaling rows to sum 1 discards their size
        return tags
