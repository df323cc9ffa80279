"""Lower bounds that let an exact search skip most pairs, and the choice among them."""

from skot._bounds.base import Index
from skot._bounds.clouds import CloudIndex
from skot._bounds.divergence import DivergenceIndex
from skot._bounds.documents import DocumentIndex
from skot._bounds.potentials import PotentialIndex
from skot._bounds.projections import LineIndex
from skot._geometry import PointGeometry
from skot._metrics import Metric, Prepared
from skot._metrics.divergence import SinkhornDivergence
from skot._metrics.emd import EMD
from skot._metrics.line import LineEMD
from skot._metrics.one_axis import OneAxis
from skot._metrics.sinkhorn import Sinkhorn
from skot._solvers.entropic.settings import LEAST_TOL

__all__ = ["Index", "make_index"]

_FEW_DIMENSIONS = 3  # up to here, a bin's nearest partner is too near to bound much
_DOCUMENT_FILL = 1 / 20  # rows that fill less of the bins than this count as documents
_MOST_BINS_TO_SCREEN = 4096  # beyond it, an exact solve takes longer than Sinkhorn's


def make_index(metric: Metric, train: Prepared) -> Index | None:
    """Return what bounds distances to ``train`` from below, or None if a scan is better."""
    sizes = train.measures.sizes
    if not sizes.any() or isinstance(metric, OneAxis):
        return None
    if isinstance(metric, LineEMD):
        return None if metric.is_filled(sizes).mean() > 0.5 else LineIndex(metric, train)
    if isinstance(metric, EMD):
        return _exact_index(metric, metric, train, 0.0)
    if not isinstance(metric, Sinkhorn) or metric.settings.max_iter is not None:
        return None  # a plan that is cut short can cost less than the exact one
    if metric.unbalanced:
        return None
    if isinstance(metric, SinkhornDivergence):
        plain = (
            metric.settings.objective and not metric.regularizer and metric.device.is_reproducible
        )
        has_matrix = metric.geometry.matrix is not None
        return DivergenceIndex(metric, train) if plain and has_matrix else None
    if metric.by_products(sizes.mean(), sizes.mean()) or sizes.max() > _MOST_BINS_TO_SCREEN:
        return None
    return _exact_index(metric, metric.exact, train, max(metric.settings.tol, LEAST_TOL))


def _exact_index(metric: Metric, exact: EMD, train: Prepared, tol: float) -> Index:
    """Bound a metric that is the cost of some plan, with marginals right to ``tol``."""
    geometry = exact.geometry
    if isinstance(geometry, PointGeometry):
        is_sparse = train.measures.sizes.mean() < _DOCUMENT_FILL * geometry.n_bins
        is_text = geometry.shares_bins and geometry.points.shape[1] > _FEW_DIMENSIONS and is_sparse
        if is_text and not exact.keeps_totals:
            return DocumentIndex(metric, exact, train, tol)
        if geometry.matrix is None:
            return CloudIndex(metric, exact, train, tol)
    return PotentialIndex(metric, exact, train, tol)
