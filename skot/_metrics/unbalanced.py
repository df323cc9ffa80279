"""The route by which Sinkhorn metrics solve pairs whose marginals are only penalised."""

import numpy as np

from skot._core.arrays import Flags, Floats, Ints
from skot._core.exponential import gibbs_kernel
from skot._core.measures import Measures
from skot._geometry import Geometry, PointGeometry
from skot._geometry.kernels import MatrixKernel
from skot._solvers.entropic.batched import Kernel
from skot._solvers.problem import STOPPED, Pairs, Results, new_results
from skot._solvers.unbalanced.loops import restore_totals
from skot._solvers.unbalanced.operators import unbalanced_potentials
from skot._solvers.unbalanced.pairs import Unbalanced

_ARCS_PER_BIN = 2000  # with more, a separable grid's sweeps are faster one axis at a time
_NO_MASS = 1e-80  # an empty bin of such a grid draws about the root of this


def solve_unbalanced_pairs(
    solver: Unbalanced,
    geometry: Geometry,
    whole_kernel: Floats | None,
    X: Measures,
    Y: Measures,
    pairs: Pairs,
    plans: bool,
) -> Results:
    """Return the transport costs plus the penalties, or the objectives, with potentials."""
    (i, j, swapped), settings, x, y = pairs, solver.settings, X.shares, Y.shares
    m, n = X.sizes[i], Y.sizes[j]
    out = new_results(len(i), int(m.max()), int(n.max()), plans=plans)
    most = geometry.most_arcs if geometry.axis_costs is None else _ARCS_PER_BIN * geometry.n_bins
    is_large: Flags = (m * n > min(most, geometry.most_arcs)) & (not plans)
    for k in np.flatnonzero(is_large):
        if swapped[k]:
            out.put(slice(k, k + 1), _by_operator(solver, geometry, y, x, j[k], i[k]).mirrored())
        else:
            out.put(slice(k, k + 1), _by_operator(solver, geometry, x, y, i[k], j[k]))
    rest: Ints = np.flatnonzero(~is_large)
    for patch in geometry.patches(x, y, i[rest], j[rest]) if rest.size else ():
        some, block = rest[patch.where], patch.block
        shared = gibbs_kernel(block.cost, settings.reg) if whole_kernel is None else whole_kernel
        out.put(
            some, solver.solve(block, Pairs(patch.left, patch.right, swapped[some]), shared, plans)
        )
    totals = X.totals[i], Y.totals[j]
    restore_totals(
        x.side, y.side, pairs, *totals, settings.reg, solver.penalty, settings.objective, out
    )
    return out


def _by_operator(
    solver: Unbalanced, geometry: Geometry, X: Measures, Y: Measures, x: int, y: int
) -> Results:
    """Solve one pair without its cost matrix."""
    assert isinstance(geometry, PointGeometry)
    (rows, a), (cols, b), s = X.side.row(x), Y.side.row(y), solver.settings
    out = new_results(1, len(a), len(b))
    kernel: Kernel
    if (costs := geometry.axis_costs) is None:
        kernel = geometry.streamed_kernel(X, rows, Y, cols, s.reg)
        rows, cols = (np.arange(len(bins), dtype=np.uint32) for bins in (rows, cols))
    else:
        kernel = MatrixKernel(costs, s.reg)
        a, b = (
            np.bincount(k, w, geometry.n_bins).astype(float) + _NO_MASS
            for k, w in ((rows, a), (cols, b))
        )
    f, g, out.n_iter[0], converged = unbalanced_potentials(
        a, b, kernel, solver.penalty, s.max_iter, s.tol
    )
    log_u, log_v = (f / s.reg + np.log(a))[None], (g / s.reg + np.log(b))[None]
    if not s.objective:
        with np.errstate(divide="ignore"):
            out.values[:] = kernel.transport_cost_from_logs(log_u, log_v)
        if not converged:  # the penalty must be that of the plan as it stands
            g = -solver.penalty * (g / s.reg + kernel.log_apply(log_u, True)[0])
    out.left_potential[0], out.right_potential[0] = f[rows], g[cols]
    out.status[0] = STOPPED * (not converged)
    return out
