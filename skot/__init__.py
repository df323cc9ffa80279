"""Optimal transport for scikit-learn."""

from skot.cloud import Cloud
from skot.graph import OTKNeighborsTransformer
from skot.neighbors import OTKNeighborsClassifier, OTKNeighborsRegressor
from skot.pairwise import pairwise_distances
from skot.transformer import SinkhornDistanceTransformer
from skot.transport import TransportResult, solve

__version__ = "0.1.0"

__all__ = [
    "Cloud",
    "OTKNeighborsClassifier",
    "OTKNeighborsRegressor",
    "OTKNeighborsTransformer",
    "SinkhornDistanceTransformer",
    "TransportResult",
    "pairwise_distances",
    "solve",
]
