"""Transport costs between paired samples, with their gradients in the points and the masses."""

from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse

from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures, one_cloud, pack_cloud_weights, row_reduce
from skot._engine.matrix import spans
from skot._engine.tasks import Runner
from skot._geometry import GraphGeometry, PointGeometry
from skot._metrics.gradient import CostGradient
from skot._metrics.sliced import Sliced
from skot._solvers.empty_bins import fill_potentials
from skot._solvers.problem import Results
from skot._space.space import Space

_POINTS_AT_ONCE = 2**15  # on all lines together; more leave the cache


class Batch(NamedTuple):
    """Samples in CSR layout, zeros included. Rows on shared bins list all, and have no points."""

    points: Floats | None
    weights: Floats
    indptr: Ints

    def take(self, tile: range) -> Batch:
        """Return a run of the samples."""
        own = slice(self.indptr[tile.start], self.indptr[tile.stop])
        points = None if self.points is None else self.points[own]
        return Batch(points, self.weights[own], self.indptr[tile.start : tile.stop + 1] - own.start)

    def along(self, directions: Floats, points: Floats) -> Batch:
        """Return all samples on a line, direction after direction."""
        starts = np.arange(len(directions))[:, None] * len(points) + self.indptr[:-1]
        places = (directions @ points.T).reshape(-1, 1)
        return Batch(places, np.tile(self.weights, len(directions)), np.append(starts, len(places)))

    def packed(self, space: Space, normalize: bool) -> tuple[Measures, Ints]:
        """Return the entries that have mass, and where they are among all."""
        if self.points is None:
            rows = space.pack(self.weights.reshape(len(self.indptr) - 1, -1), normalize)
            return rows, np.repeat(self.indptr[:-1], rows.sizes) + space.columns_at(rows.bins)
        rows, kept = pack_cloud_weights(self.points, self.weights, self.indptr, normalize)
        return replace(
            rows, bins=np.arange(len(kept), dtype=np.uint32), points=self.points[kept]
        ), kept


class Slopes(NamedTuple):
    """Each pair's cost, and its gradients. One that is not wanted is None."""

    values: Floats
    x_points: Any
    x_weights: Any
    y_points: Any
    y_weights: Any

    def added(self, other: Slopes) -> Slopes:
        """Return the sum."""
        return Slopes._make(a if a is None else a + b for a, b in zip(self, other, strict=True))


class _Job(NamedTuple):
    space: Space
    x: Batch
    y: Batch
    wanted: tuple[bool, ...]  # for each gradient in `Slopes`


def costs_and_slopes(
    space: Space, x: Batch, y: Batch, wanted: tuple[bool, ...], runner: Runner
) -> Slopes:
    """Compare each sample of ``x`` with the same one of ``y``."""
    n, sizes = len(x.indptr) - 1, [float(np.diff(side.indptr).max()) for side in (x, y)]
    most = min(1e8 // space.metric.effort(*sizes), -(-n // runner.n_workers))
    tiles = spans(n, int(most))
    parts = zip(*runner.map(_solve_tile, _Job(space, x, y, wanted), tiles, len(tiles)), strict=True)
    return Slopes._make(None if own[0] is None else np.concatenate(own) for own in parts)


def _solve_tile(job: _Job, tile: range) -> Slopes:
    space, x, y, wanted = job.space, job.x.take(tile), job.y.take(tile), job.wanted
    if space.metric.name == "sliced":
        return _along_directions(space, x, y, wanted)
    total = _of_plans(space, x, y, wanted)
    if not space.metric.is_debiased:
        return total
    x_value, *x_slopes = _bias(space, x, wanted[:2])
    y_value, *y_slopes = _bias(space, y, wanted[2:])
    total = total.added(Slopes._make([x_value + y_value, *x_slopes, *y_slopes]))
    return total._replace(values=total.values.clip(0))


def _bias(space: Space, side: Batch, wanted: tuple[bool, ...]) -> list[Any]:
    """Return minus half of the samples' objective against themselves, with its two gradients."""
    value, *slopes = _of_plans(space, side, side, wanted * 2)
    pairs = zip(slopes[:2], slopes[2:], strict=True)
    return [-value / 2, *(a if a is None else -(a + b) / 2 for a, b in pairs)]


def _along_directions(space: Space, x: Batch, y: Batch, wanted: tuple[bool, ...]) -> Slopes:
    """Return the mean over the directions of the exact cost on a line."""
    metric, geometry = cast(Sliced, space.metric), cast(PointGeometry, space.geometry)
    bins = (
        geometry.points[np.argsort(space.columns_at(np.arange(geometry.n_bins, dtype=np.uint32)))]
        if geometry.shares_bins
        else 0
    )
    places = [
        np.tile(bins, (len(side.indptr) - 1, 1)) if side.points is None else side.points
        for side in (x, y)
    ]
    parameters = replace(
        space.parameters, support="clouds", cost="euclidean", p=geometry.power, metric="emd"
    )
    line, parts = Space(parameters, one_cloud(places[0][:, :1])), []
    n_calls = min(
        len(metric.directions), 1 + len(metric.directions) * len(places[0]) // _POINTS_AT_ONCE
    )
    for directions in np.array_split(metric.directions, n_calls):
        first, second = x.along(directions, places[0]), y.along(directions, places[1])
        found = [
            a if a is None else a.reshape(len(directions), -1)
            for a in _of_plans(line, first, second, wanted)
        ]
        # A point's slope on a line is one along that direction.
        factors = [directions if k in (1, 3) else np.ones(len(directions)) for k in range(5)]
        sums = (
            a if a is None else a.T @ f / len(metric.directions)
            for a, f in zip(found, factors, strict=True)
        )
        parts.append(Slopes._make(sums))
    return reduce(Slopes.added, parts)


def _of_plans(space: Space, x: Batch, y: Batch, wanted: tuple[bool, ...]) -> Slopes:
    """Differentiate one objective: plans give the points' gradient, and potentials the masses'."""
    metric: Any = space.metric.gradient
    (X, x_kept), (Y, y_kept) = (side.packed(space, space.parameters.normalize) for side in (x, y))
    if isinstance(space.geometry, GraphGeometry):
        space.geometry.require_reachable(X, Y)
    pairs, unit = np.arange(len(X)), space.geometry.unit**space.geometry.p
    gradients: list[Any] = [None] * 4
    if wanted[0] or wanted[2]:
        results, by_x, by_y = _point_gradients(metric, X, Y)
        for k, side, kept, found in ((0, x, x_kept, by_x), (2, y, y_kept, by_y)):
            if wanted[k]:
                gradients[k] = np.zeros_like(side.points)
                gradients[k][kept] = found
    else:
        results = metric.solve(X, Y, pairs, pairs, potentials=any(wanted))
    if wanted[1]:
        gradients[1] = unit * _mass_gradient(space, x, X, x_kept, Y, results, False)
    if wanted[3]:
        gradients[3] = unit * _mass_gradient(space, y, Y, y_kept, X, results.mirrored(), True)
    return Slopes(results.values * unit, *gradients)


def _point_gradients(metric: Any, X: Measures, Y: Measures) -> tuple[Results, Floats, Floats]:
    pairs = np.arange(len(X))
    power = metric.geometry.power
    x = cast(Floats, X.points)
    y = cast(Floats, Y.points)
    if not metric.has_dense_plans:
        results, plans = metric.plans(X, Y, pairs, pairs)
        plan = sparse.coo_array((plans.mass, (plans.left, plans.right)), (len(x), len(y)))
        gradient = CostGradient(plan, x, y, power)
        return results, gradient.by_x, gradient.by_y
    results = metric.solve_with_plans(X, Y, pairs, pairs)
    sides = zip(results.plan, np.split(x, X.indptr[1:-1]), np.split(y, Y.indptr[1:-1]), strict=True)
    gradients = [CostGradient(plan[: len(a), : len(b)], a, b, power) for plan, a, b in sides]
    return results, np.vstack([g.by_x for g in gradients]), np.vstack([g.by_y for g in gradients])


def _mass_gradient(
    space: Space,
    batch: Batch,
    own: Measures,
    kept: Ints,
    other: Measures,
    results: Results,
    is_right: bool,
) -> Floats:
    """Return the gradient in the masses as given. ``results`` have their potentials on the left."""
    metric: Any = space.metric
    reg, penalty = metric.settings.reg if metric.reg else 0.0, metric.loss_cost
    potentials, is_empty = np.zeros(len(batch.weights)), np.ones(len(batch.weights))
    potentials[kept], is_empty[kept] = _unpadded(results.left_potential, own), 0.0
    if is_empty.any():
        empty, places = batch._replace(weights=is_empty).packed(space, False)
        found = _at_empty_bins(space.geometry, empty, other, results.right_potential, reg, is_right)
        # A new unit of mass may also be destroyed.
        potentials[places] = found / (1 + reg / penalty) if reg else np.minimum(found, penalty)
    if reg and penalty < np.inf:
        potentials = penalty - (penalty + reg) * np.exp(-potentials / penalty)
    if metric.keeps_totals:
        return potentials
    sizes, totals = np.diff(batch.indptr), row_reduce(np.add, batch.weights, batch.indptr)
    means = row_reduce(np.add, potentials * batch.weights, batch.indptr) / totals
    return (potentials - np.repeat(means, sizes)) / np.repeat(totals, sizes)


def _unpadded(values: Floats, rows: Measures) -> Floats:
    return values[np.arange(values.shape[1]) < rows.sizes[:, None]]


def _at_empty_bins(
    geometry: Any, empty: Measures, other: Measures, potentials: Floats, reg: float, is_right: bool
) -> Floats:
    out, pairs = np.empty((len(empty), empty.sizes.max())), np.flatnonzero(empty.sizes)
    for some, block, *rows, _ in geometry.patches(
        *((other, empty) if is_right else (empty, other)), pairs, pairs
    ):
        (own, i), (others, j) = list(zip((block.left, block.right), rows, strict=True))[
            :: -1 if is_right else 1
        ]
        fill_potentials(block.cost, own, i, others, j, pairs[some], potentials, reg, out)
    return _unpadded(out, empty)
