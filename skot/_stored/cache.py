"""Finished tiles on disk, in a joblib ``Memory``."""

import hashlib
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, fields
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from skot._core.measures import Measures
from skot._engine.tasks import Runner
from skot._metrics import Tally
from skot._space.space import Space
from skot._stored import first_cache
from skot.geodesic import Geodesic

FORMAT = 2  # of the keys and the entries; raise it when either changes, or a cached value does
_FOLDER = f"skot/tiles_{FORMAT}"


def with_cache(runner: Runner, space: Space, *rows: Measures) -> Runner:
    """Let a runner that has a ``memory`` keep its tiles of results between these rows."""
    if getattr(runner.memory, "location", None) is None:
        return runner
    return runner._replace(remember=partial(_remember, runner.memory.store_backend, space, rows))


def changed_values(space: Space) -> dict[str, Any]:
    """Return the parameters that differ from their defaults, so that a new one moves no key."""
    parameters = space.settled_parameters
    values = {
        own.name: value
        for own in fields(parameters)
        if isinstance(value := getattr(parameters, own.name), np.ndarray) or value != own.default
    }
    if isinstance(graph := parameters.support, Geodesic):
        values["support"] = "geodesic", graph.n_nodes, graph.ends, graph.lengths, graph.places
    if callable(parameters.cost):
        if space.geometry.matrix is None:
            raise ValueError(
                "memory cannot tell when a callable cost changes. Give the cost by name or as a "
                "matrix."
            )
        values["cost"] = space.geometry.matrix
    return values


def digest(value: Any) -> str:
    """Hash nested plain values and arrays, in a way that no library's version changes."""
    total = hashlib.sha256()
    for part in _as_bytes(value):
        total.update(part)
    return total.hexdigest()


def _as_bytes(value: Any) -> Iterator[Any]:
    match value:
        case None | str():
            yield f"{value!a};".encode()
        case Real():
            yield f"{float(value).hex()};".encode()
        case np.ndarray():
            yield f"{value.dtype.kind}{value.itemsize}{value.shape};".encode()
            yield np.ascontiguousarray(value, value.dtype.newbyteorder("<"))
        case range():
            yield from _as_bytes(("range", value.start, value.stop))
        case dict():
            yield from _as_bytes(("dict", sorted(value.items())))
        case list() | tuple():
            yield f"[{len(value)};".encode()
            for item in value:
                yield from _as_bytes(item)
        case _:
            raise TypeError(f"A {type(value).__name__} cannot be part of a cache's key.")


def _remember(
    store: Any, space: Space, rows: tuple[Measures, ...], work: Callable[..., Any], request: tuple
) -> Callable[..., Any]:
    values = changed_values(space)
    arrays: list[Any] = [array for m in rows for array in (m.indptr, m.bins, m.weights, m.points)]
    arrays += [list(m.structures) for m in rows if m.structures is not None]
    job = digest((request, values, float(space.geometry.unit), arrays))
    earlier = first_cache.job_keys(store, space, values, rows, request)
    return partial(_remembered, store, job, earlier, work)


def _remembered(
    store: Any, job: str, earlier: list[str], work: Callable[..., Any], shared: Any, tile: Any
) -> tuple:
    """Return ``work(shared, tile)``, which is some arrays and a tally, from the disk if it can."""
    key = digest((job, tile))
    # `Memory.cache` would also store this file's code, and fail if that copy were damaged.
    with suppress(Exception):  # a missing entry, or damaged bytes, which can raise anything
        checksum, payload = store.load_item([_FOLDER, key], verbose=0)
        if checksum == _checksum(key, payload):
            arrays, tally = pickle.loads(payload)
            return *arrays, Tally(**tally)
    *arrays, tally = result = first_cache.find(store, earlier, tile) or work(shared, tile)
    payload = pickle.dumps((arrays, asdict(tally)))
    store.dump_item([_FOLDER, key], (_checksum(key, payload), payload), verbose=0)
    return result


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()
