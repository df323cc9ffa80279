"""Exact barycentres on fixed bins: by linear programming, and on a line by quantiles."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from skot._core.arrays import Floats, Ints
from skot._core.blocks import Side
from skot._core.interrupts import run_in_background
from skot._solvers.line import Quantiles


def by_linear_program(rows: Side, weights: Floats, costs: Floats, unit: float) -> Floats:
    """Return the barycentre. ``costs`` has a row for each entry, and is mostly near ``unit``."""
    (n_entries, n_bins), sizes = costs.shape, np.diff(rows.indptr)
    owner = sparse.csr_array((np.ones(n_entries), np.arange(n_entries), rows.indptr))
    sends = sparse.kron(sparse.eye_array(n_entries), np.ones((1, n_bins)))
    receives = sparse.kron(owner, sparse.eye_array(n_bins))
    shared = sparse.kron(np.ones((len(sizes), 1)), sparse.eye_array(n_bins))
    objective = (
        np.minimum(costs / unit, 1e9) * np.repeat(weights / weights.max(), sizes)[:, None]
    ).ravel()
    found = run_in_background(
        lambda: linprog(
            np.concatenate([objective, np.zeros(n_bins)]),
            A_eq=sparse.block_array([[sends, None], [receives, -shared]]),
            b_eq=np.concatenate([rows.weights, np.zeros(shared.shape[0])]),
            method="highs-ipm" if len(sizes) > 4 else "highs-ds",
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
        )
    )
    if not found.success:
        raise RuntimeError(f"The barycentre's linear program failed: {found.message} Give a reg.")
    return found.x[-n_bins:].clip(0)


def mean_quantiles(steps: Quantiles, weights: Floats) -> tuple[Floats, Floats]:
    """Return the points and masses of the barycentre under a squared cost, free of any bins."""
    position, level, starts = steps.position[0], steps.level[0], steps.indptr[:-1]
    jumps = np.diff(position, append=0.0) * np.repeat(weights, np.diff(steps.indptr))
    jumps[steps.indptr[1:] - 1] = 0.0
    levels, slots = np.unique(level.round(14), return_inverse=True)
    rises = np.bincount(slots, jumps)
    return weights @ position[starts] + rises.cumsum() - rises, np.diff(levels, prepend=0.0)


def on_a_line(steps: Quantiles, weights: Floats, bins: Floats, power: float) -> Floats:
    """Return the barycentre on sorted ``bins``, for a convex cost.

    Each quantile goes to the bin that is cheapest for it, and higher ones to higher bins. So
    for each gap between bins, bisection finds the first level that is better off above it.
    """
    levels, ranks = np.unique(steps.level[0], return_inverse=True)
    offsets: Ints = np.arange(len(weights)) * len(levels)
    keys = ranks + np.repeat(offsets, np.diff(steps.indptr))
    places, first = np.unique(bins, return_index=True)
    low, high = np.zeros(len(places) - 1, int), np.full(len(places) - 1, len(levels))
    while (low < high).any():
        middle = np.minimum((low + high) // 2, len(levels) - 1)
        quantiles = steps.position[0, keys.searchsorted(offsets[:, None] + middle)]
        stays = (
            weights @ (abs(quantiles - places[:-1]) ** power - abs(quantiles - places[1:]) ** power)
            <= 0
        )
        low = np.where(stays & (low < high), middle + 1, low)
        high = np.where(stays, high, np.minimum(middle, high))
    reached = np.concatenate([[0.0], levels])[np.maximum.accumulate(low)]
    masses = np.zeros(len(bins))
    masses[first] = np.diff(reached, prepend=0.0, append=1.0)
    return masses
