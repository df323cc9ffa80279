"""The cost after a fixed number of Sinkhorn sweeps, and its gradient through those sweeps."""

import numpy as np

from skot._core.arrays import Floats
from skot._core.exponential import exponentiate


def _normalised_exp(logs: Floats, axis: int) -> tuple[Floats, Floats]:
    """Return the softmax along an axis, and the logarithms of its divisors."""
    peaks = logs.max(axis=axis, keepdims=True)
    terms = np.subtract(logs, peaks, order="C")
    exponentiate(terms.reshape(-1))
    sums = terms.sum(axis=axis, keepdims=True)
    terms /= sums
    return terms, peaks + np.log(sums)


def swept_cost(cost: Floats, reg: float, n_sweeps: int) -> tuple[float, Floats]:
    """Return ``<P, C>`` between equal masses after textbook sweeps, and its gradient in ``C``.

    The first sweep is done on logarithms, and its plan is the kernel of the others. Scalings
    then grow too slowly to overflow, whatever ``reg`` is.
    """
    (m, n), logs = cost.shape, cost / -reg
    first, divisors = _normalised_exp(logs, 0)
    kernel = _normalised_exp(logs - divisors, 1)[0] / m
    u, v = np.ones((n_sweeps, m)), np.ones((n_sweeps, n))
    for t in range(1, n_sweeps):
        v[t] = 1 / (n * (u[t - 1] @ kernel))
        u[t] = 1 / (m * (kernel @ v[t]))
    plan = kernel * np.outer(u[-1], v[-1])
    paid = plan * cost
    by_u, by_v, lefts, rights = paid.sum(axis=1), paid.sum(axis=0), [], []
    for t in range(n_sweeps - 1, -1, -1):  # gradients in the scalings' logarithms
        lefts.append(by_u * u[t] * m)
        rights.append(v[t])
        by_v = by_v - (lefts[-1] @ kernel) * v[t]
        if t:
            lefts.append(u[t - 1])
            rights.append(by_v * v[t] * n)
            by_u, by_v = -u[t - 1] * (kernel @ rights[-1]), np.zeros(n)
    through_sweeps = kernel * (np.array(lefts).T @ np.array(rights)) + first * by_v
    return float(paid.sum()), plan + (through_sweeps - paid) / reg
