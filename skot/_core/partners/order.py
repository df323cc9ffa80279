"""An order of points in which every aligned run of ``2**k`` is a compact cell."""

import numpy as np

from skot._core.arrays import Flags, Floats, Indices
from skot._core.jit import kernel

_MOST_AXES = 8


def cell_order(points: Floats) -> Indices:
    """Cut the points across their widest side, again and again, at powers of two."""
    axes = points.T
    if len(axes) > _MOST_AXES:
        axes = axes[np.argsort(-axes.std(axis=1), kind="stable")[:_MOST_AXES]]
    axes = np.array(axes, order="C")
    ranked = axes.argsort(axis=1, kind="stable").astype(np.uint32)
    _cut(axes, ranked, np.empty(len(points), bool), np.empty(len(points) + 1, np.uint32))
    return ranked[0]


@kernel
def _cut(axes: Floats, ranked: Indices, is_low: Flags, high: Indices) -> None:
    """Keep each cell's points sorted along every axis, so that a cut needs no comparison."""
    n, half = len(is_low), 1
    while 2 * half < n:
        half *= 2
    while half > 1:
        for start in range(0, n - half, 2 * half):
            first, stop = np.uint64(start), np.uint64(min(n, start + 2 * half))
            widest, width = 0, -1.0
            for d in range(len(axes)):
                extent = axes[d, ranked[d, np.int64(stop) - 1]] - axes[d, ranked[d, first]]
                if extent > width:
                    widest, width = d, extent
            for k in range(first, stop):
                is_low[ranked[widest, k]] = k < start + half
            for d in range(len(axes)):
                if d == widest:
                    continue
                lows, highs = first, np.uint64(0)
                for k in range(first, stop):
                    point = ranked[d, k]
                    ranked[d, lows] = high[highs] = point
                    lows = lows + np.uint64(is_low[point])
                    highs = highs + np.uint64(not is_low[point])
                for k in range(highs):
                    ranked[d, lows + k] = high[k]
        half //= 2
