"""The earth mover's distance."""

import numpy as np

from skot._core.arrays import Flags, Ints
from skot._core.measures import Measures
from skot._geometry import PointGeometry
from skot._geometry.ground import check_powers
from skot._geometry.large.costs import PointCosts
from skot._metrics.base import PlanMetric
from skot._metrics.plans import Plans
from skot._solvers.exact.pairs import MOST_DENSE_SIZE, dense_size, exact_pairs
from skot._solvers.multiscale.pairs import Row, solve_large
from skot._solvers.problem import Arcs, Pairs, Results, new_arcs, new_results

DENSE_SIZE_PER_AXIS = 1400  # with few axes, solving by levels pays sooner than on a matrix


class EMD(PlanMetric):
    """The least cost of moving one row onto the other, by a dense or a multiscale simplex.

    It ignores ``start``: a basis built from earlier potentials, even the optimal ones, seldom
    takes fewer pivots than the greedy one.
    """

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
        solve_large(*rows, costs_between, swapped, out, arcs, k)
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
        for patch in self.geometry.patches(X, Y, i[rest], j[rest]) if rest.size else ():
            some = rest[patch.where]
            pairs = Pairs(patch.left, patch.right, swapped[some])
            block = patch.block if cancel else patch.block.moving_all()
            own = new_arcs(len(some), arcs.mass.shape[1])
            out.put(some, exact_pairs(block, pairs, potentials, own))
            arcs.put(some, own)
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
