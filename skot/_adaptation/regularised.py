"""Plans that use labels or neighbourhoods, found by adding to the cost and solving again."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from skot._adaptation.domains import Domain, for_neighbours
from skot._core.arrays import Floats
from skot._core.units import cost_spread, power_of_two
from skot._solvers.single import Solution

Solver = Callable[[Floats], Solution]
_NEIGHBOURS = 10


def _by_class(source: Domain) -> Any:
    """Return the matrix that sums a plan's rows over each class."""
    n = len(source.labels)
    return sparse.csr_array((np.ones(n), (source.labels, np.arange(n))))


def label_cost(source: Domain, target: Domain, cost: Floats, unit: float) -> Floats:
    """Return what to add to the cost so that known target labels attract their like."""
    if source.has_classes:
        # Enough that mass crosses classes only where the proportions force it to.
        barrier = 2 * (source.labels.max() + 2) * float(np.ptp(cost)) + 50 * unit
        return barrier * ((source.labels[:, None] != target.labels) & (target.labels >= 0))
    extra = np.zeros_like(cost)
    for own, other in zip(source.labels.T, target.labels.T, strict=True):
        extra += np.nan_to_num(np.square(np.subtract.outer(own, other) / (own.std() or 1.0)))
    return unit * extra


def lpl1(
    solve: Solver, cost: Floats, source: Domain, strength: float, mass_unit: Floats | float
) -> Solution:
    """Penalise the square root of each class's mass in each column (Courty et al. 2014)."""
    found, by_class = solve(cost), _by_class(source)
    for _ in range(9):
        slope = strength / 2 / np.sqrt(by_class @ found.plan / mass_unit + 1e-3)
        found = solve(cost + slope[source.labels])
    return found


def group_lasso(
    solve: Solver, cost: Floats, source: Domain, strength: float, reg: float
) -> Solution:
    """Penalise the norm of each class's part of each column (Courty et al. 2017).

    The penalty curves less than the entropy, so mirror descent needs no line search.
    """
    found, by_class, extra = solve(cost), _by_class(source), np.zeros_like(cost)
    step = reg / (reg + strength)
    for _ in range(300):
        norms = np.sqrt(by_class @ np.square(found.plan)) + 1e-300
        change = found.plan * (strength / norms)[source.labels] - extra
        if np.vdot(found.plan, abs(change)) < 1e-3 * reg:
            break
        extra += step * change
        found = solve(cost + extra)
    return found


def propagation(
    solve: Solver, cost: Floats, source: Domain, target: Domain, strength: float
) -> Solution:
    """Make a class cheaper for a target row whose neighbours have received that class."""
    found, by_class, k = solve(cost), _by_class(source), min(_NEIGHBOURS, len(target.points) // 10)
    if k == 0:
        return found
    offsets = (target.points - target.centre) / (target.radius or 1.0)
    graph = kneighbors_graph(for_neighbours(offsets), k)
    graph = normalize(graph + graph.T, "l1")
    for _ in range(5):
        shares = (graph @ (by_class @ found.plan / target.weights).T).T
        if (spread := cost_spread(shares)) < 1e-9:
            break
        found = solve(cost + (strength / spread * (1 - shares).clip(0))[source.labels])
    return found


def laplace(cost: Floats, source: Domain, target: Domain, strength: float) -> Floats:
    """Penalise neighbours that move differently (Courty et al. 2017), by POT."""
    import ot  # takes a second, so only on demand

    unit, length = power_of_two(float(cost.max())), target.radius or 1.0
    x, y = (source.points - source.centre) / length, (target.points - target.centre) / length
    size = min(len(x), len(y))
    return ot.da.emd_laplace(
        source.weights,
        target.weights,
        x,
        y,
        cost / unit,
        sim_param=min(3, size - 1),
        reg="disp",
        eta=strength / unit * size,
        numItermax=30,
        stopThr=1e-6,
        numInnerItermax=sys.maxsize,
    )
