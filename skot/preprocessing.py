"""Clouds from long tables, and scikit-learn's transformers applied to their points."""

from contextlib import suppress
from importlib.util import find_spec
from typing import Any, Self

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, clone
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from skot._base.estimator import CloudMaker, declared, fitting, keeping_identity
from skot._core.measures import centre_clouds
from skot._inputs.checks import check_choice
from skot._inputs.clouds import read_clouds, require_like
from skot._inputs.declared import parameter
from skot._inputs.groups import Groups
from skot._inputs.labels import Labels, as_labels, header_of, require_same
from skot._inputs.tables import native_index
from skot.cloud import Clouds


def clouds_from_frame(frame: Any, by: Any, weights: Any = None, *, y: Any = None) -> Any:
    """Make one cloud from each group of a long table's rows.

    Parameters
    ----------
    frame : pandas, polars or pyarrow table
        One row for each point. All columns but ``by``, ``weights`` and ``y`` are its coordinates.
    by : column name, or a list of them
        Which cloud each row belongs to.
    weights : column name, default=None
        The points' masses. None makes them equal.
    y : column name, default=None
        The label of each row's cloud.

    Returns
    -------
    clouds : Clouds
        Sorted by key, as pandas' ``groupby`` is. ``clouds.keys`` lists the keys, which are
        tuples if ``by`` names several columns.
    labels : series of the frame's library
        One for each cloud, in their order; in pandas, indexed by the keys. Only with ``y``.

    Examples
    --------
    >>> import pandas as pd
    >>> from skot import clouds_from_frame
    >>> table = pd.DataFrame({"patient": ["b", "a", "b"], "size": [1, 5, 3], "ill": [1, 0, 1]})
    >>> clouds, y = clouds_from_frame(table, by="patient", y="ill")
    >>> clouds[1].key, clouds[1].points.tolist(), y.to_dict()
    ('b', [[1.0], [3.0]], {'a': 0, 'b': 1})
    """
    by = by if isinstance(by, list) else [by]
    groups = Groups(frame, by, [name for name in (weights, y) if name is not None])
    points = np.column_stack([groups.numbers(name) for name in groups.coordinates])
    masses = np.ones(len(points)) if weights is None else groups.numbers(weights)
    clouds = Clouds(
        *(points, masses, groups.indptr, groups.keys, as_labels(groups.coordinates)),
        index=native_index(groups.indexed(by[0])),
        is_reordered=bool((np.diff(groups.first_rows) < 0).any()),
    )
    clouds = read_clouds(clouds)
    return clouds if y is None else (clouds, groups.labels(y))


def _can_invert(model: CloudTransformer) -> bool:
    inner = model.transformer
    return not model.center and (inner is None or hasattr(inner, "inverse_transform"))


@declared
class CloudTransformer(CloudMaker):
    """Fit a transformer on the points of all clouds together, and apply it to each cloud.

    Weights and keys are kept. Every point counts once in the fit, whatever its weight.

    Parameters
    ----------
    transformer : scikit-learn transformer, default=None
        Such as ``StandardScaler()`` or ``PCA(3)``. It sees named coordinates as a pandas
        DataFrame, or without pandas a polars one, and each point has its cloud's label. None
        changes nothing.
    center : bool, default=False
        Afterwards move each cloud's centre of mass to the origin, so that only shape counts.

    Attributes
    ----------
    transformer_ : transformer
        The fitted clone.

    Examples
    --------
    >>> from sklearn.preprocessing import MinMaxScaler
    >>> from skot import CloudTransformer
    >>> CloudTransformer(MinMaxScaler()).fit_transform([[0, 10], [40]])[0].points.tolist()
    [[0.0], [0.25]]
    """

    transformer: Any = None
    center: bool = parameter(False, check_choice)

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on the pooled points of the clouds ``X``."""
        clouds = read_clouds(X, may_be_empty=not self.center)
        self._columns_, self._dim_ = clouds.columns, clouds.points.shape[1]
        if y is not None:
            check_consistent_length(clouds, y)
            y = np.repeat(np.asarray(y), clouds.sizes, axis=0)
        own = (
            FunctionTransformer(feature_names_out="one-to-one")
            if self.transformer is None
            else clone(self.transformer)
        )
        if not (hasattr(own, "fit") and hasattr(own, "transform")):
            raise ValueError(f"transformer must have fit and transform, but is {own!r}.")
        self.transformer_ = own.fit(self._table(clouds), y)
        return self

    def transform(self, X: Any) -> Clouds:
        """Return the clouds with their points transformed."""
        check_is_fitted(self)
        clouds = read_clouds(X, may_be_empty=not self.center)
        require_like(clouds, self._columns_, self._dim_)
        moved = self.transformer_.transform(self._table(clouds))
        return _with_points(clouds, moved, self._names_out(moved), self.center)

    @available_if(_can_invert)
    @keeping_identity
    def inverse_transform(self, X: Any) -> Clouds:
        """Return the clouds with their points transformed back. Centring cannot be undone."""
        check_is_fitted(self)
        clouds = read_clouds(X, may_be_empty=True)
        require_same(self._names_out(None), clouds.columns)
        points = self.transformer_.inverse_transform(clouds.points.copy())
        return _with_points(clouds, points, self._columns_, False)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the points' coordinates. ``input_features`` is ignored."""
        check_is_fitted(self)
        return self.transformer_.get_feature_names_out(self._columns_ if self._has_names else None)

    def _names_out(self, moved: Any) -> Labels | None:
        if self.transformer is None or isinstance(self.transformer_, OneToOneFeatureMixin):
            return self._columns_
        with suppress(AttributeError):  # a Pipeline has this method even if a step does not
            return self.get_feature_names_out().tolist()
        return header_of(moved)

    @property
    def _has_names(self) -> bool:
        return isinstance(self._columns_, list) and all(isinstance(n, str) for n in self._columns_)

    def _table(self, clouds: Clouds) -> Any:
        """Return a copy of the points, since a transformer may work in place."""
        points = clouds.points.copy()
        backend: Any = self._has_names and next(filter(find_spec, ("pandas", "polars")), None)
        return (
            nw.from_numpy(points, self._columns_, backend=backend).to_native()
            if backend
            else points
        )


def _with_points(clouds: Clouds, moved: Any, columns: Labels | None, center: bool) -> Clouds:
    points = np.array(moved.toarray() if sparse.issparse(moved) else moved, np.float64, order="C")
    if points.shape[:1] != clouds.weights.shape:
        raise ValueError("transformer must return one row for each point.")
    points = points.reshape(len(points), -1)
    if center:
        centre_clouds(points, clouds.weights, clouds.indptr)
    moved = Clouds(
        points, clouds.weights.copy(), clouds.indptr, columns=columns, structures=clouds.structures
    )
    return read_clouds(moved, may_be_empty=True)
