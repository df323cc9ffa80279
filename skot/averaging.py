"""The weighted mean of samples under optimal transport."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_array, check_random_state

from skot._base.docstrings import with_shared_sections
from skot._base.means import Averager
from skot._base.parameters import Parameters
from skot._base.space import Space
from skot._core.measures import distinct_rows
from skot._engine.tasks import Runner
from skot._inputs.checks import check_count, check_weights
from skot._inputs.labels import require_same_rows
from skot.regularizers import Tsallis


@with_shared_sections
def barycenter(
    X: Any,
    weights: Any = None,
    *,
    n_points: int | None = None,
    support: Any = None,
    cost: Any = "euclidean",
    p: float = 2,
    metric: str = "auto",
    reg: float | None = None,
    regularizer: str | Tsallis = "entropy",
    max_iter: int | None = None,
    tol: float = 1e-6,
    max_cost: float | None = None,
    unbalanced: float | None = None,
    normalize: bool = True,
    n_projections: int = 50,
    random_state: Any = 0,
    device: str = "cpu",
    memory: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Any:
    """Find the sample ``b`` that minimises ``sum(weights[k] * distance(X[k], b)**p)``.

    Where the plain mean overlays shapes, this one moves them together (Agueh and Carlier 2011).
    Two samples with weights ``[1 - t, t]`` interpolate. ``p`` defaults to 2.

    On fixed bins, ``"emd"`` is exact. ``"sinkhorn"`` regularises by the plans' own entropy, as
    POT does, and blurs; ``"sinkhorn_divergence"`` does not blur. The default ``"auto"`` without
    ``reg`` is exact on a line and for small problems, and otherwise a close, sharp approximation.
    ``"gaussian"`` gives the most even masses that have the mean Gaussian's moments.

    For clouds, the points move and their masses are equal, which finds a local minimum. With
    ``p=2`` and no ``n_points``, it is exact on a line and for two clouds. ``"gaussian"`` gives
    a few points with the mean Gaussian's moments.

    Parameters
    ----------
    X : samples as for `pairwise_distances`
    weights : array-like of shape (n_samples,), default=None
        Non-negative, and scaled to sum 1. None makes them equal.
    n_points : int, default=None
        For clouds, the size of the result. None takes the samples' median size. ``"gaussian"``
        ignores it.
    {distance_parameters}

    Returns
    -------
    barycenter : ndarray of shape (n_bins,), or Cloud
        Its masses sum to 1, unless ``normalize`` is False.

    Examples
    --------
    >>> from skot import barycenter
    >>> barycenter([[1, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, 1]], support="line")
    array([0. , 0. , 0.5, 0.5, 0. , 0. ])
    """
    parameters, runner = Parameters.of(locals()), Runner.checked(n_jobs, verbose, memory)
    check_count(n_points, "n_points", optional=True)
    require_same_rows(X, weights=weights)
    space, rows = Space.from_data(
        parameters, X, partial(check_array, input_name="X"), may_learn=False
    )
    shares = check_weights(weights, "weights", len(rows))
    if normalize and (empty := np.flatnonzero((rows.sizes == 0) & (shares > 0))).size:
        raise ValueError(f"Row {empty[0]} of X is all zero, so it has no place in a mean. Drop it.")
    kept, shares = distinct_rows(rows, shares / shares.max(), keep_empty=not normalize)
    seed = check_random_state(random_state).randint(2**31 - 1)
    averager = Averager(space, rows.take(kept), shares, runner, n_points, seed)
    return space.for_user(averager.mean(np.arange(len(kept)), must_be_exact=metric == "emd"))[0]
