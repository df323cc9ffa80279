"""Finished tiles on disk, in a joblib ``Memory``."""

import hashlib
import pickle
from collections.abc import Callable
from typing import Any

FORMAT = 1  # raise it when the layout of a tile's result, or any computed value, changes


def _sealed(key: tuple, work: Callable[..., Any], shared: Any, tile: Any) -> tuple[bytes, bytes]:
    payload = pickle.dumps(work(shared, tile))
    return _seal(key, payload), payload


def _seal(key: tuple, payload: bytes) -> bytes:
    return hashlib.sha256(repr(key).encode() + payload).digest()


def remembered(memory: Any, digest: str, work: Callable[..., Any], shared: Any, tile: Any) -> Any:
    """Return ``work(shared, tile)`` from the disk if its seal is whole, else compute it."""
    key = FORMAT, digest, repr(tile)
    cached = memory.cache(_sealed, ignore=["work", "shared", "tile"], verbose=0)
    match cached(key, work, shared, tile):
        case (bytes() as seal, bytes() as payload) if seal == _seal(key, payload):
            return pickle.loads(payload)
    (_, payload), _ = cached.call(key, work, shared, tile)
    return pickle.loads(payload)
