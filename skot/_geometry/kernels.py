"""``exp(-cost / reg)`` as an operator: dense, separable, or streamed a tile at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Floats
from skot._core.devices import Device
from skot._core.exponential import gibbs_kernel, soft_minimum
from skot._core.interrupts import check_stop

_LEAST_TILE_ROWS = 64  # with fewer, reading the columns' points takes longer than the costs
_SAMPLE_ROWS = 256


class Workspace(NamedTuple):
    """Where to compute, how many numbers a temporary array may hold, and what runs tiles."""

    device: Device = Device()
    most_floats: int = 2**24
    map: Callable[..., Iterator[Any]] = map


def row_tiles(n_rows: int, n_cols: int, workspace: Workspace) -> Iterator[slice]:
    """Cut a matrix's rows into tiles that stay in cache."""
    most = min(workspace.device.tile_arcs, workspace.most_floats)
    step = max(1, most // n_cols, min(_LEAST_TILE_ROWS, workspace.most_floats // n_cols))
    return (slice(start, start + step) for start in range(0, n_rows, step))


def _multiply(kernels: Sequence[Any], x: Any, transposed: bool) -> Any:
    n_pairs, after = x.shape
    for kernel in kernels:
        after //= len(kernel)
        if len(kernels) == 1:
            x = x @ (kernel if transposed else kernel.T)
        elif after == 1:
            x = x.reshape(n_pairs, -1, len(kernel)) @ (kernel if transposed else kernel.T)
        else:
            x = (kernel.T if transposed else kernel) @ x.reshape(n_pairs, -1, len(kernel), after)
    return x.reshape(n_pairs, -1)


def _multiply_logs(scaled_costs: Sequence[Floats], x: Floats) -> Floats:
    n_pairs = len(x)
    for cost in scaled_costs:
        # Each turn takes the first axis and leaves it last.
        lines = x.reshape(n_pairs, cost.shape[1], -1).transpose(0, 2, 1).reshape(-1, cost.shape[1])
        x = -soft_minimum(cost, lines, 1.0)
    return x.reshape(n_pairs, -1)


def _with_one_replaced(items: Sequence[Any], replacements: Sequence[Any]) -> list[list[Any]]:
    return [[*items[:k], new, *items[k + 1 :]] for k, new in enumerate(replacements)]


@dataclass(eq=False)
class MatrixKernel:
    """For a cost that is a sum of one matrix for each axis of a grid; dense with one axis.

    The axes are applied in turn, so the whole kernel is never formed. Logarithms need NumPy.
    """

    costs: Sequence[Floats]
    reg: float
    device: Device = field(default_factory=Device)

    @property
    def largest_cost(self) -> float:
        return sum(float(cost.max()) for cost in self.costs)

    def at(self, reg: float) -> MatrixKernel:
        return replace(self, reg=reg)

    @cached_property
    def _kernels(self) -> list[Any]:
        return [self.device.put(gibbs_kernel(cost, self.reg)) for cost in self.costs]

    @cached_property
    def _weighted(self) -> list[Any]:
        return [self.device.put(gibbs_kernel(cost, self.reg) * cost) for cost in self.costs]

    @cached_property
    def _scaled_costs(self) -> tuple[list[Floats], list[Floats]]:
        """``cost / reg`` for each axis, and the same transposed."""
        forward = [np.divide(cost, self.reg, order="C") for cost in self.costs]
        return forward, [cost.T.copy() for cost in forward]

    def apply(self, x: Any, transposed: bool) -> Any:
        return _multiply(self._kernels, x, transposed)

    def log_apply(self, log_x: Floats, transposed: bool) -> Floats:
        return _multiply_logs(self._scaled_costs[transposed], log_x)

    def transport_cost(self, u: Any, v: Any) -> Any:
        terms = _with_one_replaced(self._kernels, self._weighted)
        return sum(self.device.xp.sum(u * _multiply(term, v, False), axis=1) for term in terms)

    def transport_cost_from_logs(self, log_u: Floats, log_v: Floats) -> Any:
        scaled = self._scaled_costs[0]
        weighted = [x - np.log(cost) for x, cost in zip(scaled, self.costs, strict=True)]
        terms = _with_one_replaced(scaled, weighted)
        return sum(np.exp(log_u + _multiply_logs(term, log_v)).sum(axis=1) for term in terms)


@dataclass(eq=False)
class StreamedKernel:
    """For one pair of point sets. Costs are made afresh, so memory is linear in the points.

    ``cost`` takes the device's arrays. If ``is_squared_distance``, a matrix product replaces it.
    """

    x: Floats
    y: Floats
    cost: Callable[[Floats, Floats], Floats]
    is_squared_distance: bool
    reg: float
    workspace: Workspace = field(default_factory=Workspace)

    def __post_init__(self) -> None:
        self.device = self.workspace.device

    @property
    def largest_cost(self) -> float:
        x, y = (z[:: 1 + len(z) // _SAMPLE_ROWS] for z in self._points)
        return float(self.cost(x, y).max())

    @cached_property
    def _points(self) -> tuple[Any, Any]:
        return self.device.put(self.x), self.device.put(self.y)

    def _costs(self, rows: slice) -> Any:
        return self.cost(self._points[0][rows], self._points[1])

    def at(self, reg: float) -> StreamedKernel:
        return replace(self, reg=reg)

    @cached_property
    def transposed(self) -> StreamedKernel:
        """The kernel with ``y`` on its rows."""
        cost = self.cost
        return replace(self, x=self.y, y=self.x, cost=lambda y, x: cost(x, y).T)

    @cached_property
    def _factors(self) -> tuple[Any, ...]:
        """Two matrices whose product is the cost less ``|x|^2`` and ``|y|^2``, then those."""
        centre = self.y.mean(axis=0)
        x, y = self.x - centre, self.y - centre
        parts = -2 * x, y.T.copy(), np.square(x).sum(axis=1), np.square(y).sum(axis=1)
        return tuple(map(self.device.put, parts))

    def _over_tiles(self, log_v: Any, use: Callable[[slice, Any, Any], Any] | None) -> list[Any]:
        """Return ``log(K v)`` for each tile of rows, or ``use`` of that and of its terms."""
        device, reg, n = self.device, self.reg, len(self.y)
        potential = reg * log_v - (self._factors[3] if self.is_squared_distance else 0.0)

        def one(rows: slice) -> Any:
            check_stop()
            if self.is_squared_distance:
                cost, constant = self._factors[0][rows] @ self._factors[1], self._factors[2][rows]
            else:
                cost, constant = self._costs(rows), 0.0
            minima, terms = device.soft_minima(cost, potential, reg, use is not None)
            log_sums = (minima + constant) / -reg
            return use(rows, log_sums, terms) if use else log_sums

        return list(self.workspace.map(one, row_tiles(len(self.x), n, self.workspace)))

    def log_apply(self, log_x: Any, transposed: bool) -> Any:
        kernel = self.transposed if transposed else self
        return self.device.xp.concat(kernel._over_tiles(log_x[0], None))[None]

    def transport_cost_from_logs(self, log_u: Any, log_v: Any) -> Any:
        def part(rows: slice, log_sums: Any, terms: Any) -> Any:
            xp, cost = self.device.xp, self._costs(rows)
            means = xp.sum(terms * cost, axis=1) / xp.sum(terms, axis=1)
            return xp.exp(log_u[:, rows] + log_sums) @ means

        return sum(self._over_tiles(log_v[0], part))

    def average(self, log_v: Floats, values: Floats) -> Floats:
        """Return each row's mean of ``values``, weighted by ``K * v``."""
        device, centre = self.device, values.mean(axis=0)
        offsets = device.put(np.column_stack([values - centre, np.ones(len(values))]))
        sums = np.vstack(
            self._over_tiles(device.put(log_v), lambda _, __, terms: device.get(terms @ offsets))
        )
        return centre + sums[:, :-1] / sums[:, -1:]
