"""W1 on a tree, in closed form."""

from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.lanes import padded
from skot._core.measures import Measures
from skot._geometry import GraphGeometry
from skot._metrics.base import Options, Prepared
from skot._metrics.emd import EMD
from skot._solvers.line import area_between
from skot._solvers.problem import Results, new_results
from skot._solvers.tree import Steps, masses_below, step_areas

_MOST_EDGES_PER_STEP = 16  # with more, merging steps is faster than a pass over all edges


class _Summary(NamedTuple):
    steps: Steps
    below: Floats  # the mass below every edge, for the rows that reach many
    slot: Ints  # each row's place in `below`, or -1


class TreeEMD(EMD):
    """Values come from the masses below each edge, and plans from the simplex."""

    geometry: GraphGeometry

    def __init__(self, geometry: GraphGeometry, options: Options) -> None:
        super().__init__(geometry, options)
        self._tree = geometry.tree
        n_edges = len(self._tree.lengths)
        self._widths = np.pad(self._tree.lengths, (0, padded(n_edges) - n_edges))

    def bounds(self, sizes: Ints) -> None:
        return None  # a value takes no longer than a bound

    def prepare(self, measures: Measures) -> Prepared:
        nodes = self._tree.number[self.geometry.places[measures.bins]]
        steps = masses_below(self._tree, measures.indptr, nodes, measures.weights)
        n_edges = len(self._tree.lengths)
        is_filled = np.diff(steps.indptr) * _MOST_EDGES_PER_STEP >= n_edges
        below = np.zeros((is_filled.sum(), len(self._widths)))
        for dense, row in zip(below, np.flatnonzero(is_filled), strict=True):
            own = slice(*steps.indptr[row : row + 2])
            dense[:n_edges] = steps.mass[own].repeat(
                np.ediff1d(steps.end[own], to_begin=steps.end[own.start])
            )
        return Prepared(
            measures, _Summary(steps, below, np.where(is_filled, is_filled.cumsum() - 1, -1))
        )

    def effort(self, m: float, n: float) -> float:
        return 40 + min(len(self._widths) / 2, 20 * (m + n))

    def costs(self, X: Prepared, Y: Prepared, i: Ints, j: Ints) -> Results:
        x, y, out = X.summary, Y.summary, new_results(len(i))
        by_edge = (x.slot[i] >= 0) & (y.slot[j] >= 0)
        passed, merged = np.empty(by_edge.sum()), np.empty((~by_edge).sum())
        area_between(x.below, y.below, self._widths, x.slot[i[by_edge]], y.slot[j[by_edge]], passed)
        step_areas(x.steps, y.steps, self._tree.sums, i[~by_edge], j[~by_edge], merged)
        out.values[by_edge], out.values[~by_edge] = passed, merged
        return out
