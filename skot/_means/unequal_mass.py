"""What barycentres need where mass may be created and destroyed."""

import numpy as np
from scipy import sparse

from skot._core.arrays import Floats
from skot._core.blocks import with_spare_bins
from skot._core.measures import Measures, pack_rows
from skot._metrics import Metric
from skot._space.parameters import Parameters
from skot._space.space import Space


def as_balanced(space: Space, costs: Floats, rows: Measures) -> tuple[Space, Measures, float]:
    """Restate partial transport with fixed marginals. Also return the new rows' unit of mass.

    Costs are capped, and a spare bin makes up what each row lacks of the largest total.
    """
    loss_cost, table, unit = space.metric.loss_cost, rows.to_sparse(len(costs)), 1.0
    costs = np.minimum(costs, 2 * loss_cost)
    if space.metric.keeps_totals:
        costs, unit = with_spare_bins(costs, loss_cost), float(rows.totals.max()) or 1.0
        table = sparse.hstack([table, sparse.csr_array(unit - rows.totals[:, None])])
    own = space.parameters
    parameters = Parameters(
        support=(len(costs),), cost=costs, metric="emd", max_iter=own.max_iter, tol=own.tol
    )
    return Space(parameters), pack_rows(table), unit


def mean_total(metric: Metric, totals: Floats, weights: Floats) -> float:
    """Return the best total for a mean of samples that differ in nothing else."""
    if not metric.keeps_totals:
        return 1.0
    if metric.reg:
        return float(weights @ np.sqrt(totals)) ** 2
    return float(np.quantile(totals, 0.5, weights=weights, method="inverted_cdf"))
