import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import KernelPCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import skot
from skot._metrics import Metric


def transformer(**options):
    return skot.SinkhornDistanceTransformer(support=(8, 8), **options)


def test_columns_are_distances_to_the_training_rows(digits):
    X = digits[0]
    frame = transformer().set_output(transform="pandas").fit(X[:4]).transform(X[4:9])
    assert_array_equal(
        frame, skot.pairwise_distances(X[4:9], X[:4], support=(8, 8), metric="sinkhorn")
    )
    assert frame.columns[3] == "sinkhorndistancetransformer3"


@pytest.mark.parametrize("output", ["distance", "kernel"])
def test_fit_transform_solves_each_pair_once(digits, monkeypatch, output):
    pairs, distances = [], Metric.distances
    monkeypatch.setattr(
        Metric, "distances", lambda *call: pairs.append(len(call[3])) or distances(*call)
    )
    transformer(output=output).fit_transform(digits[0][:40])
    assert sum(pairs) == 40 * 41 // 2 + 1  # and one for n_iter_


@pytest.mark.parametrize(
    "options",
    [{}, {"metric": "emd", "cost": "sqeuclidean", "gamma": 0.1}, {"max_iter": 3, "tol": 0}],
    ids=str,
)
def test_kernel_is_positive_and_treats_old_and_new_rows_alike(digits, options):
    X, model = digits[0][:150], transformer(output="kernel", **options)
    kernel = model.fit_transform(X)
    assert_allclose(kernel, kernel.T, atol=1e-12)
    assert np.linalg.eigvalsh(kernel).min() > -1e-9
    assert_allclose(model.transform(X[[7, 3]]), kernel[[7, 3]], atol=1e-12)


def test_unclipped_kernel_is_the_plain_exponential(digits):
    X = digits[0][:150]
    kernel = transformer(
        output="kernel", metric="emd", cost="sqeuclidean", gamma=0.1, clip_spectrum=False
    ).fit_transform(X)
    assert_allclose(
        kernel, np.exp(-0.1 * skot.pairwise_distances(X, support=(8, 8), cost="sqeuclidean"))
    )
    assert np.linalg.eigvalsh(kernel).min() < -1e-4


def test_automatic_gamma_follows_the_unit(digits):
    X, points = digits[0][:20], np.indices((8, 8)).reshape(2, -1).T
    model = transformer(output="kernel")
    assert_allclose(
        model.fit_transform(X), model.set_params(support=points * 1e6).fit_transform(X), rtol=1e-5
    )


@pytest.mark.parametrize("output", ["distance", "kernel"])
def test_landmarks_fix_the_width(digits, output):
    X, model = digits[0][:50], transformer(n_landmarks=6, output=output, metric="emd")
    found = model.fit_transform(X)
    expected = skot.pairwise_distances(X, X[model.landmark_indices_], support=(8, 8))
    assert_allclose(found, np.exp(-model.gamma_ * expected) if output == "kernel" else expected)
    assert len(model.get_feature_names_out()) == 6


def test_kernel_feeds_kernel_methods(digits):
    X, y = digits[0][:200], digits[1][:200]
    kernel = transformer(output="kernel", reg=1.0)
    grid = {"sinkhorndistancetransformer__reg": [1.0, 0.3]}
    assert (
        GridSearchCV(make_pipeline(kernel, SVC(kernel="precomputed", C=10)), grid, cv=2, n_jobs=2)
        .fit(X, y)
        .best_score_
        > 0.85
    )
    ridge = make_pipeline(kernel, KernelRidge(alpha=1e-3, kernel="precomputed")).fit(
        X[:150], y[:150] == 0
    )
    assert_array_equal(ridge.predict(X[150:]) > 0.5, y[150:] == 0)
    pca = make_pipeline(kernel, KernelPCA(kernel="precomputed"))
    assert_allclose(pca.fit_transform(X)[:5, :3], pca.transform(X[:5])[:, :3], atol=1e-9)
