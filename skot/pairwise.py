"""Matrices of optimal transport distances."""

from typing import Any

import numpy as np

from skot._base.docstrings import with_job_parameters
from skot._core.arrays import Floats
from skot._core.resources import require_memory
from skot._engine.matrix import fill_matrix
from skot._engine.tasks import Runner
from skot._inputs.rows import array_validator
from skot._space.parameters import JobParameters
from skot._space.space import Space
from skot._stored.cache import with_cache


@with_job_parameters
def pairwise_distances(
    X: Any,
    Y: Any = None,
    *,
    out: Any = None,
    **parameters: Any,
) -> Floats:
    """Compute the optimal transport distance between each row of ``X`` and of ``Y``.

    Rows are non-negative, and by default scaled to sum 1. For rows ``a`` and ``b``, a plan ``P``
    is a non-negative matrix with row sums ``a`` and column sums ``b``. Its cost is
    ``<P, C>``, where ``C`` is the ground cost raised to ``p``. ``metric`` defaults to ``"auto"``.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples_X, n_bins)
        The samples. With a grid, each may keep its shape; with clouds, ``X`` is a sequence.
    Y : like X, default=None
        Other samples. None compares ``X`` with itself.
    {distance_parameters}
    out : ndarray of shape (n_samples_X, n_samples_Y), default=None
        An array of floats to fill and return, such as a memory map larger than the memory.

    Returns
    -------
    distances : ndarray of shape (n_samples_X, n_samples_Y)

    Examples
    --------
    >>> from skot import pairwise_distances
    >>> pairwise_distances([[2, 1, 1]], [[1, 1, 6], [2, 1, 1]], support="line")
    array([[0.875, 0.   ]])
    """
    given = JobParameters(**parameters)
    runner = Runner.of(given)
    space, x = Space.without_training(given, X, "X")
    left = right = space.metric.prepare(x)
    if Y is None or Y is X:
        space.warn_of_empty_rows(X=x)
    else:
        right = space.metric.prepare(space.read(Y, array_validator("Y")))
        space.warn_of_empty_rows(X=x, Y=right.measures)
    shape = len(left), len(right)
    if out is None:
        require_memory(
            shape[0] * shape[1], f"A matrix of shape {shape}", "Pass a memory map as out."
        )
        out = np.empty(shape)
    elif not (
        isinstance(out, np.ndarray)
        and out.shape == shape
        and out.dtype in (np.float32, np.float64)
        and out.flags.writeable
    ):
        raise ValueError(f"out must be a writable float32 or float64 array with shape {shape}.")
    runner = with_cache(runner, space, x, right.measures)
    space.warn_if_stopped(fill_matrix(space.metric, left, right, runner, out))
    return out
