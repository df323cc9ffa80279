"""What the estimators that keep a few centres share."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from skot._base.estimator import DistanceEstimator
from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures
from skot._inputs.checks import check_weights
from skot._means.rounds import nearest_centres
from skot._metrics import Prepared
from skot._space.training import TrainingRows


class CentreEstimator(DistanceEstimator):
    """Its fitted rows are the centres."""

    def _read_weighted(self, X: Any, sample_weight: Any) -> tuple[TrainingRows, Floats]:
        training = self._read_training_rows(X, sample_weight)
        n = len(training.measures)
        weights = check_weights(sample_weight, "sample_weight", n)
        if training.space.parameters.normalize and not weights[training.measures.sizes > 0].any():
            raise ValueError("All rows of X that have weight are zero, so they have no centre.")
        return training, weights

    def _keep_centres(self, training: TrainingRows, centres: Measures) -> Any:
        """Return them in the user's form."""
        space = training.space
        self._keep(TrainingRows.like(space, centres))
        return space.for_user(centres)

    def _nearest(self, X: Any) -> tuple[Ints, Floats]:
        check_is_fitted(self)
        return self._nearest_to(self._read_queries(X))

    def _nearest_to(self, rows: Prepared) -> tuple[Ints, Floats]:
        return nearest_centres(self._fitted, rows, self._runner(rows, self._fitted.prepared))
