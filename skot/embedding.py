"""Samples as vectors, by one transport plan from a shared reference."""

from contextlib import closing
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from skot._base.docstrings import with_shared_sections
from skot._base.estimator import DistanceEstimator, declared, fitting
from skot._base.scores import check_coef, scores_by_bin
from skot._core.arrays import Floats
from skot._core.measures import Measures, one_cloud, pack_cloud_weights, pack_clouds
from skot._core.resources import require_memory
from skot._engine.matrix import spans
from skot._engine.tasks import Runner
from skot._geometry import PointGeometry
from skot._geometry.curved import moved_by
from skot._inputs.checks import check_count
from skot._inputs.clouds import read_clouds
from skot._inputs.declared import parameter
from skot._inputs.labels import columns_of, header_of, require_same
from skot._inputs.rows import array_validator, is_named
from skot._inputs.tables import readable
from skot._learning.reference import (
    Embedding,
    as_clouds,
    cloud_metric,
    comparable,
    embed_tile,
    score_tile,
    typical_points,
    with_coordinates,
)
from skot._metrics import Tally
from skot._space.space import Space
from skot._space.training import TrainingRows
from skot._stored.cache import with_cache
from skot.cloud import Cloud, Clouds

_TILE_FLOATS = 2**19  # of plans, or of points; larger tiles leave the cache


@declared
class LinearOTEmbedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DistanceEstimator):
    """Turn each sample into a vector, so that Euclidean distances approximate W2.

    One plan ``P`` moves a reference, with points ``r`` and masses ``a``, onto the sample's
    points ``x``. It sends ``r[k]`` on average to ``T[k] = P[k] @ x / a[k]``, and the vector
    lists ``sqrt(a[k]) * (T[k] - r[k])`` for each ``k`` (Wang, Slepčev, Basu, Ozolek and Rohde
    2013). Any scikit-learn model can follow, and time and memory are linear in the samples.

    ``p`` defaults to 2, and ``metric`` to ``"auto"``. The bins of a cost matrix are first given
    coordinates by classical scaling. Any other ``cost`` only chooses the plans: vectors keep
    the points' own unit, except that a cosine cost scales points to unit length. On the globe,
    a move is measured north and east, in radians, in the plane that touches its reference point.
    An all-zero row becomes the zero vector. Under ``max_cost`` or ``unbalanced``, mass that is
    destroyed counts as staying where it is, so outliers leave the vector alone.

    Parameters
    ----------
    n_points : int, default=64
        The size of the reference, which is made of k-means centres of the training points,
        with equal masses. ``random_state`` seeds them. On a line they are quantiles.
    reference : Cloud or array-like of shape (n_points, dim), default=None
        A reference to use instead. With fixed bins, one row of masses also serves.
    {distance_parameters}

    Attributes
    ----------
    reference_ : Cloud
        The reference in use.
    {distance_attributes}

    Examples
    --------
    >>> from skot import LinearOTEmbedding
    >>> X = [[1, 1, 0, 0, 0], [0, 0, 0, 1, 1]]
    >>> first, second = LinearOTEmbedding(support="line").fit_transform(X)
    >>> round(float(sum((first - second) ** 2) ** 0.5), 6)
    3.0
    """

    _empty_rows_are = "become the zero vector"

    n_points: int = parameter(64, check_count)
    reference: Any = None
    _: KW_ONLY
    p: float = 2

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the reference from the samples ``X``. ``y`` is ignored."""
        self._fit_reference(X)
        return self

    @fitting
    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Fit and transform ``X``, reading it once."""
        return self._embed(self._fit_reference(X))

    def transform(self, X: Any) -> Floats:
        """Return an array of shape (n_samples, n_points * dim), point after point."""
        check_is_fitted(self)
        return self._embed(self._read_rows(X))

    @with_shared_sections
    def point_scores(self, X: Any, coef: Any) -> Any:
        """Split a linear model's score for each sample over the sample's points.

        A point's part comes from the moves of the reference mass that it receives.

        {point_scores}
        """
        check_is_fitted(self)
        coef, space = check_coef(coef, self.get_feature_names_out()), self._fitted.space
        tiles = self._tiles(job := self._job(rows := self._read_rows(X)))
        results = Runner.of(self).map(score_tile, (job, coef), tiles, len(tiles))
        parts, tallies = zip(*results, strict=True)
        space.warn_if_stopped(sum(tallies, Tally()))
        if space.geometry.shares_bins:
            return scores_by_bin(np.concatenate(parts), rows, space, X)
        clouds = read_clouds(X, may_be_empty=True)
        scores = np.zeros(len(clouds.weights))
        scores[pack_cloud_weights(clouds.points, clouds.weights, clouds.indptr)[1]] = (
            np.concatenate(parts)
        )
        return np.split(scores, clouds.indptr[1:-1])

    def inverse_transform(self, X: Any) -> Clouds:
        """Return, for each vector, the reference with its points moved as the vector says."""
        check_is_fitted(self)
        vectors, reference = check_array(readable(X), dtype=np.float64), self._fitted.measures
        if vectors.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {vectors.shape[1]} features, but the embedding has {self._n_features_out}."
            )
        require_same(self.get_feature_names_out().tolist(), columns_of(X))
        assert reference.points is not None
        n_points, dim = reference.points.shape
        moves = vectors.reshape(-1, n_points, dim) / np.sqrt(reference.weights)[:, None]
        starts, moves = np.tile(reference.points, (len(vectors), 1)), moves.reshape(-1, dim)
        return Clouds(
            moved_by(starts, moves) if self._is_tangent_ else starts + moves,
            np.tile(reference.weights, len(vectors)),
            np.arange(len(vectors) + 1) * n_points,
            columns=self.reference_.columns,
        )

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return each column's coordinate and reference point, as in ``"size_0"``."""
        check_is_fitted(self)
        has_bins = self._fitted.space.geometry.shares_bins
        numbered = super().get_feature_names_out(input_features if has_bins else None)
        if self._coordinates_ is None:
            return numbered
        points = range(len(self._fitted.measures.bins))
        return np.array([f"{name}_{k}" for k in points for name in self._coordinates_], object)

    @property
    def reference_(self) -> Cloud:
        """The reference in use."""
        space, reference = self._fitted.space, self._fitted.measures
        assert reference.points is not None
        columns = None if space.geometry.shares_bins else space.columns
        return Cloud(reference.points.copy(), reference.weights.copy(), columns=columns)

    @property
    def _n_features_out(self) -> int:
        return int(np.size(self.reference_.points))

    def _fit_reference(self, X: Any) -> Measures:
        training = self._read_training_rows(X)
        if not training.space.metric.moves_mass:
            raise ValueError(
                f"metric={self.metric!r} matches points but moves none, so it has no linear "
                "embedding. Use SinkhornDistanceTransformer."
            )
        if not self.normalize:
            raise ValueError(
                "An embedding has no place for totals, so it needs normalize=True. Add them as a "
                "column of their own."
            )
        space, rows = with_coordinates(training.space), training.measures
        if not rows.sizes.any():
            raise ValueError("All rows of X are zero, so there is nothing to embed.")
        if self.reference is None:
            seed = check_random_state(self.random_state)
            points = typical_points(space.geometry, rows, int(self.n_points), seed)
            reference = one_cloud(points)
        else:
            reference = self._read_reference(space)
        self._fitted = TrainingRows.like(space, reference)
        self.reg_, self.effective_metric_ = space.metric.reg, space.parameters.metric
        self._is_tangent_ = is_named(space.parameters.cost, "haversine")
        self._coordinates_: list[str] | None = self._name_coordinates(space)
        first = int(rows.sizes.argmax())
        self.n_iter_ = max(1, embed_tile(self._job(rows), range(first, first + 1))[1].n_iter)
        return rows

    def _name_coordinates(self, space: Space) -> list[str]:
        names = header_of(self.support) if space.geometry.shares_bins else space.columns
        if isinstance(names, list):
            return list(map(str, names))
        dim = np.shape(self.reference_.points)[1]
        return ["north", "east"] if self._is_tangent_ else [f"x{k}" for k in range(dim)]

    def _read_reference(self, space: Space) -> Measures:
        assert isinstance(space.geometry, PointGeometry)
        dim, given = space.geometry.points.shape[1], self.reference
        n_bins, shape = space.geometry.n_bins, np.shape(given)
        is_table_row = shape == (1, n_bins) and n_bins != dim
        is_row = (
            is_table_row or sparse.issparse(given) or shape in ((n_bins,), space.geometry.shape)
        )
        if space.geometry.shares_bins and is_row:
            row = space.read(given if is_table_row else [given], array_validator("reference"))
            if not row.sizes[0]:
                raise ValueError("reference is all zero: at least one weight must be positive.")
            return as_clouds(space.geometry, row)
        cloud = read_clouds([given])
        if cloud.points.shape[1] != dim:
            raise ValueError(
                f"reference has {cloud.points.shape[1]} dimensions, but the samples have {dim}."
            )
        require_same(
            columns_of(self.support) if space.geometry.shares_bins else space.columns, cloud.columns
        )
        return pack_clouds(comparable(space.geometry, cloud.points), cloud.weights, cloud.indptr)

    def _job(self, rows: Measures) -> Embedding:
        space, reference = self._fitted.space, self._fitted.measures
        return Embedding(
            space.geometry,
            cloud_metric(space.settled_parameters, reference),
            reference,
            rows,
            self._is_tangent_,
        )

    def _tiles(self, job: Embedding) -> list[range]:
        rows, width, n_points = job.rows, self._n_features_out, len(job.reference.bins)
        per_point = width // n_points + (n_points if job.metric.reg else 2)
        most = _TILE_FLOATS // (width + per_point * int(rows.sizes.max()))
        return spans(len(rows), min(most, job.metric.pairs_per_tile(job.reference, rows) // 4))

    def _embed(self, rows: Measures) -> Floats:
        job, space, width = self._job(rows), self._fitted.space, self._n_features_out
        require_memory(len(rows) * width, "The embedding", "Lower n_points, or work in batches.")
        tiles = self._tiles(job)
        runner = with_cache(Runner.of(self), space, rows, job.reference)
        out, total = np.empty((len(rows), width)), Tally()
        request = ("embedding on the globe" if job.is_tangent else "embedding",)
        with closing(runner.map(embed_tile, job, tiles, len(tiles), request)) as results:
            for (vectors, tally), tile in zip(results, tiles, strict=True):
                out[tile.start : tile.stop], total = vectors, total + tally
        space.warn_if_stopped(total)
        return out
