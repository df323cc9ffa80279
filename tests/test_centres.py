"""Clustering, and classification by centroids."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestCentroid

import skot
from skot._means import medoids

Y = np.arange(45) % 3


@pytest.fixture
def clouds(rng):
    return [skot.Cloud(rng.normal(size=(rng.integers(5, 15), 2)) + 6 * label) for label in Y]


def peaks(rng, n_bins):
    return np.exp(
        -((np.arange(n_bins) / n_bins - (Y[:, None] + rng.normal(0.5, 0.03, (45, 1))) / 3) ** 2)
        * 900
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 1},
        {"reg": 0.5},
        {"metric": "sinkhorn_divergence", "reg": 0.5},
        {"metric": "gaussian"},
    ],
    ids=str,
)
@pytest.mark.parametrize("support", ["clouds", "line", "bent line"])
@pytest.mark.parametrize("kind", [skot.OTKMeans, skot.OTKMedoids])
def test_clusters_are_found_and_described_truly(rng, clouds, kind, support, options):
    X, weights = clouds if support == "clouds" else peaks(rng, 24), rng.random(45) + 0.5
    support = (
        np.column_stack([np.arange(24), np.arange(24) % 2]) if support == "bent line" else support
    )
    model = kind(3, n_init=1, support=support, **options).fit(X, sample_weight=weights)
    distances = skot.pairwise_distances(
        X, model.cluster_centers_, support=support, **{"p": model.p, **options}
    )
    assert adjusted_rand_score(Y, model.labels_) == 1
    assert_allclose(model.transform(X), distances, rtol=1e-5, atol=1e-6)
    assert_array_equal(model.predict(X), model.labels_)
    assert_allclose(
        [model.inertia_, -model.score(X, sample_weight=weights)],
        weights @ distances.min(axis=1) ** model.p,
        rtol=1e-5,
    )


def test_no_round_raises_the_objective(digits):
    inertias = [
        skot.OTKMeans(4, n_init=1, max_rounds=n, support=(8, 8)).fit(digits[0][:80]).inertia_
        for n in (1, 2, 9)
    ]
    assert inertias == sorted(inertias, reverse=True)
    assert inertias[-1] < skot.OTKMedoids(4, p=2, support=(8, 8)).fit(digits[0][:80]).inertia_


def test_medoids_are_their_clusters_best_members(clouds):
    model, distances = (
        skot.OTKMedoids(3, metric="sliced").fit(clouds),
        skot.pairwise_distances(clouds, metric="sliced"),
    )
    for k, medoid in enumerate(model.medoid_indices_):
        members = np.flatnonzero(model.labels_ == k)
        assert medoid == members[distances[np.ix_(members, members)].sum(axis=0).argmin()]


def test_centres_follow_the_unit_and_ignore_the_order(clouds):
    expected = skot.OTKMeans(3).fit(clouds)
    found = skot.OTKMeans(3, n_jobs=2).fit(
        [skot.Cloud(1e3 * cloud.points) for cloud in clouds[::-1]]
    )
    assert_array_equal(found.labels_[::-1], expected.labels_)
    assert_allclose(found.cluster_centers_.points, 1e3 * expected.cluster_centers_.points)


def test_too_few_distinct_samples_warn():
    with pytest.warns(ConvergenceWarning, match="Only 2"):
        assert skot.OTKMeans(3, support="line").fit(np.eye(2).repeat(3, axis=0)).inertia_ == 0


def test_documents_are_clustered_without_a_kernel(rng):
    words = rng.normal(size=(3000, 6)) + 5 * np.eye(6)[np.arange(3000) % 3]
    X = np.array(
        [np.bincount(3 * rng.integers(1000, size=8) + label, minlength=3000) for label in Y]
    )
    assert adjusted_rand_score(Y, skot.OTKMeans(3, support=words).fit_predict(X)) == 1


def test_centroids_of_described_digits_beat_those_of_pixels(digits):
    X, y = digits[0][:900], digits[1][:900].astype(str)
    clouds = skot.ImageClouds().fit_transform(X)
    found = skot.OTNearestCentroid().fit(clouds[::2], y[::2]).score(clouds[1::2], y[1::2])
    assert found > NearestCentroid().fit(
        X[::2] + np.random.default_rng(0).random((450, 64)) / 1e6, y[::2]
    ).score(X[1::2], y[1::2])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 2},
        {"reg": 1.0},
        {"max_cost": 2, "normalize": False},
        {"cost": np.tri(64) + 1 - np.eye(64)},
    ],
    ids=lambda options: " ".join(options),
)
@pytest.mark.parametrize("k", [1, 3, 12])
def test_no_swap_of_a_medoid_gains(digits, rng, k, options):
    X, weights, options = digits[0][:70], rng.random(70), {"support": (8, 8), **options}
    model = skot.OTKMedoids(k, **options).fit(X, sample_weight=weights)
    costs = skot.pairwise_distances(X, **options) ** model.p
    assert_allclose(model.inertia_, weights @ costs[:, model.medoid_indices_].min(axis=1))
    for slot in range(k):
        rest = costs[:, np.delete(model.medoid_indices_, slot)].min(axis=1, initial=np.inf)
        assert (weights @ np.minimum(costs, rest[:, None])).min() > model.inertia_ * (1 - 1e-9)


def test_many_medoids_are_near_the_optimum(digits):
    # An integer program gives 34.465.
    assert skot.OTKMedoids(30, support=(8, 8)).fit(digits[0][:150]).inertia_ < 1.003 * 34.465


def test_a_sample_chooses_the_medoids_of_many_rows(rng, monkeypatch):
    monkeypatch.setattr(medoids, "_MOST_ROWS", 30)
    X = peaks(rng, 24)
    model = skot.OTKMedoids(3, support="line").fit(X)
    assert adjusted_rand_score(Y, model.labels_) == 1
    assert_array_equal(model.labels_[model.medoid_indices_], range(3))


def test_k_means_starts_on_a_sample_and_ends_on_all_rows(rng):
    truth = np.repeat([0, 1, 2], [400, 150, 50])
    X = rng.normal(size=(600, 5, 2)) + 6 * np.eye(3, 2)[truth, None]
    model = skot.OTKMeans(3, support="clouds", random_state=0).fit(X)
    assert len(set(zip(truth, model.labels_, strict=True))) == len(set(model.labels_)) == 3
    for centre, k in zip(model.cluster_centers_, range(3), strict=True):
        mean = np.average(centre.points, axis=0, weights=centre.weights)
        assert_allclose(mean, X[model.labels_ == k].mean(axis=(0, 1)), atol=1e-6)
