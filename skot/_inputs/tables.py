"""Take some columns of a table as numbers, and put them back among the others."""

import reprlib
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from skot._core.arrays import Floats, Ints
from skot._core.resources import require_memory
from skot._inputs.rows import check_storage


def _kinds(X: Any) -> list[str]:
    """Return NumPy's letter for each column of a pandas or polars table; categories get "O"."""
    if hasattr(X, "iloc"):
        return [dtype.kind for dtype in X.infer_objects().dtypes]
    return [
        "f" if dtype.is_numeric() else "b" if str(dtype) == "Boolean" else "O" for dtype in X.dtypes
    ]


def choose_columns(X: Any, columns: Any) -> Ints | None:
    """Return the positions of the columns to adapt, or None for all."""
    if not hasattr(X, "columns"):
        if columns is None:
            return None
        names, kinds = [], ["f"] * np.shape(X)[-1]
    else:
        names, kinds = list(X.columns), _kinds(X)
    if columns is None:
        # Flags are categories beside measurements, but are all there is to adapt otherwise.
        wanted = "fiuc" if set(kinds) & set("fiuc") else "b"
        chosen = np.flatnonzero([kind in wanted for kind in kinds])
    else:
        chosen = _positions(columns, names, len(kinds))
        if others := [names[k] for k in chosen if kinds[k] not in "fiucb"]:
            raise ValueError(f"Column {others[0]!r} is categorical, so it cannot be adapted.")
    if not chosen.size:
        raise ValueError("There is no numeric column to adapt.")
    return None if len(chosen) == len(kinds) else chosen


def _positions(columns: Any, names: list[Any], n_columns: int) -> Ints:
    """Strings are names. Integers are positions, as in scikit-learn's ColumnTransformer."""
    try:
        keys = columns if isinstance(columns, slice) else np.atleast_1d(columns)
        if not isinstance(keys, slice) and keys.dtype.kind not in "biu":
            keys = np.array([names.index(name) for name in keys.tolist()], int)
        return np.unique(np.arange(n_columns)[keys])
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(
            f"columns must be names, positions or a mask for X, not {reprlib.repr(columns)}."
        ) from error


def as_table(X: Any) -> Any:
    """Return a DataFrame as it is, and anything else as a dense array that may hold anything."""
    if hasattr(X, "columns"):
        return X
    check_storage(X)
    X = np.array(X, object) if isinstance(X, list | tuple) else X
    return _dense(check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False))


def numbers(X: Any, chosen: Ints | None, name: str) -> Floats:
    """Return a checked, dense copy of the chosen columns."""
    check_storage(X)
    part = X if chosen is None else _safe_indexing(as_table(X), chosen.tolist(), axis=1)
    rows = check_array(part, accept_sparse="csr", dtype=np.float64, input_name=name)
    return _dense(rows) if sparse.issparse(rows) else np.array(rows, order="C")


def _dense(rows: Any) -> Any:
    if not sparse.issparse(rows):
        return rows
    size = 4.0 * rows.shape[0] * rows.shape[1]
    require_memory(
        size, "Making this sparse matrix dense", "Reduce it first, as with TruncatedSVD."
    )
    return rows.toarray(order="C")


def with_numbers(X: Any, chosen: Ints | None, rows: Floats, as_frame: bool = False) -> Any:
    """Return ``X`` with new values in the chosen columns: as floats, if all can be."""
    if chosen is None:
        return rows
    table = as_table(X)
    if as_frame and hasattr(table, "iloc"):
        table = table.copy()
        table.isetitem(chosen.tolist(), rows)
        return table
    if as_frame and hasattr(table, "with_columns"):
        return table.with_columns(**{table.columns[k]: rows[:, t] for t, k in enumerate(chosen)})
    table = np.array(table)
    if table.dtype == object and all(isinstance(value, Real | np.bool_) for value in table.flat):
        table = table.astype(np.float64)
    table = table.astype(np.float64 if table.dtype.kind in "fiub" else object)
    table[:, chosen] = rows
    return table
