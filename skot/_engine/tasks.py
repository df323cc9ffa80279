"""Run independent tiles of work in parallel, with a progress bar."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from joblib import Parallel, delayed
from tqdm.auto import tqdm

T = TypeVar("T")


class Runner(NamedTuple):
    """How to run tiles: scikit-learn's ``n_jobs`` and ``verbose``."""

    n_jobs: int | None
    verbose: int

    def map(
        self, work: Callable[..., T], shared: Any, tiles: Iterable[Any], n_tiles: int
    ) -> Iterator[T]:
        """Yield ``work(shared, tile)`` for each tile, in order."""
        parallel = Parallel(
            self.n_jobs if n_tiles > 1 else 1, prefer="threads", return_as="generator"
        )
        results = parallel(delayed(work)(shared, tile) for tile in tiles)
        if self.verbose:
            results = tqdm(results, total=n_tiles, desc="skot", unit="tile")
        yield from results
