"""The transport cost of the entropic plan."""

from functools import cached_property

import numpy as np

from skot._arrays import Floats, Ints
from skot._geometry import Geometry, Patch, PointGeometry
from skot._geometry.points import MOST_ARCS
from skot._measures import Measures
from skot._metrics.base import Index, Metric, Options, Prepared
from skot._metrics.dense_rows import DenseRows
from skot._metrics.emd import EMD
from skot._solvers.ascent import ascent_pairs
from skot._solvers.problem import OUT_OF_RANGE, Pairs, Results, new_results
from skot._solvers.sinkhorn import (
    LEAST_TOL,
    Settings,
    first_potential,
    gibbs_kernel,
    sinkhorn_pairs,
)

DEFAULT_REG = 0.05  # of the mean cost


class Sinkhorn(Metric):
    """``<P, C>`` for the plan that minimises ``<P, C> + reg * KL(P | a x b)``."""

    _reports_objective = False

    def __init__(self, geometry: Geometry, options: Options) -> None:
        super().__init__(geometry, options)
        with np.errstate(over="ignore", divide="ignore"):
            unit = np.float64(geometry.unit) ** geometry.p
            if options.reg is None:
                scaled = DEFAULT_REG * geometry.mean_cost or 1.0
            else:
                scaled = float(options.reg / unit)
            self.reg = options.reg or float(scaled * unit)
        scaled = min(max(scaled, 1e-305), 1e305)
        # At a huge reg, rounding swamps the objective, which the transport cost then equals.
        objective = self._reports_objective and scaled < 1e8 * geometry.typical_costs.max()
        self.settings = Settings(
            scaled, options.tol, options.max_iter, bool(objective), geometry.spread
        )
        self._exact = EMD(geometry, options)
        self.regularizer, self.device = options.regularizer, options.device
        self._dense_rows = None
        if self.regularizer is None:
            self._dense_rows = DenseRows.where_useful(geometry, self.settings, self.device)

    @property
    def is_symmetric(self) -> bool:
        return self.settings.max_iter is None and self.geometry.is_symmetric

    def effort(self, m: float, n: float) -> float:
        if self.regularizer:
            return 1000 + 1000 * m * n
        if self._dense_rows and not self.device.is_numpy:
            return 2 * self.geometry.n_bins
        arcs = (
            100 * self.geometry.n_bins
            if self._dense_rows and self._dense_rows.suits(m, n)
            else m * n
        )
        return 300 + arcs * (1 + min(self.settings.max_iter or 30, 500) / 4)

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

    def _start(self, patch: Patch) -> Floats | None:
        """Return where textbook sweeps stand after their first half, if that is shared."""
        geometry, known = self.geometry, self._first_potentials
        if isinstance(geometry, PointGeometry):
            if not geometry.shares_bins:
                return None
            new = patch.columns[np.isnan(known[patch.columns])]
            if new.size:
                costs = geometry.costs_to(geometry.points[new])
                known[new] = np.concatenate([first_potential(c, self.settings.reg) for c in costs])
        return known[patch.columns]

    def solve(
        self, X: Measures, Y: Measures, i: Ints, j: Ints, potentials: bool = False
    ) -> Results:
        """Solve pairs of non-empty rows, by the route that suits each."""
        widths = (X.sizes[i].max(), Y.sizes[j].max()) if potentials else ()
        out, swapped = new_results(len(i), *widths), self.swaps(X, Y, i, j)
        out.status[:] = OUT_OF_RANGE
        route = self._dense_rows
        if route and (dense := np.flatnonzero(route.suits(X.sizes[i], Y.sizes[j]))).size:
            out.put(dense, route.solve(X, Y, i[dense], j[dense], swapped[dense], widths))
        rest = self.settings.unsolved(out)
        for patch in self.geometry.patches(X, Y, i[rest], j[rest]) if rest.size else ():
            pairs = Pairs(patch.left, patch.right, swapped[rest[patch.where]])
            out.put(rest[patch.where], self._solve_patch(patch, pairs, potentials))
        return out

    def _solve_patch(self, patch: Patch, pairs: Pairs, potentials: bool) -> Results:
        if self.regularizer:
            return ascent_pairs(patch.block, pairs, self.regularizer, self.settings)
        kernel = self.whole_kernel
        if kernel is None:
            kernel = gibbs_kernel(patch.block.cost, self.settings.reg)
        start = None if self.settings.max_iter is None else self._start(patch)
        return sinkhorn_pairs(patch.block, kernel, pairs, self.settings, start, potentials)

    def costs(
        self, X: Prepared, Y: Prepared, i: Ints, j: Ints, potentials: bool = False
    ) -> Results:
        return self.solve(X.measures, Y.measures, i, j)

    def index(self, train: Prepared) -> Index | None:
        if self.settings.max_iter is not None:
            return None  # a plan that is cut short can cost less than the exact one
        sizes = train.measures.sizes
        if self._dense_rows and (
            self._dense_rows.suits(sizes.mean(), sizes.mean()) or sizes.max() ** 2 > MOST_ARCS
        ):
            return None  # the bounds' exact solves would cost more than they save
        return self._exact.bounds_for(self, train, max(self.settings.tol, LEAST_TOL))
