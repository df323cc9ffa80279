"""Move each of a cloud's points to the mean of where its plans send it, and repeat."""

from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse

from skot._core.arrays import Floats
from skot._core.measures import Measures, one_cloud
from skot._engine.matrix import spans
from skot._engine.tasks import Runner
from skot._metrics import PlanMetric, require_gradient
from skot._metrics.gradient import CostGradient
from skot._solvers.problem import Results

_MOMENTUM = 0.8
_PATIENCE = 3  # steps without a gain
_SETTLED = 1e-5  # a relative gain for which moving the points again is not worth while
_TILE_ARCS = 2**21


class _Job(NamedTuple):
    metric: PlanMetric
    rows: Measures
    weights: Floats
    centre: Measures


def _pull(job: _Job, tile: tuple[range, Results | None]) -> tuple[Floats, Floats, Results]:
    """Return the weighted plans' pulls on the centre's points, and their stiffness."""
    (span, start), centre, rows = tile, job.centre, job.rows
    assert centre.points is not None and rows.points is not None
    own, first = np.arange(span.start, span.stop), rows.indptr[span.start]
    results, plans = job.metric.plans(rows, centre, own, np.zeros_like(own), start)
    points, masses = rows.points[first : rows.indptr[span.stop]], job.weights[own][plans.pair]
    plan = sparse.coo_array(
        (plans.mass * masses, (plans.right, plans.left - first)), (len(centre.points), len(points))
    )
    gradient = CostGradient(plan, centre.points, points, cast(Any, job.metric.geometry).power)
    return -gradient.by_x, gradient.stiffness, results._replace(plan=np.empty((len(own), 0, 0)))


def free_support_mean(
    metric: Any,
    rows: Measures,
    weights: Floats,
    centre: Measures,
    runner: Runner,
    most_steps: int,
) -> tuple[Measures, float]:
    """Return the best cloud found from ``centre``, with the same masses, and its objective."""
    power = metric.geometry.power
    tol = _SETTLED if power == 2 else _SETTLED / 1000  # other costs are flatter
    arcs = len(centre.bins) * int(rows.sizes.max())
    tiles = spans(len(rows), min(metric.pairs_per_tile(rows, centre) // 8, _TILE_ARCS // arcs))
    starts: list[Results | None] = [None] * len(tiles)
    best, least, idle = centre, np.inf, 0
    last_goal: Any = None
    for _ in range(most_steps):
        assert centre.points is not None
        job = _Job(require_gradient(metric), rows, weights, centre)
        pulls, totals, results = zip(
            *runner.map(_pull, job, zip(tiles, starts, strict=True), len(tiles)), strict=True
        )
        pull, starts = np.sum(pulls, axis=0), list(results) if metric.reg else starts
        value = float(weights @ np.concatenate([found.values for found in results]))
        if metric.is_debiased:
            own_pull, _, own = _pull(
                job._replace(rows=centre, weights=np.ones(1)), (range(1), None)
            )
            pull, value = pull - own_pull, value - float(own.values[0]) / 2
        idle = 0 if value < least - tol * abs(value) else idle + 1
        # After a step that went too far, go on from the best cloud without momentum.
        coasts = value < least and last_goal is not None and not idle
        before = last_goal
        if value < least or last_goal is None:
            best, least = centre, value
            strength = np.sum(totals, axis=0)  # zero for a point whose mass no plan moves
            last_goal = centre.points + pull / np.where(strength, strength, 1) / max(power - 1, 1)
        if idle == _PATIENCE or np.array_equal(last_goal, centre.points):
            break
        # Points on a line are sorted when packed, so they have no earlier place to compare with.
        coasts &= last_goal.shape[1] > 1
        points = last_goal + _MOMENTUM * (last_goal - before) if coasts else last_goal
        centre = one_cloud(points, centre.weights, not metric.keeps_totals)
    return best, least
