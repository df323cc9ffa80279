"""What every geometry offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Flags, Floats, Indices, Ints
from skot._core.blocks import Block, Side
from skot._core.measures import Measures
from skot._core.units import cost_spread, thinned

MOST_ARCS = 2**27  # in one pair: a gibibyte of costs
MOST_BINS_IN_MATRIX = 1024
_BLOCK_ARCS = 2**22
_SAMPLE_SIZE = 512
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_OUTLIER = 1000.0  # times the median ground cost
_FORBIDDING_JUMP = 20.0  # between two costs in sorted order; far more than a grid's steps make


class Patch(NamedTuple):
    """The pairs at ``where`` in a request, as rows ``left`` and ``right`` of one block."""

    where: Ints | slice
    block: Block
    left: Ints
    right: Ints
    columns: Indices  # the bin of each of the block's columns


class Selection(NamedTuple):
    """Some rows, renumbered to use only the bins that they fill."""

    bins: Indices
    side: Side


def select(measures: Measures, rows: Ints) -> Selection:
    """Cut ``rows`` out of ``measures``."""
    indptr, entries = measures.entries(rows)
    bins, slots = np.unique(measures.bins[entries], return_inverse=True)
    return Selection(bins, Side(indptr, slots.astype(np.uint32), measures.weights[entries], 1))


def spread_ranks(n_bins: int) -> Ints:
    """Return a fair sample of many bins. Golden steps avoid a grid's period."""
    return (np.arange(_SAMPLE_SIZE) * _GOLDEN_RATIO % 1 * n_bins).astype(np.int64)


class Geometry(ABC):
    """Gives costs as ``(cost / unit) ** p``, which keeps them in the range of floats."""

    p: float
    unit: float
    n_bins: int
    shares_bins = True
    #: Whether costs are a power of the Euclidean distance between points.
    is_euclidean = False
    #: The most costs that one pair may hold at once.
    most_arcs: float = np.inf
    #: The work of making one cost.
    steps_per_cost = 1

    @property
    @abstractmethod
    def matrix(self) -> Floats | None:
        """The costs between all bins, if they are few enough to keep."""

    @property
    @abstractmethod
    def typical_costs(self) -> Floats:
        """The costs between all bins, or between a fair sample of them."""

    @property
    @abstractmethod
    def largest_cost(self) -> float:
        """A number no less than any cost."""

    @property
    @abstractmethod
    def is_symmetric(self) -> bool:
        """Whether moving mass back costs the same."""

    @property
    @abstractmethod
    def has_zero_diagonal(self) -> bool:
        """Whether leaving mass in place is free."""

    @property
    @abstractmethod
    def is_metric(self) -> bool:
        """Whether no detour is cheaper, so that mass which two rows share may stay put."""

    @property
    def has_positive_kernel(self) -> bool:
        """Whether ``exp(-cost / reg)`` is known to be positive definite."""
        return False

    @property
    def axis_costs(self) -> list[Floats] | None:
        """One cost matrix for each axis of a grid, if the cost is their sum."""
        return None

    @property
    def may_forbid_routes(self) -> bool:
        """Whether users chose each cost, and so may have set some to a prohibitive value."""
        return True

    def cost_ceiling(self, X: Measures) -> float:
        """Return a number no less than any cost from the bins of ``X``."""
        return self.largest_cost

    @cached_property
    def is_ordinary(self) -> Flags:
        """Mark the typical costs, bar huge ones such as those that forbid a route."""
        costs, power = self.typical_costs, max(self.p, 1)
        sample = thinned(costs)
        if not sample.any():
            return costs >= 0
        ordinary = costs * _OUTLIER**-power <= np.median(sample[sample > 0])
        if self.may_forbid_routes and len(costs) > 2:
            ordinary &= costs <= _dearest_allowed(costs, _FORBIDDING_JUMP**-power)
        return ordinary

    @cached_property
    def mean_cost(self) -> float:
        """The mean of the costs that are not huge."""
        return float(self.typical_costs.mean(where=self.is_ordinary))

    @cached_property
    def spread(self) -> float | None:
        """The costs' spread, unless it would depend on which rows are at hand."""
        return cost_spread(np.where(self.is_ordinary, self.typical_costs, self.mean_cost))

    def costs_between(self, rows: Any, columns: Any) -> Floats:
        """Return the costs between some of the shared bins."""
        assert self.matrix is not None
        return self.matrix[np.ix_(rows, columns)]

    def costs_to(self, bins: Any) -> Iterator[Floats]:
        """Yield the costs from all bins to some, a bounded number of columns at a time."""
        step = max(1, _BLOCK_ARCS // self.n_bins)
        for start in range(0, len(bins), step):
            yield self.costs_between(np.arange(self.n_bins), bins[start : start + step])

    def block_costs(
        self, X: Measures, rows: Indices, Y: Measures, cols: Indices, backwards: bool
    ) -> Floats:
        """Return the costs of `block`."""
        return self.costs_between(rows, cols)

    def block(
        self, X: Measures, left: Selection, Y: Measures, right: Selection, backwards: bool = False
    ) -> Block:
        """Return the block between two selections; ``backwards``, for mass that moves left."""
        m, n = len(left.bins), len(right.bins)
        if m * n > MOST_ARCS:
            raise ValueError(
                f"Rows with {m:,} and {n:,} non-empty bins need {m * n / 2**27:.1f} GiB for their "
                "costs alone, past the limit of 1 GiB. Use fewer bins or metric='sliced'. Sinkhorn "
                "distances with the entropy have no such limit, nor have exact ones under a "
                "Euclidean or cityblock cost."
            )
        cost = self.block_costs(X, left.bins, Y, right.bins, backwards)
        twin = np.full(m, n, np.uint32)
        if self.shares_bins and self.is_metric:
            _, rows, cols = np.intersect1d(left.bins, right.bins, True, return_indices=True)
            twin[rows] = cols
        return Block(cost.ravel(), twin, left.side._replace(stride=n), right.side)

    def whole_block(self, X: Measures, Y: Measures) -> Block:
        """Return the block of the whole `matrix`."""
        assert self.matrix is not None
        bins = np.arange(self.n_bins, dtype=np.uint32)
        twin = bins if self.is_metric else np.full_like(bins, self.n_bins)
        return Block(self.matrix.ravel(), twin, X.side._replace(stride=self.n_bins), Y.side)

    def patches(self, X: Measures, Y: Measures, i: Ints, j: Ints) -> Iterator[Patch]:
        """Cover the pairs of rows ``X[i[k]]`` and ``Y[j[k]]`` with cost blocks."""
        if self.matrix is not None:
            yield Patch(
                slice(None), self.whole_block(X, Y), i, j, np.arange(self.n_bins, dtype=np.uint32)
            )
            return
        pending = [np.arange(len(i))]
        while pending:
            index = pending.pop()
            x_rows, x_index = np.unique(i[index], return_inverse=True)
            y_rows, y_index = np.unique(j[index], return_inverse=True)
            left, right = select(X, x_rows), select(Y, y_rows)
            needed = int(X.sizes[i[index]] @ Y.sizes[j[index]])
            # Halving a block costs about as much as this many wasted arcs.
            affordable = min(1.5 * needed + 2**19 / (8 + self.steps_per_cost), _BLOCK_ARCS)
            if len(left.bins) * len(right.bins) <= affordable or len(x_rows) == len(y_rows) == 1:
                yield Patch(index, self.block(X, left, Y, right), x_index, y_index, right.bins)
                continue
            if len(y_rows) == 1 or (len(x_rows) > 1 and len(left.bins) >= len(right.bins)):
                first_half = x_index < len(x_rows) // 2
            else:
                first_half = y_index < len(y_rows) // 2
            pending += [index[first_half], index[~first_half]]

    def to_distance(self, costs: Floats) -> Floats:
        """Return the ``p``-th roots of transport costs, in the user's unit."""
        return costs ** (1 / self.p) * self.unit

    def to_cost(self, distances: Floats) -> Floats:
        """Invert `to_distance`."""
        with np.errstate(over="ignore"):
            return (distances / self.unit) ** self.p


def _dearest_allowed(costs: Floats, ratio: float) -> float:
    """Return a cost within the first jump by ``1 / ratio``, however many routes lie above it."""
    rows = np.arange(0, len(costs), 1 + len(costs) // 256)
    sample = np.where(costs[rows] > 0, costs[rows], np.inf)
    sample[np.arange(len(rows)), rows] = np.inf
    # Near-duplicate bins make jumps too, so start from a typical bin's second-nearest partner.
    step = np.median(np.partition(sample, 1)[:, 1])
    ladder = np.unique(sample[(sample >= step) & (sample < np.inf)])
    jumps = np.flatnonzero(ladder[:-1] <= ladder[1:] * ratio)
    return math.sqrt(ladder[jumps[0]]) * math.sqrt(ladder[jumps[0] + 1]) if jumps.size else math.inf
