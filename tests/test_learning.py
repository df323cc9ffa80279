"""Learned ground metrics, and discriminant analysis."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import histograms, sinkhorn_value
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import skot
from skot._core.measures import pack_rows
from skot._engine.tasks import Runner
from skot._learning.learner import Learner, Placement, is_clear_gain
from skot._space.parameters import Parameters
from skot.discriminant import _Ratio


@pytest.mark.parametrize(
    "options", [{"p": 1}, {"p": 2}, {"p": 2, "reg": 0.5, "tol": 1e-12}], ids=str
)
@pytest.mark.parametrize("is_free", [True, False])
def test_the_learners_gradient_matches_finite_differences(rng, options, is_free):
    placement = Placement(
        pack_rows(histograms(rng, 8, 6)), None if is_free else rng.normal(size=(6, 4))
    )
    learner = Learner(
        placement, np.arange(8) % 2, Parameters.of(Parameters(**options)), Runner(1, 0, None)
    )
    matrix, pairs = (
        rng.normal(size=(6 if is_free else 4, 3)),
        (np.arange(2), np.arange(2, 8).reshape(2, 3)),
    )
    expected = approx_fprime(
        matrix.ravel(), lambda x: learner.loss(x.reshape(-1, 3), *pairs)[0], 1e-7
    )
    assert_allclose(learner.loss(matrix, *pairs)[1].ravel(), expected, atol=1e-4)


def test_a_noisy_coordinate_is_learned_away_in_any_unit(rng):
    y = np.arange(160) % 2
    X = [rng.normal(size=(4, 3)) * [0.3, 1, 1] + [label, *rng.normal(0, 9, 2)] for label in y]
    scores = [
        make_pipeline(*steps, skot.OTKNeighborsClassifier(1, support="clouds"))
        .fit(X[:80], y[:80])
        .score(X[80:], y[80:])
        for steps in ([], [skot.GroundMetricLearner(support="clouds")])
    ]
    assert scores[1] > 0.95 > 0.85 > scores[0]
    small, large = (
        skot.GroundMetricLearner(max_rounds=1, support="clouds").fit_transform(
            [x * unit for x in X[:40]], y[:40]
        )
        for unit in (1, 1024)
    )
    assert_allclose(large.points, 1024 * small.points, rtol=1e-6)


def test_learned_bins_are_a_support_in_the_users_order(rng):
    X, y = histograms(rng, 30, 5), np.arange(30) % 2
    model = skot.GroundMetricLearner(support=[3, 0, 9, 1, 4], max_rounds=2).fit(X, y)
    assert_allclose(
        skot.pairwise_distances(model.transform(X)),
        skot.pairwise_distances(X, support=model.support_),
    )
    with pytest.warns(UserWarning, match="one point at the centre"):
        assert_array_equal(model.transform([np.zeros(5), np.ones(5), np.zeros(5)]).sizes, [1, 5, 1])


@pytest.mark.parametrize("reg", [1.0, 1e-3])
def test_the_discriminant_ratio_and_its_gradient(rng, reg):
    parts, axes = [rng.normal(size=(n, 4)) for n in (5, 8)], rng.normal(size=(4, 2))
    ratio, projected = _Ratio(parts, reg, 10), [part @ np.linalg.qr(axes)[0] for part in parts]

    def cost(x, y):
        return sinkhorn_value(
            np.full(len(x), 1 / len(x)),
            np.full(len(y), 1 / len(y)),
            cdist(x, y, "sqeuclidean"),
            reg,
            10,
        )

    value, gradient = ratio(axes.ravel())
    assert_allclose(
        np.exp(value), sum(cost(x, x) for x in projected) / cost(*projected), atol=1e-10
    )
    assert_allclose(
        gradient, approx_fprime(axes.ravel(), lambda x: ratio(x)[0], 1e-7), rtol=1e-3, atol=1e-4
    )


@pytest.mark.parametrize("seed", range(5))
def test_rings_are_found_among_noise_features(seed):
    rng, y = np.random.default_rng(seed), np.arange(900) % 3
    angles, X = rng.uniform(0, 2 * np.pi, 900), rng.normal(size=(900, 10))
    X[:, :2] = 0.1 * X[:, :2] + (y + 1)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    X = 1e4 * X @ np.linalg.qr(rng.normal(size=(10, 10)))[0]
    model = make_pipeline(
        skot.WassersteinDiscriminantAnalysis(random_state=seed), KNeighborsClassifier(1)
    )
    assert model.fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95


def test_the_learned_space_may_be_a_line(rng):
    clouds = skot.GroundMetricLearner(1, support="line").fit_transform(
        rng.random((12, 6)), [0, 1] * 6
    )
    assert clouds.points.shape == (72, 1)


def test_a_gain_must_pass_its_noise_outside_the_commonest_class():
    codes, noise = np.repeat([0, 1, 2], [60, 20, 20]), np.resize([-0.5, 0.5], 100)
    assert is_clear_gain(noise + 0.1, codes)
    assert not is_clear_gain(noise + 0.05, codes)
    assert not is_clear_gain(1.0 * (codes == 0), codes)


def test_without_a_clear_gain_no_distance_changes(rng, monkeypatch):
    X, y = list(rng.normal(size=(40, 4, 3)) * [1, 5, 9]), np.arange(40) % 2
    monkeypatch.setattr("skot._learning.learner.is_clear_gain", lambda *_: False)
    learned = skot.GroundMetricLearner(support="clouds", max_rounds=2).fit_transform(X, y)
    assert_allclose(skot.pairwise_distances(learned), skot.pairwise_distances(X, support="clouds"))
