"""Clouds from long tables, and scikit-learn's transformers applied to their points."""

import reprlib
from collections.abc import Hashable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, clone
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from skot._base.estimator import CloudMaker, declared, fitting
from skot._core.measures import centre_clouds
from skot._inputs.checks import check_choice
from skot._inputs.clouds import read_clouds
from skot._inputs.declared import parameter
from skot._inputs.labels import as_labels, require_same, require_same_rows
from skot.cloud import Clouds


def clouds_from_frame(frame: Any, by: Any, weights: Any = None) -> Clouds:
    """Make one cloud from each group of a long table's rows.

    Parameters
    ----------
    frame : pandas or polars DataFrame
        One row for each point. All columns but ``by`` and ``weights`` are its coordinates.
    by : column name, or a list of them
        Which cloud each row belongs to.
    weights : column name, default=None
        The points' masses. None makes them equal.

    Returns
    -------
    clouds : Clouds
        Sorted by key, as pandas' ``groupby`` is. ``clouds.keys`` lists the keys, which are
        tuples if ``by`` names several columns. Use it to put the labels in the same order.

    Examples
    --------
    >>> import pandas as pd
    >>> from skot import clouds_from_frame
    >>> table = pd.DataFrame({"patient": ["b", "a", "b"], "size": [1, 5, 3]})
    >>> clouds = clouds_from_frame(table, by="patient")
    >>> clouds.keys.tolist(), clouds[1].points.tolist()
    (['a', 'b'], [[1.0], [3.0]])
    """
    if not hasattr(frame, "to_numpy") or len(frame.shape) != 2:
        raise ValueError(f"frame must be a pandas or polars DataFrame, not {type(frame).__name__}.")
    names, is_pandas = by if isinstance(by, list) else [by], hasattr(frame, "iloc")
    if not all(isinstance(name, Hashable) for name in (*names, weights)):
        raise ValueError("by and weights must be the names of columns, not their values.")
    if is_pandas:
        levels = [name for name in frame.index.names if name in names and name not in frame]
        frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    special, header = names if weights is None else [*names, weights], list(frame.columns)
    for name in special:
        if name not in header:
            raise ValueError(
                f"by and weights must name columns, but frame has no {reprlib.repr(name)}."
            )
    columns = [name for name in header if name not in special]
    if not (len(frame) and names and columns) or len(set(header)) < len(header):
        raise ValueError("frame needs rows, and distinctly named columns for keys and coordinates.")
    for name in names:
        values = frame[name].to_numpy()
        is_null = frame[name].isna() if is_pandas else frame[name].is_null()
        if is_null.any() or (values.dtype.kind == "f" and np.isnan(values).any()):
            raise ValueError(f"Column {name!r} has missing keys. Fill or drop those rows.")
    frame = (
        frame.sort_values(names, kind="stable")
        if is_pandas
        else frame.sort(names, maintain_order=True)
    )
    parts = [frame[name].to_numpy() for name in names]
    changes = np.flatnonzero(np.any([part[1:] != part[:-1] for part in parts], axis=0)) + 1
    indptr = np.concatenate([[0], changes, [len(frame)]])
    firsts = [
        (frame[name].iloc if is_pandas else frame[name])[indptr[:-1]].to_list() for name in names
    ]
    keys = np.fromiter(zip(*firsts, strict=True) if len(names) > 1 else firsts[0], object)
    points = np.column_stack([_numeric(frame, name) for name in columns])
    masses = np.ones(len(frame)) if weights is None else _numeric(frame, weights)
    return read_clouds(Clouds(points, masses, indptr, keys, as_labels(columns)))


def _numeric(frame: Any, name: Any) -> Any:
    values = frame[name].to_numpy()
    if values.dtype.kind not in "biuf":
        raise ValueError(f"Column {name!r} is not numeric, or has gaps. Drop, fill or encode it.")
    if not np.isfinite(values).all():
        raise ValueError(
            f"Column {name!r} contains {'NaN' if np.isnan(values).any() else 'infinity'}."
        )
    return values.astype(np.float64)


@declared
class CloudTransformer(CloudMaker):
    """Fit a transformer on the points of all clouds together, and apply it to each cloud.

    Weights and keys are kept. Every point counts once in the fit, whatever its weight.

    Parameters
    ----------
    transformer : scikit-learn transformer, default=None
        Such as ``StandardScaler()`` or ``PCA(3)``. It sees named coordinates as a pandas
        DataFrame, if pandas is installed, and each point has its cloud's label. None changes
        nothing.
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
        require_same_rows(clouds, y=y)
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
        require_same(self._columns_, clouds.columns)
        if (dim := clouds.points.shape[1]) != self._dim_:
            raise ValueError(
                f"These clouds have {dim} dimensions, but the others have {self._dim_}."
            )
        moved = self.transformer_.transform(self._table(clouds))
        points = np.array(
            moved.toarray() if sparse.issparse(moved) else moved, np.float64, order="C"
        )
        if points.shape[:1] != clouds.weights.shape:
            raise ValueError("transformer must return one row for each point.")
        points = points.reshape(len(points), -1)
        if self.center:
            centre_clouds(points, clouds.weights, clouds.indptr)
        keeps_columns = self.transformer is None or isinstance(
            self.transformer_, OneToOneFeatureMixin
        )
        names = self._columns_ if keeps_columns else as_labels(getattr(moved, "columns", None))
        moved = Clouds(points, clouds.weights.copy(), clouds.indptr, clouds.keys, names)
        return read_clouds(moved, may_be_empty=True)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the points' coordinates."""
        check_is_fitted(self)
        names = self._columns_ if self._has_names else input_features
        return self.transformer_.get_feature_names_out(names)

    @property
    def _has_names(self) -> bool:
        return isinstance(self._columns_, list) and all(isinstance(n, str) for n in self._columns_)

    def _table(self, clouds: Clouds) -> Any:
        """Return a copy of the points, since a transformer may work in place."""
        if self._has_names and find_spec("pandas"):
            return import_module("pandas").DataFrame(
                clouds.points, columns=self._columns_, copy=True
            )
        return clouds.points.copy()
