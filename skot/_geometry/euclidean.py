"""Euclidean distances, as fast as a matrix product but free of its cancellation."""

import numpy as np

from skot._core.arrays import Floats
from skot._core.jit import kernel
from skot._core.lanes import WIDTH, fma, load, splat, sqrt, store

_PANEL = 2 * WIDTH


def euclidean_distances(x: Floats, y: Floats, squared: bool) -> Floats:
    """Return all distances. Each has the same bits whatever the batch."""
    (m, dim), n = x.shape, len(y)
    columns = np.zeros((-(-n // _PANEL) * _PANEL, dim))
    columns[:n] = y
    panels = columns.reshape(-1, _PANEL, dim).transpose(0, 2, 1).copy()
    out = np.empty((m, n))
    _fill(np.require(x, np.float64, ["C", "W"]), panels, squared, np.empty(_PANEL), out)
    return out


@kernel
def _fill(x: Floats, panels: Floats, squared: bool, edge: Floats, out: Floats) -> None:
    """Work on four rows and a panel of columns at a time, which just fill the registers."""
    m, n = out.shape
    for i in range(0, m, 4):
        i1, i2, i3 = min(i + 1, m - 1), min(i + 2, m - 1), min(i + 3, m - 1)
        for panel in range(len(panels)):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
            for k in range(x.shape[1]):
                a, b = load(panels, (panel, k, 0)), load(panels, (panel, k, WIDTH))
                x0, x1, x2, x3 = splat(x[i, k]), splat(x[i1, k]), splat(x[i2, k]), splat(x[i3, k])
                a0, b0 = fma(a - x0, a - x0, a0), fma(b - x0, b - x0, b0)
                a1, b1 = fma(a - x1, a - x1, a1), fma(b - x1, b - x1, b1)
                a2, b2 = fma(a - x2, a - x2, a2), fma(b - x2, b - x2, b2)
                a3, b3 = fma(a - x3, a - x3, a3), fma(b - x3, b - x3, b3)
            j = panel * _PANEL
            for row, first, second in ((i, a0, b0), (i1, a1, b1), (i2, a2, b2), (i3, a3, b3)):
                if not squared:
                    first, second = sqrt(first), sqrt(second)
                if j + _PANEL <= n:
                    store(out, (row, j), first)
                    store(out, (row, j + WIDTH), second)
                else:
                    store(edge, 0, first)
                    store(edge, WIDTH, second)
                    for t in range(n - j):
                        out[row, j + t] = edge[t]
