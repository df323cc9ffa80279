"""What a search keeps: each query's nearest rows, or those within a radius."""

from typing import NamedTuple, Protocol

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.resources import fits_in_memory, require_memory
from skot._engine.heaps import keep_nearest


class Neighbors(NamedTuple):
    """Each query's neighbours in turn, by distance and then by index."""

    counts: Ints
    indices: Ints
    distances: Floats


_FLOATS_PER_NEIGHBOUR = 6  # an index and a distance: in tiles, joined, and in the caller's form


def has_room(n_neighbours: float) -> bool:
    """Whether a result of this size fits in memory."""
    return fits_in_memory(_FLOATS_PER_NEIGHBOUR * n_neighbours)


def require_room(n_neighbours: float) -> None:
    """Refuse a search whose result cannot fit."""
    require_memory(
        _FLOATS_PER_NEIGHBOUR * n_neighbours,
        f"A result of about {n_neighbours:,.0f} neighbours",
        "Lower n_neighbors or radius, or query in batches.",
    )


class Collector(Protocol):
    """Gathers distances for a tile of queries."""

    #: How many rows a query must meet before its limit is finite.
    needed: int
    #: What is asked for, in plain values.
    request: tuple

    @property
    def limits(self) -> Floats:
        """For each query, the distance past which no row matters."""

    def add(self, queries: Ints, rows: Ints, distances: Floats) -> None:
        """Offer distances. Each pair is offered at most once."""

    def result(self) -> Neighbors:
        """Return what was kept."""


class Nearest:
    """Keeps the ``k`` nearest rows. Ties go to the lower index."""

    def __init__(self, k: int, n_queries: int) -> None:
        self.needed = k
        self.request: tuple = "nearest", k
        self._distances = np.full((n_queries, k), np.inf)
        self._rows = np.full((n_queries, k), np.iinfo(np.int64).max)

    @property
    def limits(self) -> Floats:
        return self._distances[:, 0]

    def add(self, queries: Ints, rows: Ints, distances: Floats) -> None:
        keep_nearest(self._distances, self._rows, queries, rows, distances)

    def result(self) -> Neighbors:
        order = np.lexsort((self._rows, self._distances))
        rows, distances = (
            np.take_along_axis(a, order, 1).ravel() for a in (self._rows, self._distances)
        )
        return Neighbors(np.full(len(order), self.needed), rows, distances)


class Within:
    """Keeps the rows at no more than ``radius``."""

    needed = 0

    def __init__(self, radius: float, n_queries: int) -> None:
        self.request: tuple = "within", radius
        self.limits = np.full(n_queries, float(radius))
        self._parts = [(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]

    def add(self, queries: Ints, rows: Ints, distances: Floats) -> None:
        inside = distances <= self.limits[queries]
        self._parts.append((queries[inside], rows[inside], distances[inside]))

    def result(self) -> Neighbors:
        queries, rows, distances = map(np.concatenate, zip(*self._parts, strict=True))
        order = np.lexsort((rows, distances, queries))
        return Neighbors(
            np.bincount(queries, minlength=len(self.limits)), rows[order], distances[order]
        )
