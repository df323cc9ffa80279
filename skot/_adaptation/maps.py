"""The adapter's settings, a fitted map, and its stored form."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from skot._adaptation.barycentric import SmoothMap, TableMap
from skot._adaptation.closed_form import GaussianMap, QuantileMap
from skot._core.arrays import Floats
from skot._geometry.kernels import Workspace

Map = GaussianMap | QuantileMap | SmoothMap | TableMap
_MAPS = {"gaussian": GaussianMap, "quantile": QuantileMap, "smooth": SmoothMap, "table": TableMap}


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

    def to_plain(self) -> list[dict[str, Any]]:
        """Return the stored form."""
        names = {kind: name for name, kind in _MAPS.items()}
        return [
            {
                "kind": names[type(part)],
                "map": {f.name: getattr(part, f.name) for f in fields(part)},
            }
            for part in self.maps
        ]

    @classmethod
    def from_plain(cls, plain: list[dict[str, Any]]) -> Fitted:
        """Invert `to_plain`."""
        return cls([_MAPS[part["kind"]](**part["map"]) for part in plain])
