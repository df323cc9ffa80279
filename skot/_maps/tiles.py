"""The costs between two sets of points, made a tile of rows at a time."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skot._arrays import Floats
from skot._geometry import GroundCost
from skot._solvers.batched import Device
from skot._solvers.exponential import exponentiate

_CACHE_ARCS, _DEVICE_ARCS = 2**18, 2**26


class Workspace(NamedTuple):
    """Where to compute, and how many numbers a temporary array may hold."""

    device: Device
    most_floats: int


def row_tiles(n_rows: int, n_cols: int, workspace: Workspace) -> Iterator[slice]:
    """Cut a matrix's rows into tiles that stay in cache."""
    most = min(_CACHE_ARCS if workspace.device.is_numpy else _DEVICE_ARCS, workspace.most_floats)
    step = max(1, most // n_cols, min(64, workspace.most_floats // n_cols))
    return (slice(start, start + step) for start in range(0, n_rows, step))


class TiledKernel:
    """``exp(-cost(x, y) / reg)``, or with ``reverse``, ``exp(-cost(y, x) / reg)``; never whole."""

    def __init__(
        self,
        x: Floats,
        y: Floats,
        ground: GroundCost,
        reg: float,
        workspace: Workspace,
        reverse: bool = False,
    ) -> None:
        self.ground, self.reg, self.workspace, self.reverse = ground, reg, workspace, reverse
        self.x, self.y, self.device = ground.embed(x), ground.embed(y), workspace.device
        self._by_product = ground.name == "sqeuclidean"
        if self._by_product:
            # One matrix product gives the exponents, up to a constant in each row.
            centre = self.y.mean(axis=0)
            x, y = (self.x - centre) / math.sqrt(reg), (self.y - centre) / math.sqrt(reg)
            self._x = self.device.put(np.column_stack([2 * x, np.ones(len(x))]))
            self._y = self.device.put(np.vstack([y.T, np.zeros(len(y))]))
            self._x_squares, self._y_squares = (
                self.device.put(np.square(z).sum(axis=1)) for z in (x, y)
            )

    def _weights(self, log_v: Any) -> Iterator[tuple[slice, Any, Any]]:
        """Yield tiles of ``K * v`` with each row's largest entry 1, and the logs divided out."""
        xp = self.device.xp
        if self._by_product:
            self._y[-1] = log_v - self._y_squares
        for rows in row_tiles(len(self.x), len(self.y), self.workspace):
            if self._by_product:
                tile, constant = self._x[rows] @ self._y, self._x_squares[rows]
            else:
                x, y = self.x[rows], self.y
                cost = (
                    self.ground.between(y, x).T.copy()
                    if self.reverse
                    else self.ground.between(x, y)
                )
                tile, constant = log_v - self.device.put(cost) / self.reg, 0.0
            peak = xp.amax(tile, axis=1)
            tile -= peak[:, None]
            if self.device.is_numpy:
                exponentiate(tile.reshape(-1))
            else:
                tile = xp.exp(tile)
            yield rows, tile, peak - constant

    def log_apply(self, log_v: Any) -> Any:
        """Return ``log(K @ v)``."""
        xp = self.device.xp
        return xp.concat(
            [xp.log(xp.sum(tile, axis=1)) + peak for _, tile, peak in self._weights(log_v)]
        )

    def average(self, log_v: Floats, values: Floats) -> Floats:
        """Return each row's mean of ``values``, weighted by ``K * v``."""
        out, centre = np.empty((len(self.x), values.shape[1])), values.mean(axis=0)
        offsets = self.device.put(np.column_stack([values - centre, np.ones(len(values))]))
        for rows, tile, _ in self._weights(self.device.put(log_v)):
            sums = self.device.get(tile @ offsets)
            out[rows] = centre + sums[:, :-1] / sums[:, -1:]
        return out
