"""The gradient of a transport cost in the points.

By the envelope theorem, an optimal plan's cost changes as if the plan stayed the same.
"""

from typing import Any

import numpy as np
from scipy import sparse

from skot._core.arrays import Floats
from skot._geometry.euclidean import euclidean_distances

_SHORTEST = 1e-6  # of the longest arc; below power 2, an arc of no length is infinitely stiff


def _stiffness(lengths: Floats, power: float) -> Floats:
    return np.maximum(lengths, _SHORTEST * lengths.max(initial=0) or 1) ** (power - 2)


class CostGradient:
    """That of ``sum(plan[i, j] * |x[i] - y[j]| ** power)``, for a dense or a sparse ``plan``.

    The plan may be any weighted sum of plans. Each arc pulls on its ends like a spring.
    """

    def __init__(self, plan: Any, x: Floats, y: Floats, power: float) -> None:
        if power != 2 and sparse.issparse(plan):
            plan = sparse.coo_array(plan, copy=True)
            plan.data *= _stiffness(np.linalg.norm(x[plan.row] - y[plan.col], axis=1), power)
        elif power != 2:
            plan = plan * _stiffness(euclidean_distances(x, y, False), power)
        # Offsets from one of the points keep their digits, however far the origin.
        self._springs, self._power, self._x, self._y = plan, power, x - x[0], y - x[0]

    @property
    def stiffness(self) -> Floats:
        """For each of ``x``, its springs' sum. A step of ``by_x`` over this is Weiszfeld's."""
        return self._power * self._springs.sum(axis=1)[:, None]

    @property
    def by_x(self) -> Floats:
        """The gradient in ``x``."""
        return self._power * _pulls(self._springs, self._x, self._y)

    @property
    def by_y(self) -> Floats:
        """The gradient in ``y``."""
        return self._power * _pulls(self._springs.T, self._y, self._x)


def _pulls(springs: Any, own: Floats, others: Floats) -> Floats:
    sums = (springs @ np.column_stack([others, np.ones(len(others))])).reshape(len(own), -1)
    return sums[:, -1:] * own - sums[:, :-1]
