import pickle

import numpy as np
import ot
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import (
    histograms,
    linear_program,
    normalised,
    partial_program,
    sinkhorn_value,
    table,
)
from sklearn.base import clone
from sklearn.metrics.pairwise import haversine_distances

import skot
from skot._solvers.exact import pairs as exact

seeds = st.integers(0, 2**32 - 1)
P = skot.pairwise_distances


def periodic_cost(points, periods):
    gaps = abs(points[:, None] - points)
    for axis, period in enumerate(periods):
        if period:
            gaps[..., axis] = np.minimum(gaps[..., axis] % period, -gaps[..., axis] % period)
    return np.linalg.norm(gaps, axis=2)


@settings(max_examples=200)
@given(
    seeds,
    st.integers(1, 14),
    st.sampled_from([0.5, 1, 1.5, 2, 6]),
    st.sampled_from([None, 1, 3]),
    st.booleans(),
)
def test_circles_agree_with_linear_programming(seed, n_bins, p, levels, on_lattice):
    rng = np.random.default_rng(seed)
    X = histograms(rng, 3, n_bins, levels=levels)
    points = rng.integers(-12, 12, (n_bins, 1)) / 4 if on_lattice else rng.normal(size=(n_bins, 1))
    expected = table(linear_program, X, X, periodic_cost(points, [2]) ** p)
    options = {"cost": skot.Periodic(2), "p": p}
    for found in (
        P(X, X.copy(), support=points, **options),
        P([skot.Cloud(points, x) for x in X], **options),
    ):
        assert_allclose(found**p, expected, rtol=1e-9, atol=1e-10)
        assert_array_equal(found, found.T)
        assert not found.diagonal().any()


@pytest.mark.parametrize("p", [1, 2])
def test_long_circles_need_no_simplex(rng, monkeypatch, p):
    X, bins = (
        histograms(rng, 2, 600) * np.linspace([1, 9], [9, 1], 600).T,
        np.arange(600.0)[:, None],
    )
    expected = ot.emd2(*normalised(X), periodic_cost(bins, [600]) ** p, numItermax=10**8)
    options = {"support": "line", "cost": skot.Periodic(600), "p": p}
    plan = skot.transport_plan(*X, **options)
    assert_allclose((plan * periodic_cost(bins, [600]) ** p).sum(), expected, rtol=1e-9)
    monkeypatch.delattr(exact, "_solve_pairs")
    assert_allclose(P(X, **options)[0, 1] ** p, expected, rtol=1e-9)
    assert not P(X, 0.37 * X, **options).diagonal().any()


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
@pytest.mark.parametrize("periods", [(3, 5), (None, 2), (1.5,)])
def test_periodic_axes_serve_every_metric_and_unit(rng, periods, scale):
    X, points = histograms(rng, 3, 9), 9 * rng.random((9, len(periods)))
    cost = periodic_cost(points, periods)
    options = {"support": points * scale, "cost": skot.Periodic([x and x * scale for x in periods])}
    assert_allclose(
        P(X, p=2, **options) / scale, table(linear_program, X, X, cost**2) ** 0.5, atol=1e-9
    )
    assert_allclose(
        P(X, reg=0.3 * scale, **options) / scale, table(sinkhorn_value, X, X, cost, 0.3), rtol=1e-4
    )
    partial = P(X, max_cost=scale, normalize=False, **options)[0, 1] / scale
    assert_allclose(partial, partial_program(X[0], X[1], cost, 1.0))


def places(rng, n):
    return rng.uniform([-np.pi / 2, -np.pi], [np.pi / 2, np.pi], (n, 2))


@pytest.mark.parametrize("p", [1, 2])
def test_haversine_is_scikit_learns(rng, p):
    X, points = histograms(rng, 3, 20), places(rng, 20)
    expected = table(linear_program, X, X, haversine_distances(points) ** p) ** (1 / p)
    assert_allclose(P(X, support=points, cost="haversine", p=p), expected, atol=1e-9)
    assert_allclose(
        P([skot.Cloud(points, x) for x in X], cost="haversine", p=p), expected, atol=1e-9
    )


@pytest.mark.parametrize("cost", ["haversine", skot.Periodic([None, 2]), skot.Periodic(1)], ids=str)
@pytest.mark.parametrize("options", [{}, {"p": 2}, {"reg": 0.05}], ids=str)
def test_searches_equal_brute_force_and_pickle(rng, cost, options):
    X = [skot.Cloud(places(rng, 8) / 4 + places(rng, 1) / 2) for _ in range(70)]
    model = skot.OTKNeighborsTransformer(3, cost=cost, **options)
    pruned = pickle.loads(pickle.dumps(model.fit(X[5:]))).kneighbors(X[:5])
    assert_array_equal(
        pruned, clone(model).set_params(algorithm="brute").fit(X[5:]).kneighbors(X[:5])
    )


def test_the_embedding_goes_the_short_way_round():
    model = skot.LinearOTEmbedding(reference=skot.Cloud([23.0]), cost=skot.Periodic(24))
    assert_allclose(
        model.fit_transform([skot.Cloud([1.0]), skot.Cloud([22.0, 0.0])]), [[2], [0]], atol=1e-12
    )


def test_a_barycentre_goes_the_short_way_round():
    found = skot.barycenter(np.eye(24)[[21, 1]], support="line", cost=skot.Periodic(24))
    assert_allclose(found, np.eye(24)[23], atol=1e-9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: skot.Periodic(0), "period must be"),
        (lambda: skot.Periodic([1, "day"]), "period must be"),
        (lambda: P([[1, 2]], support="line", cost="periodic"), "skot.Periodic"),
        (lambda: P([[1, 2]], support="line", cost=skot.Periodic([1, 2])), "for 2 axes"),
        (lambda: P([[1, 2]], support="line", cost="haversine"), "latitude and longitude"),
        (
            lambda: P([skot.Cloud([[0, 0]])], [skot.Cloud([[48.9, 2.4]])], cost="haversine"),
            "radians",
        ),
        (lambda: P([[1, 2]], support="line", cost=skot.Periodic(2), metric="sliced"), "euclidean"),
        (lambda: skot.OTKMedoids(1, cost=skot.Periodic(2)).fit([[1, 2]]), "Say where"),
        (lambda: skot.barycenter([skot.Cloud([1.0])], cost=skot.Periodic(2)), "needs cost="),
        (
            lambda: skot.OTDomainAdapter(cost="haversine").fit([[0, 1]], X_target=[[0, 1]]),
            "longitudes",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_embedding_measures_moves_on_the_globe():
    X = [skot.Cloud(np.radians([place])) for place in ([60, 0], [60, 10], [66, 0])]
    model = skot.LinearOTEmbedding(cost="haversine")
    vectors = model.fit_transform(X)
    assert_allclose(6371 * np.linalg.norm(vectors[1:] - vectors[0], axis=1), [555, 667], rtol=5e-3)
    for cloud, found in zip(X, model.inverse_transform(vectors), strict=True):
        assert_allclose(found.points - cloud.points, 0, atol=1e-12)
    assert model.get_feature_names_out()[:2].tolist() == ["north_0", "east_0"]


@pytest.mark.parametrize("ends", [[[0, 179], [0, -179]], [[89, 0], [89, 180]]], ids=str)
def test_the_embedding_crosses_the_date_line_and_the_pole(ends):
    X = [skot.Cloud(np.radians([place])) for place in ends]
    first, second = skot.LinearOTEmbedding(1, cost="haversine").fit_transform(X)
    assert_allclose(np.degrees(np.linalg.norm(first - second)), 2, rtol=1e-3)
