"""One transport problem, with its plan and potentials."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skot._core.arrays import Floats, check_non_negative
from skot._core.exponential import soft_minimum
from skot._core.resources import require_memory
from skot._inputs.checks import (
    as_floats,
    check_choice,
    check_count,
    check_masses,
    check_number,
    warn,
)
from skot._inputs.labels import header_of, index_of, matching_order
from skot._solvers import single
from skot._solvers.convex.regularizers import Entropy, find_regularizer
from skot._solvers.entropic.pairs import first_potential
from skot._solvers.entropic.settings import Settings
from skot._solvers.unbalanced.single import solve_unbalanced, solve_unbalanced_exactly
from skot.regularizers import Tsallis, check_regularizer


@dataclass(frozen=True, eq=False)
class History:
    """A solve's progress, with one entry for each iteration.

    Attributes
    ----------
    dual_objective : ndarray of shape (n_iter,)
        Rises to the objective.
    marginal_error : ndarray of shape (n_iter,)
        The L1 error of the plan's marginals, as a share of the total mass.
    """

    dual_objective: Floats
    marginal_error: Floats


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
        The value plus the regulariser and any penalties.
    potentials : tuple of two ndarrays, of shapes (m,) and (n,)
        The dual solution ``(f, g)``. An entropic plan is
        ``a[i] * b[j] * exp((f[i] + g[j] - C[i, j]) / reg)``. For exact and entropic
        transport, ``a @ f + b @ g`` is the objective.
    n_iter : int
        The number of sweeps or pivots.
    converged : bool
        False only if ``max_iter`` stopped the sweeps short of ``tol``.
    history : History or None
        The progress, if it was asked for.
    """

    plan: Floats
    value: float
    objective: float
    potentials: tuple[Floats, Floats]
    n_iter: int
    converged: bool
    history: History | None = None


def solve(
    a: Any,
    b: Any,
    cost_matrix: Any,
    reg: float | None = None,
    *,
    regularizer: str | Tsallis = "entropy",
    max_information: float | None = None,
    unbalanced: float | None = None,
    max_iter: int | None = None,
    tol: float = 1e-6,
    history: bool = False,
) -> TransportResult:
    """Find the cheapest plan that moves the masses ``a`` onto the masses ``b``.

    Minimises ``<P, C> + reg * sum(a[i] * b[j] * Phi(P[i, j] / (a[i] * b[j])))`` over the
    non-negative matrices ``P`` with row sums ``a`` and column sums ``b``.

    Parameters
    ----------
    a, b : array-like of shapes (m,) and (n,)
        Non-negative masses with equal totals. They are not rescaled.
    cost_matrix : array-like of shape (m, n)
        The non-negative costs ``C``. If it is a DataFrame, Series ``a`` and ``b`` are matched
        to its labels, and the result follows its order.
    reg : float, default=None
        The regularisation, in units of the cost. None solves the exact problem.
    regularizer : {"entropy", "quadratic"} or Tsallis, default="entropy"
        ``Phi``: ``z * log(z)``, which makes the sum ``KL(P | a x b)``, or ``z**2 / 2``.
    max_information : float, default=None
        In place of ``reg``: minimise ``<P, C>`` subject to ``KL(P | a x b) <= max_information``,
        where ``P``, ``a`` and ``b`` are scaled to sum 1.
    unbalanced : float, default=None
        Allow any marginals, at this cost times their generalised KL divergence from ``a``
        and ``b``, whose totals may then differ. The entropic term is generalised too.
    max_iter : int, default=None
        None solves a regularised problem to ``tol``. An integer allows at most that many
        textbook sweeps. Without ``reg`` it has no effect.
    tol : float, default=1e-6
        The L1 error of the marginals at which to stop, as a share of the total mass.
        With ``max_iter``, 0 asks for exactly that many sweeps, without a warning.
    history : bool, default=False
        Record each iteration of a balanced problem with a ``reg``, by a slower solver.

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
    check_number(max_information, "max_information", zero=True, optional=True)
    check_number(unbalanced, "unbalanced", optional=True)
    check_count(max_iter, "max_iter", optional=True)
    check_number(tol, "tol", zero=True)
    check_choice(history, "history")
    phi = find_regularizer(check_regularizer(regularizer))
    if max_information is not None and (reg or unbalanced or max_iter or phi):
        raise ValueError(
            "max_information cannot be used with reg, regularizer, unbalanced or max_iter."
        )
    if (history or (phi and unbalanced)) and (reg is None or unbalanced):
        raise ValueError("history and regularizer apply only to a balanced problem with a reg.")
    a, b, whole, mass = _checked_problem(a, b, cost_matrix, balanced=unbalanced is None)
    rows, cols = a > 0, b > 0
    a, b, tol = a[rows], b[cols], float(tol)
    cost = whole if whole.shape == (len(a), len(b)) else whole[np.ix_(rows, cols)]
    reg, max_iter = reg and float(reg), max_iter and int(max_iter)
    # Empty rows count in the first half of a textbook sweep.
    start = (
        first_potential(whole, reg)[cols] if reg and max_iter and not (phi or unbalanced) else None
    )
    if unbalanced and reg:
        found = solve_unbalanced(a, b, cost, float(unbalanced), Settings(reg, tol, max_iter))
    elif unbalanced:
        found = solve_unbalanced_exactly(a, b, cost, float(unbalanced), tol)
    elif max_information is not None:
        found = single.solve_constrained(a / mass, b / b.sum(), cost, max_information, tol)
        found = found.scaled(mass)._replace(objective=mass * found.value)
    elif reg is None:
        found = single.solve_exact(a / mass, b / b.sum(), cost).scaled(mass)
    elif phi or history:
        found = single.solve_regularized(
            a, b * (mass / b.sum()), cost, phi or Entropy(), Settings(reg, tol, max_iter), start
        )
    else:
        found = single.solve_entropic(
            a / mass, b / b.sum(), cost, reg, max_iter, tol, start
        ).scaled(mass)
    if not found.converged and tol > 0:
        warn(
            f"The solver stopped at max_iter={max_iter}, short of tol={tol:g}.", ConvergenceWarning
        )
    plan, f, g = found.plan, found.f, found.g
    if cost is not whole:
        plan, f, g = np.zeros(whole.shape), np.empty(len(rows)), np.empty(len(cols))
        plan[np.ix_(rows, cols)], f[rows], g[cols] = found.plan, found.f, found.g
        softness = None if phi else found.reg
        damping = unbalanced / (unbalanced + softness) if unbalanced and softness else 1.0
        g[~cols] = damping * _least(whole[np.ix_(rows, ~cols)].T - found.f, a, softness)
        partners = cols if softness else np.ones_like(cols)
        f[~rows] = damping * _least(whole[np.ix_(~rows, partners)] - g[partners], b, softness)
    record = History(*found.history.T) if history and found.history is not None else None
    return TransportResult(
        plan, found.value, found.objective, (f, g), found.n_iter, found.converged, record
    )


def _read_masses(values: Any, name: str, cost_labels: Any) -> Floats:
    masses = check_masses(values, name)
    if (own := index_of(values)) is None:
        return masses
    return masses[matching_order(own, cost_labels, f"{name} and cost_matrix")]


def _checked_problem(
    a: Any, b: Any, cost_matrix: Any, balanced: bool
) -> tuple[Floats, Floats, Floats, float]:
    a = _read_masses(a, "a", index_of(cost_matrix))
    b = _read_masses(b, "b", header_of(cost_matrix))
    cost = as_floats(cost_matrix, "cost_matrix")
    if cost.shape != (len(a), len(b)):
        raise ValueError(
            f"cost_matrix has shape {cost.shape}, but a and b need {(len(a), len(b))}."
        )
    if cost.size >= 2**32:
        raise ValueError("solve takes cost matrices of fewer than 2**32 entries.")
    require_memory(3 * cost.size, "The plan", "OTDomainAdapter needs no whole plan.")
    check_non_negative(cost, "cost_matrix")
    mass, other = float(a.sum()), float(b.sum())
    if max(mass, other) == math.inf or (balanced and not math.isclose(mass, other, rel_tol=1e-6)):
        raise ValueError(
            f"a and b must have equal, finite totals, but they sum to {mass:.10g} and "
            f"{other:.10g}. Divide each by its sum to compare their shapes, or give unbalanced."
        )
    return a, b, cost, mass


def _least(excess: Floats, weights: Floats, reg: float | None) -> Floats:
    """Return the potential of bins without mass: each row's minimum, soft under ``reg``."""
    return excess.min(axis=1) if reg is None else soft_minimum(excess, reg * np.log(weights), reg)
