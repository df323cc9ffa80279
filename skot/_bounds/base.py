"""What a search asks of lower bounds."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from skot._bounds.duals import Frontier
from skot._core.arrays import Floats, Ints
from skot._metrics import Metric, Prepared, Tally


class Solved(NamedTuple):
    """The costs from ``queries[q]`` to ``rows``."""

    q: Ints
    rows: Ints
    costs: Floats
    tally: Tally


class Index(ABC):
    """What is kept about the training rows, to bound their costs from below."""

    tally = Tally()
    #: The fewest pairs worth solving for a query between two calls of `Probe.tighten`.
    least_batch = 1

    def __init__(self, metric: Metric, train: Prepared) -> None:
        self.metric, self.train = metric, train

    @abstractmethod
    def probe(self, X: Prepared, queries: Ints) -> Probe:
        """Start a search for the non-empty rows ``X[queries]``."""


class Probe(ABC):
    """The bounds of one search. No bound may exceed the cost that the metric computes."""

    def __init__(self, index: Index, X: Prepared, queries: Ints) -> None:
        self.index, self.metric, self.train = index, index.metric, index.train
        self.X, self.queries = X, queries

    def search(self, limits: Floats, k: int) -> Solved | None:
        """Run the whole search in compiled code, if that can solve the metric."""
        return None

    @abstractmethod
    def first_bounds(self) -> Floats:
        """Return a bound for each query and training row."""

    def refine(self, frontier: Frontier, limits: Floats, k: int) -> None:  # noqa: B027
        """Raise bounds before any solve, for the ``k`` nearest rows, or for all if it is 0.

        All rows are still in the frontier, in their order.
        """

    def solve(self, q: Ints, rows: Ints, limits: Floats) -> tuple[Floats, Tally]:
        """Return the costs from ``queries[q]`` to ``rows``; perhaps inf if past ``limits[q]``."""
        results = self.metric.costs(self.X, self.train, self.queries[q], rows)
        return results.values, Tally.of(results)

    def tighten(self, frontier: Frontier, limits: Floats) -> None:  # noqa: B027
        """Raise bounds with what the last `solve` found out, if anything."""
