"""The earth mover's distance."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from skot._core.arrays import Flags, Floats, Ints
from skot._core.blocks import Block, with_spare_bins
from skot._core.measures import Measures
from skot._geometry import Geometry, Patch, PointGeometry
from skot._geometry.ground import check_powers
from skot._geometry.large.costs import PointCosts
from skot._geometry.stacks import pair_patches
from skot._metrics.base import Options, PlanMetric
from skot._metrics.plans import Plans
from skot._solvers.exact.pairs import MOST_DENSE_SIZE, dense_size, exact_pairs
from skot._solvers.multiscale.pairs import Row, solve_large
from skot._solvers.problem import Arcs, Pairs, Results, new_arcs, new_results

_ROUNDING = 1e-13
DENSE_SIZE_PER_AXIS = 1200  # with few axes, solving by levels pays sooner than on a matrix


class EMD(PlanMetric):
    """The least cost of moving one row onto the other, by a dense or a multiscale simplex.

    Under ``max_cost``, its potentials are at most `loss_cost`, and so are feasible for rows of any
    totals. It ignores ``start``: a basis built from earlier potentials, even the optimal ones,
    seldom takes fewer pivots than the greedy one.
    """

    name = "emd"
    #: How far a plan may miss its marginals, which bounds by the `exact` cost must allow for.
    marginal_error = 0.0
    #: Whether `costs` come from the simplex, and not from a formula.
    values_need_simplex = True

    def __init__(self, geometry: Geometry, options: Options) -> None:
        super().__init__(geometry, options)
        if options.max_cost is not None:
            self.loss_cost = float(geometry.to_cost(np.array(options.max_cost))) / 2
            if not 1e-200 < self.loss_cost < 1e200:
                raise ValueError(
                    f"max_cost={options.max_cost:g} is too far from the costs' own size: "
                    "max_cost**p leaves the range of floats."
                )

    @property
    def is_partial(self) -> bool:
        """Whether mass may be destroyed and created."""
        return self.loss_cost < np.inf

    @property
    def mean(self) -> str:
        return "partial" if self.is_partial else "exact"

    def bounds(self, sizes: Ints) -> str | None:
        if self.geometry.matrix is None and not isinstance(self.geometry, PointGeometry):
            return None
        return "partial" if self.is_partial else "exact"

    @property
    def farthest(self) -> float:
        if self.keeps_totals or not self.is_partial:
            return np.inf
        return float(self.geometry.to_distance(np.array([2 * self.loss_cost]))[0])

    def even_out_ties(self, costs: Floats) -> None:
        """Give rows that have nothing within ``max_cost`` of each other the very same cost."""
        if self.is_partial and not self.keeps_totals:
            costs[costs > 2 * self.loss_cost * (1 - _ROUNDING)] = 2 * self.loss_cost

    @property
    def exact(self) -> EMD:
        """The metric that bounds this one."""
        return self

    gradient = exact

    @cached_property
    def _matrix_with_spares(self) -> Floats | None:
        matrix = self.geometry.matrix
        return None if matrix is None else with_spare_bins(matrix, self.loss_cost)

    def _with_spares(self, block: Block) -> Block:
        whole = self._matrix_with_spares
        return block.with_spares(
            with_spare_bins(block.matrix, self.loss_cost) if whole is None else whole
        )

    def whole_block(self, X: Measures, Y: Measures) -> Block:
        """Return the block on which all pairs are solved, if the geometry keeps its matrix."""
        block = self.geometry.whole_block(X, Y)
        return self._with_spares(block) if self.is_partial else block

    def _patches(self, X: Measures, Y: Measures, i: Ints, j: Ints) -> Iterator[Patch]:
        geometry = self.geometry
        if isinstance(geometry, PointGeometry) and geometry.matrix is None:
            return pair_patches(geometry, X, Y, i, j)
        return geometry.patches(X, Y, i, j)

    def goes_by_points(self, m: Ints | float, n: Ints | float) -> Flags:
        """Mark the pairs, with ``m`` and ``n`` bins, that are solved without their cost matrix."""
        geometry = self.geometry
        if not isinstance(geometry, PointGeometry) or geometry.norm is None:
            return np.zeros(np.shape(m), bool)
        most = min(DENSE_SIZE_PER_AXIS * geometry.points.shape[1], MOST_DENSE_SIZE)
        cancels = geometry.shares_bins and geometry.is_metric  # which about halves the bins
        return np.greater(dense_size(m, n), min(most * (1 + cancels), MOST_DENSE_SIZE))

    def effort(self, m: float, n: float) -> float:
        return 4000 * (m + n) if self.goes_by_points(m, n) else super().effort(m, n)

    def _solve_by_points(
        self,
        X: Measures,
        Y: Measures,
        x: int,
        y: int,
        cancel: bool,
        swapped: bool,
        out: Results,
        arcs: Arcs,
        k: int,
    ) -> None:
        geometry, (left, a), (right, b) = self.geometry, X.side.row(x), Y.side.row(y)
        assert isinstance(geometry, PointGeometry)

        def costs_between(rows: Ints, cols: Ints) -> PointCosts:
            return geometry.point_costs(X, left[rows], Y, right[cols])

        cancels = cancel and geometry.shares_bins and geometry.is_metric
        rows = Row(a, left if cancels else None), Row(b, right)
        solve_large(*rows, costs_between, self.loss_cost, swapped, out, arcs, k)
        check_powers(out.values[k : k + 1], geometry.p)

    def _solve(
        self,
        X: Measures,
        Y: Measures,
        i: Ints,
        j: Ints,
        *,
        potentials: bool,
        cancel: bool,
        arcs: Arcs | None = None,
    ) -> Results:
        out = new_results(len(i), *((X.sizes[i].max(), Y.sizes[j].max()) if potentials else ()))
        swapped, arcs = self.swaps(X, Y, i, j), arcs or new_arcs(0, 0)
        is_large = self.goes_by_points(X.sizes[i], Y.sizes[j])
        for k in np.flatnonzero(is_large).tolist():
            self._solve_by_points(X, Y, i[k], j[k], cancel, swapped[k], out, arcs, k)
        rest = np.flatnonzero(~is_large)
        for patch in self._patches(X, Y, i[rest], j[rest]) if rest.size else ():
            some = rest[patch.where]
            pairs = Pairs(patch.left, patch.right, swapped[some])
            block = patch.block if cancel else patch.block.moving_all()
            block = self._with_spares(block) if self.is_partial else block
            own = new_arcs(len(some), arcs.mass.shape[1])
            out.put(some, exact_pairs(block, pairs, potentials, own))
            arcs.put(some, own)
        self.even_out_ties(out.values)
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
        return self._solve(X, Y, i, j, potentials=potentials, cancel=not potentials)

    def solve_net(self, X: Measures, Y: Measures, i: Ints, j: Ints) -> Results:
        """Solve with potentials only where mass must move, and ``-inf`` elsewhere: faster."""
        return self._solve(X, Y, i, j, potentials=True, cancel=True)

    def plans(
        self, X: Measures, Y: Measures, i: Ints, j: Ints, start: Results | None = None
    ) -> tuple[Results, Plans]:
        arcs = new_arcs(len(i), (X.sizes[i] + Y.sizes[j]).max() - 1)
        out = self._solve(X, Y, i, j, potentials=True, cancel=False, arcs=arcs)
        return out, Plans.of_arcs(arcs, X.indptr[i], Y.indptr[j])
