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
from skot._core.lanes import aligned

_CACHE_ARCS, _DEVICE_ARCS = 2**18, 2**26
_LEAST_TILE_ROWS = 64  # with fewer, reading the columns' points takes longer than the costs
_SAMPLE_ROWS = 256


class Workspace(NamedTuple):
    """Where to compute, and how many numbers a temporary array may hold."""

    device: Device = Device()
    most_floats: int = 2**24


def row_tiles(n_rows: int, n_cols: int, workspace: Workspace) -> Iterator[slice]:
    """Cut a matrix's rows into tiles that stay in cache."""
    most = min(_CACHE_ARCS if workspace.device.is_numpy else _DEVICE_ARCS, workspace.most_floats)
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

    def at(self, reg: float) -> "MatrixKernel":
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

    If ``is_squared_distance``, a matrix product stands in for ``cost``.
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
        x, y = (z[:: 1 + len(z) // _SAMPLE_ROWS] for z in (self.x, self.y))
        return float(self.cost(x, y).max())

    def at(self, reg: float) -> "StreamedKernel":
        return replace(self, reg=reg)

    @cached_property
    def transposed(self) -> "StreamedKernel":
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

    def _tiles(self, log_v: Any, with_terms: bool) -> Iterator[tuple[slice, Any, Any]]:
        """Yield ``log(K v)`` for each tile of rows, and if wanted, each row's share of it."""
        device, reg, n = self.device, self.reg, len(self.y)
        potential = reg * log_v - (self._factors[3] if self.is_squared_distance else 0.0)
        for rows in row_tiles(len(self.x), n, self.workspace):
            check_stop()
            terms: Any
            if self.is_squared_distance:
                cost, constant = self._factors[0][rows] @ self._factors[1], self._factors[2][rows]
            else:
                cost, constant = device.put(self.cost(self.x[rows], self.y)), 0.0
            if device.is_numpy:
                terms = aligned(len(cost) if with_terms else 1, n)
                least = soft_minimum(cost, potential, reg, terms)
                yield rows, (least + constant) / -reg, terms[:, :n]
            else:
                logs = (potential - cost) / reg
                log_sums = device.xp.logsumexp(logs, 1)
                terms = device.xp.exp(logs - log_sums[:, None]) if with_terms else None
                yield rows, log_sums - constant / reg, terms

    def log_apply(self, log_x: Any, transposed: bool) -> Any:
        tiles = (self.transposed if transposed else self)._tiles(log_x[0], False)
        return self.device.xp.concat([log_sums for _, log_sums, _ in tiles])[None]

    def transport_cost_from_logs(self, log_u: Any, log_v: Any) -> Any:
        xp, value = self.device.xp, log_u[:, 0] * 0
        for rows, log_sums, terms in self._tiles(log_v[0], True):
            cost = self.device.put(self.cost(self.x[rows], self.y))
            means = xp.sum(terms * cost, axis=1) / xp.sum(terms, axis=1)
            value += xp.exp(log_u[0, rows] + log_sums) @ means
        return value

    def average(self, log_v: Floats, values: Floats) -> Floats:
        """Return each row's mean of ``values``, weighted by ``K * v``."""
        out, centre = np.empty((len(self.x), values.shape[1])), values.mean(axis=0)
        offsets = self.device.put(np.column_stack([values - centre, np.ones(len(values))]))
        for rows, _, terms in self._tiles(self.device.put(log_v), True):
            sums = self.device.get(terms @ offsets)
            out[rows] = centre + sums[:, :-1] / sums[:, -1:]
        return out
