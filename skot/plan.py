"""The plan between two samples."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from skot._base.docstrings import with_job_parameters
from skot._core.arrays import Ints
from skot._core.measures import Measures, pack_cloud_weights
from skot._core.resources import require_memory
from skot._engine.tasks import Runner
from skot._inputs.clouds import read_clouds
from skot._inputs.rows import is_named
from skot._inputs.tables import numeric
from skot._metrics import Tally, require_plans
from skot._space.parameters import JobParameters
from skot._space.space import Space
from skot.cloud import Cloud


@with_job_parameters
def transport_plan(
    x: Any,
    y: Any,
    **parameters: Any,
) -> Any:
    """Find how much mass goes from each bin of ``x`` to each bin of ``y``.

    This is the plan ``P`` behind `pairwise_distances`, and takes its parameters. The
    divergence has the plan of ``"sinkhorn"``, and ``"sliced"`` and ``"gaussian"`` have none.
    Under ``max_cost``, what its rows and columns lack was destroyed or created.

    Parameters
    ----------
    x, y : array-like, sparse row or Cloud
        One sample each.
    {distance_parameters}

    Returns
    -------
    plan : csr_array or ndarray of shape (n_bins_x, n_bins_y)
        Indexed by the samples' own columns or points. It is an ndarray only if it is
        entropic, and the samples are not sparse.

    Examples
    --------
    >>> from skot import transport_plan
    >>> transport_plan([3, 1, 0], [0, 1, 1], support="line").toarray()
    array([[0.  , 0.5 , 0.25],
           [0.  , 0.  , 0.25],
           [0.  , 0.  , 0.  ]])
    """
    given = JobParameters(**parameters)
    Runner.of(given)
    if isinstance(x, Cloud) or isinstance(y, Cloud) or is_named(given.support, "clouds"):
        X, Y = (read_clouds([sample], True, given.ignores_coordinates) for sample in (x, y))
    else:
        X, Y = _as_one_row(x, "x"), _as_one_row(y, "y")
    space, left = Space.without_training(given, X, "x")
    metric = require_plans(space.metric)
    right = space.read(Y, partial(check_array, input_name="y"))
    (rows, m), (cols, n) = _user_indices(space, X, left), _user_indices(space, Y, right)
    if rows.size and cols.size:
        first = np.zeros(1, np.int64)
        results, plans = metric.plans(left, right, first, first)
        space.warn_if_stopped(Tally.of(results))
        plan = sparse.csr_array((plans.mass, (rows[plans.left], cols[plans.right])), (m, n))
    elif given.normalize:
        raise ValueError(f"{'y' if rows.size else 'x'} is all zero, so it has no plan.")
    else:
        plan = sparse.csr_array((m, n))
    if metric.has_dense_plans and not (sparse.issparse(x) or sparse.issparse(y)):
        require_memory(m * n, "The plan", "Pass x and y as sparse rows.")
        return plan.toarray()
    return plan


def _as_one_row(sample: Any, name: str) -> Any:
    if np.shape(sample := numeric(sample, name))[:-1] == (1,):
        return sample
    if sparse.issparse(sample) and sample.ndim == 2:
        raise ValueError(f"{name} must be one sample, but has {sample.shape[0]} rows.")
    return [sample]


def _user_indices(space: Space, X: Any, packed: Measures) -> tuple[Ints, int]:
    """Return the user's column or point for each packed entry, and how many there are."""
    if space.geometry.shares_bins:
        return space.columns_at(packed.bins), space.geometry.n_bins
    return pack_cloud_weights(X.points, X.weights, X.indptr, space.parameters.normalize)[1], len(
        X.points
    )
