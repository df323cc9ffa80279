"""Learn the ground metric from class labels."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from skot._adaptation.domains import Domain
from skot._base.estimator import CloudMaker, DistanceEstimator, declared, fitting
from skot._core.arrays import Ints
from skot._core.measures import Measures, distinct_rows
from skot._descriptions.reduction import project_rows
from skot._engine.tasks import Runner
from skot._inputs.checks import check_count, check_number
from skot._inputs.declared import parameter
from skot._inputs.targets import read_classes
from skot._learning.learner import Learner, Placement
from skot._learning.reference import with_coordinates
from skot._metrics import require_gradient
from skot._space.space import Space
from skot._space.training import TrainingRows
from skot.cloud import Clouds

_FREE_COMPONENTS, _MOST_FREE_BINS, _FEW_DIMENSIONS = 16, 4096, 3
_LEAST_ROWS = 10  # with fewer, held-out rows say nothing
_NUDGE = 0.02  # new axes start near zero, where they would get no gradient
_FREE_RATE, _LINEAR_RATE = 0.1, 0.04  # of the points' spread, for each step
_RIDGE = 1e-3  # of the mean variance


@declared
class GroundMetricLearner(CloudMaker, DistanceEstimator):
    """Learn what it should cost to move mass, so that nearest neighbours share their class.

    This is ground metric learning (Cuturi and Avis 2014), by moving the points themselves.
    Up to 4,096 bins of a line, a grid or a cost matrix each get free coordinates. For word
    embeddings and clouds, a linear map of the points is learned, which also serves unseen
    points. The loss is that of neighbourhood components analysis, with gradients from the plans.
    Learning stops when held-out training rows stop improving, and changes nothing unless they gain
    by more than their standard error.

    ``transform`` gives clouds in the learned space. Compare them with the same ``cost`` and ``p``,
    which default to ``"euclidean"`` and 1. ``metric`` defaults to ``"auto"``.

    Parameters
    ----------
    n_components : int, default=None
        The dimension of the learned space. None keeps the points' own, or takes at least 16 for
        free coordinates.
    max_rounds : int, default=7
        The most rounds, each of 16 gradient steps and a check on the held-out rows.
    validation_fraction : float, default=0.2
        The share of the rows to hold out, drawn by ``random_state``.
    {distance_parameters}

    Attributes
    ----------
    support_ : ndarray of shape (n_bins, n_components), or "clouds"
        Where the bins now lie. Any estimator takes it as ``support``.
    components_ : ndarray of shape (n_components, dim) or None
        The linear map, unless the coordinates are free.
    validation_losses_ : list of float
        The held-out loss at the start and after each round.
    n_features_in_ : int
        The number of bins. Not set for clouds.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skot import GroundMetricLearner
    >>> X, y = load_digits(return_X_y=True)
    >>> GroundMetricLearner(support=(8, 8), max_rounds=1).fit(X[:100], y[:100]).support_.shape
    (64, 16)
    """

    _empty_rows_are = "become one point at the centre"

    n_components: int | None = parameter(None, check_count, optional=True)
    _: KW_ONLY
    max_rounds: int = parameter(7, check_count)
    validation_fraction: float = parameter(0.2, check_number)

    @property
    def _most_tasks(self) -> int:
        return int(self.max_rounds)

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Learn from the samples ``X`` and their class labels ``y``."""
        if self.validation_fraction >= 1:
            raise ValueError(
                f"validation_fraction must be below 1, not {self.validation_fraction}."
            )
        training = self._read_training_rows(X)
        rows, space = training.measures, with_coordinates(training.space)
        codes = read_classes(y, len(rows), self)[1]
        require_gradient(space.metric)
        if not space.geometry.is_euclidean:
            raise ValueError(
                "A learned metric needs cost='euclidean' or 'sqeuclidean', or a matrix."
            )
        if not rows.sizes.any():
            raise ValueError("All rows of X are zero, so there is nothing to learn from.")
        self._learn(
            space, rows, codes, is_placed=space is not training.space or self.support is None
        )
        example = rows.take(rows.sizes.argsort()[-1:])
        self._fitted = TrainingRows.like(space, example)
        self.n_iter_ = max(1, len(self.validation_losses_))
        return self

    def _learn(self, space: Space, rows: Measures, codes: Ints, is_placed: bool) -> None:
        geometry: Any = space.geometry
        kept = distinct_rows(rows, np.ones(len(rows)), classes=codes)[0]
        seed = check_random_state(self.random_state)
        rows, codes = rows.take(kept), codes[kept]
        points = np.asarray(geometry.points if rows.points is None else rows.points, np.float64)
        masses = np.bincount(rows.bins, rows.weights, len(points)) / rows.totals.sum()
        used = Domain(points[masses > 0], masses[masses > 0])
        centre, unit, dim = used.centre, used.radius or 1.0, points.shape[1]
        base = (points - centre) / unit
        is_free = (
            geometry.shares_bins
            and len(points) <= _MOST_FREE_BINS
            and (dim <= _FEW_DIMENSIONS or is_placed)
        )
        width = self.n_components or (max(dim, _FREE_COMPONENTS) if is_free else dim)
        variances, axes = (x[..., ::-1] for x in np.linalg.eigh((base.T * masses) @ base))
        given = axes[:, :width] if width < dim else np.eye(dim, width)
        if is_free:
            starts = [base @ given]
        else:
            # Correlated coordinates make steps slow and hide the rarer directions, so learn on
            # whitened ones. The held-out rows decide whether to start whitened too.
            roots = np.sqrt(dim * (variances.clip(0) + _RIDGE / dim))
            whiten, base = axes / roots, base @ (axes / roots)
            starts = [(axes * roots).T @ given, axes.T @ given]
        for matrix in starts:
            matrix[:, dim:] = seed.normal(0, _NUDGE, matrix[:, dim:].shape)
        matrix = starts[0]
        parameters = space.settled_parameters
        parameters = replace(
            parameters,
            reg=parameters.reg and parameters.reg / unit**geometry.power,
            unbalanced=parameters.unbalanced and parameters.unbalanced / unit**geometry.power,
            max_cost=parameters.max_cost and parameters.max_cost / unit**geometry.ground.degree,
        )
        self.validation_losses_: list[float] = []
        if len(rows) >= _LEAST_ROWS and np.ptp(codes):
            n_held_out = min(max(1, round(self.validation_fraction * len(rows))), len(rows) - 3)
            held_out, train = np.split(seed.permutation(len(rows)), [n_held_out])
            runner = Runner.of(self)
            learner = Learner(Placement(rows, None if is_free else base), codes, parameters, runner)
            matrix, self.validation_losses_ = learner.fit(
                starts,
                train,
                held_out,
                (_FREE_RATE if is_free else _LINEAR_RATE) / np.sqrt(width),
                self._tasks("round", range(1, self.max_rounds + 1)),
                seed,
            )
        self.components_, self._centre_ = None if is_free else (whiten @ matrix).T.copy(), centre
        self._places_ = None
        if geometry.shares_bins:
            self._places_ = (matrix if is_free else base @ matrix) * unit

    @property
    def support_(self) -> Any:
        """Where the bins now lie."""
        if self._places_ is None:
            return "clouds"
        return self._places_[
            self._fitted.space.columns_at(np.arange(len(self._places_), dtype=np.uint32)).argsort()
        ]

    def transform(self, X: Any) -> Clouds:
        """Return each sample as a cloud in the learned space."""
        check_is_fitted(self)
        rows = self._read_rows(X)
        if rows.points is None:
            assert self._places_ is not None
            points = self._places_[rows.bins]
        else:
            assert self.components_ is not None
            points = project_rows(rows.points - self._centre_, self.components_.T)
        gaps = rows.indptr[:-1][rows.sizes == 0]
        indptr = np.concatenate([[0], np.maximum(rows.sizes, 1).cumsum()])
        return Clouds(
            np.insert(points, gaps, 0.0, axis=0),
            np.insert(rows.weights, gaps, float(self._fitted.space.parameters.normalize)),
            indptr,
            columns=self.get_feature_names_out().tolist(),
        )

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the points' coordinates."""
        check_is_fitted(self)
        width = len(self.components_) if self.components_ is not None else self.support_.shape[1]
        return np.array([f"groundmetriclearner{k}" for k in range(width)], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
