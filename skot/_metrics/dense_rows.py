"""The route by which Sinkhorn metrics solve well-filled images without their cost matrix."""

import numpy as np

from skot._arrays import Flags, Floats, Ints
from skot._geometry import Geometry
from skot._measures import Measures
from skot._solvers.batched import Device
from skot._solvers.factored import FactoredSinkhorn
from skot._solvers.problem import Results, new_results
from skot._solvers.sinkhorn import Settings

_ARCS_PER_BIN = 100  # with fewer, sweeps over the non-empty bins alone are faster
_BATCH_BINS = 2**14  # a batch's arrays stay in the processor's cache
_LEAST_REG = 0.1  # of one step's cost; below it, only Newton's method converges in time


class DenseRows:
    """Runs `FactoredSinkhorn` on packed rows."""

    def __init__(self, axis_costs: list[Floats], geometry: Geometry, settings: Settings) -> None:
        self.solver = FactoredSinkhorn(axis_costs, settings, Device())
        self.n_bins, self.settings = geometry.n_bins, settings
        self.has_matrix = geometry.matrix is not None

    @classmethod
    def if_separable(cls, geometry: Geometry, settings: Settings) -> "DenseRows | None":
        """Return the route, if the cost is a sum over a grid's axes and sweeps can converge."""
        costs = geometry.axis_costs
        if costs is None or (
            settings.max_iter is None and settings.reg < _LEAST_REG * costs[0][0, 1]
        ):
            return None
        return cls(costs, geometry, settings)

    def suits(self, m: Ints | float, n: Ints | float) -> Flags:
        """Mark the pairs with enough non-empty bins."""
        return np.greater(m * n, _ARCS_PER_BIN * self.n_bins)

    def solve(
        self, X: Measures, Y: Measures, i: Ints, j: Ints, swapped: Flags, widths: tuple[int, ...]
    ) -> Results:
        """Solve pairs in batches. Give the left potentials if ``widths`` are given."""
        out, step = new_results(len(i), *widths), max(1, _BATCH_BINS // self.n_bins)
        for start in range(0, len(i), step):
            batch = slice(start, start + step)
            x, y = (
                X.take(i[batch]).to_sparse(self.n_bins).toarray(),
                Y.take(j[batch]).to_sparse(self.n_bins).toarray(),
            )
            flip = swapped[batch, None]
            a, b = np.where(flip, y, x), np.where(flip, x, y)
            found = self.solver.solve(a, b)
            again = self.settings.unsolved(found)
            if again.size and not self.has_matrix:
                found.put(again, self.solver.solve_in_logs(a[again], b[again]))
            out.put(
                batch,
                new_results(len(a))._replace(
                    values=found.values, n_iter=found.n_iter, status=found.status
                ),
            )
            if widths:
                entries = np.arange(widths[0]) < X.sizes[i[batch], None]
                out.left_potential[batch][entries] = np.where(
                    flip, found.right_potential, found.left_potential
                )[x > 0]
        return out
