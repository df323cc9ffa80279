"""The geometry of samples that each bring their own points."""

from collections.abc import Iterator

from skot._core.arrays import Ints
from skot._core.measures import Measures
from skot._geometry.base import Patch
from skot._geometry.points import PointGeometry
from skot._geometry.stacks import pair_patches


class CloudGeometry(PointGeometry):
    """``points`` are examples, which set the scale."""

    shares_bins = False
    matrix = None
    spread = None

    def patches(self, X: Measures, Y: Measures, i: Ints, j: Ints) -> Iterator[Patch]:
        return pair_patches(self, X, Y, i, j)
