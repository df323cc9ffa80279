"""Barycentres of samples, and rounds of clustering."""

from typing import Any

from skot._means.base import Averager
from skot._means.closed_form import GaussianMean, LineMean
from skot._means.clouds import CloudMean
from skot._means.entropic import EntropicMean, UnbalancedMean
from skot._means.exact import ExactMean, PartialMean
from skot._space.space import Space

# For each kind of mean that a metric can offer: the method on fixed bins, and that for clouds.
_METHODS: dict[str, tuple[Any, Any]] = {
    "exact": (ExactMean, CloudMean),
    "line": (LineMean, CloudMean),
    "partial": (PartialMean, CloudMean),
    "entropic": (EntropicMean, CloudMean),
    "unbalanced": (UnbalancedMean, CloudMean),
    "gaussian": (GaussianMean, GaussianMean),
}


def make_averager(space: Space, *arguments: Any, **options: Any) -> Averager:
    """Return the `Averager` that the space's metric asks for."""
    if space.metric.mean is None:
        raise ValueError(
            f"metric={space.metric.name!r} has no barycentre here. Use 'emd', or OTKMedoids."
        )
    return _METHODS[space.metric.mean][not space.geometry.shares_bins](space, *arguments, **options)
