"""Search bounds for rows that fill few of very many bins, such as documents."""

import numpy as np

from skot._bounds.base import Probe
from skot._bounds.query_costs import BinAscent
from skot._bounds.screening import BinAscentProbe, ExactIndex
from skot._core.arrays import Floats, Ints
from skot._metrics.base import Metric, Prepared
from skot._metrics.emd import EMD

_MOST_ARCS = 2**27  # between one query and the training vocabulary


class DocumentIndex(ExactIndex):
    """Lets each word travel to its nearest partner, then cancels shared words and ascends."""

    def __init__(self, metric: Metric, exact: EMD, train: Prepared, tol: float) -> None:
        super().__init__(metric, exact, train, tol)
        self.ascent: BinAscent = BinAscent(exact, train.measures)

    def probe(self, X: Prepared, queries: Ints) -> Probe:
        too_wide = len(self.ascent.bins) * X.measures.sizes[queries].max() > _MOST_ARCS
        return _UnboundedProbe(self, X, queries) if too_wide else BinAscentProbe(self, X, queries)


class _UnboundedProbe(Probe):
    def first_bounds(self) -> Floats:
        return np.zeros((len(self.queries), len(self.train)))
