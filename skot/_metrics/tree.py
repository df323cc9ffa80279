"""W1 on a tree, in closed form."""

from functools import cached_property

import numpy as np

from skot._core.arrays import Ints
from skot._core.lanes import padded
from skot._core.measures import Measures
from skot._core.trees import Tree
from skot._geometry import GraphGeometry
from skot._metrics.base import Options, Prepared
from skot._metrics.emd import EMD
from skot._solvers.line import area_between
from skot._solvers.problem import Results, new_results
from skot._solvers.tree import Steps, fill_masses_below, masses_below, step_areas

_MOST_EDGES_PER_BIN = 32  # of a row; with more, merging steps is faster than a pass over all edges


class _Summary:
    """The mass below every edge for the rows that fill many bins, and steps once any needs them."""

    def __init__(self, tree: Tree, rows: Measures, nodes: Ints) -> None:
        self._rows = tree, rows.indptr, nodes, rows.weights
        is_filled = rows.sizes * _MOST_EDGES_PER_BIN >= len(tree.lengths)
        self.slot = np.where(is_filled, is_filled.cumsum() - 1, -1)
        self.below = np.zeros((is_filled.sum(), padded(len(tree.lengths))))
        fill_masses_below(*self._rows, self.slot, self.below)

    @cached_property
    def steps(self) -> Steps:
        """All rows' steps."""
        return masses_below(*self._rows)


class TreeEMD(EMD):
    """Values come from the masses below each edge, and plans from the simplex."""

    geometry: GraphGeometry
    values_need_simplex = False

    def __init__(self, geometry: GraphGeometry, options: Options) -> None:
        super().__init__(geometry, options)
        self._tree = geometry.tree
        n_edges = len(self._tree.lengths)
        self._widths = np.pad(self._tree.lengths, (0, padded(n_edges) - n_edges))

    def bounds(self, sizes: Ints) -> None:
        return None  # a value takes no longer than a bound

    def prepare(self, measures: Measures) -> Prepared:
        nodes = self._tree.number[self.geometry.places[measures.bins]]
        return Prepared(measures, _Summary(self._tree, measures, nodes))

    def effort(self, m: float, n: float) -> float:
        return 40 + min(len(self._widths) / 2, 20 * (m + n))

    def costs(self, X: Prepared, Y: Prepared, i: Ints, j: Ints) -> Results:
        x, y, out = X.summary, Y.summary, new_results(len(i))
        by_edge = (x.slot[i] >= 0) & (y.slot[j] >= 0)
        passed, merged = np.empty(by_edge.sum()), np.empty((~by_edge).sum())
        area_between(x.below, y.below, self._widths, x.slot[i[by_edge]], y.slot[j[by_edge]], passed)
        if merged.size:
            step_areas(x.steps, y.steps, self._tree.sums, i[~by_edge], j[~by_edge], merged)
        out.values[by_edge], out.values[~by_edge] = passed, merged
        return out
