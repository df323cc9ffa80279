"""What all methods for barycentres share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures
from skot._engine.tasks import Runner
from skot._metrics import Metric
from skot._space.space import Space

MOST_WHOLE_BINS = 8192


@dataclass
class Averager(ABC):
    """Finds means of some of ``rows``, which are empty only if totals are kept.

    If ``is_rough``, the caller will check each mean and ask again, so speed counts most.
    """

    space: Space
    rows: Measures
    weights: Floats
    runner: Runner
    n_points: int | None = None
    seed: int = 0
    is_rough: bool = False
    #: Whether an exact metric's mean on bins must be proved optimal.
    must_be_exact: bool = False

    def __post_init__(self) -> None:
        self.geometry: Any = self.space.geometry
        self.metric: Any = self.space.metric

    @property
    def only_improves(self) -> bool:
        """Whether a mean from a ``start`` is that start, or else nearer to the rows."""
        return False

    def take(self, members: Ints) -> tuple[Measures, Floats]:
        """Return these rows, and their weights scaled to sum 1."""
        return self.rows.take(members), self.weights[members] / self.weights[members].sum()

    @abstractmethod
    def mean(self, members: Ints, start: Measures | None = None) -> Measures:
        """Return the weighted mean of these rows. ``start`` is an earlier one to improve on."""


def whole_costs(geometry: Any) -> Floats:
    """Return the costs between all bins, if they are not too many."""
    if geometry.matrix is not None:
        return geometry.matrix
    if geometry.n_bins > MOST_WHOLE_BINS:
        raise ValueError(
            f"This barycentre needs at most {MOST_WHOLE_BINS:,} bins, or a grid with p=2 and no "
            "max_cost. Use metric='auto' without max_cost, or give the samples as clouds."
        )
    return geometry.costs_between(*[np.arange(geometry.n_bins)] * 2)


def weighted_median(values: Any, weights: Floats) -> float:
    """Return one of the values."""
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def mean_total(metric: Metric, totals: Floats, weights: Floats) -> float:
    """Return the best total for a mean of samples that differ in nothing else."""
    if not metric.keeps_totals:
        return 1.0
    return float(weights @ np.sqrt(totals)) ** 2 if metric.reg else weighted_median(totals, weights)
