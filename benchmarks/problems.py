"""Single problems, small calls and the adapter."""

from functools import partial

import numpy as np
import ot
import peers
import sklearn
from datasets import grid_points
from harness import Race, roughly
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

import skot


def normal_problem(n):
    x, y = np.random.default_rng(0).normal(size=(2, n, 3))
    return np.full(n, 1 / n), np.full(n, 1 / n), cdist(x, y + 0.3, "sqeuclidean")


def repeated(function, times):
    return lambda: [function() for _ in range(times)][-1]


def one_problem(data, kind, n, reg=None):
    a, b, cost = problem = normal_problem(n)
    options, name, peer = {
        "exact": ({}, "`ot.emd`", partial(ot.emd, *problem, numItermax=10**9)),
        "entropic": (
            {},
            "`ot.sinkhorn`",
            partial(ot.sinkhorn, *problem, reg, numItermax=10**6, stopThr=1e-6 / n**0.5),
        ),
        "quadratic": (
            {"regularizer": "quadratic"},
            "`smooth_ot_dual`",
            lambda: ot.smooth.smooth_ot_dual(
                a, b, cost, reg * n**2, stopThr=1e-13, numItermax=10**4
            ),
        ),
    }[kind]
    times = 1 + 10**5 // n**2
    ours = repeated(lambda: skot.solve(*problem, reg, **options).value, times)
    work = f"`solve`, {kind}, {n:,} points" + f", reg {reg}" * (reg is not None)
    theirs = repeated(lambda: np.vdot(peer(), cost), times)
    return Race(work, name, ours, theirs, times, "call", agree=roughly)


def one_query(data):
    X, _, shape = data.images("digits")
    model, cost = (
        skot.OTKNeighborsTransformer(support=shape).fit(X[300:]),
        cdist(*[grid_points(shape)] * 2),
    )

    def ours():
        return [model.kneighbors(X[[k]])[0] for k in range(50)]

    def peer():
        return np.sort(peers.pot_loop(X[:1], X[300:], cost))[:, :5]

    return Race("5-NN, one digit at a time, after fit", "POT loop", ours, peer, 50, "query", 1 / 50)


def one_plan(data, n, dim):
    x, y = np.random.default_rng(0).normal(size=(2, n, dim))
    return Race(
        f"`transport_plan`, `p=2`, {n} points in {dim:,} dimensions",
        "`ot.dist`, `ot.emd`",
        repeated(partial(skot.transport_plan, x, y, support="clouds", p=2), 50),
        repeated(lambda: ot.emd([], [], ot.dist(x, y)), 50),
        50,
        "call",
        agree=lambda ours, theirs: np.testing.assert_allclose(ours.toarray(), theirs, atol=1e-12),
    )


def one_pair(data):
    X, _, shape = data.images("digits")
    return Race(
        "`pairwise_distances`, one pair of digits",
        "POT loop",
        repeated(partial(skot.pairwise_distances, X[:1], X[1:2], support=shape), 200),
        repeated(lambda: peers.pot_loop(X[:1], X[1:2], cdist(*[grid_points(shape)] * 2)), 200),
        200,
        "call",
    )


def cloud_matrix(data):
    rng = np.random.default_rng(0)
    X = [rng.normal(size=(n, 3)) for n in rng.integers(20, 80, 100)]
    weighted = [(x, np.ones(len(x))) for x in X]
    ours = partial(skot.pairwise_distances, X[:50], X[50:], support="clouds")
    return Race(
        "EMD, clouds of 20 to 80 points",
        "POT loop",
        ours,
        partial(peers.pot_clouds, weighted[:50], weighted[50:]),
        2500,
    )


def gaussians(data, dim):
    X = np.random.default_rng(0).normal(size=(2, 300, 100, dim))

    def peer():
        covariances = [np.array([np.cov(x.T, ddof=0) for x in part]) for part in X]
        return ot.gaussian.bures_wasserstein_distance(*X.mean(axis=2), *covariances)

    ours = partial(skot.pairwise_distances, *X, support="clouds", metric="gaussian")
    return Race(
        f"Gaussian, clouds in {dim} dimensions", "POT batch", ours, peer, 300**2, agree=roughly
    )


def domains(n, dim=10):
    X, y = make_blobs(2 * n, dim, centers=5, center_box=(-1, 1), random_state=0)
    return X[:n], y[:n], 1.1 * X[n:] + 0.2


def adapter(data, name, theirs, atol=1e-4, **options):
    X, y, X_target = domains(2000)
    ours = skot.OTDomainAdapter(
        **{"method": "transport", "scale_cost": False, "debias": False, **options}
    )
    return Race(
        f"adapter, {name}, 2,000 x 2,000",
        f"`{type(theirs).__name__}`",
        partial(ours.fit_transform, X, y, X_target=X_target),
        lambda: theirs.fit(Xs=X, ys=y, Xt=X_target).transform(Xs=X),
        1,
        "fit",
        agree=partial(np.testing.assert_allclose, atol=atol),
    )


def tiled_adapter(data):
    X, y, X_target = domains(4000, 7)

    def ours():
        with sklearn.config_context(working_memory=16):
            return skot.OTDomainAdapter("transport").fit(X, y, X_target=X_target)

    # The peer solves only the plan across the domains, and skot also the source's own.
    fitted = ours()._fitted.maps[0].maps[0]
    source, target, reg = fitted.source.points, fitted.target.points, fitted.settings.reg

    def peer():
        return ot.bregman.empirical_sinkhorn(source, target, reg, isLazy=True, stopThr=1e-6)[1]

    def agree(_, log_v):
        assert np.ptp(fitted.g / reg - log_v) < 1e-3

    return Race(
        "adapter, transport in tiles, 4,000 x 4,000",
        "lazy `empirical_sinkhorn`",
        ours,
        peer,
        1,
        "fit",
        agree=agree,
    )


RACES = [
    *(partial(one_problem, kind="exact", n=n) for n in (10, 100, 3000)),
    *(
        partial(one_problem, kind="entropic", n=n, reg=reg)
        for n, reg in ((10, 1), (100, 0.05), (2000, 1))
    ),
    *(partial(one_problem, kind="quadratic", n=n, reg=0.01) for n in (100, 1000)),
    *(partial(one_plan, n=n, dim=dim) for n, dim in ((128, 3), (64, 3072), (256, 3072))),
    one_pair,
    one_query,
    cloud_matrix,
    partial(gaussians, dim=2),
    partial(gaussians, dim=10),
    partial(adapter, name="exact", theirs=ot.da.EMDTransport(max_iter=10**9), reg=None),
    partial(
        adapter,
        name="entropic",
        theirs=ot.da.SinkhornTransport(5, "sinkhorn", tol=2e-8, out_of_sample_map="ferradans"),
        reg=5,
    ),
    partial(
        adapter,
        name="lpl1",
        theirs=ot.da.SinkhornLpl1Transport(5, 0.1, tol=2e-8),
        method="lpl1",
        reg=5,
        penalty=0.1,
    ),
    partial(
        adapter,
        name="group lasso",
        theirs=ot.da.SinkhornL1l2Transport(5, 1, tol=2e-8),
        atol=0.02,
        method="group_lasso",
        reg=5,
    ),
    tiled_adapter,
]
