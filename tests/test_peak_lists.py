"""Searches under max_cost among rows that share few places."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import linear_program, normalised

import skot
from skot import Cloud
from skot._bounds.reach import ReachIndex


def peak_lists(rng, n, dim=1, most=8):
    sizes = rng.integers(1, most, n)
    return [
        Cloud(
            rng.integers(200 if dim == 1 else 15, size=(m, dim))
            + rng.choice([0, 0.1, 0.3], (m, dim)),
            rng.random(m),
        )
        for m in sizes
    ]


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([1, 1.5, 2]), st.sampled_from([0.2, 3, 8, 500]))
def test_values_on_a_line_match_linear_programming(seed, p, max_cost):
    x, y = peak_lists(np.random.default_rng(seed), 2, most=25)
    costs = np.minimum(abs(x.points - y.points.T), max_cost) ** p
    expected = linear_program(normalised(x.weights), normalised(y.weights), costs) ** (1 / p)
    found = skot.pairwise_distances([x, y], [y, x], p=p, max_cost=max_cost)
    assert_allclose(found, [[expected, 0], [0, expected]], rtol=1e-9)


@pytest.mark.filterwarnings("ignore:.*all-zero rows")
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(
    ("dim", "options"),
    [
        (1, {}),
        (1, {"p": 2}),
        (1, {"p": 0.5}),
        (1, {"cost": "sqeuclidean"}),
        (2, {"p": 3}),
        (3, {"cost": "cityblock"}),
    ],
)
def test_the_search_returns_what_brute_force_does(rng, dim, options, normalize):
    train = [Cloud(np.empty((0, dim))), *peak_lists(rng, 150, dim)]
    queries = [*peak_lists(rng, 30, dim), *train[:3], Cloud(np.full((2, dim), 1e4))]
    options |= {"max_cost": 0.3, "normalize": normalize}
    fast, brute = (
        skot.OTKNeighborsTransformer(7, algorithm=a, **options).fit(train)
        for a in ("auto", "brute")
    )
    assert isinstance(fast._fitted.index, ReachIndex)
    assert_array_equal(fast.kneighbors(queries), brute.kneighbors(queries))
    for radius in (0.25, 0.31):
        assert not (
            fast.radius_neighbors_graph(queries, radius)
            != brute.radius_neighbors_graph(queries, radius)
        ).nnz


@pytest.mark.parametrize("weights", ["uniform", "distance", np.exp])
@pytest.mark.parametrize("p", [1, 2])
def test_rows_with_nothing_in_reach_have_no_vote(weights, p):
    library = [Cloud([k, k + 0.5], [0.1, 0.7]) for k in range(5)]
    model = skot.OTKNeighborsClassifier(3, weights=weights, max_cost=0.02, p=p)
    with pytest.warns(UserWarning, match="row 2 of X is all zero"):
        shares = model.fit(library, list("aaaab")).predict_proba(
            [Cloud([4.01, 70]), Cloud([70, 80, 81]), Cloud([], [])]
        )
    assert_allclose(shares, [[0, 1], [0.8, 0.2], [0.8, 0.2]])


def test_a_query_out_of_reach_gets_the_commonest_centroid():
    model = skot.OTNearestCentroid(max_cost=0.02).fit([Cloud([k]) for k in (1, 2, 2)], list("abb"))
    assert model.predict([Cloud([500]), Cloud([1])]).tolist() == ["b", "a"]


@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("size", [3, 60, 10_007])
def test_a_generous_max_cost_charges_nothing_for_rounding(rng, p, size):
    spread = rng.random(size)
    X = [skot.Cloud([0.0]), skot.Cloud(spread), skot.Cloud(np.zeros(size))]
    found = skot.pairwise_distances(X[:1], X[1:], p=p, max_cost=1e9)[0]
    assert_allclose(found, [np.mean(spread**p) ** (1 / p), 0], rtol=1e-12)


@pytest.mark.parametrize("options", [{"p": 2}, {"p": 3}, {"p": 2, "normalize": False}])
@pytest.mark.parametrize("max_cost", [1, 2.5, 1e6])
def test_searches_on_a_line_return_the_bits_of_brute_force(rng, options, max_cost):
    X = [skot.Cloud(rng.integers(0, 5, size)) for size in rng.choice([1, 2, 3, 60], 80)]
    searched, scanned = (
        skot.OTKNeighborsTransformer(algorithm=algorithm, max_cost=max_cost, **options)
        .fit(X)
        .kneighbors(X)
        for algorithm in ("auto", "brute")
    )
    assert_array_equal(searched, scanned)
