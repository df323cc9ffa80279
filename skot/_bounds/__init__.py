"""Lower bounds that let an exact search skip most pairs, and the choice among them."""

from typing import Any

from skot._bounds.base import Index
from skot._bounds.clouds import CloudIndex
from skot._bounds.divergence import DivergenceIndex
from skot._bounds.documents import DocumentIndex
from skot._bounds.gromov import GromovIndex
from skot._bounds.potentials import PotentialIndex
from skot._bounds.projections import LineIndex
from skot._bounds.reach import ReachIndex
from skot._geometry import PointGeometry
from skot._metrics import Metric, Prepared

__all__ = ["Index", "make_index"]

_FEW_DIMENSIONS = 3  # up to here, a bin's nearest partner is too near to bound much
_DOCUMENT_FILL = 1 / 20  # rows that fill less of the bins than this count as documents


def make_index(metric: Metric, train: Prepared) -> Index | None:
    """Return what bounds distances to ``train`` from below, or None if a scan is better."""
    sizes = train.measures.sizes
    kind = metric.bounds(sizes) if sizes.any() else None
    return _INDEXES[kind](metric, train) if kind else None


def _exact_index(metric: Any, train: Prepared) -> Index:
    """Bound a metric that is the cost of some plan."""
    exact, tol, geometry = metric.exact, metric.marginal_error, metric.geometry
    if isinstance(geometry, PointGeometry):
        is_sparse = train.measures.sizes.mean() < _DOCUMENT_FILL * geometry.n_bins
        is_text = geometry.shares_bins and geometry.points.shape[1] > _FEW_DIMENSIONS and is_sparse
        if is_text and not exact.keeps_totals:
            return DocumentIndex(metric, exact, train, tol)
        if geometry.matrix is None:
            return CloudIndex(metric, exact, train, tol)
    return PotentialIndex(metric, exact, train, tol)


def _partial_index(metric: Any, train: Prepared) -> Index:
    return ReachIndex.where_useful(metric, train) or _exact_index(metric, train)


_INDEXES: dict[str, Any] = {
    "exact": _exact_index,
    "reach": ReachIndex.where_useful,
    "partial": _partial_index,
    "line": LineIndex,
    "gromov": GromovIndex,
    "divergence": DivergenceIndex,
}
