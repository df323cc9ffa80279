"""Weighted point clouds, one at a time and packed together."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from skot._core.arrays import Floats, Ints
from skot._core.measures import row_entries
from skot._core.paths import path_lengths


class _Structure:
    """Holds a graph as its edges, whose path lengths would take memory that is quadratic."""

    def __get__(self, cloud: Any, kind: Any = None) -> Any:
        given = None if cloud is None else given_structure(cloud)
        return path_lengths(given) if sparse.issparse(given) else given

    def __set__(self, cloud: Any, structure: Any) -> None:
        vars(cloud)["structure"] = structure


def given_structure(cloud: Cloud) -> Any:
    """Return a cloud's structure as it was given."""
    return vars(cloud).get("structure")


@dataclass(frozen=True, eq=False)
class Cloud:
    """One sample that has its own points, which may have unequal weights.

    Parameters
    ----------
    points : array-like of shape (n_points, dim) or (n_points,)
        Where the mass is.
    weights : array-like of shape (n_points,), default=None
        Non-negative masses, which are scaled to sum 1. None makes them equal.
    structure : array-like of shape (n_points, n_points), default=None
        The symmetric distances within the sample, which only ``metric="gromov"`` reads. None takes
        those between its points. A sparse matrix holds the lengths of a graph's edges, and is read
        back as those of its shortest paths.
    key : object, default=None
        What the cloud stands for, such as a patient. Distances ignore it.
    columns : list, default=None
        The coordinates' names, if ``points`` is not a table that has its own.

    Examples
    --------
    >>> from skot import Cloud, pairwise_distances
    >>> clouds = [Cloud([[0, 0], [3, 4]], weights=[3, 1]), Cloud([[0, 0]])]
    >>> float(pairwise_distances(clouds)[0, 1])
    1.25
    """

    points: ArrayLike
    weights: ArrayLike | None = None
    structure: Any = _Structure()
    key: Any = field(default=None, kw_only=True)
    columns: Any = field(default=None, kw_only=True)


@dataclass(frozen=True, eq=False, repr=False)
class Clouds:
    """Many clouds in a few arrays. skot's functions and transformers return this.

    An integer index gives a `Cloud`. A slice, a mask or an array of indices gives `Clouds`.
    As a NumPy array it is one column of `Cloud` objects, which is what bagging needs.

    Attributes
    ----------
    points : ndarray of shape (n_points, dim)
        All points, cloud after cloud.
    weights : ndarray of shape (n_points,)
        Their masses.
    indptr : ndarray of shape (n_clouds + 1,)
        Cloud ``k`` has the points from ``indptr[k]`` up to ``indptr[k + 1]``.
    keys : ndarray of shape (n_clouds,) or None
        Each cloud's key.
    columns : list or None
        The coordinates' names.
    index : pandas Index or None
        That of the table which the samples came from. Pandas output gets this, or else the keys.
    positions : ndarray of shape (n_clouds,) or None
        Where each cloud stood before any slicing, which is what a default index on its label says
        after the same slicing. It is -1 if such an index could also be the keys.
    is_reordered : bool
        Whether sorting by key changed the order in which the clouds first stood in their table.
    structures : ndarray of shape (n_clouds,) or None
        What each `Cloud` is given as its ``structure``.
    """

    points: Floats
    weights: Floats
    indptr: Ints
    keys: Any = None
    columns: Any = None
    index: Any = field(default=None, kw_only=True)
    positions: Any = field(default=None, kw_only=True)
    is_reordered: bool = field(default=False, kw_only=True)
    structures: Any = field(default=None, kw_only=True)

    @property
    def shape(self) -> tuple[int, int]:
        """That of one column. With a shape, scikit-learn slices the clouds in one step."""
        return len(self), 1

    @property
    def sizes(self) -> Ints:
        """The number of points in each cloud."""
        return np.diff(self.indptr)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):  # as scikit-learn selects rows, or the one column
            index, column = index
            if column is not ... and np.arange(1)[column].size != 1:
                raise IndexError("Clouds have one column.")
        if isinstance(index, Integral):
            k = range(len(self))[int(index)]
            own = slice(self.indptr[k], self.indptr[k + 1])
            key, structure = (None if x is None else x[k] for x in (self.keys, self.structures))
            return Cloud(
                self.points[own], self.weights[own], structure, key=key, columns=self.columns
            )
        rows = np.arange(len(self))[index]
        indptr, entries = row_entries(self.indptr, rows)
        parts: Any = {"points": self.points[entries], "weights": self.weights[entries]}
        for name in ("keys", "index", "structures"):
            parts[name] = None if (values := getattr(self, name)) is None else values[rows]
        return replace(self, **parts, indptr=indptr, positions=self._positions()[rows])

    def _positions(self) -> Ints:
        if self.positions is not None:
            return self.positions
        places = np.arange(len(self))
        keys = [] if self.keys is None else [k for k in self.keys if isinstance(k, Integral)]
        are_shuffled = sorted(keys) == places.tolist() != keys
        return np.full_like(places, -1) if are_shuffled else places

    def __iter__(self) -> Iterator[Cloud]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if dtype is not None and np.dtype(dtype) != object:
            raise ValueError("Clouds are not rows of numbers. LinearOTEmbedding makes them so.")
        return np.fromiter(self, object, len(self))[:, None]

    def __repr__(self) -> str:
        n_points, dim = self.points.shape
        return f"<{len(self):,} clouds, with {n_points:,} points in {dim} dimensions>"
