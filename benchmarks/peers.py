"""What users write today, and the fastest ways to use POT."""

import numpy as np
import ot
from ot.lp.emd_wrap import emd_c
from sklearn.preprocessing import normalize


def pot_loop(X, Y, cost):
    X, Y = normalize(X, "l1"), normalize(Y, "l1")
    return np.array([[ot.emd2(a, b, cost) for b in Y] for a in X])


def pot_core(X, Y, cost):
    """Slice the supports and cancel shared mass now, so that only the C++ solver is timed."""
    problems = []
    for net in (a - b for a in normalize(X, "l1") for b in normalize(Y, "l1")):
        rows, cols = net > 0, net < 0
        demand = net[cols] * (net[rows].sum() / net[cols].sum())
        problems.append((net[rows], demand, cost[np.ix_(rows, cols)]))
    return lambda: [emd_c(a, b, sliced, 10**9, 1)[1] for a, b, sliced in problems]


def pot_batch(X, Y, cost, reg):
    """One query against many. An empty bin left in would stop POT at once, with a wrong value."""
    others = normalize(Y, "l1").T.copy() + 1e-17
    options = {"stopThr": 1e-6, "numItermax": 10**7}
    return np.array(
        [ot.sinkhorn2(a[a > 0], others, cost[a > 0], reg, **options) for a in normalize(X, "l1")]
    )


def pot_clouds(X, Y):
    """Each sample is (points, weights), and each pair has its own small cost matrix."""
    return np.array(
        [
            [ot.emd2(a / a.sum(), b / b.sum(), ot.dist(x, y, "euclidean")) for y, b in Y]
            for x, a in X
        ]
    )
