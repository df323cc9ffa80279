"""The streamed kernel of squared distances in single precision, which never stores a cost."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skot._core.arrays import Floats
from skot._core.exponential import single_exp2
from skot._core.interrupts import check_stop
from skot._core.jit import helper, kernel
from skot._core.lanes import SINGLE_WIDTH, aligned, fma, largest, load, splat, store, total
from skot._geometry.kernels import StreamedKernel, row_tiles

_MOST_DIMENSIONS = 128  # with more, a matrix product is as fast
_CHUNK = 512  # columns, whose points stay in the fastest cache
_ROUNDING = 2.5e-7  # of a marginal, for each time that reg goes into the cost's spread
_MOST_ROUNDING = 1e-3


@dataclass(eq=False)
class SingleKernel(StreamedKernel):
    """Only `log_apply` is in single precision."""

    @classmethod
    def where_useful(cls, exact: StreamedKernel) -> SingleKernel | None:
        """Return a kernel's twin, if it is faster and its rounding leaves some digits."""
        is_fast = exact.is_squared_distance and exact.x.shape[1] <= _MOST_DIMENSIONS
        if not is_fast or exact.device.prefers_products:
            return None
        twin = cls(exact.x, exact.y, exact.cost, True, exact.reg, exact.workspace)
        return twin if twin.rounding < _MOST_ROUNDING else None

    @cached_property
    def rounding(self) -> float:
        """About the L1 error that rounding leaves in a marginal."""
        x, y = (z.std(axis=0) / math.sqrt(self.reg) for z in (self.x, self.y))
        shift = (self.x.mean(axis=0) - self.y.mean(axis=0)) / math.sqrt(self.reg)
        return _ROUNDING * max(1.0, 2 * float(np.linalg.norm(np.hypot(x, shift) * y)))

    @property
    def least_tol(self) -> float:
        """The least error that sweeps reach reliably."""
        return 3 * self.rounding

    @cached_property
    def _singles(self) -> tuple[Any, Any]:
        """Two factors of the cost's cross term, in units of ``reg * log(2)``."""
        root = math.sqrt(self.reg * math.log(2))
        left, right = self._factors[0] / -root, self._factors[1] / root
        columns = aligned(len(right), len(self.y), np.float32)
        columns[:, : right.shape[1]], columns[:, right.shape[1] :] = right, 0.0
        return left.astype(np.float32, order="C"), columns

    def _log_sums(self, log_v: Floats) -> Floats:
        (x, y), n = self._singles, len(self.y)
        weights = (log_v - self._factors[3] / self.reg) / math.log(2)
        middle = float(np.median(weights))
        padded = np.full(y.shape[1], -np.inf, np.float32)
        padded[:n] = weights - middle

        def one(rows: slice) -> Floats:
            check_stop()
            peaks, sums = np.full(len(x[rows]), -np.inf), np.zeros(len(x[rows]))
            _add_terms(x[rows], y, padded, n, aligned(4, _CHUNK, np.float32), peaks, sums)
            return (peaks + middle) * math.log(2) + np.log(sums)

        parts = self.workspace.map(one, row_tiles(len(x), _CHUNK, self.workspace))
        return np.concatenate(list(parts)) - self._factors[2] / self.reg

    def log_apply(self, log_x: Any, transposed: bool) -> Any:
        twin: Any = self.transposed if transposed else self
        return twin._log_sums(log_x[0])[None]


@helper
def _add_row(
    exponents: Any, row: int, size: int, top: Any, peaks: Floats, sums: Floats, i: int
) -> None:
    peak = float(largest(top))
    if peak > peaks[i]:
        sums[i], peaks[i] = sums[i] * 2.0 ** (peaks[i] - peak), peak
    level, terms = splat(np.float32(peaks[i])), splat(np.float32(0))
    for j in range(0, size, SINGLE_WIDTH):
        terms = terms + single_exp2(load(exponents, (row, j)) - level)
    sums[i] += total(terms)


@kernel
def _add_terms(
    x: Any, y: Any, weights: Any, n: int, exponents: Any, peaks: Floats, sums: Floats
) -> None:
    """Make ``sums * 2**peaks`` each row's sum of ``2 ** (x @ y + weights)``."""
    last = len(x) - 1
    for first in range(0, n, _CHUNK):
        size = min(_CHUNK, n - first)
        for i in range(0, len(x), 4):
            i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            t0 = t1 = t2 = t3 = splat(np.float32(-np.inf))
            for j in range(0, size, SINGLE_WIDTH):
                e0 = e1 = e2 = e3 = load(weights, first + j)
                for d in range(x.shape[1]):
                    column = load(y, (d, first + j))
                    e0, e1 = fma(splat(x[i, d]), column, e0), fma(splat(x[i1, d]), column, e1)
                    e2, e3 = fma(splat(x[i2, d]), column, e2), fma(splat(x[i3, d]), column, e3)
                t0, t1, t2, t3 = max(e0, t0), max(e1, t1), max(e2, t2), max(e3, t3)
                for row, exponent in enumerate((e0, e1, e2, e3)):
                    store(exponents, (row, j), exponent)
            for row, top in enumerate((t0, t1, t2, t3)):
                if i + row <= last:
                    _add_row(exponents, row, size, top, peaks, sums, i + row)
