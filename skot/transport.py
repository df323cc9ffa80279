"""One transport problem, with its plan and potentials."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from skot._arrays import Floats
from skot._checks import check_count, check_masses, check_number, warn
from skot._geometry.ground import check_costs
from skot._solvers.single import Solution, solve_entropic, solve_exact


@dataclass(frozen=True, eq=False)
class TransportResult:
    """What `solve` found.

    Attributes
    ----------
    plan : ndarray of shape (m, n)
        The mass moved from each source bin to each target bin.
    value : float
        The plan's transport cost, ``<P, C>``.
    objective : float
        The value plus the regulariser.
    potentials : tuple of two ndarrays, of shapes (m,) and (n,)
        The dual solution ``(f, g)``. At convergence ``a @ f + b @ g`` is the objective.
        An entropic plan is ``a[i] * b[j] * exp((f[i] + g[j] - C[i, j]) / reg)``.
    n_iter : int
        The number of sweeps or pivots; 1 for the large exact problems that POT solves.
    converged : bool
        False only if ``max_iter`` stopped the sweeps short of ``tol``.
    """

    plan: Floats
    value: float
    objective: float
    potentials: tuple[Floats, Floats]
    n_iter: int
    converged: bool


def solve(
    a: Any,
    b: Any,
    cost_matrix: Any,
    reg: float | None = None,
    *,
    max_iter: int | None = None,
    tol: float = 1e-6,
) -> TransportResult:
    """Find the cheapest plan that moves the masses ``a`` onto the masses ``b``.

    Minimises ``<P, C> + reg * sum(P * log(P / (a x b)))`` over the non-negative matrices
    ``P`` with row sums ``a`` and column sums ``b``.

    Parameters
    ----------
    a, b : array-like of shapes (m,) and (n,)
        Non-negative masses with equal totals. They are not rescaled.
    cost_matrix : array-like of shape (m, n)
        The non-negative costs ``C``.
    reg : float, default=None
        The regularisation, in units of the cost. None solves the exact problem.
    max_iter : int, default=None
        None solves a regularised problem to ``tol``. An integer allows at most that many
        textbook sweeps.
    tol : float, default=1e-6
        The L1 error of the marginals at which to stop, as a share of the total mass.
        With ``max_iter``, 0 asks for exactly that many sweeps, without a warning.

    Returns
    -------
    result : TransportResult

    Examples
    --------
    >>> import skot
    >>> result = skot.solve([3, 1], [2, 2], [[0, 5], [5, 0]])
    >>> result.plan
    array([[2., 1.],
           [0., 1.]])
    >>> result.value
    5.0
    """
    check_number(reg, "reg", optional=True)
    check_count(max_iter, "max_iter", optional=True)
    check_number(tol, "tol", zero=True)
    a, b = check_masses(a, "a"), check_masses(b, "b")
    cost = check_array(
        cost_matrix, dtype=np.float64, ensure_all_finite=False, input_name="cost_matrix"
    )
    check_costs(cost)
    if cost.shape != (len(a), len(b)):
        raise ValueError(
            f"cost_matrix has shape {cost.shape}, but a and b need {(len(a), len(b))}."
        )
    mass, other = float(a.sum()), float(b.sum())
    if not (mass < math.inf and math.isclose(mass, other, rel_tol=1e-6)):
        raise ValueError(
            f"a and b must have equal, finite totals, but they sum to {mass:.10g} and "
            f"{other:.10g}. "
            "Divide each by its sum to compare their shapes."
        )
    found: Solution
    if reg is None:
        found = solve_exact(a / mass, b / other, cost)
    else:
        found = solve_entropic(a / mass, b / other, cost, float(reg), max_iter, float(tol))
    if not found.converged and tol > 0:
        warn(f"Sinkhorn stopped at max_iter={max_iter}, short of tol={tol:g}.", ConvergenceWarning)
    shift = (reg or 0.0) * math.log(mass)
    found.plan[:] *= mass
    return TransportResult(
        plan=found.plan,
        value=mass * found.value,
        objective=mass * (found.objective - shift),
        potentials=(found.f - shift, found.g),
        n_iter=found.n_iter,
        converged=found.converged,
    )
