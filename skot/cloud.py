"""Weighted point clouds."""

from dataclasses import dataclass

from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Cloud:
    """One sample for ``support="clouds"``: points that may have unequal weights.

    Parameters
    ----------
    points : array-like of shape (n_points, dim) or (n_points,)
        Where the mass is.
    weights : array-like of shape (n_points,), default=None
        Non-negative masses, which are scaled to sum 1. None makes them equal.

    Examples
    --------
    >>> from skot import Cloud, pairwise_distances
    >>> clouds = [Cloud([[0, 0], [3, 4]], weights=[3, 1]), [[0, 0]]]
    >>> float(pairwise_distances(clouds, support="clouds")[0, 1])
    1.25
    """

    points: ArrayLike
    weights: ArrayLike | None = None
