"""Entropic transport between two domains, and the smooth maps that it gives."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skot._adaptation.domains import Domain
from skot._core.arrays import Floats
from skot._core.devices import Device
from skot._core.resources import fits_in_memory
from skot._core.units import power_of_two
from skot._geometry import GroundCost
from skot._geometry.kernels import StreamedKernel, Workspace, row_tiles
from skot._geometry.single_precision import SingleKernel
from skot._solvers.entropic.operators import solve_in_logs, solve_roughly, solve_symmetric
from skot._solvers.entropic.pairs import sinkhorn_one
from skot._solvers.entropic.settings import Settings
from skot._solvers.problem import CONVERGED, Results

_ROUGH_PASSES = 20
_COPIES = 4  # of the cost matrix, in a solve that holds it whole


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
    x = ground.embed(source.points)
    y = ground.embed(target.points)
    a = source.weights
    b = target.weights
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
        variance += float(a[rows] @ np.square(tile - (tile @ b)[:, None]) @ b)
    return unit * math.sqrt(variance) if variance > 1e-28 else 0.0


def _streamed(
    x: Floats, y: Floats, ground: GroundCost, reg: float, workspace: Workspace
) -> StreamedKernel:
    """A cost that the device cannot make keeps the whole solve on the processor."""
    cost = workspace.device.cost_function(ground.name, ground.between)
    squared = ground.name == "sqeuclidean"
    if cost is None:
        cost, workspace = ground.between, workspace._replace(device=Device())
    return StreamedKernel(ground.embed(x), ground.embed(y), cost, squared, reg, workspace)


def _solve_in_tiles(
    kernel: StreamedKernel, a: Any, b: Any, settings: Settings, is_symmetric: bool
) -> Results:
    """Work in single precision as far as that goes, which at the default ``reg`` is all the way."""
    single, start = None if settings.max_iter else SingleKernel.where_useful(kernel), None
    if single:
        if is_symmetric:
            loose = replace(settings, tol=max(settings.tol, single.least_tol))
            rough = solve_symmetric(single, a, loose, most_passes=_ROUGH_PASSES)
        else:
            rough = solve_roughly(single, a, b, settings, single.least_tol)
        if settings.tol >= single.least_tol and rough.status[0] == CONVERGED:
            return rough
        start = rough.right_potential
    if is_symmetric and not settings.max_iter:
        return solve_symmetric(kernel, a, settings, start)
    return solve_in_logs(kernel, a, b, settings, True, start)


def entropic_potentials(
    source: Domain, target: Domain, ground: GroundCost, settings: Settings, workspace: Workspace
) -> Potentials:
    """Solve with the whole cost matrix if it fits in the workspace, else in tiles."""
    a, b = source.weights, target.weights
    size, settings = _COPIES * len(a) * len(b), replace(settings, objective=True)
    kernel = _streamed(source.points, target.points, ground, settings.reg, workspace)
    device = kernel.device
    if (not device.prefers_products and size <= workspace.most_floats) or (
        not settings.products_can_converge(None) and fits_in_memory(size)
    ):
        out = sinkhorn_one(a, b, ground.between(kernel.x, kernel.y), settings)
    else:
        is_symmetric = source is target and ground.is_euclidean
        out = _solve_in_tiles(
            kernel, device.put(a[None]), device.put(b[None]), settings, is_symmetric
        )
        if settings.unsolved(out).size:
            raise RuntimeError(
                f"Sinkhorn did not reach tol={settings.tol:g} in tiles. Raise reg or tol, or raise "
                "scikit-learn's working_memory to hold the whole cost matrix four times."
            )
    f, g = out.left_potential[0], out.right_potential[0]
    return Potentials(f, g, int(out.n_iter[0]), bool(out.status[0] == CONVERGED))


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
    if reverse:
        kernel = _streamed(onto.points, X, ground, reg, workspace).transposed
    else:
        kernel = _streamed(X, onto.points, ground, reg, workspace)
    return kernel.average(np.log(onto.weights) + potential / reg, onto.points)
