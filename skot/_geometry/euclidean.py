"""Euclidean distances, as fast as a matrix product but free of its cancellation."""

from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._core.jit import helper, kernel
from skot._core.lanes import WIDTH, fma, load, splat, sqrt, store

_PANEL = 2 * WIDTH
_TILE_ARCS, _LEAST_ROWS = 2**18, 64


def euclidean_distances(x: Floats, y: Floats, squared: bool) -> Floats:
    """Return all distances. Each has the same bits whatever the batch."""
    ends = np.array([[0, len(x)], [0, len(y)]])
    places = np.arange(max(len(x), len(y)), dtype=np.uint32)
    return paired_distances(x, places, ends[:1], y, places, ends[1:], squared)


class NearestPoints(NamedTuple):
    """Each point's nearest partner, and how far that is."""

    indices: Ints
    distances: Floats


def nearest_points(x: Floats, y: Floats | None = None) -> NearestPoints:
    """Find the nearest of ``y`` to each of ``x``, or else the nearest other, in little memory."""
    others, out = x if y is None else y, NearestPoints(np.empty(len(x), np.int64), np.empty(len(x)))
    step = max(_LEAST_ROWS, _TILE_ARCS // len(others))
    for first in range(0, len(x), step):
        squares = euclidean_distances(x[(rows := slice(first, first + step))], others, True)
        if y is None:
            np.fill_diagonal(squares[:, first:], np.inf)
        out.indices[rows] = nearest = squares.argmin(axis=1)
        out.distances[rows] = np.sqrt(squares[np.arange(len(nearest)), nearest])
    return out


def paired_distances(
    x: Floats,
    x_places: Indices,
    rows: Ints,
    y: Floats,
    y_places: Indices,
    columns: Ints,
    squared: bool,
) -> Floats:
    """Stack the distances between each span of ``rows`` and its own span of ``columns``.

    A span is a start and a stop in the ``places`` of the points. Narrower matrices are padded
    with zeros.
    """
    width = int((columns[:, 1] - columns[:, 0]).max())
    out = np.empty((int((rows[:, 1] - rows[:, 0]).sum()), width))
    x, y = (np.require(z, np.float64, ["C", "W"]) for z in (x, y))
    _fill_pairs(
        x, x_places, rows, y, y_places, columns, squared, new_panels(width, y.shape[1]), out
    )
    return out


class Panels(NamedTuple):
    """Room for one side's points, eight to a panel, and for the end of a row."""

    points: Floats
    edge: Floats


def new_panels(n_points: int, dim: int) -> Panels:
    """Allocate for up to this many points."""
    return Panels(np.zeros((-(-n_points // _PANEL), dim, _PANEL)), np.empty(_PANEL))


@kernel
def _fill_pairs(
    x: Floats,
    x_places: Indices,
    rows: Ints,
    y: Floats,
    y_places: Indices,
    columns: Ints,
    squared: bool,
    panels: Panels,
    out: Floats,
) -> None:
    top = 0
    for k in range(len(rows)):
        m, n = rows[k, 1] - rows[k, 0], columns[k, 1] - columns[k, 0]
        if k == 0 or columns[k, 0] != columns[k - 1, 0]:
            _load_panels(y, y_places[columns[k, 0] : columns[k, 1]], panels.points)
        _fill(
            x,
            x_places[rows[k, 0] : rows[k, 1]],
            panels.points,
            n,
            squared,
            panels.edge,
            out[top : top + m],
        )
        for i in range(top, top + m):
            for j in range(n, out.shape[1]):
                out[i, j] = 0.0
        top += m


@helper
def fill_distances(
    x: Floats, rows: Indices, y: Floats, cols: Indices, squared: bool, panels: Panels, out: Floats
) -> None:
    """Write the distances between some points, as `paired_distances` gives them."""
    _load_panels(y, cols, panels.points)
    _fill(x, rows, panels.points, len(cols), squared, panels.edge, out)


@helper
def _load_panels(y: Floats, places: Indices, panels: Floats) -> None:
    for j in range(len(places)):
        point, panel = y[places[j]], panels[j // _PANEL]
        for d in range(np.uint64(len(point))):
            panel[d, np.uint64(j % _PANEL)] = point[d]


@helper
def _fill(
    x: Floats, places: Indices, panels: Floats, n: int, squared: bool, edge: Floats, out: Floats
) -> None:
    """Work on four rows and a panel of columns at a time, which just fill the registers."""
    m = len(out)
    for i in range(0, m, 4):
        i1, i2, i3 = min(i + 1, m - 1), min(i + 2, m - 1), min(i + 3, m - 1)
        p0, p1, p2, p3 = places[i], places[i1], places[i2], places[i3]
        for panel in range(-(-n // _PANEL)):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
            for k in range(x.shape[1]):
                a, b = load(panels, (panel, k, 0)), load(panels, (panel, k, WIDTH))
                x0, x1, x2, x3 = splat(x[p0, k]), splat(x[p1, k]), splat(x[p2, k]), splat(x[p3, k])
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
