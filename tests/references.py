"""Slow, plain solvers that share no code with skot."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist
from scipy.special import logsumexp


def normalised(X):
    X = np.asarray(X, float)
    return X / X.sum(axis=-1, keepdims=True)


def grid_cost(shape, metric="euclidean"):
    points = np.indices(shape).reshape(len(shape), -1).T
    return cdist(points, points, metric)


def histograms(rng, n, n_bins, density=0.6, levels=None):
    """Rows with empty bins. Few `levels` make ties and degenerate problems."""
    X = rng.random((n, n_bins)) if levels is None else rng.integers(1, levels + 1, (n, n_bins))
    X = X * (rng.random((n, n_bins)) < density)
    X[np.arange(n), rng.integers(n_bins, size=n)] += 1
    return X.astype(float)


def linear_program(a, b, cost):
    m, n = cost.shape
    sums = sparse.vstack(
        [sparse.kron(sparse.eye(m), np.ones((1, n))), sparse.kron(np.ones((1, m)), sparse.eye(n))]
    )
    options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    return linprog(cost.ravel(), A_eq=sums, b_eq=np.concatenate([a, b]), options=options).fun


def log_sinkhorn(a, b, cost, reg, sweeps=None):
    """Return the plan after textbook sweeps, or at convergence."""
    with np.errstate(divide="ignore"):
        log_a, log_b, log_u = np.log(a), np.log(b), np.zeros(len(a))
    for _ in range(sweeps or 100_000):
        log_v = log_b - logsumexp(log_u[:, None] - cost / reg, axis=0)
        log_u = log_a - logsumexp(log_v - cost / reg, axis=1)
        plan = np.exp(log_u[:, None] + log_v - cost / reg)
        if sweeps is None and abs(plan.sum(axis=0) - b).sum() < 1e-11:
            return plan
    assert sweeps, "the reference did not converge"
    return plan


def sinkhorn_value(a, b, cost, reg, sweeps=None):
    return (log_sinkhorn(a, b, cost, reg, sweeps) * cost).sum()


def information(plan, a, b):
    used = plan > 0
    return (plan[used] * np.log(plan[used] / np.outer(a, b)[used])).sum()


def entropic_objective(a, b, cost, reg):
    plan = log_sinkhorn(a, b, cost, reg)
    return (plan * cost).sum() + reg * information(plan, a, b)


def divergence(a, b, cost, reg):
    own = entropic_objective(a, a, cost, reg) + entropic_objective(b, b, cost, reg)
    return entropic_objective(a, b, cost, reg) - own / 2


def table(function, X, Y, *arguments):
    return np.array([[function(a, b, *arguments) for b in normalised(Y)] for a in normalised(X)])


def partial_program(a, b, cost, limit):
    """Each unit that is moved saves its destruction and its creation, `limit` in all."""
    m, n = cost.shape
    sums = np.vstack([np.kron(np.eye(m), np.ones(n)), np.kron(np.ones(m), np.eye(n))])
    saved = linprog((cost - limit).ravel(), A_ub=sums, b_ub=np.concatenate([a, b])).x
    return saved @ cost.ravel() + limit / 2 * (a.sum() + b.sum() - 2 * saved.sum())


def unbalanced_sinkhorn(a, b, cost, reg, penalty):
    plan, rows, cols = np.zeros(cost.shape), a > 0, b > 0
    if not (rows.any() and cols.any()):
        return plan
    logs = np.log(np.outer(a[rows], b[cols])) - cost[np.ix_(rows, cols)] / reg
    damping, y = penalty / (penalty + reg), np.zeros(cols.sum())
    for _ in range(int(30 / (1 - damping**2)) + 1):
        x = damping * (np.log(a[rows]) - np.logaddexp.reduce(logs + y, axis=1))
        y = damping * (np.log(b[cols]) - np.logaddexp.reduce(logs + x[:, None], axis=0))
    plan[np.ix_(rows, cols)] = np.exp(logs + x[:, None] + y)
    return plan
