"""The adapter's settings, and a fitted map."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from skot._adaptation.barycentric import SmoothMap, TableMap
from skot._adaptation.closed_form import GaussianMap, QuantileMap
from skot._core.arrays import Floats
from skot._geometry.kernels import Workspace

Map = GaussianMap | QuantileMap | SmoothMap | TableMap


class Recipe(NamedTuple):
    """The adapter's parameters. See `skot.OTDomainAdapter`."""

    method: str
    reg: float | None
    penalty: float
    cost: Any
    scale_cost: bool
    debias: bool
    reweight: bool
    max_iter: int | None
    tol: float


@dataclass
class Fitted:
    """Maps to apply in turn, what they correct, and how the solves behind them went."""

    maps: list[Map]
    steps: tuple[str, ...] = ()
    n_iter: int = 1
    converged: bool = True

    def forward(self, X: Floats, workspace: Workspace) -> Floats:
        """Move source rows."""
        for part in self.maps:
            X = part.forward(X, workspace)
        return X

    def backward(self, X: Floats, workspace: Workspace) -> Floats:
        """Move target rows back."""
        for part in reversed(self.maps):
            X = part.backward(X, workspace)
        return X
