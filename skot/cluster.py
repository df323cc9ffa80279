"""Clustering under optimal transport."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from skot._base.centres import CentreEstimator
from skot._base.estimator import declared, fitting
from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures, distinct_rows, join
from skot._engine.matrix import fill_matrix
from skot._engine.tasks import Runner
from skot._inputs.checks import check_count, check_masses, warn
from skot._inputs.declared import parameter
from skot._means.medoids import MedoidSearch
from skot._means.rounds import MeanRounds, nearest_centres
from skot._space.training import TrainingRows


@declared
class _Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, CentreEstimator):
    n_clusters: int = parameter(8, check_count)
    _: KW_ONLY
    n_init: int = parameter(3, check_count)
    max_rounds: int = parameter(100, check_count)

    @property
    def _most_tasks(self) -> int:
        return int(self.n_init)

    def _search(self, rows: TrainingRows, weights: Floats, runner: Runner, seed: Any) -> Any:
        """Return what can ``run`` from a start to a `Clustering`, and ``finish`` the best."""
        raise NotImplementedError

    @fitting
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the samples ``X``. ``y`` is ignored."""
        training, weights = self._read_weighted(X, sample_weight)
        if len(weights) < self.n_clusters:
            raise ValueError(f"n_samples={len(weights)} should be >= n_clusters={self.n_clusters}.")
        kept, shares = distinct_rows(
            training.measures, weights / weights.max(), keep_empty=not self.normalize
        )
        runner = Runner.of(self)
        seed = check_random_state(self.random_state)
        search = self._search(training.take(kept), shares / shares.sum(), runner, seed)
        starts = tqdm(range(self.n_init), desc="skot", unit="start", disable=not self.verbose)
        tries = [search.run(seed, self.max_rounds) for _ in self._tasks("start", starts)]
        # Starts that find the same clusters differ only by rounding, so the first one stands.
        least = min(found.objective for found in tries)
        best = next(found for found in tries if found.objective <= least * (1 + 1e-9))
        best = search.finish(best, seed, self.max_rounds)
        self.cluster_centers_ = self._keep_centres(training, join(best.centres))
        self.n_rounds_ = best.n_rounds
        rows = self._fitted.space.metric.prepare(training.measures)
        self.labels_, distances = nearest_centres(self._fitted, rows, runner)
        self.inertia_ = float(weights @ distances**self.p)
        self._finish(training.measures, kept)
        if (found := len(np.unique(self.labels_[kept]))) < self.n_clusters:
            warn(
                f"Only {found} of n_clusters={self.n_clusters} clusters have samples.",
                ConvergenceWarning,
            )
        return self

    def _finish(self, rows: Measures, kept: Ints) -> None:
        """Set any further attributes."""

    def predict(self, X: Any) -> Ints:
        """Return each sample's nearest centre."""
        return self._nearest(X)[0]

    def transform(self, X: Any) -> Floats:
        """Return each sample's distance to each centre."""
        check_is_fitted(self)
        rows, centres = self._read_queries(X), self._fitted.prepared
        out, space = np.empty((len(rows), len(centres))), self._fitted.space
        space.warn_if_stopped(
            fill_matrix(space.metric, rows, centres, self._runner(rows, centres), out)
        )
        return out

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the negative of the inertia of ``X``."""
        costs = self._nearest(X)[1] ** self._fitted.space.parameters.p
        return -float(
            costs.sum()
            if sample_weight is None
            else costs @ check_masses(sample_weight, "sample_weight", len(costs))
        )

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)


@declared
class OTKMeans(_Clusterer):
    """K-means whose distance is a transport cost, and whose centres are barycentres.

    It minimises the weighted sum of ``distance**p`` from the samples to their centres (Cuturi and
    Doucet 2014). A new centre that would raise it, as a blurred one can, is rejected. ``p``
    defaults to 2, and ``metric`` to ``"auto"``.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    n_init : int, default=3
        How many k-means++ starts to try, drawn by ``random_state``. Among over 100 samples a
        cluster, they are compared on 50 a cluster, and the best goes on with all.
    max_rounds : int, default=100
        The most rounds of assigning samples and moving centres. ``max_iter`` and ``tol`` belong
        to the distance.
    n_points : int, default=None
        For clouds, the size of each centre. None takes its first members' median size.
    {distance_parameters}

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_bins), or Clouds
        The centres.
    labels_ : ndarray of shape (n_samples,)
        Each training sample's cluster.
    inertia_ : float
        The weighted sum of ``distance**p`` from the samples to their centres.
    n_rounds_ : int
        The rounds of the best start.
    {distance_attributes}

    Examples
    --------
    >>> from skot import OTKMeans
    >>> X = [[1, 0, 0, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 1]]
    >>> sorted(OTKMeans(2, support="line").fit(X).cluster_centers_.argmax(axis=1).tolist())
    [1, 6]
    """

    _: KW_ONLY
    n_points: int | None = parameter(None, check_count, optional=True)
    p: float = 2

    def _search(self, rows: TrainingRows, weights: Floats, runner: Runner, seed: Any) -> Any:
        return MeanRounds(rows, weights, runner, self.n_clusters, self.n_points, seed)


@declared
class OTKMedoids(_Clusterer):
    """Clustering around samples, under any of skot's metrics.

    It minimises the weighted sum of ``distance**p`` from the samples to their centres, by default
    under the earth mover's distance (Rubner, Tomasi and Guibas 2000). Any sample may replace any
    medoid, until no such swap gains (Schubert and Rousseeuw 2021). Of more than 2,000 distinct
    samples, a random 2,000 choose the medoids, or eight for each cluster if that is more.
    ``metric`` defaults to ``"auto"``.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    n_init : int, default=3
        How many random starts to try, drawn by ``random_state``. The best is kept.
    max_rounds : int, default=100
        The most rounds, in each of which every sample is tried as a medoid. ``max_iter`` and
        ``tol`` belong to the distance.
    {distance_parameters}

    Attributes
    ----------
    medoid_indices_ : ndarray of shape (n_clusters,)
        The training samples that are the centres.
    cluster_centers_ : ndarray of shape (n_clusters, n_bins), or Clouds
        Those samples, scaled as the distance scales them.
    labels_ : ndarray of shape (n_samples,)
        Each training sample's cluster.
    inertia_ : float
        The weighted sum of ``distance**p`` from the samples to their centres.
    n_rounds_ : int
        The rounds of the best start.
    {distance_attributes}

    Examples
    --------
    >>> from skot import OTKMedoids
    >>> X = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
    >>> OTKMedoids(1, support="line").fit(X).medoid_indices_.tolist()
    [1]
    """

    def _search(self, rows: TrainingRows, weights: Floats, runner: Runner, seed: Any) -> Any:
        return MedoidSearch(rows, weights, runner, self.n_clusters, seed)

    def _finish(self, rows: Measures, kept: Ints) -> None:
        matches = self._fitted.measures.keys[:, None] == rows.keys[kept]
        self.medoid_indices_ = kept[matches.argmax(axis=1)]
