"""Sparse graphs of nearest neighbours under optimal transport."""

from dataclasses import KW_ONLY
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skot._base.estimator import declared, fitting
from skot._base.neighbors import NeighborsBase
from skot._engine.collectors import Neighbors, Within
from skot._inputs.checks import check_choice, check_number
from skot._inputs.declared import parameter


def _check_radius(radius: Any, name: str, optional: bool = False) -> None:
    if not (isinstance(radius, Real) and radius == np.inf):
        check_number(radius, name, zero=True, optional=optional)


@declared
class OTKNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsBase):
    """Turn samples into a sparse graph of their nearest training rows.

    Distances are those of `pairwise_distances`: by default the least cost of moving one row onto
    the other (Rubner, Tomasi and Guibas 2000).

    The graph feeds any estimator that takes ``metric="precomputed"``, such as TSNE,
    Isomap or DBSCAN. As in scikit-learn, a graph of distances has ``n_neighbors + 1``
    entries in a row, since a training row finds itself. That needs a metric which is zero
    from a row to itself, so prefer ``"sinkhorn_divergence"`` to ``"sinkhorn"``. ``metric``
    defaults to ``"auto"``.

    Parameters
    ----------
    {search_parameters}
    radius : float, default=None
        If given, the graph holds the rows within this distance, however many they are.
    mode : {"distance", "connectivity"}, default="distance"
        Whether the graph holds distances or ones.
    {distance_parameters}

    Attributes
    ----------
    n_samples_fit_ : int
        The number of training rows.
    {distance_attributes}

    Examples
    --------
    >>> from skot import OTKNeighborsTransformer
    >>> X = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
    >>> OTKNeighborsTransformer(n_neighbors=1, support="line").fit_transform(X).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 2., 0.]])
    """

    _: KW_ONLY
    radius: float | None = parameter(None, _check_radius, optional=True)
    mode: str = parameter("distance", check_choice, choices=("distance", "connectivity"))

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the samples ``X``, and prepare the search. ``y`` is ignored."""
        self._fit_search(X)
        return self

    def transform(self, X: Any) -> Any:
        """Return the graph as a CSR matrix, each row sorted by distance."""
        check_is_fitted(self)
        if self.radius is not None:
            return self.radius_neighbors_graph(X, mode=self.mode)
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    def _within(self, X: Any, radius: float | None) -> Neighbors:
        check_is_fitted(self)
        radius = self.radius if radius is None else radius
        _check_radius(radius, "radius")
        assert radius is not None
        found = self._search(X, partial(Within, radius))[0]
        if X is not None:
            return found
        queries = np.repeat(np.arange(self.n_samples_fit_), found.counts)
        others = found.indices != queries
        counts = np.bincount(queries[others], minlength=self.n_samples_fit_)
        return Neighbors(counts, found.indices[others], found.distances[others])

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = True,
    ) -> Any:
        """Find the training rows at no more than a distance.

        Parameters
        ----------
        X : samples as for ``fit``, default=None
            The queries. None uses the training rows, each without itself.
        radius : float, default=None
            Overrides the estimator's own.
        return_distance : bool, default=True
            Whether to return distances as well as indices.
        sort_results : bool, default=True
            Accepted as in scikit-learn. Results are always sorted by distance.

        Returns
        -------
        distances : object array of shape (n_queries,)
            An array for each query. Only with ``return_distance``.
        indices : object array of shape (n_queries,)
        """
        found = self._within(X, radius)
        distances, indices = (
            np.fromiter(np.split(values, found.counts.cumsum()[:-1]), object)
            for values in (found.distances, found.indices)
        )
        return (distances, indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = True,
    ) -> Any:
        """Return `radius_neighbors` as a CSR matrix of ones, or of distances, always sorted."""
        return self._graph(self._within(X, radius), mode)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_
