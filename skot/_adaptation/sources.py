"""One or more sources, each with its own map onto the target."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skot._adaptation.domains import Domain
from skot._adaptation.maps import Fitted
from skot._adaptation.nearness import KnownRows, ScaledRows
from skot._adaptation.origins import OriginFinder
from skot._adaptation.populations import pooled_units
from skot._core.arrays import Floats, Ints
from skot._geometry.kernels import Workspace

_EXAMPLE_ROWS = 4000  # enough to tell which source a new row is from


@dataclass
class Sources:
    """Row ``k`` of ``source`` belongs to ``names[owner[k]]``, and moves by ``maps[owner[k]]``."""

    maps: list[Fitted]
    names: list[Any]
    owner: Ints
    source: Floats
    target: Floats
    weights: Floats | None = None  # of the source's rows

    @cached_property
    def origins(self) -> OriginFinder:
        """Tells which domain a row comes from."""
        has_mass = slice(None) if self.weights is None else self.weights > 0
        return OriginFinder(self.source[has_mass], self.target)

    @cached_property
    def _source_rows(self) -> KnownRows:
        return KnownRows(self.source)

    @cached_property
    def _examples(self) -> tuple[ScaledRows, Ints]:
        pooled = Domain(self.source, np.ones(len(self.source)), self.owner)
        each = max(1, _EXAMPLE_ROWS // len(self.maps))
        parts = [pooled.take(self.owner == k).sample(each) for k in range(len(self.maps))]
        rows, _, owners = map(np.concatenate, zip(*parts, strict=True))
        return ScaledRows(
            rows, parts[0].spreads + np.ptp([part.spreads for part in parts], axis=0)
        ), owners

    def forward(self, X: Floats, owner: Ints | None, workspace: Workspace) -> Floats:
        """Move rows. Without an ``owner``, each has that of its nearest fitted row."""
        if len(self.maps) == 1:
            return self.maps[0].forward(X, workspace)
        if owner is None:
            found = self._source_rows.find(X)
            owner = self.owner[found]
            if (new := found < 0).any():
                scaled, owners = self._examples
                owner[new] = owners[scaled.nearest(X[new])]
        out = np.empty_like(X)
        for k in np.unique(owner):
            out[owner == k] = self.maps[k].forward(X[owner == k], workspace)
        return out

    def shift_left(self, workspace: Workspace) -> float:
        """Return the share of the gap between the domains' means that the maps leave."""
        weights = np.ones(len(self.source)) if self.weights is None else self.weights
        source = Domain(self.source, weights, self.owner).take(weights > 0)
        target = Domain.uniform(self.target)
        some, units = source.sample(_EXAMPLE_ROWS), pooled_units(source, target)
        move = some.weights @ (self.forward(some.points, some.labels, workspace) - some.points)
        gap = (target.centre - source.centre) / units
        return min(1.0, float(np.linalg.norm(gap - move / units) / (np.linalg.norm(gap) or np.inf)))
