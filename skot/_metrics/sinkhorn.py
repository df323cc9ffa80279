"""The transport cost of the entropic plan."""

from functools import cached_property

import numpy as np

from skot._core.arrays import Flags, Floats, Indices, Ints
from skot._core.exponential import gibbs_kernel
from skot._core.measures import Measures
from skot._core.resources import require_memory
from skot._geometry import Geometry, Patch, PointGeometry
from skot._geometry.single_precision import SingleKernel
from skot._metrics.base import Options, PlanMetric
from skot._metrics.dense_rows import DenseRows
from skot._metrics.emd import EMD
from skot._metrics.plans import Plans
from skot._metrics.unbalanced import solve_unbalanced_pairs
from skot._solvers.convex.pairs import ascent_pairs
from skot._solvers.entropic.operators import solve_in_logs, solve_roughly
from skot._solvers.entropic.pairs import first_potential, sinkhorn_pairs
from skot._solvers.entropic.settings import HUGE_REG, LEAST_TOL, Settings
from skot._solvers.problem import OUT_OF_RANGE, Pairs, Results, new_results
from skot._solvers.unbalanced.pairs import Unbalanced

DEFAULT_REG = 0.05  # of the mean cost
# The entropy pulls a plan's mass toward the product of the totals, and only the penalty holds
# it back. So the default reg is at most these shares of the penalty.
_OF_PENALTY, _OF_PENALTY_WITH_TOTALS = 0.1, 0.01
_MOST_BINS_TO_SCREEN = 4096  # beyond it, an exact solve takes longer than Sinkhorn's
_FLOATS_PER_ARC = 10  # the solver's matrices, and the plan with its indices


class Sinkhorn(PlanMetric):
    """``<P, C>`` for the plan that minimises ``<P, C> + reg * KL(P | a x b)``.

    If it is unbalanced, both include the penalties on the marginals.
    """

    name = "sinkhorn"
    _reports_objective = False

    def __init__(self, geometry: Geometry, options: Options) -> None:
        super().__init__(geometry, options)
        with np.errstate(over="ignore", divide="ignore"):
            unit = np.float64(geometry.unit) ** geometry.p
            if options.reg is None:
                scaled = DEFAULT_REG * geometry.mean_cost or 1.0
                if options.unbalanced:
                    share = _OF_PENALTY_WITH_TOTALS if self.keeps_totals else _OF_PENALTY
                    scaled = min(scaled, float(share * options.unbalanced / unit))
            else:
                scaled = float(options.reg / unit)
            self.reg = options.reg or float(scaled * unit)
        scaled = min(max(scaled, 1e-305), 1e305)
        objective = self._reports_objective and (
            options.unbalanced or scaled < HUGE_REG * geometry.typical_costs.max()
        )
        self.settings = Settings(
            scaled, options.tol, options.max_iter, bool(objective), geometry.spread
        )
        self.exact = EMD(geometry, options)
        self.regularizer, self.device = options.regularizer, options.device
        self.has_dense_plans = self.regularizer is None
        self.marginal_error = max(options.tol, LEAST_TOL)
        self._dense_rows = self.unbalanced = None
        if options.unbalanced:
            self.loss_cost = min(max(float(options.unbalanced / unit), 1e-200), 1e200)
            self.unbalanced = Unbalanced(self.settings, self.loss_cost)
        elif self.regularizer is None:
            self._dense_rows = DenseRows.where_useful(geometry, self.settings, self.device)

    @property
    def is_symmetric(self) -> bool:
        return self.settings.max_iter is None and self.geometry.is_symmetric

    @property
    def mean(self) -> str:
        return "unbalanced" if self.unbalanced else "entropic"

    def bounds(self, sizes: Ints) -> str | None:
        if self.unbalanced or self.settings.max_iter:
            return None  # such a plan can cost less than the exact one
        is_quick = self.by_products(sizes.mean(), sizes.mean())
        return None if is_quick or sizes.max() > _MOST_BINS_TO_SCREEN else self.exact.bounds(sizes)

    @cached_property
    def gradient(self) -> PlanMetric:
        return Objective(self.geometry, self.options)

    def effort(self, m: float, n: float) -> float:
        if self.regularizer:
            return 1000 + 1000 * m * n
        if self._dense_rows and self.device.prefers_products:
            return 2 * self.geometry.n_bins
        arcs = 100 * self.geometry.n_bins if self.by_products(m, n) else m * n
        return 300 + arcs * (0.5 + min(self.settings.max_iter or 12, 500) / 10)

    @cached_property
    def whole_kernel(self) -> Floats | None:
        """The flat ``exp(-cost / reg)``, if the geometry keeps its cost matrix."""
        matrix = self.geometry.matrix
        return None if matrix is None else gibbs_kernel(matrix.ravel(), self.settings.reg)

    @cached_property
    def _first_potentials(self) -> Floats:
        """Each bin's `first_potential`. Without a matrix, NaN until the bin is needed."""
        matrix = self.geometry.matrix
        if matrix is None:
            return np.full(self.geometry.n_bins, np.nan)
        return first_potential(matrix, self.settings.reg)

    def _first(self, columns: Indices) -> Floats | None:
        """Return where textbook sweeps stand after their first half, if pairs share that."""
        if self.settings.max_iter is None:
            return None
        geometry, known = self.geometry, self._first_potentials
        if not geometry.shares_bins:
            return None
        if (new := columns[np.isnan(known[columns])]).size:
            costs = geometry.costs_to(new)
            known[new] = np.concatenate([first_potential(c, self.settings.reg) for c in costs])
        return known[columns]

    def by_products(self, m: Ints | float, n: Ints | float) -> Flags:
        """Mark the pairs, with ``m`` and ``n`` bins, that go through the dense route."""
        return self._dense_rows.suits(m, n) if self._dense_rows else np.zeros(np.shape(m), bool)

    def _solve(
        self,
        X: Measures,
        Y: Measures,
        i: Ints,
        j: Ints,
        potentials: bool,
        plans: bool,
        start: Results | None,
    ) -> Results:
        m, n, swapped = X.sizes[i], Y.sizes[j], self.swaps(X, Y, i, j)
        if self.unbalanced:
            pairs = Pairs(i, j, swapped)
            return solve_unbalanced_pairs(
                self.unbalanced, self.geometry, self.whole_kernel, X, Y, pairs, plans
            )
        widths = (int(m.max()), int(n.max())) if potentials else ()
        out = new_results(len(i), *widths, plans=plans)
        out.status[:] = OUT_OF_RANGE
        if self._dense_rows and not plans and (some := np.flatnonzero(self.by_products(m, n))).size:
            guess = start.take(some) if start else None
            out.put(
                some, self._dense_rows.solve(X, Y, i[some], j[some], swapped[some], widths, guess)
            )
        rest = self.settings.unsolved(out)
        if not (plans or self.regularizer):
            for k in rest[m[rest] * n[rest] > self.geometry.most_arcs]:
                one = slice(k, k + 1)
                guess = start.take(one) if start else None
                out.put(one, self._solve_streamed(X, Y, i[k], j[k], swapped[k], guess))
            rest = self.settings.unsolved(out)
        for patch in self.geometry.patches(X, Y, i[rest], j[rest]) if rest.size else ():
            some = rest[patch.where]
            pairs = Pairs(patch.left, patch.right, swapped[some])
            guess = start.take(some) if start else None
            found = self._solve_patch(patch, pairs, guess, potentials, plans)
            if plans and len(i) == 1:  # so that a large plan is not copied
                return found
            out.put(some, found)
        return out

    def _solve_patch(
        self, patch: Patch, pairs: Pairs, start: Results | None, potentials: bool, plans: bool
    ) -> Results:
        block, settings = patch.block, self.settings
        if self.regularizer:
            return ascent_pairs(block, pairs, self.regularizer, settings, start, plans)
        shared = self.whole_kernel
        if shared is None and start is None:
            shared = gibbs_kernel(block.cost, settings.reg)
        first = self._first(patch.columns)
        return sinkhorn_pairs(block, pairs, settings, shared, first, start, potentials, plans)

    def _solve_streamed(
        self, X: Measures, Y: Measures, x: int, y: int, swapped: bool, start: Results | None
    ) -> Results:
        """Solve a pair whose costs are too many to hold."""
        assert isinstance(self.geometry, PointGeometry)
        if swapped:
            found = self._solve_streamed(Y, X, y, x, False, start.mirrored() if start else None)
            return found.mirrored()
        (rows, a), (cols, b) = X.side.row(x), Y.side.row(y)
        kernel = self.geometry.streamed_kernel(X, rows, Y, cols, self.settings.reg)
        g = start.right_potential[0, : len(b)] if start else self._first(cols)
        if not self.settings.max_iter and (single := SingleKernel.where_useful(kernel)):
            g = solve_roughly(
                single, a[None], b[None], self.settings, single.least_tol, g
            ).right_potential
        found = solve_in_logs(kernel, a[None], b[None], self.settings, True, g)
        self.settings.require_convergence(found)
        return found

    def solve(
        self,
        X: Measures,
        Y: Measures,
        i: Ints,
        j: Ints,
        potentials: bool = False,
        start: Results | None = None,
    ) -> Results:
        return self._solve(X, Y, i, j, potentials, False, start)

    def solve_with_plans(
        self, X: Measures, Y: Measures, i: Ints, j: Ints, start: Results | None = None
    ) -> Results:
        """Return `solve` with potentials, and the plans as dense matrices."""
        size = _FLOATS_PER_ARC * len(i) * float(X.sizes[i].max() * Y.sizes[j].max())
        require_memory(size, "A regularised plan", "Use fewer bins, or metric='emd'.")
        return self._solve(X, Y, i, j, True, True, start)

    def plans(
        self, X: Measures, Y: Measures, i: Ints, j: Ints, start: Results | None = None
    ) -> tuple[Results, Plans]:
        out = self.solve_with_plans(X, Y, i, j, start)
        return out, Plans.of_matrices(out.plan, X.indptr[i], Y.indptr[j])


class Objective(Sinkhorn):
    """The regularised objective, whose gradient in the costs is its plan."""

    _reports_objective = True
