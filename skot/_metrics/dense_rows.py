"""The route by which Sinkhorn metrics solve pairs as matrix products, not one by one."""

import numpy as np

from skot._core.arrays import Flags, Floats, Ints
from skot._core.devices import Device
from skot._core.measures import Measures
from skot._geometry import Geometry
from skot._geometry.kernels import MatrixKernel
from skot._solvers.entropic.operators import solve_by_products, solve_in_logs
from skot._solvers.entropic.settings import Method, Settings
from skot._solvers.problem import Results, new_results

_ARCS_PER_BIN = 100  # with fewer, sweeps over the non-empty bins alone are faster
_MOST_DEVICE_BINS = 8192


class DenseRows:
    """Unpacks rows onto all bins, and solves them through the geometry's kernel."""

    def __init__(
        self, costs: list[Floats], geometry: Geometry, settings: Settings, device: Device
    ) -> None:
        self.kernel, self.device = MatrixKernel(costs, settings.reg, device), device
        self.n_bins, self.settings = geometry.n_bins, settings
        # Where the whole cost matrix is at hand, Newton's method beats logarithms.
        tries_logs = len(costs) > 1 and geometry.matrix is None
        self.log_kernel = MatrixKernel(costs, settings.reg) if tries_logs else None

    @classmethod
    def where_useful(
        cls, geometry: Geometry, settings: Settings, device: Device
    ) -> DenseRows | None:
        """Return the route on a GPU, or if the cost is a sum over a grid's axes."""
        if (costs := geometry.axis_costs) is not None:
            useful = settings.products_can_converge(step_cost=costs[0][0, 1])
            return cls(costs, geometry, settings, device) if useful else None
        if not device.prefers_products:
            return None
        matrix = geometry.matrix
        if matrix is None:
            if not geometry.shares_bins or geometry.n_bins > _MOST_DEVICE_BINS:
                raise ValueError(
                    f"device={device.name!r} needs rows that share at most {_MOST_DEVICE_BINS} "
                    "bins, or a grid with a separable cost. Use device='cpu'."
                )
            matrix = geometry.costs_between(*[np.arange(geometry.n_bins)] * 2)
        return (
            cls([matrix], geometry, settings, device)
            if settings.products_can_converge(None)
            else None
        )

    def suits(self, m: Ints | float, n: Ints | float) -> Flags:
        """Mark the pairs with enough non-empty bins."""
        return np.greater(m * n, _ARCS_PER_BIN * self.n_bins) | self.device.prefers_products

    def solve(
        self,
        X: Measures,
        Y: Measures,
        i: Ints,
        j: Ints,
        swapped: Flags,
        widths: tuple[int, ...],
        start: Results | None,
    ) -> Results:
        """Solve pairs in batches, with potentials if their ``widths`` are given."""
        out = new_results(len(i), *widths)
        step = max(1, self.device.batch_bins // self.n_bins)
        for first in range(0, len(i), step):
            batch = slice(first, first + step)
            # Each distinct row goes to the device once.
            (x_rows, x), (y_rows, y) = (
                np.unique(rows[batch], return_inverse=True) for rows in (i, j)
            )
            table = np.vstack(
                [rows.to_sparse(self.n_bins).toarray() for rows in (X.take(x_rows), Y.take(y_rows))]
            )
            sides, flip, guess = np.array([x, y + len(x_rows)]), swapped[batch], None
            if start:
                guesses = np.zeros((2, len(x), self.n_bins))
                for dense, packed, rows in zip(guesses, start[3:5], sides, strict=True):
                    filled, used = _layouts(table[rows], packed.shape[1])
                    dense[filled] = packed[batch][used]
                guess = np.where(flip[:, None], guesses[0], guesses[1])
            a, b = np.where(flip, sides[::-1], sides)
            found = self._solve_batch(table, a, b, bool(widths), guess)
            out.values[batch], out.n_iter[batch], out.status[batch] = found[:3]
            out.method[batch] = found.method
            if widths:
                potentials = np.where(flip[:, None], found.mirrored()[3:5], found[3:5])
                for dense, packed, rows in zip(potentials, out[3:5], sides, strict=True):
                    filled, used = _layouts(table[rows], packed.shape[1])
                    packed[batch][used] = dense[filled]
        return out

    def _solve_batch(
        self, table: Floats, a: Ints, b: Ints, potentials: bool, g: Floats | None
    ) -> Results:
        """Solve the pairs ``table[a[k]]``, ``table[b[k]]``, from the potentials ``g`` if any."""
        put = self.device.put
        settings = self.settings
        held = self.device.put(table)
        logs = self.log_kernel
        offered = {
            Method.PRODUCTS: lambda k: solve_by_products(
                self.kernel,
                held[put(a[k])],
                held[put(b[k])],
                settings,
                potentials,
                None if g is None else put(g[k]),
            )
        }
        if logs:
            offered[Method.LOG_PRODUCTS] = lambda k: solve_in_logs(
                logs, table[a[k]], table[b[k]], settings, potentials, None if g is None else g[k]
            )
        return settings.solve_in_turn(offered, len(a))


def _layouts(rows: Floats, width: int) -> tuple[Flags, Flags]:
    """Mark the rows' non-empty bins, in place and packed to the left."""
    filled = rows > 0
    return filled, np.arange(width) < filled.sum(axis=1, keepdims=True)
