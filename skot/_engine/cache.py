"""Finished tiles on disk, in a joblib ``Memory``."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import joblib

FORMAT = 1  # of a tile's result; changed values are marked in `Space.fingerprint` instead
_FOLDER = "skot/_engine/cache/_sealed"  # part of the format


def _checksum(key: tuple, payload: bytes) -> bytes:
    return hashlib.sha256(repr(key).encode() + payload).digest()


def remembered(memory: Any, digest: str, work: Callable[..., Any], shared: Any, tile: Any) -> Any:
    """Return ``work(shared, tile)`` from the disk if its checksum matches, else compute it."""
    key = FORMAT, digest, repr(tile)
    # `Memory.cache` would also store this file's code, and fail if that copy were damaged.
    store, entry = memory.store_backend, [_FOLDER, joblib.hash({"key": key})]
    with suppress(Exception):  # a missing entry, or damaged bytes, which can raise anything
        checksum, payload = store.load_item(entry, verbose=0)
        if checksum == _checksum(key, payload):
            return pickle.loads(payload)
    result = work(shared, tile)
    payload = pickle.dumps(result)
    store.dump_item(entry, (_checksum(key, payload), payload), verbose=0)
    return result
