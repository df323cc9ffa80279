"""What every geometry offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skot._core.arrays import Flags, Floats, Indices, Ints
from skot._core.blocks import Block
from skot._core.measures import Measures
from skot._core.units import cost_spread, thinned

_OUTLIER = 1000.0  # times the median ground cost
_FORBIDDING_JUMP = 20.0  # between two costs in sorted order; far more than a grid's steps make


class Patch(NamedTuple):
    """The pairs at ``where`` in a request, as rows ``left`` and ``right`` of one block."""

    where: Ints | slice
    block: Block
    left: Ints
    right: Ints
    columns: Indices  # the bin of each of the block's columns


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

    def patches(self, X: Measures, Y: Measures, i: Ints, j: Ints) -> Iterator[Patch]:
        """Cover the pairs of rows ``X[i[k]]`` and ``Y[j[k]]`` with cost blocks."""
        assert self.matrix is not None
        bins = np.arange(self.n_bins, dtype=np.uint32)
        twin = bins if self.is_metric else np.full_like(bins, self.n_bins)
        block = Block(self.matrix.ravel(), twin, X.side._replace(stride=self.n_bins), Y.side)
        yield Patch(slice(None), block, i, j, bins)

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
