"""Labels on tables: they are matched or refused, and never read by position against others."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from skot._inputs.tables import as_samples, frame_of, is_list, native_index

#: A ``range`` stands for labels that are only positions, as in pandas' default index.
Labels = Sequence[Any]
_SAME_COLUMNS = "All samples must have the same column names, in the same order"


def as_labels(index: Any) -> Labels | None:
    """Return an index, or a list of names, as plain values."""
    if index is None:
        return None
    labels = index.tolist() if hasattr(index, "tolist") else list(index)
    return range(len(labels)) if labels == list(range(len(labels))) else labels


def index_of(values: Any) -> Labels | None:
    """Return the labels of a table's rows, or of a Series' entries."""
    return as_labels(native_index(values))


def header_of(X: Any) -> Labels | None:
    """Return the labels of a table's columns."""
    return None if (frame := frame_of(X)) is None else as_labels(frame.columns)


def columns_of(X: Any) -> Labels | None:
    """Return the labels of the bins: a table's header, or the index of each row."""
    if not is_list(X := as_samples(X)):
        return header_of(X)
    indexes = (native_index(row) for row in X if getattr(row, "ndim", 0) == 1)
    rows = [index for index in indexes if index is not None]
    for row in rows[1:]:
        if not row.equals(rows[0]):
            rule = "All rows must have the same labels, in order"
            require_same(as_labels(rows[0]), as_labels(row), rule)
    return as_labels(rows[0]) if rows else None


def is_reordering(first: Labels | None, second: Labels | None) -> bool:
    """Whether both hold the same labels, but not in the same places."""
    if first is None or second is None or len(first) != len(second):
        return False
    return list(first) != list(second) and set(first) == set(second)


def require_same(expected: Labels | None, found: Labels | None, rule: str = _SAME_COLUMNS) -> None:
    """Refuse labels that conflict. Mere positions conflict only with their own reordering."""
    differ = isinstance(expected, list) and isinstance(found, list) and expected != found
    # A label that is NaN differs from itself, but prints alike.
    if (differ or is_reordering(expected, found)) and repr(expected) != repr(found):
        raise ValueError(f"{rule}: expected {reprlib.repr(expected)}, not {reprlib.repr(found)}.")


def matching_order(own: Labels | None, wanted: Labels | None, who: str) -> Any:
    """Return the indices that put entries labelled ``own`` in the order of ``wanted``."""
    if isinstance(own, list) and isinstance(wanted, list) and is_reordering(own, wanted):
        place = {label: k for k, label in enumerate(own)}
        if len(place) == len(own):
            return np.array([place[label] for label in wanted])
    require_same(wanted, own, f"{who} must have the same labels")
    return slice(None)


def places_among(own: Labels | None, wanted: Labels | None) -> list[int] | None:
    """Return where each of ``wanted`` is, if ``own`` has them all once, and more."""
    if own is None or not isinstance(wanted, list):
        return None
    place = {label: k for k, label in enumerate(own)}
    has_more = len(place) == len(own) and place.keys() > set(wanted)
    return [place[label] for label in wanted] if has_more else None
