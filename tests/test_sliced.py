"""The sliced embedding, series at several scales, and both embeddings' scores for points."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.fft import dct
from scipy.stats import wasserstein_distance
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skot
from skot import Cloud, SlicedOTEmbedding
from skot._slices import samples


def plain_shares(embedding, cloud):
    slices, dim = embedding._fitted[0], cloud.points.shape[1]
    standard = (cloud.points - slices.centre) * slices.scale
    coordinates = (slices.starts[:, :, None] + np.arange(16)) % dim
    along = (standard[:, coordinates] * slices.factors).sum(axis=2)
    below = along[..., None] < slices.thresholds.mT
    shares = np.average(below, axis=0, weights=cloud.weights)
    return shares.reshape(-1, embedding.n_levels)[: embedding.n_directions].ravel()


@settings(deadline=None, derandomize=True, max_examples=30)
@given(st.integers(1, 40), st.integers(1, 7), st.integers(1, 20), st.booleans())
def test_shares_match_a_plain_count(n_directions, n_levels, dim, weighted):
    rng = np.random.default_rng(dim)
    clouds = [
        Cloud(rng.normal(size=(n, dim)), rng.random(n) if weighted else None) for n in (1, 7, 300)
    ]
    embedding = SlicedOTEmbedding(n_directions, n_levels)
    found, expected = embedding.fit_transform(clouds), [plain_shares(embedding, x) for x in clouds]
    assert_allclose(found, expected - np.mean(expected, axis=0), atol=1e-12)
    assert_allclose(embedding.fit(clouds).transform(clouds), found, atol=1e-15)


def test_the_manhattan_distance_is_w1_in_pooled_ranks(rng):
    X = np.array([rng.normal(size=500), rng.exponential(size=500), rng.uniform(-3, 3, 500)])
    ranks = X.ravel().argsort().argsort().reshape(X.shape) / X.size
    vectors = SlicedOTEmbedding(support="clouds").fit_transform(list(X))
    for k in (1, 2):
        expected = wasserstein_distance(ranks[0], ranks[k])
        assert abs(vectors[0] - vectors[k]).mean() == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("n_values", [2, 3, 10**6])
def test_units_origins_order_and_ties_change_nothing(rng, n_values):
    X = rng.integers(n_values, size=(20, 30, 5)) * [1, 1, 1, 1, 0]
    expected = SlicedOTEmbedding(support="clouds").fit_transform(X)
    moved = (X * [0.1, 1e-150, 3e150, 7, 1] + [0.3, 0, 0, 1e6, 0.1])[::-1, rng.permutation(30)]
    found = SlicedOTEmbedding(support="clouds").fit_transform(moved)[::-1]
    assert_allclose(found, expected, atol=1e-12)
    assert expected.std(axis=0).mean() > 0.05


def test_an_outlier_does_not_flatten_its_coordinate(rng):
    X = rng.normal(size=(10, 100, 2))
    X[5:, :, 0] += 3
    X[0, 0, 0] = 9.97e36
    vectors = SlicedOTEmbedding(support="clouds").fit_transform(X)
    assert abs(vectors[1] - vectors[6]).mean() > 3 * abs(vectors[1] - vectors[2]).mean()


def test_weights_are_copies_and_bins_are_points(rng):
    counts, points = rng.integers(4, size=(9, 12)), rng.random((12, 3))
    expected = SlicedOTEmbedding(support=points).fit_transform(sparse.csr_array(counts))
    for clouds in (
        [Cloud(points, row) for row in counts],
        [Cloud(points.repeat(row, 0)) for row in counts],
    ):
        assert_allclose(SlicedOTEmbedding().fit_transform(clouds), expected, atol=1e-12)


def test_batches_and_threads_change_no_bit(rng, monkeypatch):
    clouds = [Cloud(rng.random((n, 3)), rng.random(n)) for n in rng.integers(1, 90, 30)]
    embedding = SlicedOTEmbedding().fit(clouds)
    whole = embedding.transform(clouds)
    monkeypatch.setattr(samples, "_MOST_POINTS", 40)
    cut = embedding.set_params(n_jobs=2).transform(clouds)
    assert_allclose(cut, whole, atol=1e-14)
    assert_array_equal(np.vstack([embedding.transform([cloud]) for cloud in clouds]), cut)


@pytest.mark.filterwarnings("ignore:.*all-zero rows")
@pytest.mark.parametrize("kind", [SlicedOTEmbedding, skot.LinearOTEmbedding])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_scores_of_bins_sum_to_the_models(rng, kind, form):
    X = rng.integers(3, size=(8, 6)) * (np.arange(8) != 2)[:, None]
    embedding = kind(5, support=[3, 0, 9, 1, 7, 4]).fit(X)
    coef = rng.normal(size=embedding.transform(X).shape[1])
    scores = embedding.point_scores(form(X), coef)
    assert type(scores) is type(form(X))
    assert_allclose(scores.sum(axis=1), embedding.transform(X) @ coef, atol=1e-12)
    assert not (scores * (X == 0)).sum() and not embedding.transform(X)[2].any()


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize(
    "embedding",
    [
        SlicedOTEmbedding(21),
        skot.LinearOTEmbedding(4),
        skot.LinearOTEmbedding(4, reg=0.1),
        skot.LinearOTEmbedding(4, max_cost=0.2),
        skot.LinearOTEmbedding(4, cost=skot.Periodic(1)),
    ],
    ids=repr,
)
def test_scores_of_points_sum_to_the_models_and_follow_the_points(rng, embedding, dim):
    clouds = [Cloud(rng.random((n, dim)), np.arange(n) * rng.random(n)) for n in (2, 9, 200)]
    vectors = embedding.fit_transform(clouds)
    coef = rng.normal(size=vectors.shape[1])
    scores = embedding.point_scores(clouds, coef[None])
    assert_allclose([part.sum() for part in scores], vectors @ coef, atol=1e-12)
    assert [part[0] for part in scores] == [0, 0, 0]
    turned = Cloud(clouds[1].points[::-1], clouds[1].weights[::-1])
    named = pd.Series(coef, embedding.get_feature_names_out())[::-1]
    assert_allclose(embedding.point_scores([turned], named)[0][::-1], scores[1], atol=1e-6)
    with pytest.raises(ValueError, match="one entry for each"):
        embedding.point_scores(clouds, [coef, coef])


def test_scales_match_plain_windows(rng):
    X = rng.normal(size=(3, 60, 2)).cumsum(axis=1)
    describe = skot.SeriesClouds(n_scales=3).fit(X)
    recipe, padded = describe._fitted, np.pad(X[1], ((40, 40), (0, 0)), "edge")
    for step in (0, 31, 59):
        starts = 40 + step - 9 * recipe.gaps // 2
        windows = [
            padded[k : k + 9 * gap].T.reshape(2, 9, gap).mean(axis=2)
            for k, gap in zip(starts, recipe.gaps, strict=True)
        ]
        courses = dct(np.stack(windows, 1), norm="ortho")[..., 1:7] / recipe.spread[:, None, None]
        assert_allclose(
            describe.transform(X)[1].points[step, 3:],
            (courses * recipe.factors).ravel(),
            atol=1e-12,
        )


@pytest.mark.parametrize("n_scales", [2, 8, 40])
def test_scales_take_any_length_in_bounded_room(rng, n_scales):
    X = [rng.normal(size=(n, 3)) for n in (1, 5, 900, 5000, 20_000)]
    describe = skot.SeriesClouds(-1, n_scales=n_scales)
    clouds = describe.fit_transform(X)
    assert max(x.points.nbytes + x.weights.nbytes for x in clouds) < 3 * 250_000
    assert_array_equal(describe.transform(X[2:3]).points, clouds[2].points)
    other = describe.fit_transform([x * [1e-6, 1, 50] + [0, 9, 1e3] for x in X[::-1]])
    assert_allclose(other[::-1].points, clouds.points, atol=1e-8)


def test_a_slow_wave_is_found_under_noise(rng):
    y, steps = np.arange(80) % 2, np.arange(600)
    X = np.sin(steps / (20 + 6 * y[:, None]) + rng.uniform(0, 7, (80, 1))) + rng.normal(
        size=(80, 600)
    )
    steps = (
        skot.SeriesClouds(n_scales=8),
        SlicedOTEmbedding(),
        StandardScaler(),
        RidgeClassifierCV(),
    )
    assert make_pipeline(*steps).fit(X[:30], y[:30]).score(X[30:], y[30:]) > 0.95
