"""Parameter descriptions that several public docstrings share."""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any

from skot._space.parameters import JobParameters

_SECTIONS = {
    "distance_parameters": """\
support : {"line", "grid", "clouds"}, tuple, array-like or Geodesic, default=None
    Where the bins are. ``"line"``: at 0, 1, 2 and so on. A shape such as ``(8, 8)``: on
    a unit grid. ``"grid"``: the same, with the shape of the samples. An array of shape
    (n_bins, dim) or (n_bins,): at these coordinates. A `Geodesic`: on a graph's nodes.
    ``"clouds"``: each sample is its own
    (n_points, dim) array or `Cloud`. `Cloud` samples and a cost matrix need none.
    Otherwise None makes an estimator place the bins from its training rows, and is an
    error in a function.
cost : str, Periodic, callable or array-like of shape (n_bins, n_bins), default="euclidean"
    The cost of moving a unit of mass between two bins: ``"euclidean"``,
    ``"sqeuclidean"``, ``"cityblock"``, ``"cosine"``, another name or a function of two
    points as for SciPy's ``cdist``, `Periodic` for angles and clock times, ``"haversine"``
    for latitude and longitude in radians, or a non-negative matrix, which need not be
    symmetric.
p : float
    The cost is raised to ``p``, and the ``p``-th root of the result is returned. The default
    is 1, unless stated above.
metric : str
    ``"emd"``: the least cost of any plan. ``"sinkhorn"``: the cost of the plan that
    minimises ``<P, C> + reg * KL(P | a x b)``; it is not zero from a row to itself.
    ``"sinkhorn_divergence"``: that minimum, less half of each row's minimum against
    itself. ``"sliced"``: the mean exact cost along random directions. ``"gaussian"``:
    W2 between Gaussians with the samples' means and covariances. ``"gromov"``: how much the
    best plan found distorts the distances within the samples; ``p`` does not change it. ``"auto"``:
    ``"emd"`` if ``reg`` and ``unbalanced`` are None, else ``"sinkhorn"``.
reg : float, default=None
    The Sinkhorn metrics' regularisation, in units of ``cost**p``. None gives them 0.05
    of the mean of ``cost**p`` over the support, leaving out forbidden routes; but at most
    a tenth of ``unbalanced``, or a hundredth with ``normalize=False``.
regularizer : {"entropy", "quadratic"} or Tsallis, default="entropy"
    The function ``Phi`` in ``reg * sum(a[i] * b[j] * Phi(P[i, j] / (a[i] * b[j])))``,
    which takes the place of the KL term. ``"quadratic"`` is ``z**2 / 2``.
max_iter : int, default=None
    None solves each Sinkhorn problem to ``tol``. An integer allows at most that many
    textbook sweeps, whose value is not symmetric and can lie below the exact one.
tol : float, default=1e-6
    The L1 error of a Sinkhorn plan's marginals at which it stops. With ``max_iter``,
    0 asks for exactly that many sweeps, without a warning.
max_cost : float, default=None
    For ``"emd"``: a unit of mass may be destroyed, or created, at ``max_cost**p / 2``, so
    none moves farther than ``max_cost``. This bounds what an outlier can add.
unbalanced : float, default=None
    For the Sinkhorn metrics: allow any marginals, at this cost times their generalised KL
    divergences from the rows. It is in units of ``cost**p``, and the distance includes it.
normalize : bool, default=True
    Scale each sample to sum 1. False keeps the totals, makes an all-zero row an ordinary
    sample, and needs ``max_cost`` or ``unbalanced``.
feature_weight : float, default=0
    For ``"gromov"``, with structures ``A`` and ``B`` and ground costs ``M``: the distance is the
    root of ``(1 - w) * sum((A[i, k] - B[j, l])**2 * P[i, j] * P[k, l])
    + w * sum(M**2 * P)``.
n_projections : int, default=50
    The number of directions for ``"sliced"``.
random_state : int, RandomState instance or None, default=0
    Fixes the directions for ``"sliced"``.
device : str, default="cpu"
    Any other PyTorch device, such as ``"cuda"``, runs the entropic metrics there.
memory : str, path or joblib.Memory, default=None
    A folder that keeps finished tiles, so that a repeated or interrupted call reuses them.
n_jobs : int, default=None
    The number of threads. None means 1 outside ``joblib.parallel_config``; -1 means all.
verbose : int, default=0
    If not 0, show a progress bar.""",
    "search_parameters": """\
n_neighbors : int, default=5
    The number of neighbours. Equal distances go to the lower training index.
algorithm : {"auto", "brute"}, default="auto"
    ``"auto"`` skips the pairs that lower bounds rule out, and ``"brute"`` solves them
    all. The results are the same.""",
    "weights_parameter": """\
weights : {"uniform", "distance"}, callable or None, default="uniform"
    How much each neighbour counts: equally, by its inverse distance, or by a function
    from an array of distances to an array of weights. Infinite weights share the whole vote.""",
    "point_scores": """\
Parameters
----------
X : samples as for ``transform``
coef : array-like of shape (n_features_out,)
    The model's coefficients. After a ``StandardScaler``, divide them by its ``scale_``.

Returns
-------
scores : list of ndarrays, or a matrix of shape (n_samples, n_bins)
    For each cloud, one score for each of its points. For rows on bins, a matrix, which is
    sparse if ``X`` is. A sample's scores sum to ``transform(X) @ coef``.""",
    "distance_attributes": """\
support_ : str, tuple, ndarray or None
    Where the bins are. With ``support=None``, this is ``"line"`` if the training columns
    behave like ordered bins, and else positions that bring correlated columns together.
effective_metric_ : str
    The metric in use.
reg_ : float or None
    The regularisation in use, or None for a metric that has none.
n_iter_ : int
    The most sweeps or pivots in any solve during ``fit``, which tries at least one pair.
n_features_in_ : int
    The number of bins. Not set for clouds.
feature_names_in_ : ndarray of shape (n_features,)
    The column names, if ``X`` had any.""",
}


def with_shared_sections[T](documented: T) -> T:
    """Replace each line ``{name}`` of a docstring with the section of that name."""
    documented.__doc__ = re.sub(
        r"^( *)\{(\w+)\}$",
        lambda match: textwrap.indent(_SECTIONS[match[2]], match[1]),
        documented.__doc__ or "",
        flags=re.MULTILINE,
    )
    return documented


def with_job_parameters[F: Callable[..., Any]](function: F) -> F:
    """List the declared parameters in a function's signature, in place of its ``**parameters``."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    shared = inspect.signature(JobParameters).parameters.values()
    own += [parameter for parameter in shared if parameter.name not in signature.parameters]
    vars(function)["__signature__"] = signature.replace(parameters=own)
    return with_shared_sections(function)
