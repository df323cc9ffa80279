"""The route by which Sinkhorn metrics solve pairs as matrix products, not one by one."""

import numpy as np

from skot._arrays import Flags, Floats, Ints
from skot._geometry import Geometry, PointGeometry
from skot._measures import Measures
from skot._solvers.batched import Device
from skot._solvers.factored import FactoredSinkhorn
from skot._solvers.problem import Results, new_results
from skot._solvers.sinkhorn import Settings

_ARCS_PER_BIN = 100  # with fewer, sweeps over the non-empty bins alone are faster
_BATCH_BINS, _DEVICE_BATCH_BINS = 2**14, 2**24  # the first keeps a batch in the processor's cache
_LEAST_REG = 0.1  # of one step's cost; below it, only Newton's method converges in time
_MOST_DEVICE_BINS = 8192


class DenseRows:
    """Runs `FactoredSinkhorn` on packed rows."""

    def __init__(
        self, costs: list[Floats], geometry: Geometry, settings: Settings, device: Device
    ) -> None:
        self.solver, self.device = FactoredSinkhorn(costs, settings, device), device
        self.n_bins, self.settings = geometry.n_bins, settings
        self.tries_logs = len(costs) > 1 and geometry.matrix is None

    @classmethod
    def where_useful(
        cls, geometry: Geometry, settings: Settings, device: Device
    ) -> "DenseRows | None":
        """Return the route on a GPU, or if the cost is a sum over a grid's axes."""
        costs, fixed = geometry.axis_costs, settings.max_iter is not None
        if costs is not None:
            converges = settings.reg >= _LEAST_REG * costs[0][0, 1]
            return cls(costs, geometry, settings, device) if fixed or converges else None
        if device.is_numpy:
            return None
        matrix = geometry.matrix
        if matrix is None:
            if not geometry.shares_bins or geometry.n_bins > _MOST_DEVICE_BINS:
                raise ValueError(
                    f"device={device.name!r} needs rows that share at most {_MOST_DEVICE_BINS} "
                    "bins, or a grid with a separable cost. Use device='cpu'."
                )
            assert isinstance(geometry, PointGeometry)
            matrix = geometry.costs(geometry.points, geometry.points)
        return (
            cls([matrix], geometry, settings, device)
            if fixed or settings.sweeps_can_converge
            else None
        )

    def suits(self, m: Ints | float, n: Ints | float) -> Flags:
        """Mark the pairs with enough non-empty bins."""
        return np.greater(m * n, _ARCS_PER_BIN * self.n_bins * self.device.is_numpy)

    def solve(
        self, X: Measures, Y: Measures, i: Ints, j: Ints, swapped: Flags, widths: tuple[int, ...]
    ) -> Results:
        """Solve pairs in batches. Give the left potentials if ``widths`` are given."""
        out, device = new_results(len(i), *widths), self.device
        step = max(1, (_BATCH_BINS if device.is_numpy else _DEVICE_BATCH_BINS) // self.n_bins)
        for start in range(0, len(i), step):
            batch = slice(start, start + step)
            # Each distinct row goes to the device once.
            (x_rows, x), (y_rows, y) = (
                np.unique(rows[batch], return_inverse=True) for rows in (i, j)
            )
            table = np.vstack(
                [rows.to_sparse(self.n_bins).toarray() for rows in (X.take(x_rows), Y.take(y_rows))]
            )
            first, second = np.where(swapped[batch], [y + len(x_rows), x], [x, y + len(x_rows)])
            held = device.put(table)
            found = self.solver.solve(held[device.put(first)], held[device.put(second)])
            if self.tries_logs and (again := self.settings.unsolved(found)).size:
                found.put(
                    again, self.solver.solve_in_logs(table[first[again]], table[second[again]])
                )
            out.values[batch], out.n_iter[batch], out.status[batch] = found[:3]
            if widths and device.is_numpy:
                f = np.where(swapped[batch, None], found.right_potential, found.left_potential)
                out.left_potential[batch][np.arange(widths[0]) < X.sizes[i[batch], None]] = f[
                    table[x] > 0
                ]
        return out
