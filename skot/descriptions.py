"""Images and series as clouds whose points describe their surroundings."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skot._base.estimator import CloudMaker, declared, fitting
from skot._core.measures import centre_clouds
from skot._descriptions.images import ImageRecipe
from skot._descriptions.scales import ScalesRecipe
from skot._descriptions.series import SeriesRecipe
from skot._descriptions.stacks import Stack, describe_all
from skot._inputs.checks import check_choice, check_count, check_number
from skot._inputs.clouds import shared_columns
from skot._inputs.declared import parameter
from skot._inputs.labels import index_of, is_reordering, require_same
from skot._inputs.rows import check_support
from skot._inputs.signals import (
    as_images,
    as_series,
    check_channel_axis,
    check_channel_counts,
    find_channel_axis,
    read_stacks,
)
from skot._inputs.tables import as_samples, frame_of
from skot.cloud import Clouds


class _Describer(CloudMaker):
    """Learns a recipe, by which each sample becomes a cloud."""

    _fitted: Any

    def _read(self, X: Any, kind: str, reset: bool, is_timed: bool = False) -> list[Stack]:
        stacks = read_stacks(X, kind, is_timed)
        if reset or hasattr(X, "shape"):
            self._check_columns(
                X if frame_of(X) is not None and as_samples(X) is X else None, reset
            )
            if len(stacks) == 1 and stacks[0].values.ndim == 2 and as_samples(X) is X:
                validate_data(self, X, reset=reset, skip_check_array=True)
        elif self._columns_ is not None:
            for labels in map(index_of, X):
                if is_reordering(self._columns_, labels):
                    require_same(self._columns_, labels)
        return stacks

    def _names(self, *position: str) -> Any:
        return np.array(
            [*position, *(f"description{k}" for k in range(self._fitted.width))], object
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


@declared
class ImageClouds(_Describer):
    """Turn images into clouds, so that transport matches like strokes and not just near ones.

    An image is divided into cells. Each cell becomes a point: its row and column, then a few
    numbers that describe the edges around it and its colour. On a plain background, light or
    dark, only the object's cells have mass. Otherwise all cells have the same. Compare the
    clouds with ``p=2``, or pass them to `LinearOTEmbedding`.

    Parameters
    ----------
    shape : tuple, default=None
        The shape of one image, if the rows are flat. None reads flat rows as squares. A list
        of images may hold several sizes, which are stretched to one grid.
    channel_axis : {0, -1}, default=None
        The axis of one image that holds its channels. For an image with three axes, None takes
        the last if it has 1, 3 or 4 entries, or else the first.
    center : bool, default=False
        Measure positions from each image's centre of mass. Use it if the object's place on its
        background means nothing.
    description_weight : float, default=1.0
        How much the description counts against the position. Try 0.5 to 2.
    n_components : int, default=14
        How many principal components of the description to keep.
    n_cells : int, default=None
        The cells along the longer side. None takes 14, or one for each pixel if there are fewer,
        or up to 64 so that a typical object spans 10.
    plain_background : bool or "auto", default="auto"
        Whether each image shows an object on one colour, which is taken from its border.
        ``"auto"`` decides from the training images' borders.

    Attributes
    ----------
    grid_ : tuple of two ints
        The rows and columns of cells.
    plain_background_ : bool
        Whether a background is removed.
    n_channels_ : int
        The number of channels.
    n_features_in_ : int
        The number of values in a row, if the rows were flat.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skot import ImageClouds
    >>> clouds = ImageClouds((8, 8)).fit_transform(load_digits().data)
    >>> len(clouds), clouds[0].points.shape
    (1797, (33, 16))
    """

    shape: tuple[int, ...] | None = None
    channel_axis: int | None = None
    center: bool = parameter(False, check_choice)
    _: KW_ONLY
    description_weight: float = parameter(1.0, check_number, zero=True)
    n_components: int = parameter(14, check_count)
    n_cells: int | None = parameter(None, check_count, optional=True)
    plain_background: bool | str = parameter("auto", check_choice, choices=("auto", True, False))

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the grid, and learn the descriptions' components. ``y`` is ignored."""
        stacks = self._read_images(X, reset=True)
        is_plain = None if self.plain_background == "auto" else bool(self.plain_background)
        recipe = ImageRecipe.fit(stacks, self.n_cells, is_plain, self.n_components)
        self._fitted = recipe
        self.grid_, self.plain_background_ = recipe.grid, recipe.is_plain
        return self

    def transform(self, X: Any) -> Clouds:
        """Return one cloud for each image."""
        check_is_fitted(self)
        describe = partial(self._fitted.describe, weight=self.description_weight)
        stacks = self._fitted.checked(self._read_images(X, reset=False))
        points, weights, indptr = describe_all(stacks, describe)
        if self.center:
            centre_clouds(points[:, :2], weights, indptr)
        return Clouds(points, weights, indptr, columns=self.get_feature_names_out().tolist())

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the points' coordinates."""
        check_is_fitted(self)
        return self._names("row", "column")

    def _read_images(self, X: Any, reset: bool) -> list[Stack]:
        shape, axis = self.shape, check_channel_axis(self.channel_axis, last=2)
        if shape is not None:
            shape = check_support(tuple(shape)) if np.ndim(shape) == 1 else None
            if not (isinstance(shape, tuple) and len(shape) in (2, 3)):
                raise ValueError(
                    f"shape must be two or three positive integers, not {self.shape!r}."
                )
        stacks = [as_images(stack, shape, axis) for stack in self._read(X, "Image", reset)]
        sizes = {values.shape[1:3] for _, values in stacks}
        if reset:
            self.n_channels_ = stacks[0].values.shape[3]
            self._size_ = sizes.pop() if len(sizes) == 1 else None
        elif self._size_ and (others := sizes - {self._size_}):
            raise ValueError(
                f"X has images of shape {others.pop()}, but all training images had {self._size_}."
            )
        check_channel_counts(stacks, self.n_channels_, "Image")
        return stacks


@declared
class SeriesClouds(_Describer):
    """Turn series into clouds, so that transport matches like events at other times.

    Each step becomes a point: its time, its values, then a few numbers that describe how the
    values run around it. All points have the same mass. Series may have any sign and length.
    Each channel is standardised over the training set, so a series' own level and size count.
    A pandas series with dates or durations as its index is read by its times. Compare the clouds
    with ``p=2``, or pass them to `LinearOTEmbedding`.

    Parameters
    ----------
    channel_axis : {0, -1}, default=None
        The axis of one series that holds its channels, if it has two axes. None takes a table's
        columns, or the axis whose size never varies, or one that is at most half as long as the
        other. Otherwise it must be given.
    description_weight : float, default=1.0
        How much the description counts against time and value. Try 0.25 to 4.
    n_components : int, default=8
        How many principal components of the description to keep.
    n_steps : int, default=None
        Longer series are averaged down to this many steps. None takes up to 128, and fewer if
        the training series are short or noisy. With several scales, the steps are picked and not
        averaged, and None takes as many as fit in 250 KB a channel, up to 400.
    n_scales : int, default=1
        Above 1, a step is described by windows of this many widths, from nine steps to the whole
        of a typical training series. Use 8 before `SlicedOTEmbedding`. Each window gives its
        ``n_components`` smoothest courses, up to six.

    Attributes
    ----------
    n_steps_ : int
        The most points in a cloud.
    duration_ : float
        The distance from a series' start to its end: from 1, up to 7 if all training series
        follow the same course.
    n_channels_ : int
        The number of channels.
    n_features_in_ : int
        The length, if the series were the rows of a table. Other lengths then need a list.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skot import OTKNeighborsClassifier, SeriesClouds
    >>> X, y = [[0, 0, 3, 0, 0, 0], [0, 0, 0, -3, 0]], ["peak", "dip"]
    >>> model = make_pipeline(SeriesClouds(), OTKNeighborsClassifier(1, p=2)).fit(X, y)
    >>> model.predict([[0, 0, 0, 0, 0, 2, 0]]).tolist()
    ['peak']
    """

    channel_axis: int | None = None
    _: KW_ONLY
    description_weight: float = parameter(1.0, check_number, zero=True)
    n_components: int = parameter(8, check_count)
    n_steps: int | None = parameter(None, check_count, optional=True)
    n_scales: int = parameter(1, check_count)

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the channels' scales, the steps and the components. ``y`` is ignored."""
        self._reads_times_ = True
        given = self._read_series(X, reset=True), self.n_steps, self.n_components
        self._fitted = (
            SeriesRecipe.fit(*given)
            if self.n_scales == 1
            else ScalesRecipe.fit(*given, self.n_scales)
        )
        self.n_steps_, self.duration_ = self._fitted.n_steps, self._fitted.duration
        return self

    def transform(self, X: Any) -> Clouds:
        """Return one cloud for each series."""
        check_is_fitted(self)
        describe = partial(self._fitted.describe, weight=self.description_weight)
        parts = describe_all(self._read_series(X, reset=False), describe)
        return Clouds(*parts, columns=self.get_feature_names_out().tolist())

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the points' coordinates."""
        check_is_fitted(self)
        names = self._channel_names_ if self._channel_axis_ else None
        ends = (
            [f"_{name}" for name in names] if isinstance(names, list) else range(self.n_channels_)
        )
        return self._names("time", *(f"value{end}" for end in ends))

    def _read_series(self, X: Any, reset: bool) -> list[Stack]:
        stacks, samples = self._read(X, "Series", reset, self._reads_times_), as_samples(X)
        names = shared_columns(samples, "Series") if isinstance(samples, list | tuple) else None
        if reset:
            axis = check_channel_axis(self.channel_axis, last=1)
            if axis is None:
                axis = find_channel_axis(stacks) if names is None else -1
            self._channel_axis_, self._channel_names_ = axis, names
        if self._channel_axis_:
            require_same(self._channel_names_, names)
        stacks = [as_series(stack, self._channel_axis_) for stack in stacks]
        if reset:
            self.n_channels_ = stacks[0].values.shape[2]
        check_channel_counts(stacks, self.n_channels_, "Series")
        return stacks
