"""Which sample is which: keys and indexes travel with the samples, and are compared with labels."""

import reprlib
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from skot._inputs.labels import Labels, as_labels, index_of, is_reordering
from skot._inputs.tables import as_samples, is_list, native_index
from skot.cloud import Cloud, Clouds


class _Identity(NamedTuple):
    """The fields of `Clouds` that say which sample is which."""

    keys: Any
    index: Any
    positions: Any = None
    is_reordered: bool = False

    @classmethod
    def of(cls, X: Any) -> _Identity:
        if isinstance(X, Clouds):
            return cls._make(getattr(X, name) for name in cls._fields)
        samples, keys = as_samples(X), None
        if is_list(samples) and all(isinstance(x, Cloud) and x.key is not None for x in samples):
            keys = np.fromiter((cloud.key for cloud in samples), object)
        return cls(keys, native_index(X))


def with_identity(result: Any, X: Any) -> Any:
    """Give clouds or a pandas table, made row by row from ``X``, the identity of its samples."""
    if isinstance(result, Clouds):
        return replace(result, **_Identity.of(X)._asdict())
    if native_index(result) is not None:
        # scikit-learn joins tables by their index, so that of a table counts before any keys.
        keys, index = _Identity.of(X)[:2]
        if index is not None or keys is not None:
            result.index = keys.tolist() if index is None else index
    return result


def require_same_rows(X: Any, **per_row: Any) -> None:
    """Refuse values whose index says that they do not list the samples of ``X`` in order."""
    for name, values in per_row.items():
        if (own := index_of(values)) is None:
            continue
        identity = _Identity.of(X)
        keys, index = as_labels(identity.keys), as_labels(identity.index)
        known = index if keys is None else keys
        if (
            known is None
            or len(known) != len(own)
            or _are_equal(own, index)
            or _are_equal(own, keys)
        ):
            continue
        if _indexes_conflict(known, own) if keys is None else not _is_by_position(values, identity):
            raise ValueError(
                f"{name} lists the samples in another order, or other samples: its index is "
                f"{reprlib.repr(list(own))}, and theirs {reprlib.repr(list(known))}. Reindex it, "
                "take both from clouds_from_frame(..., y=...), or pass an array to go by position."
            )


def _are_equal(own: Labels, other: Labels | None) -> bool:
    # A label that is NaN differs from itself, but prints alike.
    return other is not None and (own == other or repr(own) == repr(other))


def _is_by_position(values: Any, identity: _Identity) -> bool:
    """Only a default index may stand beside keys, and only if it cannot mean anything else."""
    own, positions = index_of(values), as_labels(identity.positions)
    if identity.is_reordered and getattr(values, "name", "several") is not None:
        return False  # a column of the table, which would be in the table's order
    if isinstance(own, range):
        could_be_keys = is_reordering(identity.keys.tolist(), own)
        return not (could_be_keys or (positions is not None and positions[0] < 0))
    return own == positions


def _indexes_conflict(first: Labels, second: Labels) -> bool:
    """It is usual to reset only one index after a shuffle, so allow for a split of a default."""
    if isinstance(first, range) or isinstance(second, range):
        return False
    if is_reordering(first, second):
        return True
    whole, rising = ([test(x) for x in (first, second)] for test in (_are_whole, _are_rising))
    if any(whole):
        return all(whole) and not any(rising)
    return not all(rising)  # as when each day's row has the next day's target


def _are_whole(labels: Labels) -> bool:
    return all(isinstance(label, Integral) for label in labels)


def _are_rising(labels: Labels) -> bool:
    with suppress(TypeError):  # labels of mixed types have no order
        return labels == sorted(labels)
    return False
