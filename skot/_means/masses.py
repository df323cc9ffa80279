"""Improve an exact barycentre's masses, among places that stay as they are."""

from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.blocks import Side
from skot._core.measures import Measures
from skot._engine.matrix import spans
from skot._engine.tasks import Runner
from skot._metrics import PlanMetric
from skot._solvers.barycentres.primal_dual import Arcs, improved_masses

_ROUNDS, _WORK = 3, 6e6  # the second takes 40 ms, and solves a small problem exactly
_ROWS_ROUNDS = 30  # more rounds, times the rows: few rows need more, and each is quick


class _Job(NamedTuple):
    metric: PlanMetric
    rows: Measures
    centre: Measures


def _solve_tile(job: _Job, tile: range) -> tuple[Ints, Ints, Floats, Floats]:
    """Return the arcs from some rows to the centre, and the potentials of the rows' entries."""
    own = np.array(tile)
    results, plans = job.metric.plans(job.rows, job.centre, own, np.zeros_like(own))
    f = results.left_potential
    return *plans[1:], f[np.arange(f.shape[1]) < job.rows.sizes[own, None]]


def better_masses(
    metric: PlanMetric,
    rows: Measures,
    weights: Floats,
    centre: Measures,
    table: tuple[Ints, Floats, Ints],
    runner: Runner,
    is_rough: bool,
) -> Floats:
    """Return masses for the columns of a table of costs, starting from the plans to ``centre``.

    ``table`` has each entry's row in it, the costs, and the column of each of the centre's entries.
    """
    (slots, costs, columns), job = table, _Job(metric, rows, centre)
    tiles = spans(len(rows), metric.pairs_per_tile(rows, centre) // 4)
    parts = zip(*runner.map(_solve_tile, job, tiles, len(tiles)), strict=True)
    left, right, mass, f = map(np.concatenate, parts)
    order = left.argsort(kind="stable")
    arcs = Arcs(
        left[order].searchsorted(np.arange(len(f) + 1)),
        columns[right[order]].astype(np.uint32),
        (mass / rows.weights[left])[order],
    )
    side = Side(rows.indptr, slots.astype(np.uint32), rows.weights, 1)
    effort = (_ROUNDS, 0.0) if is_rough else (_ROUNDS + _ROWS_ROUNDS // len(rows), _WORK)
    return improved_masses(side, weights, costs, arcs, f, *effort)
