"""Samples as points and masses, which are read where they lie, a piece at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._core.interrupts import check_stop
from skot._core.measures import row_reduce

_MOST_POINTS, _MOST_FLOATS = 2**14, 2**19


class Piece(NamedTuple):
    """Some whole samples, or a part of one, as kernels take them. A sample's masses sum to 1."""

    entries: slice
    points: Floats
    masses: Floats
    indptr: Ints


class Samples(NamedTuple):
    """Masses in CSR layout, each at ``points[bins[k]]``, or without bins at ``points[k]``."""

    points: Floats
    weights: Floats
    indptr: Ints
    bins: Indices | None = None

    @property
    def n_samples(self) -> int:
        """The number of samples."""
        return len(self.indptr) - 1

    def places(self, entries: slice | Ints) -> Floats:
        """Return some entries' points."""
        points = self.points[entries if self.bins is None else self.bins[entries]]
        return np.require(points, np.float64, ["C", "W"])

    def tiles(self, most_rows: int) -> list[range]:
        """Cut the samples into runs that fit one piece, or hold one sample."""
        tiles, first = [], 0
        while first < self.n_samples:
            end = int(self.indptr.searchsorted(self.indptr[first] + self._step, "right")) - 1
            tiles.append(range(first, first := max(first + 1, min(end, first + most_rows))))
        return tiles

    def pieces(self, tile: range) -> Iterator[Piece]:
        """Yield a tile in parts of bounded size, which are cut alike in any batch."""
        indptr = self.indptr[tile.start : tile.stop + 1]
        weights, own = self.weights[indptr[0] : indptr[-1]], indptr - indptr[0]
        masses = np.repeat(row_reduce(np.maximum, weights, own), np.diff(own))
        np.divide(weights, masses, out=masses)
        totals = row_reduce(np.add, masses, own)
        for first in range(0, own[-1], self._step):
            check_stop()
            cuts = (own - first).clip(0, self._step)
            entries = slice(indptr[0] + first, indptr[0] + first + cuts[-1])
            shares = masses[first : first + self._step] / np.repeat(totals, np.diff(cuts))
            yield Piece(entries, self.places(entries), shares, cuts)

    def all_pieces(self) -> Iterator[Piece]:
        """Yield the pieces of all samples."""
        for tile in self.tiles(self.n_samples):
            yield from self.pieces(tile)

    @property
    def _step(self) -> int:
        return max(1, min(_MOST_POINTS, _MOST_FLOATS // self.points.shape[1]))
