import numpy as np
import ot
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import grid_cost, histograms, log_sinkhorn, normalised
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform

import skot
from skot import LinearOTEmbedding


def clouds(rng, n=8, dim=3):
    return [skot.Cloud(rng.normal(size=(m, dim)), rng.random(m)) for m in rng.integers(1, 30, n)]


@pytest.mark.parametrize("reg", [None, 0.5])
@pytest.mark.parametrize("dim", [1, 3])
def test_vectors_are_barycentric_displacements(rng, reg, dim):
    X, points, a = (
        clouds(rng, dim=dim),
        np.sort(rng.normal(size=(7, dim)), axis=0),
        normalised(rng.random(7)),
    )
    model = LinearOTEmbedding(reference=skot.Cloud(points, a), reg=reg, tol=1e-11)
    vectors = model.fit_transform(X)
    for cloud, vector, back in zip(X, vectors, model.inverse_transform(vectors), strict=True):
        problem = a, normalised(cloud.weights), cdist(points, cloud.points, "sqeuclidean")
        plan = log_sinkhorn(*problem, reg) if reg else ot.emd(*problem)
        images = plan @ cloud.points / a[:, None]
        assert_allclose(vector, (np.sqrt(a)[:, None] * (images - points)).ravel(), atol=1e-8)
        assert_allclose(back.points, images, atol=1e-8)
        assert_allclose(back.weights, a)


def test_shifted_copies_are_as_far_apart_as_their_shifts(rng):
    points, shifts = rng.normal(size=(40, 2)), rng.normal(size=(5, 2))
    vectors = LinearOTEmbedding().fit_transform([skot.Cloud(points + shift) for shift in shifts])
    assert_allclose(pdist(vectors), pdist(shifts))


@pytest.mark.parametrize(("support", "rtol"), [("line", 0.03), ((8, 8), 0.3)])
def test_distances_approximate_w2(digits, support, rtol):
    X = digits[0][:30]
    found = pdist(LinearOTEmbedding(support=support).fit_transform(X))
    expected = squareform(skot.pairwise_distances(X, support=support, p=2))
    assert np.corrcoef(found, expected)[0, 1] > 0.97
    assert_allclose(found.mean(), expected.mean(), rtol=rtol)


def test_a_cost_matrix_is_as_good_as_its_coordinates(rng):
    X, points = histograms(rng, 9, 12), rng.normal(size=(12, 3))
    found, expected = (
        pdist(LinearOTEmbedding(reference=np.ones(12), **options).fit_transform(X))
        for options in ({"cost": cdist(points, points)}, {"support": points})
    )
    assert_allclose(found, expected)


@pytest.mark.parametrize(
    "options",
    [{}, {"reg": 1.0}, {"support": None}, {"cost": grid_cost((8, 8))}],
    ids=["exact", "entropic", "placed", "matrix"],
)
def test_batch_order_storage_and_workers_change_no_bit(digits, options):
    X, model = digits[0][:1500], LinearOTEmbedding(16, **{"support": (8, 8), **options})
    expected = model.fit_transform(X)
    model.set_params(n_jobs=2).fit(sparse.csr_array(X[::-1]))
    assert_array_equal(model.transform(X), expected)
    assert_array_equal(model.transform(X[7:8]), expected[7:8])


def test_vectors_follow_the_unit_and_ignore_the_origin(rng):
    X = clouds(rng, 30)
    moved = [skot.Cloud(1e-5 * cloud.points + 3, cloud.weights) for cloud in X]
    found, expected = (LinearOTEmbedding(8).fit_transform(data) for data in (moved, X))
    assert_allclose(found * 1e5, expected, atol=1e-8)


def test_an_empty_row_is_the_zero_vector(digits):
    model = LinearOTEmbedding(support=(8, 8)).fit(digits[0][:9])
    with pytest.warns(UserWarning, match="row 0 of X is all zero.*zero vector"):
        vectors = model.transform([np.zeros(64), digits[0][0]])
    assert not vectors[0].any() and vectors[1].any()


def test_cached_vectors_belong_to_their_reference(rng, tmp_path):
    X = clouds(rng)
    for seed in (0, 1, 0):
        found = LinearOTEmbedding(5, random_state=seed, memory=tmp_path).fit_transform(X)
        assert_array_equal(found, LinearOTEmbedding(5, random_state=seed).fit_transform(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_points": 0}, "n_points"),
        ({"metric": "sliced"}, "no plan"),
        ({"reference": np.ones((4, 3))}, "3 dimensions"),
        ({"reference": [[0, np.nan]]}, "NaN"),
        ({"reference": pd.DataFrame({"y": [0], "x": [1]})}, "column names"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        LinearOTEmbedding(support="clouds", **options).fit(
            [pd.DataFrame({"x": [0, 1], "y": [2, 4]})]
        )


def test_one_reference_point_gives_the_means(rng):
    X = clouds(rng)
    means = [normalised(cloud.weights) @ cloud.points for cloud in X]
    assert_allclose(pdist(LinearOTEmbedding(1).fit_transform(X)), pdist(means))


def test_a_lattice_leaves_no_tie_to_rounding(digits):
    X, grid = digits[0][:100], np.indices((8, 8)).reshape(2, -1).T
    expected = LinearOTEmbedding(support=grid).fit_transform(X)
    found = LinearOTEmbedding(support=grid * 0.3 + 100).fit_transform(normalised(X))
    assert_allclose(found / 0.3, expected, atol=1e-6)


def test_forbidden_routes_do_not_set_the_scale(digits):
    cost = grid_cost((8, 8))
    found, expected = (
        pdist(LinearOTEmbedding(cost=matrix).fit_transform(digits[0][:30])).mean()
        for matrix in (np.where(cost > 4, 1e6, cost), cost)
    )
    assert_allclose(found, expected, rtol=0.2)
