"""Sort a long table's rows into groups."""

import reprlib
from collections.abc import Hashable
from typing import Any

import narwhals as nw
import numpy as np

from skot._core.arrays import Floats
from skot._inputs.tables import frame_of, kind_of


class Groups:
    """The rows of a table, sorted by the columns ``by``, and otherwise in their own order."""

    def __init__(self, table: Any, by: list[Any], others: list[Any]) -> None:
        if (frame := frame_of(table)) is None:
            raise ValueError(f"frame must be a DataFrame, not {type(table).__name__}.")
        if not all(isinstance(name, Hashable) for name in (*by, *others)):
            raise ValueError("by, weights and y must be the names of columns, not their values.")
        index, frame = nw.maybe_get_index(frame), nw.maybe_reset_index(frame)
        self._columns = {name: frame.get_column(name) for name in frame.columns}
        self.coordinates = [name for name in frame.columns if name not in (*by, *others)]
        for name in (*by, *others):
            if name not in self._columns and index is not None and name in index.names:
                level = index.get_level_values(name).array
                self._columns[name] = nw.new_series(name, level, backend=frame.implementation)
            if name not in self._columns:
                raise ValueError(
                    f"by, weights and y must name columns, but frame has no {reprlib.repr(name)}."
                )
        if not (len(frame) and by and self.coordinates):
            raise ValueError("frame needs rows, and columns for keys and coordinates.")
        self._by = by
        keys = nw.from_dict({f"key{k}": self._whole(name, "keys") for k, name in enumerate(by)})
        try:
            ordered = keys.with_row_index("row").sort([*keys.columns, "row"])
        except TypeError as error:
            raise ValueError(
                f"The keys in {by} mix types, so they have no order. Convert them to text."
            ) from error
        self._order = ordered.get_column("row").to_numpy().astype(np.int64)
        changes = np.any([self._changes(name) for name in by], axis=0)
        self.indptr = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(frame)]])
        self.first_rows = self._order[self.indptr[:-1]]

    def _whole(self, name: Any, what: str) -> nw.Series:
        column = self._columns[name]
        if column.null_count() or (column.dtype.is_float() and column.is_nan().any()):
            raise ValueError(f"Column {name!r} has missing {what}. Fill or drop those rows.")
        return column

    def _changes(self, name: Any) -> Any:
        """Mark the sorted rows, from the second, whose value differs from the one before."""
        column = self._columns[name]
        return (column[self._order[1:]] != column[self._order[:-1]]).to_numpy().astype(bool)

    @property
    def keys(self) -> Any:
        """Each group's key, which is a tuple if there are several columns."""
        parts = [self._columns[name][self.first_rows].to_list() for name in self._by]
        return np.fromiter(zip(*parts, strict=True) if len(parts) > 1 else parts[0], object)

    def indexed(self, name: Any) -> Any:
        """Return each group's first value in a column: in pandas, indexed by the keys."""
        column, *keys = (self._columns[own][self.first_rows] for own in (name, *self._by))
        return nw.maybe_set_index(column, index=keys).to_native()

    def labels(self, name: Any) -> Any:
        """Return `indexed`, for a column that has one value in each group."""
        self._whole(name, "labels")
        if (mixed := np.setdiff1d(np.flatnonzero(self._changes(name)) + 1, self.indptr)).size:
            key = self.keys[self.indptr.searchsorted(mixed[0]) - 1]
            raise ValueError(f"Column {name!r} has several labels for the cloud {key!r}.")
        return self.indexed(name)

    def numbers(self, name: Any) -> Floats:
        """Return a column of finite numbers, in the sorted order."""
        if kind_of(column := self._columns[name]) == "other":
            raise ValueError(
                f"Column {name!r} is not numeric, or has gaps. Drop, fill or encode it."
            )
        values = column.cast(nw.Float64).to_numpy()
        if not np.isfinite(values).all():
            fault = "NaN, or gaps" if np.isnan(values).any() else "infinity"
            raise ValueError(f"Column {name!r} contains {fault}.")
        return values[self._order]
