"""Documents, clouds and large images, and the metrics made for them."""

import numpy as np
import ot
import pandas as pd
import pytest
import references as ref
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from test_search import METRICS, assert_search_is_exact

import skot
from skot._geometry import points as point_geometry
from skot._metrics import dense_rows

seeds = st.integers(0, 2**32 - 1)
WORDS = ["cat", "dog", "pet", "tax", "bank", "loan"]
VECTORS = np.array([[1, 0.1], [1, 0.2], [1, 0.3], [0.1, 1], [0.2, 1], [0.3, 1]])
TEXTS = ["cat cat", "dog", "pet dog", "cat pet", "tax", "bank loan", "loan", "tax bank"]


def documents(rng, n, n_words):
    """Few words each, common ones more often."""
    words = (n_words * rng.random((n, 9)) ** 4).astype(int).ravel()
    return sparse.csr_array(
        (rng.integers(1, 3, 9 * n), (np.repeat(np.arange(n), 9), words)), (n, n_words)
    )


def clouds(rng, n, dim, weighted=True):
    samples = [rng.normal(size=(rng.integers(1, 15), dim)) + rng.normal(size=dim) for _ in range(n)]
    return [skot.Cloud(x, rng.random(len(x)) if weighted else np.ones(len(x))) for x in samples]


def between_clouds(function, X):
    return [
        [
            function(x.points, y.points, ref.normalised(x.weights), ref.normalised(y.weights))
            for y in X
        ]
        for x in X
    ]


@pytest.mark.parametrize("cost", ["euclidean", "cosine"])
def test_word_movers_distance_agrees_with_pot(rng, cost):
    X, vectors = documents(rng, 6, 3000), rng.normal(size=(3000, 20)).astype(np.float32)
    rows = [skot.Cloud(vectors[row > 0], row[row > 0]) for row in X.toarray()]
    expected = between_clouds(lambda x, y, a, b: ot.emd2(a, b, cdist(x, y, cost)), rows)
    assert_allclose(skot.pairwise_distances(X, support=vectors, cost=cost), expected, atol=1e-12)


@given(
    seeds,
    st.sampled_from([300, 3000]),
    st.sampled_from(["euclidean", "cosine", "cityblock"]),
    st.sampled_from([1, 2]),
    st.sampled_from(METRICS[:4]),
)
def test_document_search_is_exact(seed, n_words, cost, p, metric):
    rng = np.random.default_rng(seed)
    X = documents(rng, 60, n_words)[rng.integers(60, size=90)]
    X = X.multiply(rng.random((90, 1)) > 0.03).tocsr()
    assert_search_is_exact(
        X[:80], X[75:], 4, support=rng.normal(size=(n_words, 8)), cost=cost, p=p, **metric
    )


def test_document_search_under_a_one_way_cost(rng):
    X = documents(rng, 30, 2000)
    assert_search_is_exact(
        X[:27],
        X[25:],
        3,
        support=rng.normal(size=(2000, 4)),
        cost=lambda x, y: max((y - x).max(), 0),
    )


@pytest.mark.parametrize("vectoriser", [CountVectorizer, TfidfVectorizer])
def test_vectorisers_in_a_cross_validated_pipeline(vectoriser):
    model, y = skot.OTKNeighborsClassifier(1, support=VECTORS), [0] * 4 + [1] * 4
    assert (
        cross_val_score(make_pipeline(vectoriser(vocabulary=WORDS), model), TEXTS, y, cv=4).min()
        == 1
    )
    with pytest.raises(ValueError, match="vocabulary=words"):
        make_pipeline(vectoriser(), model).fit(TEXTS[:5], y[:5])


@pytest.mark.parametrize("dim", [1, 2, 5])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("p", [1, 2, 2.5])
def test_clouds_agree_with_pot(rng, dim, weighted, p):
    X = clouds(rng, 6, dim, weighted)
    expected = between_clouds(lambda x, y, a, b: ot.emd2(a, b, cdist(x, y) ** p) ** (1 / p), X)
    assert_allclose(skot.pairwise_distances(X, support="clouds", p=p), expected, atol=1e-9)


@pytest.mark.parametrize(("reg", "sweeps"), [(1.0, None), (1.0, 3), (1e-3, 3)])
def test_cloud_sinkhorn_agrees_with_the_reference(rng, reg, sweeps):
    X = clouds(rng, 4, 2)
    expected = between_clouds(
        lambda x, y, a, b: ref.sinkhorn_value(a, b, cdist(x, y), reg, sweeps), X
    )
    assert_allclose(
        skot.pairwise_distances(X, support="clouds", reg=reg, max_iter=sweeps, tol=0),
        expected,
        rtol=1e-8,
        atol=1e-200,
    )


@given(
    seeds,
    st.sampled_from([1, 2, 3, 12]),
    st.sampled_from(["euclidean", "chebyshev", "cityblock", "canberra"]),
    st.sampled_from([0.5, 1, 2, 3]),
    st.sampled_from([{}, {"reg": 0.05}]),
)
def test_cloud_search_is_exact(seed, dim, cost, p, metric):
    rng = np.random.default_rng(seed)
    X = clouds(rng, 70, dim)
    assert_search_is_exact(X[:65] + X[:9], X[62:], 4, support="clouds", cost=cost, p=p, **metric)


@pytest.mark.parametrize("p", [1, 2])
def test_search_on_a_large_grid_is_exact(rng, p):
    X = ref.histograms(rng, 70, 1600, density=0.02)
    X[:, :20] += 1
    assert_search_is_exact(X[:65], X[62:], 3, support=(40, 40), p=p)


@pytest.mark.parametrize("hold", [list, tuple, pd.Series, lambda X: np.fromiter(X, object)])
def test_clouds_go_through_splits_and_cross_validation(rng, hold):
    y = np.arange(30) % 2
    X = [rng.normal(0, 1 + 5 * label, (rng.integers(20, 30), 2)) for label in y]
    X = hold([skot.Cloud(x) if k % 3 else x for k, x in enumerate(X)])
    model = skot.OTKNeighborsClassifier(3, support="clouds")
    assert cross_val_score(model, X, y, cv=3).min() == 1
    train, test, y_train, y_test = train_test_split(X, y, random_state=0)
    assert model.set_params(metric="sinkhorn").fit(train, y_train).score(test, y_test) == 1


def test_default_reg_of_clouds_ignores_their_order(rng):
    X = list(rng.normal(size=(40, 50, 2)))
    model = skot.SinkhornDistanceTransformer(support="clouds")
    assert model.fit(X).reg_ == model.fit(X[::-1]).reg_
    assert_allclose(model.reg_, 0.05 * np.sqrt(np.pi), rtol=0.1)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([np.ones((2, 2)), np.ones((0, 2))], {}, "Cloud 1 is empty"),
        ([np.ones((2, 2)), np.ones((2, 3))], {}, "Cloud 1 has 3 dimensions"),
        ([[[0, np.nan]]], {}, "Cloud 0 contains NaN"),
        ([[[1j]]], {}, "real numbers"),
        ([skot.Cloud([0, 1], [1])], {}, "1 entries, but 2"),
        ([skot.Cloud([0, 1], [0, 0])], {}, "all zero"),
        ([[[0, 0]]], {"cost": "cosine"}, "zero vector"),
        ([[[0, 1]]], {"Y": [[[0, 1, 2]]]}, "3 dimensions"),
        ([[[0, 1]]], {"metric": "sinkhorn"}, "Give reg"),
        ([[[0, 1]]], {"cost": np.eye(2)}, "fixed bins"),
        ([[[0, 1]]], {"metric": "sliced", "cost": "cityblock"}, "cost='euclidean'"),
        ([[[0, 1]]], {"metric": "sliced", "p": 0.5}, "p >= 1"),
        ([skot.Cloud([0, 1])], {"support": "line"}, "need no support"),
        ([np.ones((2, 2)), np.ones((3, 2))], {"support": None}, "'clouds'"),
    ],
)
def test_bad_clouds_are_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        skot.pairwise_distances(X, **{"support": "clouds", **options})


@pytest.mark.parametrize("p", [1, 2, 3])
def test_sliced_agrees_with_pot(rng, p):
    X = clouds(rng, 3, 3) + [skot.Cloud(x, np.ones(9)) for x in rng.normal(size=(2, 9, 3))]
    expected = between_clouds(lambda *pair: ot.sliced_wasserstein_distance(*pair, p=p, seed=7), X)
    assert_allclose(
        skot.pairwise_distances(X, support="clouds", metric="sliced", p=p, random_state=7),
        expected,
        atol=1e-9,
    )


@pytest.mark.parametrize("dim", [1, 2, 3, 20])
def test_gaussian_agrees_with_pot(rng, dim):
    def bures(x, y, a, b):
        covariances = (np.atleast_2d(np.cov(z.T, aweights=w, ddof=0)) for z, w in ((x, a), (y, b)))
        return ot.gaussian.bures_wasserstein_distance(a @ x, b @ y, *covariances)

    X = [
        skot.Cloud(rng.normal(size=(60, dim)) @ rng.normal(size=(dim, dim)), rng.random(60))
        for _ in range(3)
    ]
    assert_allclose(
        skot.pairwise_distances(X, support="clouds", metric="gaussian"),
        between_clouds(bures, X),
        rtol=1e-7,
        atol=1e-4,
    )


def test_gaussian_keeps_its_digits_for_close_and_flat_clouds(rng):
    x = rng.normal(size=(4, 30))
    found = skot.pairwise_distances([x], [x + 1e-9, x[::-1]], support="clouds", metric="gaussian")
    assert_allclose(found, [[1e-9 * np.sqrt(30), 0]], atol=1e-13)


@pytest.mark.parametrize("metric", ["emd", "sliced", "gaussian", "sinkhorn_divergence"])
def test_images_are_weighted_clouds(digits, metric):
    X, points = digits[0][:9], np.indices((8, 8)).reshape(2, -1).T
    as_clouds, options = [skot.Cloud(points, x) for x in X], {"metric": metric, "reg": 0.5}
    found = skot.pairwise_distances(as_clouds, support="clouds", **options)
    assert_allclose(found, skot.pairwise_distances(X, support=(8, 8), **options), atol=1e-9)
    assert_array_equal(found, found.T)
    assert not found.diagonal().any()
    assert found[5, 2] == skot.pairwise_distances(
        as_clouds[5:6], as_clouds[2:3], support="clouds", **options
    )


@pytest.mark.parametrize("shape", [(35, 33), (11, 9, 12)])
@pytest.mark.parametrize("cost", ["sqeuclidean", "cityblock"])
@pytest.mark.parametrize(
    "options",
    [
        {"reg": 20},
        {"reg": 0.6},
        {"reg": 20, "max_iter": 3, "tol": 0},
        {"reg": 1e-3, "max_iter": 3, "tol": 0},
        {"reg": 1, "metric": "sinkhorn_divergence"},
    ],
    ids=str,
)
def test_separable_kernels_agree_with_whole_ones(rng, monkeypatch, shape, cost, options):
    X = (
        ref.histograms(rng, 2, np.prod(shape), density=0.5)
        * np.linspace([0.1, 1], [1, 0.1], np.prod(shape)).T
    )
    options = {"support": shape, "cost": cost, **options}
    with monkeypatch.context() as patch:
        patch.setattr(point_geometry, "MOST_ARCS", 0)
        found = skot.pairwise_distances(X, **options)
        assert found[1, 0] == skot.pairwise_distances(X[1:], X[:1], **options)
    monkeypatch.setattr(dense_rows, "_ARCS_PER_BIN", np.inf)
    assert_allclose(found[0, 1], skot.pairwise_distances(X[:1], X[1:], **options)[0, 0], rtol=1e-5)


def test_search_on_filled_images_is_exact(rng):
    X = rng.random((30, 144)) ** 3
    assert_search_is_exact(X[:27], X[25:], 3, support=(12, 12), p=2, metric="sinkhorn_divergence")


def test_large_images_need_no_cost_matrix(rng):
    rows, cols = np.indices((128, 128))
    X = [np.exp(-((rows - y) ** 2 + (cols - x) ** 2) / 72) for y, x in ((60, 60), (63, 64))]
    options = {"support": "grid", "p": 2}
    assert_allclose(
        skot.pairwise_distances(X, metric="sinkhorn_divergence", **options)[0, 1], 5, rtol=1e-5
    )
    assert_allclose(skot.pairwise_distances(X, **options)[0, 1], 5, rtol=1e-9)
