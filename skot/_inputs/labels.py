"""Labels on tables: they are matched or refused, and never read by position against others."""

import reprlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from skot.cloud import Cloud, Clouds

#: A ``range`` stands for labels that are only positions, as in pandas' default index.
Labels = Sequence[Any]
_SAME_COLUMNS = "All samples must have the same column names, in the same order"


def as_labels(index: Any) -> Labels | None:
    """Return an index, or a list of names, as plain values."""
    if index is None or callable(index):  # a list's ``index`` is a method
        return None
    labels = index.tolist() if hasattr(index, "tolist") else list(index)
    return range(len(labels)) if labels == list(range(len(labels))) else labels


def index_of(values: Any) -> Labels | None:
    """Return the labels of a table's rows, or of a Series' entries."""
    return as_labels(getattr(values, "index", None))


def columns_of(X: Any) -> Labels | None:
    """Return the labels of a table's columns, or those that its rows carry as Series."""
    if hasattr(X, "columns"):
        return as_labels(X.columns)
    is_sequence = isinstance(X, list | tuple) or getattr(X, "dtype", None) == np.dtype(object)
    rows = [row for row in X if hasattr(row, "iloc") and row.ndim == 1] if is_sequence else []
    for row in rows[1:]:
        if not row.index.equals(rows[0].index):
            require_same(
                index_of(rows[0]), index_of(row), "All rows must have the same labels, in order"
            )
    return index_of(rows[0]) if rows else None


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


def require_same_rows(X: Any, **per_row: Any) -> None:
    """Refuse values whose index lists the rows of ``X`` in another order.

    A default index is exempt: after a shuffle, it is usual to reset only one of the two.
    """
    for name, values in per_row.items():
        if not isinstance(own := index_of(values), list):
            continue
        rows, keys = index_of(X), _keys_of(X)
        if (
            _ranks_conflict(keys, own)
            if keys
            else isinstance(rows, list) and is_reordering(rows, own)
        ):
            raise ValueError(f"{name} lists the samples in another order. Reindex it.")


def _keys_of(X: Any) -> list[Any] | None:
    if isinstance(X, Clouds):
        return None if X.keys is None else X.keys.tolist()
    is_keyed = (
        isinstance(X, list | tuple)
        and X
        and all(isinstance(x, Cloud) and x.key is not None for x in X)
    )
    return [cloud.key for cloud in X] if is_keyed else None


def _ranks_conflict(keys: list[Any], labels: list[Any]) -> bool:
    """Whether labels that are mostly these keys run in another order, even in a fold of both."""
    if len(keys) != len(labels) or 2 * len(set(keys) & set(labels)) < len(set(keys)):
        return False
    with suppress(TypeError):  # labels of mixed types have no order
        keys, labels = (sorted(range(len(x)), key=x.__getitem__) for x in (keys, labels))
    return keys != labels


def matching_order(own: Labels | None, wanted: Labels | None, who: str) -> Any:
    """Return the indices that put entries labelled ``own`` in the order of ``wanted``."""
    if isinstance(own, list) and isinstance(wanted, list) and is_reordering(own, wanted):
        place = {label: k for k, label in enumerate(own)}
        if len(place) == len(own):
            return np.array([place[label] for label in wanted])
    require_same(wanted, own, f"{who} must have the same labels")
    return slice(None)
