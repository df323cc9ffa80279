"""Users' rows in one packed form: sparse, and as a rule scaled to sum 1."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from skot._core.arrays import Floats, Indices, Ints
from skot._core.blocks import Side
from skot._core.jit import helper, kernel

_MOST_MASS = 1e100  # in a bin; products of totals and costs must stay in range


@dataclass(frozen=True, eq=False)
class Measures:
    """Rows of positive weights in CSR layout, with bins ascending in each row.

    Clouds bring their own ``points``, one for each weight. Other rows share the
    geometry's. ``structures`` hold, for each cloud, None or the distances between its entries.
    """

    indptr: Ints
    bins: Indices
    weights: Floats
    points: Floats | None = None
    structures: Any = None

    @classmethod
    def of_one_cloud(cls, points: Floats, weights: Floats) -> Measures:
        """Wrap points as they are, with weights that are already positive and sum to 1."""
        return cls(
            np.array([0, len(points)]), np.arange(len(points), dtype=np.uint32), weights, points
        )

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def sizes(self) -> Ints:
        """The number of non-empty bins in each row."""
        return np.diff(self.indptr)

    @cached_property
    def widest(self) -> int:
        """The most non-empty bins in a row."""
        return int(self.sizes.max(initial=0))

    @cached_property
    def totals(self) -> Floats:
        """Each row's mass."""
        return row_reduce(np.add, self.weights, self.indptr)

    @cached_property
    def shares(self) -> Measures:
        """The rows, scaled to sum 1."""
        return replace(self, weights=self.weights / np.repeat(self.totals, self.sizes))

    @cached_property
    def keys(self) -> Ints:
        """Numbers that order rows by content alone, widest first."""
        places = self.bins.astype(np.uint64)[:, None] if self.points is None else self.points
        words = self.weights.view(np.uint64).copy()
        _mix_in(np.require(places, None, ["C", "W"]).view(np.uint64), words)
        digests = row_reduce(np.add, words ^ (words >> np.uint64(32)), self.indptr)
        for k, matrix in enumerate(() if self.structures is None else self.structures):
            digests[k] ^= np.uint64(0 if matrix is None else zlib.crc32(matrix) << 24)
        return (digests >> np.uint64(24)).astype(np.int64) - (self.sizes << 40)

    @property
    def side(self) -> Side:
        """The rows as kernels read them."""
        return Side(self.indptr, self.bins, self.weights, 1)

    def entries(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return the ``indptr`` of ``rows`` on their own, and where their entries are."""
        return row_entries(self.indptr, rows)

    def take(self, rows: Ints) -> Measures:
        """Return some of the rows."""
        indptr, entries = self.entries(rows)
        if self.points is None:
            return Measures(indptr, self.bins[entries], self.weights[entries])
        bins = np.arange(len(entries), dtype=np.uint32)
        structures = None if self.structures is None else self.structures[rows]
        return Measures(indptr, bins, self.weights[entries], self.points[entries], structures)

    def by_size(self, most_entries: int) -> Iterator[tuple[Ints, Ints]]:
        """Yield batches of non-empty rows of one size, and a table of where their entries are."""
        order = self.sizes.argsort(kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(self.sizes[order])) + 1):
            if size := int(self.sizes[rows[0]]):
                step = max(1, most_entries // size)
                for first in range(0, len(rows), step):
                    some = rows[first : first + step]
                    yield some, self.indptr[some, None] + np.arange(size)

    def to_dense(self, n_bins: int) -> Floats:
        """Return the rows as a NumPy array."""
        out = np.zeros((len(self), n_bins))
        out[np.repeat(np.arange(len(self)), self.sizes), self.bins] = self.weights
        return out

    def to_sparse(self, n_bins: int) -> Any:
        """Return the rows as a SciPy array."""
        return sparse.csr_array((self.weights, self.bins, self.indptr), (len(self), n_bins))


@helper
def _mixed(word: Any, place: Any) -> Any:
    return (word ^ (word >> np.uint64(29)) ^ place) * np.uint64(0x9E3779B97F4A7C15)


@kernel
def _mix_in(places: Any, words: Any) -> None:
    """Hash each row of ``places`` into its word. Four at a time hide each other's delays."""
    last = len(words) - 1
    for i in range(0, last + 1, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = words[i], words[j], words[k], words[m]
        for t in range(places.shape[1]):
            a, b = _mixed(a, places[i, t]), _mixed(b, places[j, t])
            c, d = _mixed(c, places[k, t]), _mixed(d, places[m, t])
        words[i], words[j], words[k], words[m] = a, b, c, d


def row_entries(indptr: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Return the ``indptr`` of some rows of a CSR layout, and where their entries are."""
    sizes = indptr[rows + 1] - indptr[rows]
    own = np.concatenate([[0], sizes.cumsum()])
    return own, np.repeat(indptr[rows] - own[:-1], sizes) + np.arange(own[-1])


def row_reduce(operation: np.ufunc, values: Any, indptr: Ints) -> Any:
    """Reduce each row's values on their own. Empty rows give 0."""
    filled = indptr[:-1] < indptr[1:]
    if len(filled) and filled.all():
        return operation.reduceat(values, indptr[:-1])
    out = np.zeros((len(filled), *values.shape[1:]), values.dtype)
    out[filled] = operation.reduceat(values, indptr[:-1][filled])
    return out


def pack_rows(X: Any, column_order: Ints | None = None, normalize: bool = True) -> Measures:
    """Pack a finite, non-negative matrix, dense or sparse, leaving it unchanged."""
    X = X if column_order is None else X[:, column_order]
    if sparse.issparse(X):
        X = sparse.csr_array(X, copy=True)
        X.sum_duplicates()
        X.eliminate_zeros()
        indptr, bins, weights = X.indptr.astype(np.int64), X.indices, X.data
    else:  # SciPy takes several times as long
        filled = np.flatnonzero(X != 0)
        indptr = filled.searchsorted(np.arange(len(X) + 1) * X.shape[1])
        bins = filled - np.repeat(np.arange(len(X)) * X.shape[1], np.diff(indptr))
        weights = X.take(filled)
    return _with_masses(indptr, bins, weights, normalize)


def _with_masses(indptr: Ints, bins: Any, weights: Floats, normalize: bool) -> Measures:
    """Pack rows in CSR layout, without their zeros."""
    if not weights.all():
        kept = np.flatnonzero(weights)
        indptr, bins, weights = kept.searchsorted(indptr), bins[kept], weights[kept]
    if normalize:
        sizes = np.diff(indptr)
        # A power of two changes no digit, and keeps the sum from overflowing.
        weights = np.ldexp(
            weights, -np.repeat(np.frexp(row_reduce(np.maximum, weights, indptr))[1], sizes)
        )
        weights /= np.repeat(row_reduce(np.add, weights, indptr), sizes)
        if not weights.all():  # some underflowed
            return _with_masses(indptr, bins, weights, False)
    elif weights.max(initial=0) > _MOST_MASS:
        raise ValueError(f"normalize=False takes masses of up to {_MOST_MASS:g}. Rescale them.")
    return Measures(indptr, bins.astype(np.uint32), weights)


def _sorted_in_rows(values: Floats, indptr: Ints) -> Ints:
    """Return the stable order of each row's values."""
    sizes = np.diff(indptr)
    table = values[None] if np.ptp(sizes) else values.reshape(len(sizes), -1)
    order = table.argsort()
    # A stable sort takes four times as long, and differs only among ties.
    ranked = np.take_along_axis(table, order, 1)
    if (ranked[:, 1:] == ranked[:, :-1]).any():
        order = table.argsort(kind="stable")
    if len(table) == len(sizes):
        return (order + indptr[:-1, None]).ravel()
    owners = np.repeat(np.arange(len(sizes), dtype=np.min_scalar_type(len(sizes))), sizes)
    return order[0, owners[order[0]].argsort(kind="stable")]


def pack_cloud_weights(
    points: Floats, weights: Floats, indptr: Ints, normalize: bool = True
) -> tuple[Measures, Ints]:
    """Pack clouds' weights, and return each entry's point. Points on a line are sorted."""
    order = (
        _sorted_in_rows(points[:, 0], indptr) if points.shape[1] == 1 else np.arange(len(weights))
    )
    rows = _with_masses(indptr.astype(np.int64), np.arange(len(weights)), weights[order], normalize)
    return rows, order[rows.bins]


def pack_clouds(
    points: Floats, weights: Floats, indptr: Ints, normalize: bool = True, structures: Any = None
) -> Measures:
    """Pack checked clouds, leaving them unchanged."""
    rows, kept = pack_cloud_weights(points, weights, indptr, normalize)
    places = points.take(kept, axis=0).astype(np.float64, copy=False)
    places += 0.0  # -0.0 becomes 0.0
    if structures is not None:
        parts = zip(structures, np.split(kept, rows.indptr[1:-1]), indptr[:-1], strict=True)
        cut = (x if x is None else x[np.ix_(own - first, own - first)] for x, own, first in parts)
        structures = np.fromiter(cut, object)
    return Measures(
        rows.indptr, np.arange(len(kept), dtype=np.uint32), rows.weights, places, structures
    )


def centre_clouds(points: Floats, weights: Floats, indptr: Ints) -> None:
    """Move each cloud's centre of mass to the origin, in place."""
    sizes = np.diff(indptr)
    shares = weights / np.repeat(row_reduce(np.maximum, weights, indptr), sizes)
    shares /= np.repeat(row_reduce(np.add, shares, indptr), sizes)
    points -= np.repeat(row_reduce(np.add, points * shares[:, None], indptr), sizes, axis=0)


def join(parts: Sequence[Measures]) -> Measures:
    """Stack rows of one kind."""
    indptr = np.concatenate([[0], np.concatenate([part.sizes for part in parts]).cumsum()])
    weights = np.concatenate([part.weights for part in parts])
    if parts[0].points is None:
        return Measures(indptr, np.concatenate([part.bins for part in parts]), weights)
    points = np.concatenate([part.points for part in parts if part.points is not None])
    structures = (
        None if parts[0].structures is None else np.concatenate([x.structures for x in parts])
    )
    return Measures(indptr, np.arange(len(weights), dtype=np.uint32), weights, points, structures)


def one_cloud(points: Floats, weights: Floats | None = None, normalize: bool = True) -> Measures:
    """Pack one cloud, by default with equal masses."""
    weights = np.ones(len(points)) if weights is None else weights
    return pack_clouds(points, weights, np.array([0, len(points)]), normalize)


def distinct_rows(
    rows: Measures, weights: Floats, keep_empty: bool = False, classes: Ints | None = None
) -> tuple[Ints, Floats]:
    """Return the first copy of each row that has mass and weight, and its copies' total weight.

    Equal rows of different ``classes`` are not copies. The result's order depends on neither the
    given one, nor the unit and origin of any points.
    """
    kept = np.flatnonzero((weights > 0) & ((rows.sizes > 0) | keep_empty))
    if rows.points is None:
        features = np.cos(rows.bins.astype(float) ** 2)
    else:
        features = np.einsum("ij,j->i", rows.points, np.cos(np.arange(rows.points.shape[1])))
        used = features[rows.entries(kept)[1]]
        low = used.min() if used.size else 0.0
        features = np.exp(((features - low) / ((used.max(initial=low) - low) or 1.0)).clip(0, 1))
    places = row_reduce(np.add, features * rows.weights, rows.indptr)
    keys = [rows.keys, places] if classes is None else [classes, rows.keys, places]
    kept = kept[np.lexsort([key[kept] for key in keys])]
    is_first = np.append(True, np.any([np.diff(key[kept]) != 0 for key in keys], axis=0))
    return kept[is_first], np.add.reduceat(weights[kept], np.flatnonzero(is_first))


def draw_evenly(weights: Floats, offsets: Floats) -> tuple[Ints, Floats]:
    """Draw one row from each of many slices of equal weight. Return the rows, and their shares."""
    levels = (np.arange(len(offsets)) + offsets) * (weights.sum() / len(offsets))
    rows, counts = np.unique(weights.cumsum()[:-1].searchsorted(levels), return_counts=True)
    return rows, counts / len(offsets)
