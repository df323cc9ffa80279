"""Geometries: where the bins are, and what it costs to move mass between them."""

from skot._geometry.base import Geometry, Patch
from skot._geometry.clouds import CloudGeometry
from skot._geometry.graph import GraphGeometry
from skot._geometry.ground import GroundCost
from skot._geometry.matrix import MatrixGeometry
from skot._geometry.points import PointGeometry, require_euclidean

__all__ = [
    "CloudGeometry",
    "Geometry",
    "GraphGeometry",
    "GroundCost",
    "MatrixGeometry",
    "Patch",
    "PointGeometry",
    "require_euclidean",
]
