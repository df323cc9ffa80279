"""What the solver asks about a pair's costs."""

from typing import Protocol, Self

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._solvers.multiscale.refinement import ArcList


class PairCosts(Protocol):
    """The costs between rows and columns, times ``scale``."""

    @property
    def scale(self) -> float:
        """A power of two."""

    @property
    def T(self) -> Self:
        """The costs with rows and columns exchanged."""

    def ordered(self) -> tuple[Self, Indices, Indices]:
        """Sort both sides so that bins ``2k`` and ``2k + 1`` are alike. Return the two orders."""

    def with_rows_paired(self, masses: Ints) -> Self:
        """Merge rows ``2k`` and ``2k + 1``, and drop those past the ``masses``."""

    def between(self, rows: Indices, cols: Indices) -> Floats:
        """Return the costs of some arcs."""

    def shortlists(
        self, own: Floats, theirs: Floats, hints: Indices, cap: float, tol: float
    ) -> Ints:
        """Return a few columns for each row, by ``min(cost, cap) - own - theirs``.

        They include the best of all, or one within ``tol`` of it. ``hints`` are good
        columns, or past the last one where none is known.
        """


def shortlisted(partners: Ints) -> ArcList:
    """Return `PairCosts.shortlists` as arcs."""
    rows = np.arange(len(partners), dtype=np.uint32).repeat(partners.shape[1])
    return ArcList(rows, partners.astype(np.uint32, order="C").ravel())
