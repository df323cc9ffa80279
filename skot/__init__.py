"""Optimal transport for scikit-learn."""

from importlib import import_module
from types import ModuleType

from skot.adaptation import OTDomainAdapter
from skot.averaging import barycenter
from skot.centroid import OTNearestCentroid
from skot.cloud import Cloud, Clouds
from skot.cluster import OTKMeans, OTKMedoids
from skot.costs import Periodic
from skot.descriptions import ImageClouds, SeriesClouds
from skot.discriminant import WassersteinDiscriminantAnalysis
from skot.embedding import LinearOTEmbedding
from skot.geodesic import Geodesic
from skot.graph import OTKNeighborsTransformer
from skot.graphs import GraphClouds
from skot.linear_model import WassersteinLossClassifier
from skot.metric_learning import GroundMetricLearner
from skot.neighbors import OTKNeighborsClassifier, OTKNeighborsRegressor
from skot.pairwise import pairwise_distances
from skot.plan import transport_plan
from skot.preprocessing import CloudTransformer, clouds_from_frame
from skot.regularizers import Tsallis
from skot.selection import adaptation_scorer, make_adaptation_pipeline
from skot.sliced import SlicedOTEmbedding
from skot.transformer import SinkhornDistanceTransformer
from skot.transport import History, TransportResult, solve
from skot.two_sample import TwoSampleResult, two_sample_test

__version__ = "0.3.0.dev0"

__all__ = [
    "Cloud",
    "CloudTransformer",
    "Clouds",
    "Geodesic",
    "GraphClouds",
    "GroundMetricLearner",
    "History",
    "ImageClouds",
    "LinearOTEmbedding",
    "OTDomainAdapter",
    "OTKMeans",
    "OTKMedoids",
    "OTKNeighborsClassifier",
    "OTKNeighborsRegressor",
    "OTKNeighborsTransformer",
    "OTNearestCentroid",
    "Periodic",
    "SeriesClouds",
    "SinkhornDistanceTransformer",
    "SlicedOTEmbedding",
    "TransportResult",
    "Tsallis",
    "TwoSampleResult",
    "WassersteinDiscriminantAnalysis",
    "WassersteinLossClassifier",
    "adaptation_scorer",
    "barycenter",
    "clouds_from_frame",
    "make_adaptation_pipeline",
    "pairwise_distances",
    "solve",
    "transport_plan",
    "two_sample_test",
]


def __getattr__(name: str) -> ModuleType:
    # These need PyTorch and matplotlib, so they are imported when first used.
    if name in ("nn", "plot"):
        return import_module(f"skot.{name}")
    raise AttributeError(f"module 'skot' has no attribute {name!r}")
