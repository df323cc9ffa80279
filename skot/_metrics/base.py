"""What all metrics share: empty rows, units, and one order for each symmetric pair."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from skot._core.arrays import Flags, Floats, Ints
from skot._core.devices import Device
from skot._core.measures import Measures
from skot._geometry import Geometry
from skot._metrics.plans import Plans
from skot._solvers.convex.regularizers import Regularizer
from skot._solvers.problem import Results

_TILE_NANOSECONDS = 1e8
_MOST_PAIRS_PER_TILE = 2**16


class Options(NamedTuple):
    """The users' parameters that metrics read, filled in by their names."""

    reg: float | None = None
    max_iter: int | None = None
    tol: float = 0.0
    n_projections: int = 1
    random_state: int = 0
    regularizer: Regularizer | None = None  # None is the entropy
    device: Device = Device()
    max_cost: float | None = None
    unbalanced: float | None = None
    normalize: bool = True
    feature_weight: float = 0.0


@dataclass(frozen=True)
class Tally:
    """Work done: pairs solved, pairs that stopped short of ``tol``, and the longest solve."""

    solved: int = 0
    stopped: int = 0
    n_iter: int = 0

    def __add__(self, other: Tally) -> Tally:
        n_iter = max(self.n_iter, other.n_iter)
        return Tally(self.solved + other.solved, self.stopped + other.stopped, n_iter)

    @classmethod
    def of(cls, results: Results) -> Tally:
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
    """A distance between rows on one geometry.

    It offers nothing but values, unless it has a `mean`, `bounds` or a `gradient`, or is a
    `PlanMetric`. Work that needs one of these refuses a metric that lacks it.
    """

    name: ClassVar[str]
    #: Whether a value is a plan's objective, less half of each row's against itself.
    is_debiased = False
    #: Whether the rows lie in one space, so that a plan is a set of moves.
    moves_mass = True
    #: The regularisation in use, in units of cost**p.
    reg: float | None = None
    #: Set where no pair is ever asked for both ways round, so that none needs orienting.
    keeps_order = False
    #: The cost of destroying or creating a unit of mass, in the geometry's unit.
    loss_cost = math.inf

    def __init__(self, geometry: Geometry, options: Options) -> None:
        self.geometry, self.keeps_totals = geometry, not options.normalize
        self.options = options

    @property
    def mean(self) -> str | None:
        """Which of the methods in `skot._means` finds its barycentres."""
        return None

    def bounds(self, sizes: Ints) -> str | None:
        """Return which kind in `skot._bounds` holds, and pays among rows of these sizes."""
        return None

    @property
    def gradient(self) -> PlanMetric | None:
        """The objective to descend on, whose gradient `CostGradient` takes from its plans."""
        return None

    @property
    def farthest(self) -> float:
        """The distance between all rows that have nothing in common, if they have the same."""
        return math.inf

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

    @abstractmethod
    def costs(self, X: Prepared, Y: Prepared, i: Ints, j: Ints) -> Results:
        """Solve the pairs ``X[i[k]]``, ``Y[j[k]]`` of non-empty rows, in the geometry's unit."""

    def empty_costs(self, X: Prepared, Y: Prepared, i: Ints, j: Ints) -> Floats:
        """Return the costs of pairs in which at least one row is empty."""
        is_filled = X.measures.sizes[i] + Y.measures.sizes[j] > 0
        if self.keeps_totals:
            return self.loss_cost * (X.measures.totals[i] + Y.measures.totals[j])
        largest = (self.geometry.largest_cost or 1.0) if self.geometry.shares_bins else math.inf
        return np.where(is_filled, min(largest, 2 * self.loss_cost), 0.0)

    def distances(self, X: Prepared, Y: Prepared, i: Ints, j: Ints) -> tuple[Floats, Tally]:
        """Return the distances between the rows ``X[i[k]]`` and ``Y[j[k]]``."""
        filled = (X.measures.sizes[i] > 0) & (Y.measures.sizes[j] > 0)
        if filled.all():
            results = self.costs(X, Y, i, j)
            return self.geometry.to_distance(results.values), Tally.of(results)
        values, tally = np.empty(len(i)), Tally()
        values[~filled] = self.geometry.to_distance(self.empty_costs(X, Y, i[~filled], j[~filled]))
        if filled.any():
            values[filled], tally = self.distances(X, Y, i[filled], j[filled])
        return values, tally

    def swaps(self, X: Measures, Y: Measures, i: Ints, j: Ints) -> Flags:
        """Orient symmetric pairs by content, so that even their rounding is symmetric."""
        if self.keeps_order or not self.is_symmetric:
            return np.zeros(len(i), bool)
        return X.keys[i] > Y.keys[j]


class PlanMetric(Metric):
    """A metric that comes from one plan between the rows, and so has potentials."""

    #: Whether every arc of a plan holds some mass.
    has_dense_plans = False

    @abstractmethod
    def solve(
        self,
        X: Measures,
        Y: Measures,
        i: Ints,
        j: Ints,
        potentials: bool = False,
        start: Results | None = None,
    ) -> Results:
        """Solve pairs of non-empty rows, if wanted with a potential on each of their bins.

        ``start`` holds potentials in that same layout, from these pairs or similar ones.
        """

    @abstractmethod
    def plans(
        self, X: Measures, Y: Measures, i: Ints, j: Ints, start: Results | None = None
    ) -> tuple[Results, Plans]:
        """Return `solve` with potentials, and the plans."""

    def costs(self, X: Prepared, Y: Prepared, i: Ints, j: Ints) -> Results:
        return self.solve(X.measures, Y.measures, i, j)
