"""Run independent tiles of work through joblib, with progress and a cache."""

import os
import pickle
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

import joblib
import numpy as np
from joblib.parallel import LokyBackend, get_active_backend
from sklearn.utils.validation import check_memory
from tqdm.auto import tqdm

from skot._core.interrupts import under_flag
from skot._engine.blas import one_blas_thread

_TILES_PER_WORKER = 16  # held at once, under a backend that returns only whole lists


class Runner(NamedTuple):
    """How to run tiles. ``remember`` makes a function keep the tiles of a request on disk."""

    n_jobs: int | None
    verbose: int
    memory: Any
    remember: Callable[..., Callable[..., Any]] | None = None

    @classmethod
    def of(cls, given: Any) -> Runner:
        """Check an estimator's or a call's parameters, as scikit-learn defines them."""
        n_jobs, verbose, memory = given.n_jobs, given.verbose, getattr(given, "memory", None)
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be a non-zero integer or None, not {n_jobs!r}.")
        if not isinstance(verbose, Integral | np.bool_):
            raise ValueError(f"verbose must be an integer or a boolean, not {verbose!r}.")
        if memory is not None:
            memory = check_memory(os.fspath(memory) if isinstance(memory, os.PathLike) else memory)
        return cls(None if n_jobs is None else int(n_jobs), int(verbose), memory)

    @property
    def n_workers(self) -> int:
        """The workers to use. Inside another parallel call, only that worker's share."""
        backend, default = get_active_backend()  # with `prefer`, joblib forgets the default
        n_jobs = backend.effective_n_jobs(self.n_jobs or default or 1)
        if backend.nesting_level and not hasattr(backend, "client"):
            return min(n_jobs, int(os.environ.get("NUMBA_NUM_THREADS", 1)))  # joblib sets it
        return n_jobs

    @contextmanager
    def threads(self) -> Iterator[Callable[..., Iterator[Any]]]:
        """Give a ``map`` for many short rounds of tiles, for which joblib's calls are too slow."""
        n_workers = min(self.n_workers, joblib.cpu_count())
        with (
            one_blas_thread() if n_workers > 1 else nullcontext(),
            ThreadPoolExecutor(n_workers) as pool,
            tqdm(desc="skot", unit="tile", disable=not self.verbose) as bar,
        ):

            def run(work: Callable[..., Any], tiles: Iterable[Any]) -> Iterator[Any]:
                for result in (pool.map if n_workers > 1 else map)(work, tiles):
                    bar.update()
                    yield result

            yield run

    def map[T](
        self,
        work: Callable[..., T],
        shared: Any,
        tiles: Iterable[Any],
        n_tiles: int,
        request: tuple = (),
    ) -> Generator[T]:
        """Yield ``work(shared, tile)`` in order. ``request`` tells a cache what the work is."""
        work = self.remember(work, request) if self.remember else work
        n_workers = self.n_workers if n_tiles > 1 else 1
        backend = get_active_backend(prefer="threads")[0]
        if n_workers > 1 and not getattr(backend, "uses_threads", False):
            shared = _for_processes(shared, getattr(backend, "client", None))
        stop = np.zeros(1, np.int64)
        results = _in_order(
            (joblib.delayed(under_flag)(stop, work, shared, tile) for tile in tiles),
            n_workers,
            backend.supports_return_generator,
        )
        try:
            yield from (
                tqdm(results, total=n_tiles, desc="skot", unit="tile") if self.verbose else results
            )
        finally:
            stop[0] = 1
            results.close()


def _for_processes(shared: Any, client: Any) -> Any:
    """Make data fit to send, though they may hold a lambda as their cost."""
    if client is None and isinstance(get_active_backend()[0], LokyBackend):
        return shared  # loky copes, and maps large arrays
    shared = joblib.wrap_non_picklable_objects(shared, keep_wrapper=False)
    # Dask sends a task's result to each worker once and, unlike scattered data, makes it
    # again if its worker dies.
    return client.submit(pickle.loads, pickle.dumps(shared), pure=False) if client else shared


def _in_order(calls: Iterator[Any], n_workers: int, can_stream: bool) -> Generator[Any]:
    if n_workers == 1:  # joblib's own set-up would take longer than a small query
        yield from (work(*arguments) for work, arguments, _ in calls)
        return
    # Copy-on-write maps are writable, so worker processes reuse the compiled kernels.
    parallel = partial(joblib.Parallel, n_workers, prefer="threads", mmap_mode="c")
    with one_blas_thread():
        if can_stream:
            yield from parallel(return_as="generator")(calls)
            return
        with parallel() as pool:
            while batch := list(islice(calls, _TILES_PER_WORKER * n_workers)):
                yield from pool(batch)
