"""Run independent tiles of work through joblib, with progress and a cache."""

import os
import pickle
from collections.abc import Callable, Generator, Iterable
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import joblib
import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.validation import check_memory
from tqdm.auto import tqdm

from skot._core.interrupts import under_flag
from skot._engine.cache import remembered

T = TypeVar("T")


class Runner(NamedTuple):
    """How to run tiles. ``fingerprint`` identifies the distances, if they are cached."""

    n_jobs: int | None
    verbose: int
    memory: Any
    fingerprint: str | None = None

    @classmethod
    def checked(cls, n_jobs: Any, verbose: Any, memory: Any) -> "Runner":
        """Check the parameters as scikit-learn defines them."""
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be a non-zero integer or None, not {n_jobs!r}.")
        if not isinstance(verbose, Integral | np.bool_):
            raise ValueError(f"verbose must be an integer or a boolean, not {verbose!r}.")
        if memory is not None:
            memory = check_memory(os.fspath(memory) if isinstance(memory, os.PathLike) else memory)
        return cls(None if n_jobs is None else int(n_jobs), int(verbose), memory)

    def keyed(self, fingerprint: Callable[[], str]) -> "Runner":
        """Say which distances the tiles hold. That is worked out only for a cache."""
        if getattr(self.memory, "location", None) is None:
            return self
        return self._replace(fingerprint=fingerprint())

    @property
    def n_workers(self) -> int:
        """The workers to use. Inside another parallel call, only that worker's share."""
        backend, default = get_active_backend(prefer="threads")
        n_jobs = backend.effective_n_jobs(self.n_jobs or default or 1)
        if backend.nesting_level and not hasattr(backend, "client"):
            return min(n_jobs, int(os.environ.get("NUMBA_NUM_THREADS", 1)))  # joblib sets it
        return n_jobs

    def map(
        self, work: Callable[..., T], shared: Any, tiles: Iterable[Any], n_tiles: int, variant: Any
    ) -> Generator[T, None, None]:
        """Yield ``work(shared, tile)`` in order. ``variant`` joins the cache's key."""
        if self.fingerprint is not None:
            digest = joblib.hash((self.fingerprint, work.__name__, variant), "sha1")
            work = partial(remembered, self.memory, digest, work)
        n_workers = self.n_workers if n_tiles > 1 else 1
        client = getattr(get_active_backend(prefer="threads")[0], "client", None)
        if client is not None and n_workers > 1:
            # Dask sends a task's result to each worker once and, unlike scattered data,
            # makes it again if its worker dies.
            shared = client.submit(pickle.loads, pickle.dumps(shared), pure=False)
        stop = np.zeros(1, np.int64)
        # Copy-on-write maps are writable, so worker processes reuse the compiled kernels.
        parallel = joblib.Parallel(
            n_workers, prefer="threads", return_as="generator", mmap_mode="c"
        )
        results = parallel(joblib.delayed(under_flag)(stop, work, shared, tile) for tile in tiles)
        try:
            yield from (
                tqdm(results, total=n_tiles, desc="skot", unit="tile") if self.verbose else results
            )
        finally:
            stop[0] = 1
