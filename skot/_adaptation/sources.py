"""One or more sources, each with its own map onto the target."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skot._adaptation.batches import Judge
from skot._adaptation.maps import Fitted
from skot._core.arrays import Floats, Ints
from skot._geometry.kernels import Workspace


@dataclass
class Sources:
    """Row ``k`` of ``source`` belongs to ``names[owner[k]]``, and moves by ``maps[owner[k]]``."""

    maps: list[Fitted]
    names: list[Any]
    owner: Ints
    source: Floats
    target: Floats

    @cached_property
    def judge(self) -> Judge:
        """Tells which domain a batch comes from."""
        return Judge(self.source, self.target)

    def forward(self, X: Floats, owner: Ints | None, workspace: Workspace) -> Floats:
        """Move rows. Without an ``owner``, each has that of its nearest fitted row."""
        if len(self.maps) == 1:
            return self.maps[0].forward(X, workspace)
        if owner is None:
            owner = self.owner[self.judge.nearest_source_rows(X)]
        out = np.empty_like(X)
        for k in np.unique(owner):
            out[owner == k] = self.maps[k].forward(X[owner == k], workspace)
        return out

    def to_plain(self) -> dict[str, Any]:
        """Return the stored form."""
        arrays = {"owner": self.owner, "source": self.source, "target": self.target}
        return {"maps": [fitted.to_plain() for fitted in self.maps], "names": self.names, **arrays}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Sources":
        """Invert `to_plain`."""
        maps = list(map(Fitted.from_plain, plain["maps"]))
        return cls(maps, plain["names"], plain["owner"], plain["source"], plain["target"])
