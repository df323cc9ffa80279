"""Read two tables as one, column by column: numbers, categories and missing values."""

import reprlib
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from skot._core.arrays import Ints
from skot._core.resources import require_memory
from skot._drift.features import Feature
from skot._inputs.identity import require_same_rows
from skot._inputs.labels import as_labels
from skot._inputs.tables import frame_of, kind_of, require_array_like, series_of


def read_pooled(X: Any, Y: Any, groups: Any) -> tuple[list[Feature], int, Ints | None]:
    """Return the features of the rows of ``X`` and then ``Y``, the former's number, and groups."""
    first, second = _columns(X, "X"), _columns(Y, "Y")
    are_named = all(frame_of(table) is not None for table in (X, Y))
    are_named &= (
        len({isinstance(as_labels(names), range) for names in (first, second)}) == 1
        or first.keys() == second.keys()
    )
    if are_named and first.keys() != second.keys():
        odd = reprlib.repr(sorted(first.keys() ^ second.keys(), key=repr))
        raise ValueError(f"X and Y must have the same columns, but only one has {odd}.")
    if len(first) != len(second):
        raise ValueError(f"X has {len(first)} columns, but Y has {len(second)}.")
    names = second if isinstance(as_labels(first), range) and not are_named else first
    others = [second[name] for name in names] if are_named else second.values()
    pairs = dict(zip(names, zip(first.values(), others, strict=True), strict=True))
    sizes = [len(column) for column in next(iter(pairs.values()))]
    units = None if groups is None else _read_groups(groups, pairs, sizes, X, Y)
    if not pairs:
        raise ValueError("X and Y have no column but groups.")
    return [_feature(name, *pair) for name, pair in pairs.items()], sizes[0], units


def _columns(X: Any, name: str) -> dict[Any, Any]:
    """Return each column as numbers with NaN, or as objects with None."""
    columns: dict[Any, Any]
    if (frame := frame_of(X)) is not None:
        columns = {key: _plain(frame.get_column(key)) for key in frame.columns}
    elif (series := series_of(X)) is not None:
        columns = {series.name or 0: _plain(series)}
    else:
        require_array_like(type(X), name)
        if sparse.issparse(X):
            require_memory(
                4 * np.prod(X.shape, dtype=float), f"Making {name} dense", "Use fewer columns."
            )
            X = X.toarray()
        values = X if isinstance(X, np.ndarray) else np.array(X, object)
        if values.ndim not in (1, 2):
            raise ValueError(f"{name} must be a table or one column, but has shape {values.shape}.")
        columns = dict(enumerate(map(_from_array, np.ma.atleast_2d(values.T))))
    if not (columns and len(next(iter(columns.values())))):
        raise ValueError(f"{name} is empty.")
    return columns


def _plain(column: nw.Series) -> Any:
    if column.dtype in (nw.Datetime, nw.Date, nw.Duration):
        is_span = column.dtype == nw.Duration
        column = column.dt.total_microseconds() if is_span else column.dt.timestamp("us")
        return column.cast(nw.Float64).to_numpy() / 1e6
    if column.dtype != nw.Object and kind_of(column) != "other":
        return column.cast(nw.Float32 if column.dtype == nw.Float32 else nw.Float64).to_numpy()
    values = np.fromiter(column.to_list(), object)
    values[column.is_null().to_numpy()] = None
    return _from_array(values) if column.dtype in (nw.Object, nw.Unknown) else values


def _from_array(column: Any) -> Any:
    mask = np.ma.getmaskarray(column).ravel()
    values: Any = np.asarray(np.ma.getdata(column)).ravel()
    if values.dtype.kind in "mM":
        values = (values - np.zeros(1, values.dtype)) / np.timedelta64(1, "s")
    if values.dtype.kind not in "biuf":
        values = values.astype(object)
        mask = mask | np.array([x is None or x != x for x in values], bool)
        values[mask] = None
        if all(isinstance(x, date | timedelta) or hasattr(x, "start_time") for x in values[~mask]):
            values[~mask] = list(map(_seconds, values[~mask]))
        if not all(isinstance(x, Real | Decimal | np.bool_) for x in values[~mask]):
            return values
    return np.where(mask, np.nan, values if values.dtype.kind == "f" else values.astype(float))


def _seconds(time: Any) -> float:
    """Read a Python date or duration, or a pandas period. One without a zone counts as UTC."""
    if isinstance(time := getattr(time, "start_time", time), timedelta):
        return time.total_seconds()
    time = time if isinstance(time, datetime) else datetime(time.year, time.month, time.day)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _feature(name: Any, x: Any, y: Any) -> Feature:
    if x.dtype == object or y.dtype == object:
        numbers = [own for own in (x, y) if own.dtype != object]
        texts = [
            v
            for own in (x, y)
            if numbers and own.dtype == object
            for v in own
            if isinstance(v, str)
        ]
        if texts and not np.isnan(numbers[0]).all():
            raise ValueError(f"Column {name!r} holds numbers in one table, and text in the other.")
        return Feature.of_categories(name, [None if v != v else v for v in (*x, *y)])
    # The same decimal is another number in each precision, so compare in the coarser.
    coarser = min(x.dtype, y.dtype, key=lambda dtype: dtype.itemsize)
    with np.errstate(over="ignore"):
        values = np.concatenate([x, y], dtype=coarser).astype(np.float64)
    if np.isinf(values).any():
        raise ValueError(f"Column {name!r} contains infinity. Clip it, or mark it as missing.")
    return Feature.of_numbers(name, values)


def _read_groups(groups: Any, pairs: dict[Any, Any], sizes: list[int], X: Any, Y: Any) -> Ints:
    """Number the groups. A column that holds them is taken out of ``pairs``."""
    if isinstance(groups, str | int):
        if groups not in pairs:
            raise ValueError(f"groups={groups!r} is not a column.")
        parts = pairs.pop(groups)
    else:
        if len(groups) == 2 and np.iterable(groups[0]) and not isinstance(groups[0], str):
            require_same_rows(X, groups=groups[0])
            require_same_rows(Y, groups=groups[1])
        else:
            groups = np.split(np.asarray(groups), sizes[:1])
        if [np.shape(own) for own in groups] != [(size,) for size in sizes]:
            raise ValueError("groups must be a column's name, or a label for each row of X and Y.")
        parts = [next(iter(_columns(own, "groups").values())) for own in groups]
    first, second = (_feature("groups", own, own[:0]) for own in parts)
    if first.has_missing or second.has_missing:
        raise ValueError("groups has missing values.")
    return np.concatenate([first.codes, second.codes + len(first.levels)])
