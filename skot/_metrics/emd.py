"""The earth mover's distance."""

from skot._core.arrays import Ints
from skot._core.measures import Measures
from skot._metrics.base import PlanMetric
from skot._metrics.plans import Plans
from skot._solvers.exact.pairs import exact_pairs
from skot._solvers.problem import Arcs, Pairs, Results, new_arcs, new_results


class EMD(PlanMetric):
    """The least cost of moving one row onto the other, by the network simplex.

    It ignores ``start``: a basis built from earlier potentials, even the optimal ones, seldom
    takes fewer pivots than the greedy one.
    """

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
        swapped = self.swaps(X, Y, i, j)
        for patch in self.geometry.patches(X, Y, i, j):
            pairs = Pairs(patch.left, patch.right, swapped[patch.where])
            block = patch.block if cancel else patch.block.moving_all()
            own = new_arcs(len(pairs.left), arcs.mass.shape[1] if arcs else 0)
            out.put(patch.where, exact_pairs(block, pairs, potentials, own))
            for whole, part in zip(arcs or (), own, strict=False):
                whole[patch.where] = part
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
