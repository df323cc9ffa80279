"""Entropic transport between two domains, and the smooth maps that it gives."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skot._arrays import Floats
from skot._geometry import GroundCost
from skot._maps.domains import Domain
from skot._maps.tiles import TiledKernel, Workspace, row_tiles
from skot._resources import fits_in_memory
from skot._solvers.batched import LogScalings, scale_batch
from skot._solvers.problem import CONVERGED
from skot._solvers.sinkhorn import Settings, sinkhorn_one
from skot._units import power_of_two

_COPIES = 4  # of the cost matrix, in a solve that holds it whole
_MOST_TILED_SWEEPS = 2000


class Potentials(NamedTuple):
    """The plan is ``a[i] * b[j] * exp((f[i] + g[j] - cost[i, j]) / reg)``."""

    f: Floats
    g: Floats
    n_iter: int
    converged: bool


def spread_between(
    source: Domain, target: Domain, ground: GroundCost, workspace: Workspace
) -> float:
    """Return the cost's standard deviation once its row and column means are removed."""
    x, y, a, b = (
        ground.embed(source.points),
        ground.embed(target.points),
        source.weights,
        target.weights,
    )
    if ground.name == "sqeuclidean" and x.shape[1] <= min(len(x), len(y)):
        # What is left of the cost is -2 x'y between centred points.
        x, y = x - Domain(x, a).centre, y - Domain(y, b).centre
        x_unit, y_unit = power_of_two(float(abs(x).max())), power_of_two(float(abs(y).max()))
        x, y = x / x_unit, y / y_unit
        return 2 * x_unit * y_unit * math.sqrt(abs(np.vdot((x.T * a) @ x, (y.T * b) @ y)))
    tiles = list(row_tiles(len(x), len(y), workspace))
    column_means = np.sum([a[rows] @ ground.between(x[rows], y) for rows in tiles], axis=0)
    unit, variance = power_of_two(float(column_means.max())), 0.0
    for rows in tiles:
        tile = (ground.between(x[rows], y) - column_means) / unit
        variance += a[rows] @ np.square(tile - (tile @ b)[:, None]) @ b
    return unit * math.sqrt(variance) if variance > 1e-28 else 0.0


def entropic_potentials(
    source: Domain, target: Domain, ground: GroundCost, settings: Settings, workspace: Workspace
) -> Potentials:
    """Solve with the whole cost matrix if it fits in the workspace, else in tiles."""
    a, b, device = source.weights, target.weights, workspace.device
    size = _COPIES * len(a) * len(b)
    needs_newton = settings.max_iter is None and not settings.sweeps_can_converge
    if (device.is_numpy and size <= workspace.most_floats) or (
        needs_newton and fits_in_memory(size)
    ):
        cost = ground.between(ground.embed(source.points), ground.embed(target.points))
        out = sinkhorn_one(a, b, cost, replace(settings, objective=True))[0]
        f, g = out.left_potential[0], out.right_potential[0]
        return Potentials(f, g, int(out.n_iter[0]), bool(out.status[0] == CONVERGED))
    kernels = (
        TiledKernel(source.points, target.points, ground, settings.reg, workspace),
        TiledKernel(target.points, source.points, ground, settings.reg, workspace, reverse=True),
    )
    domain = LogScalings(lambda x, transposed: kernels[transposed].log_apply(x[0])[None], device)
    left, right = device.put(a[None]), device.put(b[None])
    log_v = domain.fitted(domain.apply(device.xp.zeros_like(left), True), right)
    scaled = scale_batch(domain, left, right, log_v, settings.schedule(_MOST_TILED_SWEEPS))
    converged = bool(scaled.status[0] == CONVERGED)
    if not converged and settings.max_iter is None:
        raise RuntimeError(
            f"Sinkhorn did not reach tol={settings.tol:g} in tiles. Raise reg or tol, or raise "
            "scikit-learn's working_memory to hold the whole cost matrix four times."
        )
    f, g = (
        settings.reg * (device.get(x)[0] - np.log(w)) for x, w in ((scaled.u, a), (scaled.v, b))
    )
    return Potentials(f, g, int(scaled.n_iter[0]), converged)


def barycentres(
    X: Floats,
    onto: Domain,
    potential: Floats,
    ground: GroundCost,
    reg: float,
    workspace: Workspace,
    reverse: bool = False,
) -> Floats:
    """Return where the plan with this potential on ``onto`` sends each row, on average."""
    kernel = TiledKernel(X, onto.points, ground, reg, workspace, reverse)
    return kernel.average(np.log(onto.weights) + potential / reg, onto.points)
