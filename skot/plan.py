"""The plan between two samples."""

from typing import Any, cast

import numpy as np
from scipy import sparse

from skot._base.docstrings import with_job_parameters
from skot._core.arrays import Ints
from skot._core.blocks import Block
from skot._core.measures import Measures, pack_cloud_weights
from skot._core.resources import require_memory
from skot._engine.tasks import Runner
from skot._geometry.euclidean import euclidean_distances
from skot._inputs.clouds import read_clouds
from skot._inputs.rows import array_validator, is_named
from skot._inputs.tables import numeric
from skot._metrics import Tally, require_plans
from skot._metrics.emd import DENSE_SIZE_PER_AXIS
from skot._metrics.sinkhorn import Sinkhorn
from skot._solvers.exact.pairs import MOST_DENSE_SIZE, dense_size, exact_pairs
from skot._solvers.problem import Pairs, new_arcs
from skot._space.parameters import JobParameters
from skot._space.space import Space
from skot.cloud import Cloud

_ORDINARY_COSTS = 1e-20, 1e100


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
    if (plan := _between_small_arrays(x, y, parameters)) is not None:
        return plan
    if isinstance(x, Cloud) or isinstance(y, Cloud) or is_named(given.support, "clouds"):
        X, Y = (read_clouds([sample], True, given.ignores_coordinates) for sample in (x, y))
    else:
        X, Y = _as_one_row(x, "x"), _as_one_row(y, "y")
    space, left = Space.without_training(given, X, "x")
    metric = require_plans(space.metric)
    right = space.read(Y, array_validator("y"))
    (rows, m), (cols, n) = _user_indices(space, X, left), _user_indices(space, Y, right)
    first = np.zeros(1, np.int64)
    if is_dense := metric.has_dense_plans and not (sparse.issparse(x) or sparse.issparse(y)):
        require_memory(m * n, "The plan", "Pass x and y as sparse rows.")
    if not (rows.size and cols.size):
        if given.normalize:
            raise ValueError(f"{'y' if rows.size else 'x'} is all zero, so it has no plan.")
        return np.zeros((m, n)) if is_dense else sparse.csr_array((m, n))
    if is_dense:
        results = cast(Sinkhorn, metric).solve_with_plans(left, right, first, first)
        plan = np.zeros((m, n))
        plan[np.ix_(rows, cols)] = results.plan[0]
    else:
        results, plans = metric.plans(left, right, first, first)
        plan = sparse.csr_array((plans.mass, (rows[plans.left], cols[plans.right])), (m, n))
    space.warn_if_stopped(Tally.of(results))
    return plan


def _between_small_arrays(x: Any, y: Any, parameters: dict[str, Any]) -> Any:
    """Return the exact Euclidean plan that the general route would, without building a space.

    That would take longer than the solve, which training loops repeat for every batch. Anything out
    of the ordinary returns None, so the general route also raises all errors.
    """
    p, arrays = parameters.get("p", 1), (x, y)
    is_plain = parameters.keys() <= {"support", "p"} and is_named(
        parameters.get("support"), "clouds"
    )
    if not (is_plain and type(p) in (int, float) and p in (1, 2)):
        return None
    if not all(
        type(z) is np.ndarray and z.ndim == 2 and z.dtype.kind == "f" and z.size for z in arrays
    ):
        return None
    x, y = (np.require(z, np.float64, ["C", "W"]) for z in arrays)
    (m, dim), n = x.shape, len(y)
    if not (
        dim == y.shape[1] > 1
        and dense_size(m, n) <= min(DENSE_SIZE_PER_AXIS * dim, MOST_DENSE_SIZE)
    ):
        return None
    cost = euclidean_distances(x, y, p == 2)
    if not _ORDINARY_COSTS[0] < cost.max() < _ORDINARY_COSTS[1]:
        return None
    a, b = (Measures.of_one_cloud(z, np.full(len(z), 1 / len(z))) for z in (x, y))
    arcs, pair = new_arcs(1, m + n - 1), Pairs.single(a.keys[0] > b.keys[0])
    exact_pairs(Block.of_one_pair(a.weights, b.weights, cost), pair, False, arcs)
    order = np.flatnonzero(arcs.mass[0])
    order = order[np.argsort(arcs.row[0, order] * n + arcs.col[0, order])]
    rows, cols, mass = (values[0, order] for values in arcs)
    return sparse.csr_array((mass, cols, rows.searchsorted(np.arange(m + 1))), (m, n))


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
    _, order = pack_cloud_weights(X.points, X.weights, X.indptr, space.parameters.normalize)
    return order, len(X.points)
