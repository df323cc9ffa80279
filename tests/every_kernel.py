"""Runs each kernel on awkward sizes. A test imports this with Numba's bounds checks on."""

import numpy as np
import sklearn
from references import histograms

import skot
from skot._engine.tasks import Runner
from skot._learning.slopes import Batch, costs_and_slopes
from skot._metrics import emd
from skot._solvers.exact import pairs
from skot._space.parameters import DistanceParameters
from skot._space.space import Space

rng = np.random.default_rng(0)
for n_bins in (2, 3, 4, 5, 7, 8, 9, 63, 130):
    X, points = histograms(rng, 9, n_bins, density=rng.choice([0.2, 1])), rng.random((n_bins, 2))
    clouds = [rng.random((size, 2)) for size in (1, n_bins, 4, 3, n_bins)]
    for data, support in ((X, points), (X, "line"), (clouds, "clouds")):
        for options in (
            {},
            {"p": 2},
            {"reg": 0.1, "regularizer": "quadratic"},
            {"reg": 0.3},
            {"reg": 1e-4},
            {"reg": 1e-4, "max_iter": 9, "tol": 0},
            {"metric": "sinkhorn_divergence"},
            {"max_cost": 0.3, "normalize": False},
            {"max_cost": 3, "p": 2},
            {"max_cost": 0.01, "p": 2},
            {"metric": "gromov", "feature_weight": 0.1},
            {"reg": 0.3, "unbalanced": 9},
            {"reg": 1e-4, "unbalanced": 1},
            {"cost": skot.Periodic(0.9)},
            {"cost": skot.Periodic(0.9), "p": 2},
        ):
            skot.OTKNeighborsTransformer(2, support=support, **options).fit_transform(data)
    for m in (1, 4, 6):
        for reg in (None, 1.0, 1e-4):
            skot.solve(np.full(m, n_bins), np.full(n_bins, m), rng.random((m, n_bins)), reg)
    words = histograms(rng, 40, 3000, density=n_bins / 3000)
    for p in (1, 2):
        skot.OTKNeighborsTransformer(2, support=rng.random((3000, 5)), p=p).fit_transform(words)
    skot.pairwise_distances(clouds, support="clouds", metric="sliced", n_projections=3)
    skot.solve([1, 2, 3], np.ones(n_bins), rng.random((3, n_bins)), 0.1, unbalanced=1)
    with sklearn.config_context(working_memory=0):
        skot.OTDomainAdapter("transport").fit(
            rng.random((n_bins + 1, 3)), X_target=rng.random((17, 3))
        )
    skot.ImageClouds().fit_transform(rng.random((3, n_bins, 5)))
    skot.LinearOTEmbedding(n_bins).fit_transform(skot.SeriesClouds().fit_transform(X))
    described = skot.SeriesClouds(n_scales=3, n_components=n_bins).fit_transform(X)
    for data, support in ((X, points), (described, None)):
        sliced = skot.SlicedOTEmbedding(n_bins, n_bins, support=support).fit(data)
        sliced.point_scores(data, np.ones(n_bins**2))
    tree = np.arange(n_bins)[:, None] // 2 == np.arange(n_bins)
    skot.pairwise_distances(np.vstack([X, np.eye(n_bins)]), support=skot.Geodesic(tree))
    skot.pairwise_distances(X, support=skot.Geodesic(tree), p=2)
    skot.two_sample_test(X, X[:4], n_permutations=n_bins)
    skot.OTKMedoids(3, support=points).fit(X)
    skot.barycenter(X, support=points)
    skot.pairwise_distances(X[:, :1] + 1, support=points[:1], reg=0.3)
    skot.transport_plan(X[0], X[1], support="line")
    skot.OTKNeighborsTransformer(2, support="clouds").fit(clouds).transform([[[9, 9]]])

space = Space.without_training(DistanceParameters(support=(2, 2)), np.eye(4), "X")[0]
rows = Batch(None, np.eye(4).ravel(), np.arange(5) * 4)
costs_and_slopes(space, rows, rows, (False, True, False, True), Runner(None, 0, None))

emd.DENSE_SIZE_PER_AXIS = pairs.MOST_DENSE_SIZE = 0
for m, n in ((1, 1), (1, 70), (3, 5), (64, 65), (67, 129), (300, 257)):
    skot.solve(np.full(m, n), np.full(n, m), rng.random((m, n)))
    for dim, cost, p in (
        (2, "euclidean", 2),
        (3, "cityblock", 1),
        (2, "euclidean", 3),
        (7, "euclidean", 1),
    ):
        skot.transport_plan(
            rng.random((m, dim)),
            rng.random((n, dim)),
            support="clouds",
            cost=cost,
            p=p,
            max_cost=0.5 if p == 2 else None,
        )
