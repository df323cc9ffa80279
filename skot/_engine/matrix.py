"""Fill a matrix of distances, tile by tile."""

import math
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures
from skot._engine.tasks import Runner
from skot._metrics import Metric, Prepared, Tally


class Job(NamedTuple):
    """All pairs of ``X`` and ``Y``; only the upper half if the matrix is ``mirrored``."""

    metric: Metric
    X: Prepared
    Y: Prepared
    mirrored: bool = False


def spans(n: int, most: int) -> list[range]:
    """Cut ``range(n)`` into near-equal parts of at most ``most``."""
    count = math.ceil(n / max(1, most))
    return [range(k * n // count, (k + 1) * n // count) for k in range(count)]


def solve_tile(job: Job, tile: tuple[range, range]) -> tuple[Floats, Tally]:
    """Return the distances between a span of rows and a span of columns."""
    rows, cols = tile
    if job.mirrored and rows == cols:
        j, i = np.tril_indices(len(rows))
        square = np.empty((len(rows), len(rows)))
        square[i, j], tally = job.metric.distances(job.X, job.Y, i + rows.start, j + rows.start)
        square[j, i] = square[i, j]
        return square, tally
    i = np.tile(np.arange(rows.start, rows.stop), len(cols))
    j = np.repeat(np.arange(cols.start, cols.stop), len(rows))
    values, tally = job.metric.distances(job.X, job.Y, i, j)
    return values.reshape(len(cols), len(rows)).T, tally


def fill_matrix(metric: Metric, X: Prepared, Y: Prepared, runner: Runner, out: Floats) -> Tally:
    """Write the distances between all rows of ``X`` and ``Y`` to ``out``."""
    job = Job(metric, X, Y, mirrored=X is Y and metric.is_symmetric)
    n_pairs = min(metric.pairs_per_tile(X.measures, Y.measures), max(len(X) * len(Y) // 16, 2**14))
    height = min(len(X), max(math.isqrt(n_pairs), n_pairs // len(Y)))
    row_spans = spans(len(X), height)
    col_spans = row_spans if job.mirrored else spans(len(Y), n_pairs // height)
    skipped = math.comb(len(row_spans), 2) if job.mirrored else 0

    def tiles() -> Iterator[tuple[range, range]]:
        for k, rows in enumerate(row_spans):
            yield from ((rows, cols) for cols in col_spans[k if job.mirrored else 0 :])

    total = Tally()
    results = runner.map(
        solve_tile,
        job,
        tiles(),
        len(row_spans) * len(col_spans) - skipped,
        ("matrix", job.mirrored),
    )
    with closing(results):  # so that an interruption here also stops the workers
        for (values, tally), (rows, cols) in zip(results, tiles(), strict=True):
            out[rows.start : rows.stop, cols.start : cols.stop] = values
            if job.mirrored:
                out[cols.start : cols.stop, rows.start : rows.stop] = values.T
            total += tally
    return total


def cost_matrix(metric: Metric, X: Prepared, Y: Measures, runner: Runner) -> Floats:
    """Return the transport costs from all rows of ``X`` to a few others."""
    out = np.empty((len(X), len(Y)))
    fill_matrix(metric, X, metric.prepare(Y), runner, out)
    return metric.geometry.to_cost(out)


def _solve_list(job: Job, pairs: tuple[Ints, Ints]) -> Floats:
    return job.metric.distances(job.X, job.Y, *pairs)[0]


def solve_pairs(
    metric: Metric, X: Prepared, Y: Prepared, i: Ints, j: Ints, runner: Runner
) -> Floats:
    """Return the transport costs between the rows ``X[i[k]]`` and ``Y[j[k]]``."""
    cuts = spans(len(i), metric.pairs_per_tile(X.measures, Y.measures))
    tiles = ((i[cut.start : cut.stop], j[cut.start : cut.stop]) for cut in cuts)
    parts = runner.map(_solve_list, Job(metric, X, Y), tiles, len(cuts))
    return metric.geometry.to_cost(np.concatenate([np.empty(0), *parts]))
