"""A geometry given by its cost matrix."""

from functools import cached_property, lru_cache

import numpy as np

from skot._core.arrays import Floats, check_non_negative
from skot._core.jit import kernel
from skot._geometry.base import Geometry
from skot._geometry.ground import raise_to, safe_unit

_MOST_BINS_TO_TEST = 1024


class MatrixGeometry(Geometry):
    """Bins known only by the costs between them, which need not be symmetric."""

    def __init__(self, cost: Floats, p: float) -> None:
        self.p, self.n_bins = p, len(cost)
        self.unit = safe_unit(check_non_negative(cost, "The cost"), p)
        self._matrix = raise_to(np.ascontiguousarray(cost / self.unit), p)

    @property
    def matrix(self) -> Floats:
        return self._matrix

    @property
    def typical_costs(self) -> Floats:
        return self._matrix

    @cached_property
    def largest_cost(self) -> float:
        return float(self._matrix.max())

    @cached_property
    def is_symmetric(self) -> bool:
        return np.array_equal(self._matrix, self._matrix.T)

    @cached_property
    def has_zero_diagonal(self) -> bool:
        return not self._matrix.diagonal().any()

    @cached_property
    def is_metric(self) -> bool:
        if not self.has_zero_diagonal or self.n_bins > _MOST_BINS_TO_TEST:
            return False
        return _obeys_triangle_inequality(self._matrix.tobytes(), self.n_bins)


@lru_cache(maxsize=2)  # the test is cubic, and a search meets the same matrix in every fit
def _obeys_triangle_inequality(matrix: bytes, n_bins: int) -> bool:
    return not _has_shortcut(np.frombuffer(matrix).reshape(n_bins, n_bins))


@kernel
def _has_shortcut(cost: Floats) -> bool:
    for i in range(len(cost)):
        for k in range(len(cost)):
            first_leg, found = cost[i, k], False
            for j in range(len(cost)):
                found |= (first_leg + cost[k, j]) * (1.0 + 1e-14) < cost[i, j]
            if found:
                return True
    return False
