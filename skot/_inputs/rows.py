"""Read what users hold: their rows, and where they say the bins are."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import check_non_negative

from skot._core.arrays import Floats
from skot._core.measures import Measures, pack_clouds
from skot._inputs.checks import as_floats, check_masses
from skot.cloud import Cloud

SUPPORT_CHOICES = (
    "support='line' for bins on a line, a shape such as (8, 8) for flattened images, 'grid' "
    "for a stack of images, an (n_bins, dim) array for coordinates or embeddings, or 'clouds' "
    "for samples that each have their own points"
)

#: scikit-learn's ``check_array``, or its ``validate_data`` bound to an estimator.
Validator = Callable[..., Any]


def is_named(value: Any, name: str) -> bool:
    """Compare a parameter that may be an array with a name."""
    return isinstance(value, str) and value == name


def check_support(support: Any) -> Any:
    """Return ``support`` as None, a name, a shape, or an ``(n_bins, dim)`` array."""
    if support is None or any(is_named(support, name) for name in ("line", "grid", "clouds")):
        return support
    if isinstance(support, tuple) and support and all(isinstance(n, Integral) for n in support):
        if min(support) < 1:
            raise ValueError(f"support={support} is a shape, so its sides must be positive.")
        return tuple(map(int, support))
    if sparse.issparse(support) or np.ndim(support) not in (1, 2):
        raise ValueError(f"support={support!r} is not valid. Use {SUPPORT_CHOICES}.")
    points = check_array(
        support, ensure_2d=False, dtype=[np.float64, np.float32], input_name="support"
    )
    # A copy guards against later changes, but huge embeddings are not worth holding twice.
    return (
        points.reshape(len(points), -1).copy()
        if points.nbytes <= 2**27
        else points.reshape(len(points), -1)
    )


def check_cost(cost: Any) -> Any:
    """Return ``cost`` as a name, a callable or a square matrix."""
    if isinstance(cost, str) or callable(cost):
        return cost
    if sparse.issparse(cost) or np.ndim(cost) != 2 or np.shape(cost)[0] != np.shape(cost)[1]:
        raise ValueError(
            "cost must be a name, a callable or a dense (n_bins, n_bins) matrix, not "
            f"{type(cost).__name__} of shape {np.shape(cost)}."
        )
    return check_array(cost, dtype=np.float64, copy=True, input_name="cost")


def check_labels_agree(X: Any, **tables: Any) -> None:
    """Refuse pandas tables that label the bins of ``X`` in another order."""
    for name, table in tables.items():
        for labels in (
            getattr(table, "axes", [])[: 2 if name == "cost" else 1]
            if hasattr(X, "columns")
            else ()
        ):
            if set(labels) == set(X.columns) and list(labels) != list(X.columns):
                raise ValueError(f"{name} lists the columns of X in another order. Reindex it.")


def check_storage(X: Any) -> None:
    """Refuse masked values, and a sparse matrix whose indices point outside it."""
    if np.ma.isMaskedArray(X) and np.ma.is_masked(X):
        raise ValueError("The data have masked values. Fill them first, as with X.filled(0).")
    if sparse.issparse(X) and X.format in ("csr", "csc", "bsr"):
        X.copy().check_format(full_check=True)


def _stack(samples: Any) -> Any:
    """Make one array of a sequence of samples."""
    try:
        X = np.asarray(samples)
        X = np.array(X.tolist()) if X.dtype == object else X
    except ValueError as error:
        raise ValueError(f"The samples differ in shape. Use {SUPPORT_CHOICES}.") from error
    if X.size and isinstance(X.flat[0], Cloud):
        raise ValueError("The samples are Cloud objects, so they need support='clouds'.")
    return X


def read_matrix(X: Any, validate: Validator) -> tuple[Any, tuple[int, ...]]:
    """Return ``X`` as a checked matrix with flat rows, and the shape of one sample."""
    if isinstance(X, list | tuple) and X and all(map(sparse.issparse, X)):
        X = sparse.vstack([row.reshape(1, -1) for row in X])
    check_storage(X)
    if not hasattr(X, "shape") or getattr(X, "dtype", None) == np.dtype(object):
        X = _stack(X)
    shape = tuple(X.shape[1:])
    if len(shape) > 1:
        X = (X if sparse.issparse(X) else np.asarray(X)).reshape(X.shape[0], math.prod(shape))
    X = validate(X, accept_sparse="csr", dtype=np.float64)
    check_non_negative(X, "skot: each row is a distribution of mass")
    return X, shape


def read_clouds(X: Any) -> Measures:
    """Check and pack a sequence of clouds."""
    if sparse.issparse(X) or isinstance(X, Cloud) or not hasattr(X, "__len__") or len(X) == 0:
        raise ValueError("With support='clouds', X must be a non-empty sequence of clouds.")
    names: list[Any] = []
    points: list[Floats] = []
    weights: list[Floats] = []
    for k, sample in enumerate(np.asarray(X) if hasattr(X, "columns") else X):
        cloud = sample if isinstance(sample, Cloud) else Cloud(sample)
        if hasattr(cloud.points, "columns") and (own := list(cloud.points.columns)) != (
            names := names or own
        ):
            raise ValueError(f"Cloud {k} has columns {own}, but an earlier one has {names}.")
        places = _read_points(cloud.points, f"Cloud {k}")
        if points and places.shape[1] != points[0].shape[1]:
            raise ValueError(
                f"Cloud {k} has {places.shape[1]} dimensions, but cloud 0 has {points[0].shape[1]}."
            )
        points.append(places)
        if cloud.weights is None:
            weights.append(np.ones(len(places)))
        else:
            weights.append(check_masses(cloud.weights, f"cloud {k}'s weights", len(places)))
    return pack_clouds(points, weights)


def _read_points(points: Any, name: str) -> Floats:
    places = as_floats(points, name)
    if places.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (n_points, dim), not {places.shape}.")
    if places.size == 0:
        raise ValueError(f"{name} is empty: a cloud needs at least one point.")
    if not np.isfinite(places).all():
        raise ValueError(f"{name} contains {'NaN' if np.isnan(places).any() else 'infinity'}.")
    return places.reshape(len(places), -1)
