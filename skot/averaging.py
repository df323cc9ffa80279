"""The weighted mean of samples under optimal transport."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skot._base.docstrings import with_job_parameters
from skot._core.measures import distinct_rows
from skot._engine.tasks import Runner
from skot._inputs.checks import check_count, check_weights
from skot._inputs.identity import require_same_rows
from skot._inputs.rows import array_validator
from skot._means import make_averager
from skot._space.parameters import JobParameters
from skot._space.space import Space


@with_job_parameters
def barycenter(
    X: Any,
    weights: Any = None,
    *,
    n_points: int | None = None,
    p: float = 2,
    **parameters: Any,
) -> Any:
    """Find the sample ``b`` that minimises ``sum(weights[k] * distance(X[k], b)**p)``.

    Where the plain mean overlays shapes, this one moves them together (Agueh and Carlier 2011).
    Two samples with weights ``[1 - t, t]`` interpolate. ``p`` defaults to 2.

    On fixed bins, ``"emd"`` is exact. ``"sinkhorn"`` regularises by the plans' own entropy, as
    POT does, and blurs; ``"sinkhorn_divergence"`` does not blur. The default ``"auto"`` without
    ``reg`` is exact on a line and for tiny problems, and otherwise a close, sharp approximation.
    ``"gaussian"`` gives the most even masses that have the mean Gaussian's moments.

    For clouds, the points move to a local minimum. Their masses are equal, unless the samples' own
    are not. With ``p=2`` and no ``n_points``, it is exact on a line and for two clouds.
    ``"gaussian"`` gives a few points with the mean Gaussian's moments.

    Parameters
    ----------
    X : samples as for `pairwise_distances`
    weights : array-like of shape (n_samples,), default=None
        Non-negative, and scaled to sum 1. None makes them equal.
    n_points : int, default=None
        For clouds, the most points in the result. None starts from the samples' median size.
        ``"gaussian"`` ignores it.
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
    given = JobParameters(p=p, **parameters)
    runner, normalize = Runner.of(given), given.normalize
    check_count(n_points, "n_points", optional=True)
    require_same_rows(X, weights=weights)
    space, rows = Space.from_data(given, X, array_validator("X"), may_learn=False)
    shares = check_weights(weights, "weights", len(rows))
    if normalize and (empty := np.flatnonzero((rows.sizes == 0) & (shares > 0))).size:
        raise ValueError(f"Row {empty[0]} of X is all zero, so it has no place in a mean. Drop it.")
    kept, shares = distinct_rows(rows, shares / shares.max(), keep_empty=not normalize)
    seed = check_random_state(given.random_state).randint(2**31 - 1)
    averager = make_averager(
        space, rows.take(kept), shares, runner, n_points, seed, must_be_exact=given.metric == "emd"
    )
    return space.for_user(averager.mean(np.arange(len(kept))))[0]
