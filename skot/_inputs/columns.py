"""Take some columns of a table as numbers, and put them back among the others."""

import reprlib
from numbers import Integral, Real
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from skot._core.arrays import Floats, Ints
from skot._core.resources import require_memory
from skot._inputs.tables import frame_of, kind_of, readable


def choose_columns(X: Any, columns: Any) -> Ints | None:
    """Return the positions of the columns to adapt, or None for all."""
    if (frame := frame_of(X)) is not None:
        names, kinds = frame.columns, [kind_of(column) for column in frame.iter_columns()]
    elif columns is None:
        return None
    else:
        names, kinds = [], ["number"] * np.shape(X)[-1]
    if columns is None:
        # Flags are categories beside measurements, but are all there is to adapt otherwise.
        chosen = np.flatnonzero(np.equal(kinds, "number" if "number" in kinds else "flag"))
    else:
        chosen = _positions(columns, names, len(kinds))
        if others := [names[k] for k in chosen if kinds[k] == "other"]:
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
            f"columns must be names, positions or a mask for X, not {reprlib.repr(columns)}. "
            "Integers are positions, even where they are also names: use a mask for those."
        ) from error


def as_table(X: Any) -> Any:
    """Return a DataFrame as it is, and anything else as a dense array that may hold anything."""
    if frame_of(X) is not None:
        return X
    X = np.array(X, object) if isinstance(X, list | tuple) else readable(X)
    return _dense(check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False))


def numbers(X: Any, chosen: Ints | None, name: str) -> Floats:
    """Return a checked, dense copy of the chosen columns."""
    part = X if chosen is None else _safe_indexing(as_table(X), chosen.tolist(), axis=1)
    rows = check_array(readable(part), accept_sparse="csr", dtype=np.float64, input_name=name)
    return _dense(rows) if sparse.issparse(rows) else np.array(rows, order="C")


def _dense(rows: Any) -> Any:
    if not sparse.issparse(rows):
        return rows
    size = 4.0 * rows.shape[0] * rows.shape[1]
    require_memory(
        size, "Making this sparse matrix dense", "Reduce it first, as with TruncatedSVD."
    )
    return rows.toarray(order="C")


def with_numbers(X: Any, chosen: Ints | None, rows: Floats, output: Any = "default") -> Any:
    """Return ``X`` with new values in the chosen columns, as ``set_output`` names the kinds.

    An array holds floats if that changes no other value, and else objects.
    """
    if chosen is None:
        return rows
    table = as_table(X)
    frame, new = frame_of(table), dict(zip(chosen.tolist(), rows.T, strict=True))
    if frame is None:
        columns = [new.get(k, column) for k, column in enumerate(table.T)]
        if output != "default":
            lists = (own.tolist() if own.dtype == object else own for own in columns)
            return nw.from_dict(
                {f"x{k}": x for k, x in enumerate(lists)}, backend=output
            ).to_native()
    elif output != "default":
        backend, names = frame.implementation, frame.columns
        frame = frame.with_columns(*(nw.new_series(names[k], new[k], backend=backend) for k in new))
        frame = frame.rename({name: str(name) for name in names})  # scikit-learn names them again
        return _in_pandas(frame) if output == "pandas" else frame.to_polars()
    else:
        columns = [new[k] if k in new else _values(x) for k, x in enumerate(frame.iter_columns())]
    is_float = all(map(_fits_floats, columns))
    return np.column_stack([own.astype(np.float64 if is_float else object) for own in columns])


def _in_pandas(frame: nw.DataFrame) -> Any:
    table = frame.to_pandas()
    for name, dtype in frame.schema.items():
        if dtype.is_integer() and table[name].dtype.kind == "f":  # a gap turned it into floats
            table[name] = _values(frame.get_column(name))
            table[name] = table[name].astype(str(dtype))
    return table


def _values(column: nw.Series) -> Any:
    dtype = column.dtype
    return column.to_numpy() if dtype.is_float() else np.fromiter(column.to_list(), object)


def _fits_floats(values: Any) -> bool:
    if values.dtype.kind in "fb":
        return True
    # Python compares an integer with a float exactly.
    return all(
        (x == int(float(x)) if isinstance(x, Integral) else isinstance(x, Real | np.bool_))
        for x in values.tolist()
    )
