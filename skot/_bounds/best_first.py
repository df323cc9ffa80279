"""A whole search in one kernel: raise the lowest bound, and solve its row once it rises no more.

The bounds are a named tuple with the methods `begin` and `raise_bound`. Where the metric cannot be
solved here, the loop only raises bounds, and the engine solves what is left.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skot._bounds.base import Solved
from skot._bounds.pair_solver import PairSolver, new_pair_solver, solve_pair
from skot._bounds.queue import DONE, Queue, fill, key_of, lowest_row, new_queue, set_key
from skot._core.arrays import Floats, Ints
from skot._core.interrupts import run_stoppably
from skot._core.jit import helper, kernel, method
from skot._core.measures import Measures
from skot._metrics import Tally
from skot._metrics.emd import EMD

_ROOT_SLACK = 1 + 1e-9  # costs this near can have equal roots
_FRESH, _CUT_SHORT, _READY = 0, 1, 2  # a row's ascent: none yet, stopped at a guess, or finished
_SOLVES_PER_QUERY = 32  # there is room for this many, beyond one query's worst case


@method
def begin(self: Any, q: int, lower: Floats) -> None:
    """Load a query, and raise all its bounds by what is quick."""
    self.begin(q, lower)


@method
def raise_bound(self: Any, q: int, row: int, goal: float) -> tuple[float, bool]:
    """Return a bound by the next method, and whether that was the ascent toward ``goal``."""
    return self.raise_bound(q, row, goal)


class _Job(NamedTuple):
    queries: Ints
    sizes: Ints  # of the training rows
    lower: Floats  # for each query, or one row that starts from 0 for all
    is_given: bool
    limits: Floats
    unit: float  # of those two
    shortfall: float  # a finished bound is usually within this factor of its cost
    solves: bool
    queue: Queue
    stages: Any
    least: Floats  # the k least finished bounds, and the k least costs
    pairs: Ints  # the query, the row and the pivots of each solve
    costs: Floats


class AscentBounds(ABC):
    """Runs the loop for one kind of bounds, which are in units of ``unit``."""

    unit: float
    shortfall: float

    def __init__(self, exact: EMD, train: Measures) -> None:
        self.exact, self.train = exact, train

    @abstractmethod
    def for_queries(self, X: Measures, queries: Ints) -> Iterator[tuple[slice, Any]]:
        """Yield some of the queries, and the bounds that know them by their place among those."""

    def raise_bounds(
        self, X: Measures, queries: Ints, lower: Floats, limits: Floats, k: int
    ) -> None:
        """Raise each query's bounds past its limit or its likely ``k``-th cost, where they can.

        NaN marks the rows to leave out.
        """
        lower /= self.unit
        self._run(X, queries, lower, limits, k, False)
        lower *= self.unit

    def search(
        self, X: Measures, queries: Ints, lower: Floats | None, limits: Floats, k: int
    ) -> Solved:
        """Solve every pair that may be within its limit, and among its query's ``k`` nearest."""
        parts = self._run(
            X, queries, lower if lower is None else lower / self.unit, limits, k, True
        )
        q, rows, pivots, costs = map(np.concatenate, zip(*parts, strict=True))
        self.exact.even_out_ties(costs)
        return Solved(q, rows, costs, Tally(len(q), 0, int(pivots.max(initial=0))))

    def _run(
        self, X: Measures, queries: Ints, lower: Floats | None, limits: Floats, k: int, solves: bool
    ) -> list[tuple[Any, ...]]:
        n_rows, parts = len(self.train), []
        solver = new_pair_solver(self.exact, X, self.train, solves)
        room = (n_rows + _SOLVES_PER_QUERY * len(queries)) * solves
        state = new_queue(n_rows), np.empty(n_rows, np.uint8), np.empty((2, k))
        steps = n_rows * int(X.sizes.max()) * self.train.widest * 4
        for some, bounds in self.for_queries(X, queries):
            own = np.empty((1, n_rows)) if lower is None else lower[some]
            given = (
                queries[some],
                self.train.sizes,
                own,
                lower is not None,
                limits[some] / self.unit,
            )
            done = 0
            while done < len(given[0]):
                pairs, costs = np.empty((3, room), np.int64), np.empty(room)
                job = _Job(*given, self.unit, self.shortfall, solves, *state, pairs, costs)
                work = partial(_search, bounds, solver, job, done)
                done, size = run_stoppably(work, solver.buffers.tree.stop, steps * len(given[0]))
                parts.append((pairs[0, :size] + some.start, *pairs[1:, :size], costs[:size]))
        return parts


@helper
def _remember(least: Floats, value: float) -> None:
    """Put a value among the least ones, which are in order."""
    place = len(least) - 1
    if place >= 0 and value < least[place]:
        while place > 0 and value < least[place - 1]:
            least[place], place = least[place - 1], place - 1
        least[place] = value


@kernel
def _search(bounds: Any, solver: PairSolver, job: _Job, first: int) -> tuple[int, int]:
    """Go on from query ``first`` while there is room. Return the next, and the number of solves."""
    size, finished, solved, stop = 0, job.least[0], job.least[1], solver.buffers.tree.stop
    for q in range(first, len(job.queries)):
        if job.solves and size + len(job.sizes) > len(job.costs):
            return q, size
        lower, limit = job.lower[q if job.is_given else 0], job.limits[q]
        for row in range(len(lower)):
            bound = lower[row] if job.is_given else 0.0
            lower[row], job.stages[row] = bound if job.sizes[row] else math.nan, _FRESH
        for k in range(len(solved)):
            finished[k] = solved[k] = math.inf
        begin(bounds, q, lower)
        fill(job.queue, lower)
        while not stop[0]:
            # Until k rows are solved, their finished bounds give a guess at the limit.
            guess = min(limit, job.shortfall * finished[-1]) if len(finished) else limit
            row, key = lowest_row(job.queue, limit if job.solves else guess), DONE
            if row < 0:
                break
            if lower[row] > limit:
                pass
            elif job.stages[row] == _READY:
                cost, job.pairs[2, size] = solve_pair(solver, job.queries[q], row)
                job.pairs[0, size], job.pairs[1, size], job.costs[size] = q, row, cost
                size += 1
                _remember(solved, cost / job.unit * _ROOT_SLACK)
                limit = min(limit, solved[-1]) if len(solved) else limit
            else:
                goal = guess if lower[row] <= guess else limit
                bound, has_ascended = raise_bound(bounds, q, row, goal)
                lower[row] = max(lower[row], bound)
                if has_ascended:
                    if job.stages[row] == _FRESH:
                        _remember(finished, lower[row])
                    job.stages[row] = _READY if bound <= goal else _CUT_SHORT
                if job.solves or not has_ascended:
                    key = key_of(lower[row], row)
            set_key(job.queue, row, key)
    return len(job.queries), size
