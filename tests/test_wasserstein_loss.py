import numpy as np
import pandas as pd
import pytest
import references as ref
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

import skot
from skot._metrics.loss import TransportLoss
from skot.linear_model import _Risk


@pytest.fixture
def targets(rng):
    return ref.normalised(np.vstack([np.eye(4), ref.histograms(rng, 4, 4)]))


def test_loss_is_the_entropic_objective(rng, targets):
    cost, predictions = rng.random((4, 4)), ref.normalised(rng.random((8, 4)))
    expected = [
        ref.entropic_objective(h, y, cost, 0.1) for h, y in zip(predictions, targets, strict=True)
    ]
    assert_allclose(TransportLoss(targets, cost, 0.1)(predictions)[0], expected)


@pytest.mark.parametrize("reg", [0.5, 0.005])
def test_gradient_matches_finite_differences(rng, targets, reg):
    risk = _Risk(
        rng.normal(3, 2, (8, 3)), targets, TransportLoss(targets, rng.random((4, 4)), reg), 0.3, 2.0
    )
    point = rng.normal(size=16)
    assert_allclose(risk(point)[1], approx_fprime(point, lambda x: risk(x)[0], 1e-7), atol=1e-5)


def test_without_a_cost_it_is_logistic_regression(digits):
    X, y = digits[0][:200] / 16, digits[1][:200]
    ours = skot.WassersteinLossClassifier(np.zeros((10, 10)), kl_weight=1, C=1, tol=1e-9).fit(X, y)
    theirs = LogisticRegression(tol=1e-9, max_iter=5000).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


def test_mistakes_land_nearer_than_logistic_regressions(rng):
    centres = np.indices((4, 4)).reshape(2, -1).T
    cost, truth = cdist(centres, centres), rng.integers(16, size=1600)
    X = centres[truth] + rng.normal(0, 0.3, (1600, 2))
    noisy = [
        rng.choice(np.flatnonzero(cost[c] == 1)) if rng.random() < 0.5 else c for c in truth[:600]
    ]
    ours, theirs = (
        (model.fit(X[:600], noisy).predict_proba(X[600:]) * cost[truth[600:]]).sum(axis=1).mean()
        for model in (skot.WassersteinLossClassifier(cost), LogisticRegression(max_iter=1000))
    )
    assert ours < 0.9 * theirs


def test_labels_distributions_and_sparse_rows_agree(digits):
    X, y = digits[0][:100] / 16, digits[1][:100] % 3
    model = skot.WassersteinLossClassifier(tol=1e-8, max_iter=50_000)
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit(X, 7 * np.eye(3)[y]).predict_proba(X), expected, atol=1e-5)
    assert_allclose(model.fit(sparse.csr_array(X), y).predict_proba(X), expected, atol=1e-4)
    assert_array_equal(model.set_params(tol=1e-5).fit(X, np.eye(3)[y] + 0.1).predict(X), y)


def test_classes_name_the_rows_of_the_cost():
    X, y, cost = [[0], [1], [9], [10]], ["z", "z", "a", "a"], [[0, 1, 2], [1, 0, 1], [2, 1, 0]]
    with pytest.raises(ValueError, match="give classes"):
        skot.WassersteinLossClassifier(cost).fit(X, y)
    with pytest.raises(ValueError, match="'a'"):
        skot.WassersteinLossClassifier(cost, classes=["z", "m", "b"]).fit(X, y)
    assert (
        skot.WassersteinLossClassifier(cost, classes=["z", "m", "a"]).fit(X, y).predict(X).tolist()
        == y
    )


def test_classes_are_sorted_however_the_cost_is_labelled():
    X, y = load_iris(return_X_y=True)
    names, cost = np.array(["low", "mid", "high"]), np.subtract.outer(range(3), range(3)) ** 2
    expected = skot.WassersteinLossClassifier(cost).fit(X, y).predict_proba(X)[:, [2, 0, 1]]
    for model, labels in (
        (skot.WassersteinLossClassifier(cost, classes=names), names[y]),
        (skot.WassersteinLossClassifier(pd.DataFrame(cost, names, names)), names[y]),
        (skot.WassersteinLossClassifier(cost), pd.DataFrame(np.eye(3)[y], columns=names)),
    ):
        assert model.fit(X, labels).classes_.tolist() == ["high", "low", "mid"]
        assert_allclose(model.predict_proba(X), expected, atol=1e-3)
