"""Samples as vectors, by their mass below thresholds along many directions."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from skot._base.docstrings import with_shared_sections
from skot._base.estimator import Estimator, declared, fitting, with_input_tags
from skot._base.scores import check_coef, scores_by_bin
from skot._core.arrays import Floats
from skot._core.measures import Measures
from skot._core.resources import require_memory
from skot._engine.tasks import Runner
from skot._inputs.checks import check_count
from skot._inputs.clouds import holds_clouds, read_clouds, require_like
from skot._inputs.declared import parameter
from skot._inputs.rows import is_named
from skot._learning.reference import with_coordinates
from skot._slices.choice import choose_slices
from skot._slices.levels import Slices, add_masses_below, score_points
from skot._slices.samples import Samples
from skot._space.parameters import DistanceParameters, Parameters
from skot._space.space import Space
from skot._space.training import TrainingRows

_TILE_FLOATS = 2**18  # of vectors


@declared
class SlicedOTEmbedding(TransformerMixin, Estimator):
    """Turn each sample into the shares of its mass below thresholds, along many directions.

    A direction mixes four standardised coordinates, and its thresholds are quantiles of the
    pooled training points. Each share has its training mean taken off. The Manhattan distance
    between two vectors, over their length, is the sliced W1 distance, measured in pooled ranks.
    Nothing is solved, so time is linear in the points. On series, the shares are close kin to
    MiniRocket's features (Dempster, Schmidt and Webb 2021).

    No coordinate's unit or origin matters. An all-zero row becomes the zero vector.

    Parameters
    ----------
    n_directions : int, default=768
        The number of directions.
    n_levels : int, default=9
        The number of thresholds along each.
    support : {"line", "grid", "clouds"}, tuple, array-like or Geodesic, default=None
        Where the bins are, as for `pairwise_distances`. `Cloud` samples need none.
    random_state : int, RandomState instance or None, default=0
        Fixes the directions and the thresholds.
    n_jobs : int, default=None
        The number of threads. None means 1 outside ``joblib.parallel_config``; -1 means all.
    verbose : int, default=0
        If not 0, show a progress bar.

    Attributes
    ----------
    mean_ : ndarray of shape (n_directions * n_levels,)
        The training samples' mean shares, direction after direction.
    n_features_in_ : int
        The number of bins. Not set for clouds.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if ``X`` had any.

    Examples
    --------
    >>> from skot import SlicedOTEmbedding
    >>> X = [[1, 2, 3], [1, 2, 4], [7, 8, 9]]
    >>> a, b, c = SlicedOTEmbedding(support="clouds").fit_transform(X)
    >>> bool(abs(a - b).mean() < abs(a - c).mean())
    True
    """

    n_directions: int = parameter(768, check_count)
    n_levels: int = parameter(9, check_count)
    _: KW_ONLY
    support: Any = None
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: int = 0

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the thresholds from the samples ``X``. ``y`` is ignored."""
        samples = self._fit_slices(X)
        total = sum(shares.sum(axis=0) for _, shares in self._shares(samples))
        self.mean_: Any = total / np.count_nonzero(np.diff(samples.indptr))
        return self

    @fitting
    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """Fit and transform ``X``, measuring its shares once."""
        samples = self._fit_slices(X)
        out, is_filled = self._embed(samples, 0.0), np.diff(samples.indptr) > 0
        self.mean_ = out.sum(axis=0) / is_filled.sum()
        out -= self.mean_
        out[~is_filled] = 0.0
        return out

    def transform(self, X: Any) -> Floats:
        """Return an array of shape (n_samples, n_directions * n_levels)."""
        check_is_fitted(self)
        return self._embed(self._read(X), self.mean_)

    @with_shared_sections
    def point_scores(self, X: Any, coef: Any) -> Any:
        """Split a linear model's score for each sample over the sample's points.

        A point's part is its mass, times the score of a sample that lay wholly there.

        {point_scores}
        """
        check_is_fitted(self)
        coef, (slices, bins) = check_coef(coef, self.get_feature_names_out()), self._fitted
        # A point that is below k thresholds is below the highest k.
        table = np.pad(coef.reshape(self._shape)[:, ::-1], ((0, 0), (1, 0))).cumsum(axis=1)
        samples = self._read(X)
        job, tiles = (slices, samples, table, -coef @ self.mean_), samples.tiles(_TILE_FLOATS)
        scores = np.concatenate(list(Runner.of(self).map(_score_tile, job, tiles, len(tiles))))
        if samples.bins is None:
            return np.split(scores, samples.indptr[1:-1])
        return scores_by_bin(scores, Measures(samples.indptr, samples.bins, scores), bins.space, X)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return each column's direction and level, as in ``"slice0_3"``."""
        check_is_fitted(self)
        if self._fitted[1] is not None:
            _check_feature_names_in(self, input_features, generate_names=False)
        return np.array([f"slice{k}_{level}" for k, level in np.ndindex(self._shape)], object)

    @property
    def _shape(self) -> tuple[int, int]:
        return self._n_directions_, self._fitted[0].thresholds.shape[1]

    def _fit_slices(self, X: Any) -> Samples:
        Runner.of(self)
        size = self.n_directions * (self.n_levels + 1024)
        require_memory(size, "Choosing the thresholds", "Lower n_directions or n_levels.")
        given, bins = DistanceParameters(support=self.support), None
        if is_named(self.support, "clouds") or holds_clouds(X):
            Parameters.of(given).for_clouds()
            clouds = read_clouds(X)
            self._columns_ = clouds.columns
            samples = Samples(clouds.points, clouds.weights, clouds.indptr)
        else:
            space, rows = Space.for_training(given, X, partial(validate_data, self))
            if not rows.sizes.any():
                raise ValueError("All rows of X are zero, so there is nothing to embed.")
            bins = TrainingRows.like(with_coordinates(space), rows.take(np.arange(0)))
            samples = _on_bins(rows, bins.space)
        seed = check_random_state(self.random_state)
        self._fitted: Any = choose_slices(samples, self.n_directions, self.n_levels, seed), bins
        self._n_directions_ = int(self.n_directions)
        return samples

    def _read(self, X: Any) -> Samples:
        slices, bins = self._fitted
        if bins is not None:
            return _on_bins(
                bins.space.read(X, partial(validate_data, self, reset=False)), bins.space
            )
        clouds = require_like(read_clouds(X), self._columns_, len(slices.centre))
        return Samples(clouds.points, clouds.weights, clouds.indptr)

    def _shares(self, samples: Samples) -> Iterator[tuple[range, Floats]]:
        tiles = samples.tiles(_TILE_FLOATS // math.prod(self._shape))
        job = self._fitted[0], samples, self._shape
        with closing(Runner.of(self).map(_share_tile, job, tiles, len(tiles))) as results:
            yield from zip(tiles, results, strict=True)

    def _embed(self, samples: Samples, mean: Floats | float) -> Floats:
        shape = samples.n_samples, math.prod(self._shape)
        require_memory(
            shape[0] * shape[1], "The embedding", "Lower n_directions, or work in batches."
        )
        out = np.empty(shape)
        for tile, shares in self._shares(samples):
            np.subtract(shares, mean, out=out[tile.start : tile.stop])
        out[np.diff(samples.indptr) == 0] = 0.0
        return out

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.support)


def _on_bins(rows: Measures, space: Any) -> Samples:
    space.warn_of_empty_rows("become the zero vector", X=rows)
    return Samples(space.geometry.points, rows.weights, rows.indptr, rows.bins)


def _share_tile(job: tuple[Slices, Samples, tuple[int, int]], tile: range) -> Floats:
    slices, samples, shape = job
    out, work = np.zeros((len(tile), *shape)), slices.workspace()
    for piece in samples.pieces(tile):
        add_masses_below(slices, piece.points, piece.masses, piece.indptr, work, out)
    return out.reshape(len(tile), -1)


def _score_tile(job: tuple[Slices, Samples, Floats, float], tile: range) -> Floats:
    slices, samples, table, offset = job
    parts, work = [np.empty(0)], slices.workspace()
    for piece in samples.pieces(tile):
        scores = np.full(len(piece.masses), offset)
        score_points(slices, piece.points, table, work, scores)
        parts.append(scores * piece.masses)
    return np.concatenate(parts)
