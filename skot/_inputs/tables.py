"""Tables and series of any library, through narwhals."""

from collections.abc import Sequence, ValuesView
from decimal import Decimal
from numbers import Number, Real
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_lazyframe, is_into_series
from scipy import sparse

# Asking narwhals about these would slow a small call.
_PLAIN = (np.ndarray, list, tuple, str, type(None), sparse.sparray, sparse.spmatrix)
_BEYOND_NUMPY = (nw.Decimal, nw.Int128, nw.UInt128)


def frame_of(X: Any) -> nw.DataFrame | None:
    """Return a table as narwhals holds it, and None for anything else."""
    if isinstance(X, _PLAIN):
        return None
    if is_into_lazyframe(X):
        raise ValueError(f"This {type(X).__name__} is lazy. Load it first, as with collect().")
    if not is_into_dataframe(X):
        if hasattr(X, "column_names"):
            raise ValueError(f"A {type(X).__name__} is not read by its names. Make it a table.")
        return None
    frame = nw.from_native(X, eager_only=True)
    if "__index_level_0__" in frame.columns:  # pyarrow's name for a pandas index
        raise ValueError("The column '__index_level_0__' is an index, and not data. Drop it.")
    return frame


def series_of(values: Any) -> nw.Series | None:
    """Likewise for one column."""
    is_series = not isinstance(values, _PLAIN) and is_into_series(values)
    return nw.from_native(values, series_only=True) if is_series else None


def table_or_series(values: Any) -> Any:
    """Return whichever of the two these values are, or None."""
    return series_of(values) if (frame := frame_of(values)) is None else frame


def native_index(values: Any) -> Any:
    """Return the index of a table or a series, if its library has such a thing."""
    return None if (held := table_or_series(values)) is None else nw.maybe_get_index(held)


def kind_of(column: nw.Series) -> str:
    """Return ``"number"``, ``"flag"`` or ``"other"``. Categories and dates are not numbers."""
    if (dtype := column.dtype) not in (nw.Object, nw.Unknown):
        return "number" if dtype.is_numeric() else "flag" if dtype == nw.Boolean else "other"
    kinds = set(map(type, column.to_list()))
    if kinds <= {bool, np.bool_}:
        return "flag"
    return "number" if all(issubclass(kind, Real | Decimal) for kind in kinds) else "other"


def readable(X: Any) -> Any:
    """Return data that NumPy can read faithfully, or refuse them."""
    if np.ma.isMaskedArray(X) and np.ma.is_masked(X):
        raise ValueError("The data have masked values. Fill them first, as with X.filled(0).")
    if sparse.issparse(X) and X.format in ("csr", "csc", "bsr"):
        X.copy().check_format(full_check=True)  # indices may point outside it
    if (held := table_or_series(X)) is None:
        return X
    if isinstance(held, nw.Series):
        if held.dtype not in _BEYOND_NUMPY:
            return X
        return (held if held.dtype.is_integer() else held.cast(nw.Float64)).to_list()
    wide = [name for name, dtype in held.schema.items() if dtype in _BEYOND_NUMPY]
    casts = (held.get_column(name).cast(nw.Float64) for name in wide)
    return held.with_columns(*casts).to_native() if wide else X


def numeric(X: Any, name: str) -> Any:
    """Return `readable` data. Dates and categories would pass for numbers, so refuse them."""
    if (held := table_or_series(X)) is not None:
        dtypes = {held.name: held.dtype} if isinstance(held, nw.Series) else held.schema
        for column, dtype in dtypes.items():
            if dtype.is_temporal() or dtype in (nw.Categorical, nw.Enum, nw.String):
                raise ValueError(
                    f"{name} must hold real numbers, but its column {column!r} has the type "
                    f"{dtype.base_type()}. Drop or encode it."
                )
    return readable(X)


def require_array_like(kind: type, name: str) -> None:
    """Refuse what is merely iterable. NumPy would read a graph as the numbers of its nodes."""
    is_array = any(hasattr(kind, own) for own in ("__array__", "__array_interface__", "toarray"))
    if not (is_array or issubclass(kind, Sequence | ValuesView | Number | None)):
        raise ValueError(
            f"{name} is a {kind.__name__}, but must be an array or a list of real numbers. For "
            "graphs, use GraphClouds."
        )


def is_list(X: Any) -> bool:
    """Whether ``X`` holds a Python object for each sample."""
    return isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype == object)


def as_samples(X: Any) -> Any:
    """Return a series, or one column of arrays or clouds, as a list, and all else as it is."""
    if (column := series_of(X)) is not None:
        return column.to_list()
    if (frame := frame_of(X)) is not None and frame.shape[1] == 1:
        samples = frame.get_column(frame.columns[0]).to_list()
    elif isinstance(X, np.ndarray) and X.dtype == object and X.shape[1:] == (1,):
        samples = X[:, 0].tolist()
    else:
        return X
    return samples if samples and not np.isscalar(samples[0]) else X
