"""Read what users hold: their rows, and where they say the bins are."""

import math
import reprlib
from collections.abc import Callable, Mapping
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import check_non_negative

from skot._geometry.ground import cost_name
from skot._inputs.graphs import is_networkx
from skot._inputs.labels import (
    Labels,
    header_of,
    index_of,
    is_reordering,
    places_among,
    require_same,
)
from skot._inputs.tables import as_samples, frame_of, numeric, require_array_like, table_or_series
from skot.cloud import Cloud, Clouds
from skot.costs import Periodic, plain_periodic
from skot.geodesic import Geodesic

SUPPORT_CHOICES = (
    "support='line' for bins on a line, a shape such as (8, 8) for flattened images, 'grid' "
    "for a stack of images, an (n_bins, dim) array for coordinates or embeddings, or 'clouds' "
    "for samples that each have their own points"
)

#: An `array_validator`, or scikit-learn's ``validate_data`` bound to an estimator.
Validator = Callable[..., Any]


def array_validator(name: str) -> Validator:
    """Return the check for a function's argument."""

    def validate(X: Any, skip_check_array: bool, **options: Any) -> Any:
        return X if skip_check_array else check_array(X, input_name=name, **options)

    return validate


def is_named(value: Any, name: str) -> bool:
    """Compare a parameter that may be an array with a name."""
    return isinstance(value, str) and value == name


def _refuse_graph(value: Any, name: str) -> None:
    if sparse.issparse(value) or is_networkx(value) or isinstance(value, Geodesic):
        raise ValueError(
            f"{name} cannot be a {type(value).__name__}. For shortest paths in a graph, pass "
            "support=skot.Geodesic(graph). A dense copy would make its missing edges free."
        )


def check_support(support: Any) -> Any:
    """Return ``support`` as None, a name, a shape, a `Geodesic`, or an ``(n_bins, dim)`` array."""
    if support is None or any(is_named(support, name) for name in ("line", "grid", "clouds")):
        return support
    if isinstance(support, Geodesic):
        return support
    _refuse_graph(support, "support")
    if isinstance(support, tuple) and support and all(isinstance(n, Integral) for n in support):
        if min(support) < 1:
            raise ValueError(f"support={support} is a shape, so its sides must be positive.")
        return tuple(map(int, support))
    if isinstance(support, Mapping):
        raise ValueError(
            "support must be an array with a row for each column of X. From a dict of vectors, "
            "use support=list(vectors.values()) with CountVectorizer(vocabulary=list(vectors))."
        )
    support = numeric(support, "support")
    if np.ndim(support) not in (1, 2):
        raise ValueError(f"support={reprlib.repr(support)} is not valid. Use {SUPPORT_CHOICES}.")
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
    """Return ``cost`` as a name, a callable, a square matrix, or periods in a dict."""
    if isinstance(cost, Periodic):
        return plain_periodic(cost)
    if isinstance(cost, str) or callable(cost):
        return cost_name(cost) or cost
    _refuse_graph(cost, "cost")
    cost = numeric(cost, "cost")
    if np.ndim(cost) != 2 or np.shape(cost)[0] != np.shape(cost)[1]:
        raise ValueError(
            "cost must be a name, a callable, a Periodic or a dense (n_bins, n_bins) matrix, not "
            f"{type(cost).__name__} of shape {np.shape(cost)}."
        )
    return check_array(cost, dtype=np.float64, copy=True, input_name="cost")


def for_columns(columns: Labels | None, support: Any, cost: Any) -> tuple[Any, Any]:
    """Cut a labelled support or cost down to the columns, if it has them all and more."""
    if (rows := places_among(index_of(support), columns)) is not None:
        support = table_or_series(support)[rows].to_native()
    rows, cols = (places_among(own(cost), columns) for own in (index_of, header_of))
    if cols is not None and (rows is not None or not isinstance(index_of(cost), list)):
        cost = table_or_series(cost)[rows or cols, cols].to_native()
    return support, cost


def check_labels_agree(columns: Labels | None, support: Any, cost: Any) -> None:
    """Refuse a support or a cost whose labels conflict with each other, or with the columns."""
    named = [
        ("X", columns),
        ("support", index_of(support)),
        ("cost's index", index_of(cost)),
        ("cost's header", header_of(cost)),
    ]
    for (first, expected), (second, found) in combinations(named, 2):
        if is_reordering(expected, found):
            raise ValueError(f"{second} lists the bins of {first} in another order. Reindex it.")
        # Labels of another kind, such as "x0" beside a word, say nothing of the order.
        if isinstance(expected, list) and isinstance(found, list) and set(expected) & set(found):
            require_same(expected, found, f"{first} and {second} must have the same labels")


def _stack(samples: Any) -> Any:
    """Make one array of a sequence of samples."""
    require_array_like(type(samples), "X")
    kinds = set(map(type, samples)) if isinstance(samples, list | tuple | np.ndarray) else set()
    for kind in kinds - {Cloud}:
        require_array_like(kind, "A sample in X")
    try:
        X = np.asarray(samples)
        X = np.array(X.tolist()) if X.dtype == object else X
    except ValueError as error:
        raise ValueError(f"The samples differ in shape. Use {SUPPORT_CHOICES}.") from error
    if X.size and isinstance(X.flat[0], Cloud):
        raise ValueError("The samples are Cloud objects, but rows of numbers are needed here.")
    return X


def read_matrix(X: Any, validate: Validator) -> tuple[Any, tuple[int, ...]]:
    """Return ``X`` as a checked matrix with flat rows, and the shape of one sample."""
    X = as_samples(X)
    texts = X if (frame := frame_of(X)) is None or frame.shape[1] > 1 else sum(frame[:1].rows(), ())
    is_sequence = isinstance(texts, list | tuple | np.ndarray) and np.iterable(texts)
    if is_sequence and isinstance(next(iter(texts), 0), str):
        raise ValueError(
            "X holds raw strings. Turn texts into counts first, with "
            "CountVectorizer(vocabulary=words), and give the words' embeddings as support."
        )
    if isinstance(X, list | tuple) and X and all(map(sparse.issparse, X)):
        X = sparse.vstack([row.reshape(1, -1) for row in X])
    X = numeric(X, "X")
    if (
        isinstance(X, Clouds)
        or not hasattr(X, "shape")
        or getattr(X, "dtype", None) == np.dtype(object)
    ):
        X = _stack(X)
    shape = tuple(X.shape[1:])
    if len(shape) > 1:
        X = (X if sparse.issparse(X) else np.asarray(X)).reshape(X.shape[0], math.prod(shape))
    # scikit-learn's check of an array takes longer than a small solve or search.
    is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.ndim == 2 and X.size
    is_sound = bool(is_plain and X.max() < np.inf)
    X = validate(X, accept_sparse="csr", dtype=np.float64, skip_check_array=is_sound)
    check_non_negative(X, "skot: each row is a distribution of mass")
    return X, shape
