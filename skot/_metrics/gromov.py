"""The Gromov-Wasserstein distance, which compares the distances within two samples."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.blocks import Block
from skot._core.measures import Measures
from skot._core.resources import require_memory
from skot._geometry import Geometry, Patch
from skot._geometry.ground import check_powers, raise_to
from skot._metrics.base import Options, PlanMetric, Prepared
from skot._metrics.plans import Plans
from skot._solvers.gromov.pairs import gromov_pairs
from skot._solvers.gromov.problem import N_LEVELS, Shapes
from skot._solvers.line import Quantiles, block_means
from skot._solvers.problem import Arcs, Pairs, Results, new_arcs, new_results

MOST_POINTS = 5000  # a step's time is cubic in them


class _Summary(NamedTuple):
    shapes: Shapes
    keys: Ints  # order the rows by all that their distances depend on, smallest first


def require_few_points(sizes: Ints) -> None:
    """Refuse samples that are too large, before their distances are made."""
    if sizes.max(initial=0) > MOST_POINTS:
        raise ValueError(
            f"Sample {sizes.argmax()} has {sizes.max():,} points, but metric='gromov' takes at "
            f"most {MOST_POINTS:,}. Use a subset of them."
        )
    require_memory(2 * int(sizes @ sizes), "Holding the samples' distances", "Use fewer points.")


class Gromov(PlanMetric):
    """The best of a few local optima, so an upper bound. Its solves have no potentials."""

    name, moves_mass = "gromov", False

    def __init__(self, geometry: Geometry, options: Options) -> None:
        super().__init__(geometry, options)
        if geometry.shares_bins and not geometry.is_symmetric:
            raise ValueError("metric='gromov' needs a symmetric cost.")

    @property
    def is_symmetric(self) -> bool:
        return self.geometry.is_symmetric or not self.options.feature_weight

    def bounds(self, sizes: Ints) -> str:
        return "gromov"

    def effort(self, m: float, n: float) -> float:
        return 5000 + m * n * (200 + 2 * min(m, n))

    def _structure(self, rows: Measures, k: int) -> Floats:
        if rows.structures is not None and rows.structures[k] is not None:
            return rows.structures[k] / self.geometry.unit
        bins = rows.side.row(k)[0]
        costs = self.geometry.block_costs(rows, bins, rows, bins, False)
        if not np.allclose(costs, costs.T, 1e-9, 0):
            raise ValueError("metric='gromov' needs a symmetric cost.")
        return costs ** (1 / self.geometry.p)

    def prepare(self, measures: Measures) -> Prepared:
        require_few_points(sizes := measures.sizes)
        starts, profiles = np.cumsum([0, *sizes**2]), np.zeros((len(measures.bins), N_LEVELS))
        shapes = Shapes(
            measures.indptr,
            measures.weights,
            starts,
            np.empty(starts[-1]),
            profiles,
            np.zeros(len(sizes)),
        )
        keys = sizes << 40
        for k in np.flatnonzero(sizes).tolist():
            own, matrix = slice(*measures.indptr[k : k + 2]), self._structure(measures, k)
            shapes.distances[starts[k] : starts[k + 1]] = matrix.ravel()
            profiles[own], shapes.largest[k] = profile(matrix, measures.weights[own]), matrix.max()
            keys[k] += zlib.crc32(measures.weights[own], zlib.crc32(np.frexp(matrix)[0].ravel()))
        if self.options.feature_weight:
            keys ^= measures.keys & (2**40 - 1)
        return Prepared(measures, _Summary(shapes, keys))

    def _patches(self, X: Measures, Y: Measures, i: Ints, j: Ints) -> Iterator[Patch]:
        if not self.options.feature_weight:
            yield Patch(slice(None), Block(np.empty(0), X.bins, X.side, Y.side), i, j, Y.bins)
            return
        for patch in self.geometry.patches(X, Y, i, j):
            yield patch._replace(
                block=patch.block._replace(cost=patch.block.cost ** (1 / self.geometry.p))
            )

    def costs(
        self,
        X: Prepared,
        Y: Prepared,
        i: Ints,
        j: Ints,
        limits: Floats | None = None,
        arcs: Arcs | None = None,
    ) -> Results:
        """Solve pairs. One whose lower bound is past its limit gets infinity."""
        (x, x_keys), (y, y_keys), p = X.summary, Y.summary, self.geometry.p
        pairs = Pairs(i, j, (x_keys[i] > y_keys[j]) & self.is_symmetric)
        limits = np.full(len(i), np.inf) if limits is None else limits ** (1 / p)
        out, weight = new_results(len(i)), self.options.feature_weight
        for some, block, left, right, _ in self._patches(X.measures, Y.measures, i, j):
            own = new_arcs(len(left), arcs.mass.shape[1] if arcs else 0)
            out.put(
                some,
                gromov_pairs(
                    x, y, pairs.take(some), (block, left, right), weight, limits[some], own
                ),
            )
            if arcs:
                arcs.put(some, own)
        is_solved = out.values < np.inf
        out.values[is_solved] = check_powers(raise_to(out.values[is_solved], p), p)
        return out

    def solve(
        self,
        X: Measures,
        Y: Measures,
        i: Ints,
        j: Ints,
        potentials: bool = False,
        start: Results | None = None,
    ) -> Results:
        return self.costs(self.prepare(X), self.prepare(Y), i, j)

    def plans(
        self, X: Measures, Y: Measures, i: Ints, j: Ints, start: Results | None = None
    ) -> tuple[Results, Plans]:
        arcs = new_arcs(len(i), (X.sizes[i] + Y.sizes[j]).max() - 1)
        out = self.costs(self.prepare(X), self.prepare(Y), i, j, arcs=arcs)
        return out, Plans.of_arcs(arcs, X.indptr[i], Y.indptr[j])


def profile(values: Floats, masses: Floats) -> Floats:
    """Return each row's means in slices of equal mass, where the columns have these masses."""
    order = np.ascontiguousarray(values).argsort(axis=1)
    levels, out = masses[order].cumsum(axis=1), np.zeros((len(values), 1, N_LEVELS))
    levels /= levels[:, -1:]
    ends, positions = np.array([0, len(masses)]), np.take_along_axis(values, order, 1)
    block_means(Quantiles(ends, positions, levels, np.zeros(1, bool)), out)
    return out[:, 0]
