"""Metrics: one small object each, which gives values for pairs and lower bounds."""

from collections.abc import Callable

from skot._geometry import Geometry
from skot._metrics.base import Index, Metric, Options, Prepared, Tally
from skot._metrics.divergence import SinkhornDivergence
from skot._metrics.emd import make_emd
from skot._metrics.gaussian import Gaussian
from skot._metrics.sinkhorn import Sinkhorn
from skot._metrics.sliced import Sliced

METRICS: dict[str, Callable[[Geometry, Options], Metric]] = {
    "emd": make_emd,
    "sinkhorn": Sinkhorn,
    "sinkhorn_divergence": SinkhornDivergence,
    "sliced": Sliced,
    "gaussian": Gaussian,
}

__all__ = ["METRICS", "Index", "Metric", "Options", "Prepared", "Tally"]
