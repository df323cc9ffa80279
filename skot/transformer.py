"""Distances and kernels to the training rows, as features."""

import math
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skot._base.estimator import DistanceEstimator, declared, fitting
from skot._core.arrays import Floats
from skot._core.resources import require_memory
from skot._engine.matrix import fill_matrix
from skot._inputs.checks import check_choice, check_count, check_number
from skot._inputs.declared import parameter
from skot._metrics import Prepared


@declared
class SinkhornDistanceTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, DistanceEstimator
):
    """Describe each sample by its distances, or its kernel values, to the training rows.

    ``metric`` defaults to ``"sinkhorn"``: the cost ``<P, C>`` of the plan that minimises
    ``<P, C> + reg * KL(P | a x b)`` between rows ``a`` and ``b`` (Cuturi 2013).

    Parameters
    ----------
    output : {"distance", "kernel"}, default="distance"
        ``"kernel"`` gives ``exp(-gamma * distance)``, for ``kernel="precomputed"``. If the
        distance is not symmetric, the kernel uses its mean over both directions.
    gamma : float, default=None
        The kernel's rate of decay. None takes it from the training distances.
    clip_spectrum : bool, default=True
        Transport kernels can be indefinite. If True, every row, old or new, loses its part
        along the training kernel's negative eigenvectors. Not applied with landmarks.
    n_landmarks : int, default=None
        If given, compare with only this many training rows, drawn by ``random_state``.
        The output is then a table of features, not a square matrix.
    {distance_parameters}

    Attributes
    ----------
    landmark_indices_ : ndarray of shape (n_features_out,)
        The training row behind each output column.
    gamma_ : float
        The rate of decay in use. Only with ``output="kernel"``.
    {distance_attributes}

    Examples
    --------
    >>> from skot import SinkhornDistanceTransformer
    >>> model = SinkhornDistanceTransformer(support="line").fit([[1, 0, 0], [0, 0, 1]])
    >>> model.transform([[3, 1, 0]]).round(6)
    array([[0.25, 1.75]])
    """

    _: KW_ONLY
    output: str = parameter("distance", check_choice, choices=("distance", "kernel"))
    gamma: float | None = parameter(None, check_number, optional=True)
    clip_spectrum: bool = parameter(True, check_choice)
    n_landmarks: int | None = parameter(None, check_count, optional=True)
    metric: str = "sinkhorn"

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the samples ``X``. A kernel also needs their distances. ``y`` is ignored."""
        self._fit_rows(X)
        if self.output == "kernel":
            self._fit_kernel()
        return self

    @fitting
    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Fit and transform ``X``, solving each symmetric pair once."""
        rows = self._fit_rows(X)
        own_kernel = self._fit_kernel() if self.output == "kernel" else None
        if own_kernel is not None and rows is self._fitted.prepared:
            return own_kernel
        return self._features(rows)

    def transform(self, X: Any) -> Floats:
        """Return an array of shape (n_samples, n_features_out)."""
        check_is_fitted(self)
        return self._features(self._read_queries(X))

    def _fit_rows(self, X: Any) -> Prepared:
        rows = self._read_training_rows(X)
        n_samples = len(rows.measures)
        self.landmark_indices_ = np.arange(n_samples)
        if self.n_landmarks is None or self.n_landmarks >= n_samples:
            self._keep(rows)
        else:
            draw = check_random_state(self.random_state).choice(
                n_samples, self.n_landmarks, replace=False
            )
            self.landmark_indices_ = np.sort(draw)
            self._keep(rows.take(self.landmark_indices_))
        return rows.prepared

    def _distances(self, rows: Prepared, both_ways: bool) -> Floats:
        space, train = self._fitted.space, self._fitted.prepared
        require_memory(
            len(rows) * len(train) * (1 + 3 * both_ways), "The output", "Set n_landmarks."
        )
        out = np.empty((len(rows), len(train)))
        tally = fill_matrix(space.metric, rows, train, self._runner(rows, train), out)
        if both_ways and not space.metric.is_symmetric:
            back = out if rows is train else np.empty(out.shape[::-1])
            if rows is not train:
                tally += fill_matrix(space.metric, train, rows, self._runner(train, rows), back)
            out = (out + back.T) / 2
        space.warn_if_stopped(tally)
        return out

    def _fit_kernel(self) -> Floats:
        """Choose ``gamma``, find the negative eigenvectors, and return the training kernel."""
        distances = self._distances(self._fitted.prepared, both_ways=True)
        self.gamma_ = self.gamma or _automatic_gamma(distances, self._fitted.measures.sizes > 0)
        kernel = self._decay(distances)
        self._negative_ = np.empty((len(kernel), 0))
        if self.clip_spectrum and self.n_landmarks is None:
            values, vectors = np.linalg.eigh(kernel)
            self._negative_ = vectors[:, values < -1e-12 * values[-1]]
        return self._clip(kernel)

    def _decay(self, distances: Floats) -> Floats:
        distances *= -self.gamma_
        return np.exp(distances, out=distances)

    def _clip(self, kernel: Floats) -> Floats:
        kernel -= (kernel @ self._negative_) @ self._negative_.T
        return kernel

    def _features(self, rows: Prepared) -> Floats:
        if hasattr(self, "gamma_"):
            return self._clip(self._decay(self._distances(rows, both_ways=True)))
        return self._distances(rows, both_ways=False)

    @property
    def _n_features_out(self) -> int:
        return len(self.landmark_indices_)


def _automatic_gamma(distances: Floats, filled: Any) -> float:
    """Return the rate at which a typical pair's kernel is ``1 / e`` of a row's own."""
    distances = distances if filled.all() else distances[np.ix_(filled, filled)]
    n = len(distances)
    if n < 2:
        return 1.0
    excess = (distances.mean() - distances.diagonal().mean()) * n / (n - 1)
    # Sinkhorn's values share an offset, which must not take the whole kernel to zero.
    scale = max(float(excess), float(distances.mean()) / 4)
    return 1 / scale if scale > 0 and math.isfinite(1 / scale) else 1.0
