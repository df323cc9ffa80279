"""Masses as whole numbers, so that pivots are exact."""

from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._solvers.exact.simplex import MASS_UNIT
from skot._solvers.multiscale.refinement import Flows

_FLOAT_ROUNDING = int(MASS_UNIT * 2.0**-51)
_TINY_SHARE = 20  # bits; a flow this far below its bins' masses may be rounding error


class WholeMasses(NamedTuple):
    """Positive masses with equal totals. A flow of up to ``noise`` means nothing."""

    a: Ints
    b: Ints
    noise: int

    @classmethod
    def of(cls, a: Floats, b: Floats) -> WholeMasses:
        """Round masses that sum to at most 1."""
        rows, cols = (np.maximum(np.rint(x * MASS_UNIT).astype(np.int64), 1) for x in (a, b))
        excess = int(rows.sum() - cols.sum())
        lighter = cols if excess > 0 else rows
        lighter[lighter.argmax()] += abs(excess)
        return cls(rows, cols, abs(excess) + _FLOAT_ROUNDING)

    def without_rounding(self, flows: Flows) -> Ints:
        """Zero the flows that only rounding made, perhaps on an arc of huge cost.

        Each bin's rounding adds to them, but so large a flow is real between very light bins.
        """
        row, col, flow = flows
        small = np.flatnonzero((flow > 0) & (flow <= self.noise + len(flow)))
        ends = np.minimum(self.a[row[small]], self.b[col[small]])
        flow = flow.copy()
        flow[small[flow[small] <= np.maximum(self.noise, ends >> _TINY_SHARE)]] = 0
        return flow
