"""Which sample is which: keys and indexes travel with the samples, and are compared with labels."""

import reprlib
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from skot._inputs.labels import Labels, as_labels, index_of, is_reordering
from skot._inputs.tables import as_samples, is_list, native_index
from skot.cloud import Cloud, Clouds


def identity_of(X: Any) -> dict[str, Any]:
    """Return the samples' ``keys``, ``index`` and ``positions``, as `Clouds` holds them."""
    if isinstance(X, Clouds):
        return {"keys": X.keys, "index": X.index, "positions": X.positions}
    samples, keys = as_samples(X), None
    if is_list(samples) and all(isinstance(x, Cloud) and x.key is not None for x in samples):
        keys = np.fromiter((cloud.key for cloud in samples), object)
    return {"keys": keys, "index": native_index(X), "positions": None}


def with_identity(result: Any, X: Any) -> Any:
    """Give clouds or a pandas table, made row by row from ``X``, the identity of its samples."""
    if isinstance(result, Clouds):
        return replace(result, **identity_of(X))
    if native_index(result) is not None:
        # scikit-learn joins tables by their index, so that of a table counts before any keys.
        keys, index, _ = identity_of(X).values()
        if index is not None or keys is not None:
            result.index = keys.tolist() if index is None else index
    return result


def require_same_rows(X: Any, **per_row: Any) -> None:
    """Refuse values whose index says that they do not list the samples of ``X`` in order."""
    for name, values in per_row.items():
        if (own := index_of(values)) is None:
            continue
        keys, index, positions = map(as_labels, identity_of(X).values())
        known = keys if keys is not None else index
        if known is None or len(known) != len(own):
            continue
        if any(_are_equal(own, labels) for labels in (index, keys, positions)):
            continue
        if _indexes_conflict(known, own) if keys is None else _keys_conflict(keys, positions, own):
            raise ValueError(
                f"{name} lists the samples in another order, or other samples: its index is "
                f"{reprlib.repr(list(own))}, and theirs {reprlib.repr(list(known))}. Reindex it, "
                "take both from clouds_from_frame(..., y=...), or pass an array to go by position."
            )


def _are_equal(own: Labels, other: Labels | None) -> bool:
    # A label that is NaN differs from itself, but prints alike.
    return other is not None and (own == other or repr(own) == repr(other))


def _keys_conflict(keys: Labels, positions: Labels | None, own: Labels) -> bool:
    """Only a default index may stand beside keys, and only if it cannot mean anything else."""
    is_unsafe = is_reordering(keys, own) or (positions is not None and positions[0] < 0)
    return is_unsafe or not isinstance(own, range)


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
