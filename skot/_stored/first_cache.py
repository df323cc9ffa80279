"""Find the tiles that skot 0.1.0 and 0.2.0 cached, in format 1.

Their keys come from ``joblib.hash``, and their entries name private classes.
"""

import hashlib
import pickle
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from joblib.hashing import NumpyHasher

from skot._core.measures import Measures
from skot._engine.collectors import Nearest, Within
from skot._space.space import Space

_FOLDER = "skot/_engine/cache/_sealed"
_PARAMETERS = "support cost p metric reg max_iter tol n_projections random_state regularizer device"
_OF_UNEQUAL_MASS = "max_cost unbalanced normalize"
_PROTOCOLS = (4, 5)  # pickle's default before Python 3.14, and since
_MOST_UNREVISED_BINS = 16_384


class _Hasher(NumpyHasher):
    """joblib pickles an array's type under Python's default protocol. This takes any."""

    def __init__(self, protocol: int) -> None:
        super().__init__("sha1", coerce_mmap=True)
        self._protocol = protocol

    def save(self, obj: Any) -> None:
        if isinstance(obj, np.dtype):
            self._hash.update(b"_HASHED_DTYPE" + pickle.dumps(obj, self._protocol))
        else:
            super().save(obj)


def job_keys(
    store: Any, space: Space, changed: dict[str, Any], rows: tuple[Measures, ...], request: tuple
) -> list[str]:
    """Return the keys that this job may have had. ``changed`` are the values to key it by."""
    names, unequal = _PARAMETERS.split(), _OF_UNEQUAL_MASS.split()
    if not Path(store.location, _FOLDER).is_dir() or changed.keys() - {*names, *unequal}:
        return []
    match request:
        case "matrix", is_mirrored:
            task: tuple = "solve_tile", is_mirrored
        case "nearest" | "within" as kind, size:
            task = "_search_tile", partial(Nearest if kind == "nearest" else Within, size)
        case ("embedding",):
            task = "embed_tile", None
        case _:
            return []
    values = vars(space.settled_parameters) | changed
    parts = [values[name] for name in names + unequal * bool(changed.keys() & unequal)]
    parts.append(float(space.geometry.unit))
    parts += [array for m in rows for array in (m.indptr, m.bins, m.weights, m.points)]
    parts += ["revision 1"] * _were_revised(space, rows)
    hashes = ("".join(_Hasher(protocol).hash(part) for part in parts) for protocol in _PROTOCOLS)
    return [joblib.hash((own, *task), "sha1") for own in hashes]


def _were_revised(space: Space, rows: tuple[Measures, ...]) -> bool:
    """Whether skot 0.1.0 may have cached wrong values for these rows."""
    return bool(
        sum(m.sizes.max() for m in rows) > _MOST_UNREVISED_BINS
        or getattr(space.geometry, "power", 0) > 2
        or (space.geometry.matrix is None and not all(m.sizes.all() for m in rows))
    )


def find(store: Any, jobs: list[str], tile: Any) -> tuple | None:
    """Return a tile's arrays and its tally, if they were kept under any of these keys."""
    for job in jobs:
        key = 1, job, repr(tile)
        with suppress(Exception):  # a missing entry, or damaged bytes, which can raise anything
            checksum, payload = store.load_item([_FOLDER, joblib.hash({"key": key})], verbose=0)
            if checksum == hashlib.sha256(repr(key).encode() + payload).digest():
                found, tally = pickle.loads(payload)
                return *(found if isinstance(found, tuple) else [found]), tally
    return None
