"""Maps that send each row to the mean of where a plan takes its mass."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skot._adaptation.domains import Alignment, Domain
from skot._adaptation.entropic import barycentres, entropic_potentials
from skot._core.arrays import Floats
from skot._geometry import GroundCost
from skot._geometry.euclidean import nearest_points
from skot._geometry.kernels import Workspace
from skot._solvers.entropic.settings import Settings


@dataclass
class SmoothMap:
    """The map of an entropic plan, which its potentials extend to any row.

    ``source`` is aligned. With ``own_g``, the source's potential against itself, the map
    is debiased: ``x + T_target(x) - T_source(x)``.
    """

    alignment: Alignment
    source: Domain
    target: Domain
    cost: Any
    settings: Settings
    f: Floats
    g: Floats
    own_g: Floats | None

    @cached_property
    def _ground(self) -> GroundCost:
        return GroundCost(self.cost, self.target.points)

    def forward(self, X: Floats, workspace: Workspace) -> Floats:
        """Move source rows."""
        X = self.alignment.forward(X)
        how = (self._ground, self.settings.reg, workspace)
        self._ground.check(X)
        moved = barycentres(X, self.target, self.g, *how)
        if self.own_g is not None:
            moved += X - barycentres(X, self.source, self.own_g, *how)
        return moved

    def backward(self, X: Floats, workspace: Workspace) -> Floats:
        """Move target rows back. Debiasing solves the target against itself, on first use."""
        target, how = self.target, (self._ground, self.settings.reg, workspace)
        self._ground.check(X)
        moved = barycentres(X, self.source, self.f, *how, reverse=True)
        if self.own_g is not None:
            if not hasattr(self, "_own_f"):
                self._own_f = entropic_potentials(
                    target, target, self._ground, self.settings, workspace
                ).f
            moved += X - barycentres(X, target, self._own_f, *how, reverse=True)
        return self.alignment.backward(moved)


def merge_duplicates(domain: Domain, images: Floats) -> tuple[Floats, Floats]:
    """Return the distinct rows, and the mean image of each one's copies."""
    rows = np.ascontiguousarray(domain.points + 0.0)
    as_bytes = rows.view(np.dtype((np.void, rows[0].nbytes))).ravel()
    _, first, slots = np.unique(as_bytes, return_index=True, return_inverse=True)
    offsets = np.zeros((len(first), rows.shape[1]))
    shares = domain.weights / np.bincount(slots, domain.weights)[slots]
    np.add.at(offsets, slots, shares[:, None] * (images - images[first][slots]))
    order = first.argsort()
    return rows[first[order]], (images[first] + offsets)[order]


def _follow_nearest(X: Floats, table: tuple[Floats, Floats]) -> Floats:
    anchors, images = table
    own_row = {anchor.tobytes(): k for k, anchor in enumerate(anchors)}
    nearest = np.array([own_row.get(x.tobytes(), -1) for x in X + 0.0])
    new, ground = np.flatnonzero(nearest < 0), GroundCost("sqeuclidean", anchors)
    nearest[new] = nearest_points(ground.embed(X[new]), ground.embed(anchors)).indices
    return images[nearest] + (X - anchors[nearest])


@dataclass
class TableMap:
    """Knows where each fitted row goes. A new row moves as the nearest of them does."""

    alignment: Alignment
    there: tuple[Floats, Floats]
    back: tuple[Floats, Floats]

    def forward(self, X: Floats, workspace: Workspace) -> Floats:
        """Move source rows."""
        return _follow_nearest(self.alignment.forward(X), self.there)

    def backward(self, X: Floats, workspace: Workspace) -> Floats:
        """Move target rows back."""
        return self.alignment.backward(_follow_nearest(X, self.back))
