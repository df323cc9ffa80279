import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE, Isomap, trustworthiness
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import skot

GRID = {"support": (8, 8)}


@pytest.fixture(scope="module")
def sample(digits):
    X, y = digits[0][:200], digits[1][:200]
    return X, y, skot.pairwise_distances(X, **GRID)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
def test_votes_match_scikit_learn(sample, weights):
    X, y, D = sample
    ours = skot.OTKNeighborsClassifier(weights=weights, **GRID).fit(X[:150], y[:150])
    theirs = KNeighborsClassifier(weights=weights, metric="precomputed").fit(D[:150, :150], y[:150])
    assert_allclose(ours.predict_proba(X[140:]), theirs.predict_proba(D[140:, :150]))
    assert_array_equal(ours.predict(X[140:]), theirs.predict(D[140:, :150]))
    assert_array_equal(ours.kneighbors(), theirs.kneighbors())
    assert_array_equal(ours.kneighbors_graph().toarray(), theirs.kneighbors_graph().toarray())


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("shape", [(150,), (150, 1), (150, 3)])
def test_regression_matches_scikit_learn(sample, rng, weights, shape):
    (X, _, D), y = sample, rng.normal(size=shape)
    ours = skot.OTKNeighborsRegressor(weights=weights, **GRID).fit(X[:150], y)
    theirs = KNeighborsRegressor(weights=weights, metric="precomputed").fit(D[:150, :150], y)
    assert_allclose(ours.predict(X[140:]), theirs.predict(D[140:, :150]), strict=True)


def test_precomputed_distances_and_graphs(sample):
    X, y, D = sample
    expected = cross_val_score(skot.OTKNeighborsClassifier(**GRID), X, y)
    assert_array_equal(
        cross_val_score(skot.OTKNeighborsClassifier(metric="precomputed"), D, y), expected
    )
    for last in (skot.OTKNeighborsClassifier, KNeighborsClassifier):
        pipeline = make_pipeline(skot.OTKNeighborsTransformer(**GRID), last(metric="precomputed"))
        assert_array_equal(cross_val_score(pipeline, X, y), expected)


def test_a_graph_with_too_few_neighbours_is_refused(sample):
    X, y, _ = sample
    graph = skot.OTKNeighborsTransformer(2, **GRID).fit_transform(X)
    with pytest.raises(ValueError, match="fewer than 5"):
        skot.OTKNeighborsClassifier(metric="precomputed").fit(graph, y).predict(graph)


@pytest.mark.parametrize(
    "labels", [[-1, 1], ["no", "yes"], [False, True], pd.Categorical(["b", "a"])]
)
def test_any_labels(labels):
    model = skot.OTKNeighborsClassifier(1, support="line").fit([[1, 0, 0], [0, 0, 1]], labels)
    assert model.predict([[1, 1, 0], [0, 1, 1]]).tolist() == list(labels)


def test_an_empty_query_gets_the_prior():
    X, y = np.eye(4), [0, 1, 1, 1]
    with pytest.warns(UserWarning, match="all-zero"):
        shares = skot.OTKNeighborsClassifier(1, support="line").fit(X, y).predict_proba([[0] * 4])
    with pytest.warns(UserWarning, match="all-zero"):
        mean = skot.OTKNeighborsRegressor(1, support="line").fit(X, y).predict([[0] * 4])
    assert_allclose([*shares[0], *mean], [0.25, 0.75, 0.75])


def test_grid_search_over_reg_and_max_iter(sample):
    X, y, _ = sample
    grid = {"reg": [None, 1.0], "max_iter": [3, None]}
    model = skot.OTKNeighborsClassifier(tol=0, **GRID)
    one, two = (
        GridSearchCV(model, grid, cv=2, n_jobs=n, error_score="raise").fit(X, y) for n in (1, 2)
    )
    scores = one.cv_results_["mean_test_score"]
    assert_array_equal(scores, two.cv_results_["mean_test_score"])
    assert scores[0] == scores[2] != scores[1]
    assert scores.min() > 0.7


def test_too_many_neighbours():
    model = skot.OTKNeighborsClassifier(3, support="line").fit(np.eye(3), [0, 1, 2])
    with pytest.raises(ValueError, match="more than the 2 training rows"):
        model.kneighbors()


def test_graph_holds_self_as_an_explicit_zero(sample):
    X, _, D = sample
    graph = skot.OTKNeighborsTransformer(4, **GRID).fit_transform(X)
    assert graph.format == "csr"
    assert_array_equal(graph.indices.reshape(200, 5)[:, 0], np.arange(200))
    assert_array_equal(graph.data.reshape(200, 5), np.sort(D)[:, :5])
    ones = skot.OTKNeighborsTransformer(4, mode="connectivity", **GRID).fit_transform(X)
    assert_array_equal(ones.sum(axis=1), 4)


def test_radius_neighbors_leave_out_the_row_itself(sample):
    X, _, D = sample
    graph = skot.OTKNeighborsTransformer(radius=0.4, **GRID).fit(X).radius_neighbors_graph()
    assert_array_equal(graph.toarray(), (D <= 0.4) & (D > 0))


def test_graph_feeds_dbscan(sample):
    X, _, D = sample
    dbscan = DBSCAN(eps=0.35, metric="precomputed")
    labels = make_pipeline(skot.OTKNeighborsTransformer(radius=0.35, **GRID), dbscan).fit_predict(X)
    assert labels.max() > 2
    assert_array_equal(labels, dbscan.fit_predict(D))


def test_graph_feeds_isomap(sample):
    X, _, D = sample
    isomap = Isomap(n_neighbors=20, metric="precomputed", eigen_solver="dense")
    embedded = make_pipeline(skot.OTKNeighborsTransformer(20, **GRID), isomap).fit_transform(X)
    assert_allclose(abs(embedded), abs(isomap.fit_transform(D)), atol=1e-8)


def test_graph_feeds_tsne(sample):
    X, _, D = sample
    tsne = TSNE(perplexity=10, metric="precomputed", init="random", max_iter=300, random_state=0)
    embedded = make_pipeline(skot.OTKNeighborsTransformer(31, **GRID), tsne).fit_transform(X)
    assert trustworthiness(D, embedded, metric="precomputed") > 0.95


@pytest.mark.parametrize("weights", [None, "distance", lambda d: 1 / d])
def test_several_outputs_and_any_weights_are_as_in_scikit_learn(rng, weights):
    X, y = rng.random((30, 5)), rng.integers(3, size=(30, 2))
    model = skot.OTKNeighborsClassifier(weights=weights, support="line").fit(X[:20], y[:20])
    distances = skot.pairwise_distances(X, X[:20], support="line")
    plain = KNeighborsClassifier(weights=weights and "distance", metric="precomputed")
    plain.fit(distances[:20], y[:20])
    assert_allclose(model.predict_proba(X), plain.predict_proba(distances))
    assert_array_equal(model.predict(X), plain.predict(distances))


def test_an_infinite_radius_holds_every_row(digits):
    X = digits[0][:50]
    model = skot.OTKNeighborsTransformer(radius=np.inf, support=(8, 8)).fit(X)
    graph = model.radius_neighbors_graph(X, mode="distance", sort_results=True)
    assert_array_equal(graph.toarray(), skot.pairwise_distances(X, support=(8, 8)))
