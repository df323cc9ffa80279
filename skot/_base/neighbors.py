"""The search that the neighbours estimators share."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from skot._base.estimator import DistanceEstimator, declared
from skot._core.arrays import Flags, Floats, Ints
from skot._engine.collectors import Collector, Nearest, Neighbors
from skot._engine.search import Search, find_neighbors, select_neighbors
from skot._inputs.checks import check_choice, check_count
from skot._inputs.declared import parameter
from skot._inputs.labels import index_of, is_reordering
from skot._inputs.rows import is_named
from skot._inputs.tables import readable


@declared
class NeighborsBase(DistanceEstimator):
    """Fits an exact search, and answers queries with it."""

    n_neighbors: int = parameter(5, check_count)
    _: KW_ONLY
    algorithm: str = parameter("auto", check_choice, choices=("auto", "brute"))

    def _fit_search(self, X: Any) -> None:
        if is_named(self.metric, "precomputed"):
            X = self._read_distances(X, reset=True)
            if X.shape[0] != X.shape[1]:
                raise ValueError(f"A precomputed matrix must be square, but X has shape {X.shape}.")
            self.effective_metric_, self.reg_, self.n_iter_ = "precomputed", None, 1
            self.n_samples_fit_, self._distances_ = X.shape[0], X
            return
        rows = self._read_training_rows(X)
        self._keep(rows)
        self.n_samples_fit_ = len(rows.measures)
        if self.algorithm == "auto" and rows.index is not None:
            self.n_iter_ = max(self.n_iter_, rows.index.tally.n_iter)

    def _read_distances(self, X: Any, reset: bool) -> Any:
        distances = validate_data(
            self, readable(X), reset=reset, accept_sparse="csr", dtype=np.float64
        )
        self._check_columns(X, reset)
        if reset and is_reordering(index_of(X), self._columns_):
            raise ValueError("The columns of X list its rows in another order. Reindex it.")
        check_non_negative(distances, "a precomputed distance matrix")
        return distances

    def _search(self, X: Any, collector: Callable[[int], Collector]) -> tuple[Neighbors, Flags]:
        """Search for ``X``, or for the training rows. Also mark the queries that say nothing."""
        if self.effective_metric_ == "precomputed":
            distances = self._distances_ if X is None else self._read_distances(X, reset=False)
            return select_neighbors(distances, collector), np.zeros(distances.shape[0], bool)
        train = self._fitted
        queries = train.prepared if X is None else self._read_queries(X)
        index = train.index if self.algorithm == "auto" else None
        search = Search(train.space.metric, index, queries, train.prepared, collector)
        found, tally = find_neighbors(search, self._runner(queries, train.prepared))
        train.space.warn_if_stopped(tally)
        return found, (queries.measures.sizes == 0) & train.space.parameters.normalize

    def _nearest(self, X: Any, n_neighbors: int | None = None) -> tuple[Floats, Ints, Flags]:
        check_is_fitted(self)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        check_count(k, "n_neighbors")
        own = X is None
        if k + own > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors={k} is more than the {self.n_samples_fit_ - own} training rows to "
                f"choose from (n_samples_fit={self.n_samples_fit_})."
            )
        found, empty = self._search(X, partial(Nearest, k + own))
        distances = found.distances.reshape(-1, k + own)
        indices = found.indices.reshape(-1, k + own)
        if own:
            others = indices != np.arange(len(indices))[:, None]
            others[others.all(axis=1), -1] = False
            distances, indices = distances[others].reshape(-1, k), indices[others].reshape(-1, k)
        if indices.max() >= self.n_samples_fit_:
            raise ValueError(f"Some rows of the precomputed graph have fewer than {k} neighbours.")
        return distances, indices, empty

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows.

        Parameters
        ----------
        X : samples as for ``fit``, default=None
            The queries. None uses the training rows, each without itself.
        n_neighbors : int, default=None
            Overrides the estimator's own.
        return_distance : bool, default=True
            Whether to return distances as well as indices.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            In ascending order. Only with ``return_distance``.
        indices : ndarray of shape (n_queries, n_neighbors)
        """
        distances, indices, _ = self._nearest(X, n_neighbors)
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return `kneighbors` as a CSR matrix of ones, or of distances."""
        distances, indices, _ = self._nearest(X, n_neighbors)
        counts = np.full(len(indices), indices.shape[1])
        return self._graph(Neighbors(counts, indices.ravel(), distances.ravel()), mode)

    def _graph(self, found: Neighbors, mode: str) -> Any:
        check_choice(mode, "mode", ("distance", "connectivity"))
        values = found.distances if mode == "distance" else np.ones(len(found.indices))
        indptr = np.concatenate([[0], found.counts.cumsum()])
        shape = len(found.counts), self.n_samples_fit_
        is_array = get_config()["sparse_interface"] == "sparray"
        return (sparse.csr_array if is_array else sparse.csr_matrix)(
            (values, found.indices, indptr), shape
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_named(self.metric, "precomputed")
        return tags
