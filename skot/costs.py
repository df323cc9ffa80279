"""Costs that SciPy has no name for."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from skot._inputs.checks import check_number


@dataclass(frozen=True)
class Periodic:
    """The Euclidean distance on axes that wrap round, such as angles and clock times.

    On one axis, with ``p >= 1``, exact distances come from the closed form on a circle (Delon,
    Salomon and Sobolevski 2010).

    Parameters
    ----------
    period : float, or sequence of float or None
        In the unit of the coordinates. A sequence has one entry for each axis, and None marks
        an axis that does not wrap.

    Examples
    --------
    >>> from skot import Periodic, pairwise_distances
    >>> pairwise_distances([[1, 0]], [[0, 1]], support=[1, 23], cost=Periodic(24))
    array([[2.]])
    """

    period: Any

    def __post_init__(self) -> None:
        if np.ndim(self.period) != 1:
            check_number(self.period, "period")
            return
        periods = tuple(self.period)
        for period in periods:
            check_number(period, "period", optional=True)
        object.__setattr__(self, "period", periods)


def plain_periodic(cost: Periodic) -> dict[str, Any]:
    """Return the cost in plain values. An open axis has an infinite period."""
    if isinstance(cost.period, tuple):
        return {"period": tuple(float(period or math.inf) for period in cost.period)}
    return {"period": float(cost.period)}
