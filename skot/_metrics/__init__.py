"""Metrics: one small object each, which gives values, potentials and plans for pairs."""

from collections.abc import Callable
from typing import cast

from skot._geometry import Geometry, GraphGeometry, PointGeometry
from skot._metrics.base import Metric, Options, PlanMetric, Prepared, Tally
from skot._metrics.divergence import SinkhornDivergence
from skot._metrics.emd import EMD
from skot._metrics.gaussian import Gaussian
from skot._metrics.gromov import Gromov
from skot._metrics.line import LineEMD
from skot._metrics.one_axis import OneAxis
from skot._metrics.sinkhorn import Sinkhorn
from skot._metrics.sliced import Sliced
from skot._metrics.tree import TreeEMD


def make_emd(geometry: Geometry, options: Options) -> Metric:
    """Return the fastest exact method for the geometry."""
    if isinstance(geometry, PointGeometry):
        is_partial = options.max_cost is not None
        if geometry.is_convex_line and not is_partial:
            return LineEMD(geometry, options)
        if geometry.is_convex_line if is_partial else geometry.circumference:
            return OneAxis(geometry, options)
    is_tree = isinstance(geometry, GraphGeometry) and geometry.is_forest
    if is_tree and geometry.p == 1 and options.max_cost is None:
        return TreeEMD(cast(GraphGeometry, geometry), options)
    return EMD(geometry, options)


def require_plans(metric: Metric) -> PlanMetric:
    """Refuse a metric that does not come from one plan."""
    if not isinstance(metric, PlanMetric):
        raise ValueError(f"metric={metric.name!r} has no plan. Use metric='emd' or 'sinkhorn'.")
    return metric


def require_gradient(metric: Metric) -> PlanMetric:
    """Return a metric's `gradient`, or refuse it."""
    if metric.gradient is None:
        raise ValueError(
            f"metric={metric.name!r} has no plan that gives its gradient. Use metric='emd' or "
            "'sinkhorn'."
        )
    return metric.gradient


METRICS: dict[str, Callable[[Geometry, Options], Metric]] = {
    "emd": make_emd,
    "sinkhorn": Sinkhorn,
    "sinkhorn_divergence": SinkhornDivergence,
    "sliced": Sliced,
    "gaussian": Gaussian,
    "gromov": Gromov,
}

__all__ = [
    "METRICS",
    "Metric",
    "Options",
    "PlanMetric",
    "Prepared",
    "Tally",
    "require_gradient",
    "require_plans",
]
