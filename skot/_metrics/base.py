"""What all metrics share: empty rows, units, and one order for each symmetric pair."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skot._arrays import Flags, Floats, Ints
from skot._geometry import Geometry
from skot._measures import Measures
from skot._solvers.batched import Device
from skot._solvers.bounds import Frontier
from skot._solvers.problem import Results
from skot._solvers.regularizers import Regularizer

_TILE_NANOSECONDS = 1e8
_MOST_PAIRS_PER_TILE = 2**16


class Options(NamedTuple):
    """The users' settings for metrics. Each metric reads those that it needs."""

    reg: float | None
    max_iter: int | None
    tol: float
    n_projections: int
    seed: int
    regularizer: Regularizer | None = None  # None is the entropy
    device: Device = Device()


@dataclass(frozen=True)
class Tally:
    """Work done: pairs solved, pairs that stopped short of ``tol``, and the longest solve."""

    solved: int = 0
    stopped: int = 0
    n_iter: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        n_iter = max(self.n_iter, other.n_iter)
        return Tally(self.solved + other.solved, self.stopped + other.stopped, n_iter)

    @classmethod
    def of(cls, results: Results) -> "Tally":
        """Count a solver's work."""
        stopped = int(np.count_nonzero(results.status))
        return cls(len(results.values), stopped, int(results.n_iter.max(initial=0)))


@dataclass(frozen=True, eq=False)
class Prepared:
    """Rows, and whatever one metric works out once for each of them."""

    measures: Measures
    summary: Any = None
    tally: Tally = Tally()

    def __len__(self) -> int:
        return len(self.measures)


class Metric(ABC):
    """A distance between rows on one geometry."""

    #: The regularisation in use, in units of cost**p.
    reg: float | None = None

    def __init__(self, geometry: Geometry, options: Options) -> None:
        self.geometry = geometry

    @property
    def is_symmetric(self) -> bool:
        """Whether swapping two rows leaves their distance as it is."""
        return self.geometry.is_symmetric

    def prepare(self, measures: Measures) -> Prepared:
        """Do the work that depends on one row alone."""
        return Prepared(measures)

    def effort(self, m: float, n: float) -> float:
        """Guess the nanoseconds for rows with ``m`` and ``n`` bins, to size tiles by."""
        return 400 + 8 * m * n

    def pairs_per_tile(self, X: Measures, Y: Measures) -> int:
        """Return how many pairs take long enough to hide overheads, yet can be interrupted."""
        effort = self.effort(len(X.bins) / len(X), len(Y.bins) / len(Y))
        return int(min(max(_TILE_NANOSECONDS / effort, 1), _MOST_PAIRS_PER_TILE))

    def index(self, train: Prepared) -> "Index | None":
        """Return what bounds distances to ``train`` from below, or None."""
        return None

    @abstractmethod
    def costs(
        self, X: Prepared, Y: Prepared, i: Ints, j: Ints, potentials: bool = False
    ) -> Results:
        """Solve the pairs ``X[i[k]]``, ``Y[j[k]]`` of non-empty rows, in the geometry's unit.

        Only a metric's own `index` asks for ``potentials``.
        """

    @property
    def empty_cost(self) -> float:
        """The cost between an empty row and any other."""
        return self.geometry.largest_cost or 1.0

    def distances(self, X: Prepared, Y: Prepared, i: Ints, j: Ints) -> tuple[Floats, Tally]:
        """Return the distances between the rows ``X[i[k]]`` and ``Y[j[k]]``."""
        x_filled, y_filled = X.measures.sizes[i] > 0, Y.measures.sizes[j] > 0
        filled = x_filled & y_filled
        if filled.all():
            results = self.costs(X, Y, i, j)
            return self.geometry.to_distance(results.values), Tally.of(results)
        values, tally = (
            self.geometry.to_distance(np.where(x_filled | y_filled, self.empty_cost, 0.0)),
            Tally(),
        )
        if filled.any():
            values[filled], tally = self.distances(X, Y, i[filled], j[filled])
        return values, tally

    def swaps(self, X: Measures, Y: Measures, i: Ints, j: Ints) -> Flags:
        """Orient symmetric pairs by content, so that even their rounding is symmetric."""
        return X.keys[i] > Y.keys[j] if self.is_symmetric else np.zeros(len(i), bool)


class Index(ABC):
    """What a metric keeps about the training rows, to bound their costs from below."""

    tally = Tally()
    #: The fewest pairs worth solving for a query between two calls of `Probe.tighten`.
    least_batch = 1

    def __init__(self, metric: Metric, train: Prepared) -> None:
        self.metric, self.train = metric, train

    def most_queries(self, X: Prepared) -> int:
        """Return how many queries one probe has room for."""
        return len(X)

    @abstractmethod
    def probe(self, X: Prepared, queries: Ints) -> "Probe":
        """Start a search for the non-empty rows ``X[queries]``."""


class Probe(ABC):
    """The bounds of one search. No bound may exceed the cost that the metric computes."""

    def __init__(self, index: Index, X: Prepared, queries: Ints) -> None:
        self.index, self.metric, self.train = index, index.metric, index.train
        self.X, self.queries = X, queries

    @abstractmethod
    def first_bounds(self) -> Floats:
        """Return a bound for each query and training row."""

    def solve(self, q: Ints, rows: Ints, limits: Floats) -> tuple[Floats, Tally]:
        """Return the costs from ``queries[q]`` to ``rows``; perhaps inf if past ``limits[q]``."""
        results = self.metric.costs(self.X, self.train, self.queries[q], rows)
        return results.values, Tally.of(results)

    def tighten(self, frontier: Frontier, limits: Floats) -> None:  # noqa: B027
        """Raise bounds with what the last `solve` found out, if anything."""
