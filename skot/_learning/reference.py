"""The reference of a linear embedding, and where its plans send its points."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import csgraph_from_dense, shortest_path
from sklearn.cluster import kmeans_plusplus

from skot._core.arrays import Flags, Floats, Ints
from skot._core.measures import Measures
from skot._geometry import Geometry, PointGeometry
from skot._geometry.base import spread_ranks
from skot._geometry.curved import moves_between, off_the_sphere, on_the_sphere, wrapped
from skot._geometry.euclidean import nearest_points
from skot._metrics import PlanMetric, Tally, require_plans
from skot._metrics.plans import Plans
from skot._space.parameters import Parameters
from skot._space.space import Space

_POINTS_PER_CENTRE, _LLOYD_STEPS = 100, 10  # these bound the work of k-means
_JITTER = 1e-3
_MOST_AXES = 64  # for a cost matrix


def with_coordinates(space: Space) -> Space:
    """Return the space, or without coordinates, one whose squared distances are nearest its costs.

    That is classical scaling, which is exact if the costs are squared Euclidean distances.
    """
    geometry = space.geometry
    if isinstance(geometry, PointGeometry):
        return space
    costs, allowed = geometry.typical_costs, geometry.is_ordinary
    if not allowed.all():  # a forbidden route is as long as the shortest way round it
        ways = (
            shortest_path(csgraph_from_dense(np.where(allowed, np.sqrt(costs), np.inf), np.inf))
            ** 2
        )
        costs = np.where(
            allowed, costs, np.minimum(ways, np.minimum(costs, 4 * ways[np.isfinite(ways)].max()))
        )
    inner = (costs + costs.T) / -4
    inner -= inner.mean(axis=0)
    inner -= inner.mean(axis=1, keepdims=True)
    n = len(inner)
    values, axes = linalg.eigh(inner, subset_by_index=(max(0, n - _MOST_AXES), n - 1))
    kept = max(1, np.count_nonzero(values > 1e-10 * values[-1]))
    axes, roots = axes[:, ::-1][:, :kept], np.sqrt(values.clip(0))[::-1][:kept]
    points = axes * roots
    if (
        geometry.matrix is None
    ):  # place all bins by their costs to a sample (de Silva and Tenenbaum)
        others = np.hstack(list(geometry.costs_to(spread_ranks(geometry.n_bins))))
        points = (costs.mean(axis=0) - others.clip(max=costs.max())) @ (axes / (2 * roots + 1e-300))
    points *= geometry.unit ** (geometry.p / 2)
    # A second axis keeps the bins in their order, which a line would sort.
    points = np.pad(points, ((0, 0), (0, kept == 1)))
    max_cost = space.parameters.max_cost and space.parameters.max_cost ** (geometry.p / 2)
    placed = replace(
        space.settled_parameters, support=points, cost="euclidean", p=2.0, max_cost=max_cost
    )
    return Space(placed, columns=space.columns)


def comparable(geometry: PointGeometry, points: Floats) -> Floats:
    """Return points in float64, and at unit length if only their direction counts."""
    return (
        geometry.ground.embed(points)
        if geometry.ground.is_angular
        else points.astype(np.float64, copy=False)
    )


def as_clouds(geometry: Geometry, rows: Measures) -> Measures:
    """Give rows on fixed bins their own points."""
    assert isinstance(geometry, PointGeometry)
    points = comparable(
        geometry, geometry.points[rows.bins] if rows.points is None else rows.points
    )
    return Measures(rows.indptr, np.arange(len(points), dtype=np.uint32), rows.weights, points)


def typical_points(
    geometry: Geometry,
    rows: Measures,
    n_points: int,
    random_state: Any,
    shares: Floats | None = None,
) -> Floats:
    """Return k-means centres of all rows' points, whatever their order, unit and origin."""
    assert isinstance(geometry, PointGeometry)
    places = rows.points
    masses = rows.weights if shares is None else rows.weights * np.repeat(shares, rows.sizes)
    if places is None:
        pooled = np.bincount(rows.bins, masses, geometry.n_bins).astype(float)
        places, masses = geometry.points[pooled > 0].astype(np.float64), pooled[pooled > 0]
    # One draw from each of many slices of equal mass, cut across a fixed direction.
    order = np.einsum("ij,j->i", places, np.cos(np.arange(places.shape[1]))).argsort()
    reached, n_draws = masses[order].cumsum(), _POINTS_PER_CENTRE * n_points
    levels = (np.arange(n_draws) + random_state.random(n_draws)) * (reached[-1] / n_draws)
    points = comparable(geometry, places[order[reached[:-1].searchsorted(levels)]])
    is_globe = geometry.ground.name == "haversine"
    points = on_the_sphere(points) if is_globe else points
    if points.shape[1] == 1:  # equal masses then lie at quantiles
        return np.sort(points, axis=0).reshape(n_points, -1).mean(axis=1, keepdims=True)
    origin = points.mean(axis=0)
    unit = float(abs(points - origin).mean()) or 1.0
    # On a lattice, distances and plans tie, and rounding errors would choose among them.
    points = (points - origin) / unit + random_state.normal(0, _JITTER, points.shape)
    centres = kmeans_plusplus(points, n_points, random_state=random_state)[0]
    # KMeans adds its threads' sums in any order, so its last digits change from run to run.
    for _ in range(_LLOYD_STEPS):
        nearest = nearest_points(points, centres).indices
        members = sparse.csr_array(
            (np.ones(n_draws), (nearest, np.arange(n_draws))), (n_points, n_draws)
        )
        counts = members.sum(axis=1)[:, None]
        np.divide(members @ points, counts, out=centres, where=counts > 0)
    return off_the_sphere(centres * unit + origin) if is_globe else centres * unit + origin


class Embedding(NamedTuple):
    """Rows in ``geometry``, and a metric between clouds that compares them with ``reference``."""

    geometry: Geometry
    metric: PlanMetric
    reference: Measures
    rows: Measures
    is_tangent: bool  # whether moves are measured in the planes that touch the globe


def cloud_metric(parameters: Parameters, reference: Measures) -> PlanMetric:
    """Return the metric between the reference and any sample's points."""
    metric = Space(replace(parameters, support="clouds", device="cpu"), reference).metric
    metric.keeps_order = True  # the simplex is faster with the reference on its rows
    return require_plans(metric)


class _Moves(NamedTuple):
    """A tile's plans, from the reference to its non-empty rows."""

    filled: Flags
    clouds: Measures
    plans: Plans
    slots: Ints  # each arc's row and reference point, as one index
    sent: Floats  # by row and reference point
    factors: Floats  # likewise; from the sum of mass times move to the vector's entries
    tally: Tally

    @classmethod
    def of(cls, job: Embedding, tile: range) -> _Moves | None:
        reference, rows = job.reference, np.arange(tile.start, tile.stop)
        if not (filled := job.rows.sizes[rows] > 0).any():
            return None
        clouds = as_clouds(job.geometry, job.rows.take(rows[filled]))
        own, n_points = np.arange(len(clouds)), len(reference.weights)
        results, plans = job.metric.plans(reference, clouds, np.zeros_like(own), own)
        slots = plans.pair * n_points + plans.left
        sent = np.bincount(slots, plans.mass, len(own) * n_points).reshape(-1, n_points)
        # Destroyed mass counts as unmoved.
        factors = np.sqrt(reference.weights) / np.maximum(sent, reference.weights)
        return cls(filled, clouds, plans, slots, sent, factors, Tally.of(results))

    def along_arcs(self, job: Embedding) -> Floats:
        """Return each arc's move, which goes the short way round."""
        assert job.reference.points is not None and self.clouds.points is not None
        starts, ends = job.reference.points[self.plans.left], self.clouds.points[self.plans.right]
        if (periods := cast(PointGeometry, job.geometry).ground.periods) is None:
            return ends - starts
        return moves_between(starts, ends) if job.is_tangent else wrapped(ends - starts, periods)


def embed_tile(job: Embedding, tile: range) -> tuple[Floats, Tally]:
    """Return how far each row's plan moves each reference point, times the root of its mass."""
    points = cast(Floats, job.reference.points)
    out = np.zeros((len(tile), points.size))
    if (moves := _Moves.of(job, tile)) is None:
        return out, Tally()
    clouds, plans, size = moves.clouds, moves.plans, moves.sent.size
    shape = *moves.sent.shape, -1
    if cast(PointGeometry, job.geometry).ground.periods is None:
        # Offsets from a point of the reference keep their digits, however far the origin.
        plan = sparse.coo_array((plans.mass, (moves.slots, plans.right)), (size, len(clouds.bins)))
        images = (plan @ (clouds.points - points[0])).reshape(shape)
        images -= moves.sent[..., None] * (points - points[0])
    else:
        sums = [np.bincount(moves.slots, plans.mass * x, size) for x in moves.along_arcs(job).T]
        images = np.column_stack(sums).astype(float).reshape(shape)
    images *= moves.factors[..., None]
    if moves.filled.all():
        return images.reshape(out.shape), moves.tally
    out[moves.filled] = images.reshape(len(clouds), -1)
    return out, moves.tally


def score_tile(shared: tuple[Embedding, Floats], tile: range) -> tuple[Floats, Tally]:
    """Return what each entry of the tile's rows adds to its vector's product with ``coef``."""
    job, coef = shared
    if (moves := _Moves.of(job, tile)) is None:
        return np.empty(0), Tally()
    plans, coef = moves.plans, coef.reshape(len(job.reference.weights), -1)
    parts = np.einsum("ad,ad->a", moves.along_arcs(job), coef[plans.left])
    parts *= plans.mass * moves.factors.flat[moves.slots]
    return np.bincount(plans.right, parts, len(moves.clouds.bins)).astype(float), moves.tally
