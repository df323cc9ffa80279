from functools import partial

import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from references import grid_cost, histograms, normalised
from scipy.spatial.distance import cdist

import skot
from skot import barycenter


def objective(X, weights, mean, **options):
    return normalised(weights) @ skot.pairwise_distances(X, [mean], **options)[:, 0] ** options["p"]


def moments(cloud):
    return normalised(cloud.weights) @ cloud.points, np.cov(
        cloud.points.T, aweights=cloud.weights, ddof=0
    )


@given(st.integers(0, 10**6), st.sampled_from([1, 2]), st.sampled_from([1, 2, 3]))
def test_exact_barycentres_match_a_linear_program(seed, dim, p):
    rng = np.random.default_rng(seed)
    X, weights, places = histograms(rng, 3, 7), rng.random(3) + 0.1, rng.integers(9, size=(7, dim))
    expected = ot.lp.barycenter(normalised(X).T, cdist(places, places) ** p, normalised(weights))
    found, best = (
        objective(X, weights, mean.clip(0), support=places, p=p)
        for mean in (barycenter(X, weights, support=places, p=p), expected)
    )
    assert_allclose(found, best, atol=1e-6)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize(
    ("metric", "theirs"),
    [("sinkhorn", ot.bregman.barycenter), ("sinkhorn_divergence", ot.bregman.barycenter_debiased)],
)
def test_entropic_barycentres_match_pot(digits, p, metric, theirs):
    X, weights = digits[0][:4], normalised([1, 2, 3, 4])
    expected = theirs(
        normalised(X).T,
        grid_cost((8, 8)) ** p,
        1.0,
        weights,
        "sinkhorn_log",
        stopThr=1e-11,
        numItermax=10**5,
        warn=False,
    )
    assert_allclose(
        barycenter(X, weights, support=(8, 8), p=p, reg=1.0, metric=metric, tol=1e-9),
        expected,
        atol=1e-6,
    )


@pytest.mark.parametrize("metric", ["sinkhorn", "sinkhorn_divergence"])
def test_a_small_reg_approaches_the_exact_barycentre(digits, metric):
    X, options = digits[0][:3], {"support": (8, 8), "p": 2}
    found, exact = (
        objective(X, np.ones(3), barycenter(X, **options, **more), **options)
        for more in ({"reg": 0.02, "metric": metric}, {})
    )
    assert_allclose(found, exact, rtol=1e-3)


def test_a_large_default_problem_is_near_its_exact_value_and_an_exact_one_is_refused():
    images = np.zeros((2, 40, 40))
    images[0, 2:22, 2:22] = images[1, 18:38, 12:32] = 1
    options = {"support": (40, 40), "p": 2}
    assert objective(
        images, [1, 1], barycenter(images, **options).reshape(40, 40), **options
    ) < 1.01 * (8**2 + 5**2)
    with pytest.raises(ValueError, match="past the limit"):
        barycenter(images, metric="emd", **options)


def test_two_clouds_interpolate(rng):
    X = [skot.Cloud(rng.normal(size=(n, 3)), rng.random(n)) for n in (9, 14)]
    distances = skot.pairwise_distances([*X, barycenter(X, [0.7, 0.3])], p=2)
    assert_allclose(distances[2, :2], distances[0, 1] * np.array([0.3, 0.7]))


def test_samples_on_a_line_average_their_quantiles(rng):
    X, weights = rng.normal(size=(5, 12)), normalised(rng.random(5))
    assert_allclose(
        barycenter(list(X), weights, support="clouds").points[:, 0], weights @ np.sort(X)
    )


def test_gaussians_match_pot(rng):
    X, weights = (
        [
            skot.Cloud(rng.normal(size=(30, 3)) @ rng.normal(size=(3, 3)), rng.random(30))
            for _ in range(4)
        ],
        normalised(rng.random(4)),
    )
    expected = ot.gaussian.bures_wasserstein_barycenter(
        *map(np.array, zip(*map(moments, X), strict=True)), weights, eps=1e-12
    )
    for found, wanted in zip(
        moments(barycenter(X, weights, metric="gaussian")), expected, strict=True
    ):
        assert_allclose(found, wanted, atol=1e-7)


@pytest.mark.parametrize(
    "options", [{"p": 2}, {"p": 1}, {"p": 2, "reg": 0.1, "metric": "sinkhorn_divergence"}], ids=str
)
def test_shifted_copies_of_a_cloud_give_that_cloud(rng, options):
    points, shifts = rng.normal(size=(12, 2)), np.array([[-0.2, 0], [0, 0], [0.2, 0]])
    X = [skot.Cloud(points + shift) for shift in shifts]
    found, best = (
        objective(X, np.ones(3), mean, **options) for mean in (barycenter(X, **options), X[1])
    )
    assert found < best + 0.02


def test_free_support_is_no_worse_than_pots_and_follows_the_unit(rng):
    X, options = (
        list(rng.normal(size=(20, 30, 2)) * rng.uniform(0.5, 2, (20, 1, 2))),
        {"support": "clouds", "p": 2},
    )
    found = barycenter(X, **options)
    theirs = ot.lp.free_support_barycenter(X, [np.full(30, 1 / 30)] * 20, X[0])
    assert objective(X, np.ones(20), found, **options) < 1.005 * objective(
        X, np.ones(20), theirs, **options
    )
    assert_allclose(
        barycenter([x * 1e-3 + 5 for x in X[::-1]], **options).points, found.points * 1e-3 + 5
    )


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[1, 0], [0, 0]], {}, "Row 1 of X is all zero"),
        (np.eye(2), {"weights": [1, -1]}, "negative"),
        (np.eye(2), {"metric": "sliced"}, "no barycentre"),
        (np.eye(2), {"reg": 1, "regularizer": "quadratic"}, "entropy"),
        ([[1], [2]], {"support": "clouds", "cost": "cityblock"}, "euclidean"),
    ],
)
def test_bad_input_names_its_cause(X, options, message):
    with pytest.raises(ValueError, match=message):
        barycenter(X, **{"support": "line", **options})


def test_a_gaussian_barycentre_keeps_its_moments_on_uneven_bins():
    places = np.array([0, 0.1, 0.2, 0.3, 0.4, 5, 10])
    X = normalised([[0, 0, 1, 0, 0, 2, 1]])
    mean = barycenter(X, support=places, metric="gaussian")
    assert_allclose([mean @ places, mean @ places**2], [X[0] @ places, X[0] @ places**2], rtol=1e-4)


def test_a_median_goes_to_the_heavier_point():
    assert_allclose(
        barycenter([[[0, 0]], [[10, 0]]], [0.45, 0.55], support="clouds", p=1).points,
        [[10, 0]],
        atol=1e-3,
    )


def two_bins_among(rng, n_bins):
    X = np.zeros((60, n_bins))
    X[:, :2] = rng.multinomial(100, [0.9, 0.1], 60)
    return X, {"support": rng.normal(size=(n_bins, 5)), "p": 2}


def near_equal_blobs(rng, side, **options):
    offsets = np.indices((side, side)).reshape(2, -1).T - side / 2 - rng.normal(0, 0.01, (3, 1, 2))
    return np.exp(-np.square(offsets).sum(axis=2) / 30), {"support": (side, side), **options}


def weighted_clouds(rng, dim, **options):
    points = 10 * np.eye(2, dim)
    return [skot.Cloud(points, w) for w in rng.multinomial(100, [0.9, 0.1], 30)], options


@pytest.mark.parametrize(
    "make",
    [
        partial(two_bins_among, n_bins=1024),
        partial(two_bins_among, n_bins=1025),
        partial(near_equal_blobs, side=40, p=1),
        partial(near_equal_blobs, side=20, p=2),
        partial(near_equal_blobs, side=20, p=1, cost="chebyshev"),
        partial(near_equal_blobs, side=20, p=1, max_cost=3),
        partial(weighted_clouds, dim=2, p=2),
        partial(weighted_clouds, dim=1, p=1),
        partial(weighted_clouds, dim=2, p=1, max_cost=5),
        partial(weighted_clouds, dim=2, p=2, max_cost=50, normalize=False),
        lambda rng: (
            [
                skot.Cloud([[20, k / 1e3]] if k % 4 == 0 else rng.normal(0, 3, (1, 2)))
                for k in range(80)
            ],
            {"p": 2, "max_cost": 1},
        ),
        lambda rng: ([skot.Cloud(rng.normal(size=(n, 9))) for n in (2, 3, 3, 40)], {"p": 1}),
    ],
)
def test_no_sample_nor_the_plain_mean_is_a_better_mean(rng, make):
    X, options = make(rng)
    rivals = X if isinstance(X, list) else np.vstack([X, normalised(X).mean(axis=0)])
    best = np.mean(skot.pairwise_distances(X, rivals, **options) ** options["p"], axis=0).min()
    assert objective(X, np.ones(len(X)), barycenter(X, **options), **options) <= 1.001 * best


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("n", [3, 12])
def test_the_default_is_near_the_linear_program_on_digits(digits, n, p):
    X, options = digits[0][digits[1] == 4][:n], {"support": (8, 8), "p": p}
    found, best = (
        objective(X, np.ones(n), barycenter(X, metric=metric, **options), **options)
        for metric in ("auto", "emd")
    )
    assert found < 1.003 * best


def test_centres_of_weighted_clouds_have_free_masses(rng):
    X = weighted_clouds(rng, 2)[0]
    for found in (
        skot.OTKMeans(1).fit(X).cluster_centers_[0],
        skot.OTNearestCentroid().fit(X, [0] * 30).centroids_[0],
        barycenter(X, reg=1, n_points=8),
    ):
        assert_allclose(found.weights[found.points[:, 0] > 5].sum(), 0.9, atol=0.03)
