"""Gromov-Wasserstein, against all permutations and POT's objective."""

import pickle
from itertools import permutations

import networkx as nx
import numpy as np
import ot
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import grid_cost, histograms, normalised
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group

import skot
from skot import Cloud
from skot import pairwise_distances as P

GROMOV = {"metric": "gromov"}


def random_clouds(rng, n, dims=(2,)):
    sizes = rng.integers(1, 25, n)
    return [
        Cloud(rng.normal(size=(m, rng.choice(dims))) * rng.uniform(1, 4), rng.random(m))
        for m in sizes
    ]


def test_tiny_problems_are_never_below_the_best_permutation_and_mostly_at_it(rng):
    ratios = []
    for x, y in rng.normal(size=(60, 2, 5, 2)):
        A, B = cdist(x, x), cdist(y, y)
        best = min(np.mean((A - B[np.ix_(k, k)]) ** 2) for k in permutations(range(5)))
        ratios.append(P([Cloud(x)], [Cloud(y)], **GROMOV)[0, 0] ** 2 / best)
    assert min(ratios) > 1 - 1e-12 and np.mean(np.isclose(ratios, 1)) > 0.9


@settings(deadline=None, derandomize=True, max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from([0, 0.3, 1]),
    st.sampled_from([1, 2]),
    st.sampled_from([1, 3]),
)
def test_the_value_is_the_objective_of_a_feasible_plan(seed, weight, p, dim):
    rng = np.random.default_rng(seed)
    x, y = random_clouds(rng, 2, (dim,))
    a, b = normalised(x.weights), normalised(y.weights * (np.arange(len(y.weights)) != 1))
    A, B = cdist(x.points, x.points), cdist(*[rng.random((len(b), 4))] * 2)
    y, options = Cloud(y.points, b, B), GROMOV | {"feature_weight": weight, "p": p}
    plan = skot.transport_plan(x, y, **options).toarray()
    assert_allclose(np.hstack([plan.sum(axis=1), plan.sum(axis=0)]), np.hstack([a, b]), atol=1e-13)
    expected = (1 - weight) * ot.gromov.gwloss(*ot.gromov.init_matrix(A, B, a, b), plan)
    expected += weight * np.sum(plan * cdist(x.points, y.points, "sqeuclidean"))
    assert P([x], [y], **options)[0, 0] ** 2 == pytest.approx(expected, rel=1e-9, abs=1e-12)
    if weight == 1:
        assert expected == pytest.approx(P([x], [y], p=2)[0, 0] ** 2)


def test_clouds_end_no_higher_than_pot(rng):
    for x, y in rng.normal(size=(15, 2, 30, 3)):
        theirs = ot.gromov.gromov_wasserstein2(cdist(x, x), cdist(y, y))
        assert P([Cloud(x)], [Cloud(y)], **GROMOV)[0, 0] ** 2 <= theirs * (1 + 1e-9)


@pytest.mark.parametrize(("dims", "weight"), [((1, 2, 5), 0), ((1,), 0), ((2,), 0.5)])
def test_sides_batches_and_threads_change_no_bit(rng, dims, weight, tmp_path):
    X, options = random_clouds(rng, 12, dims), GROMOV | {"feature_weight": weight}
    whole = P(X, **options)
    assert not whole.diagonal().any()
    assert_array_equal([[P([y], [x], **options)[0, 0] for y in X] for x in X], whole)
    for _ in range(2):
        assert_array_equal(P(X[::-1], X[:], n_jobs=2, memory=tmp_path, **options)[::-1], whole)


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_turning_shifting_and_reordering_change_nothing(rng, unit):
    X = [Cloud(rng.normal(size=(20, 3))) for _ in range(6)]
    moved = [
        Cloud((rng.permutation(x.points) @ ortho_group.rvs(3, random_state=rng) + 5) * unit)
        for x in X
    ]
    assert_allclose(P(moved, **GROMOV) / unit, P(X, **GROMOV), rtol=1e-9)


@pytest.mark.parametrize(
    "graph",
    [
        nx.random_labeled_tree(100, seed=0),
        nx.balanced_tree(3, 3),
        nx.random_regular_graph(3, 40, 0),
        nx.grid_2d_graph(5, 6, periodic=True),
        nx.disjoint_union(nx.cycle_graph(6), nx.path_graph(4)),
    ],
    ids=str,
)
def test_a_relabelled_graph_is_at_zero(rng, graph):
    matrix, order = nx.to_scipy_sparse_array(graph), rng.permutation(len(graph))
    assert (
        P(skot.GraphClouds().fit_transform([matrix, matrix[order][:, order]]), **GROMOV)[0, 1] == 0
    )


def test_rows_on_bins_are_clouds_of_their_bins(rng):
    X, points = histograms(rng, 6, 9), rng.random((9, 2))
    options = GROMOV | {"feature_weight": 0.2}
    expected = P([Cloud(points, row) for row in X], **options)
    assert_allclose(P(X, support=points, **options), expected, rtol=1e-9)
    assert_allclose(P(X, cost=cdist(points, points), **options), expected, rtol=1e-9)


@pytest.mark.parametrize("weight", [0, 0.5])
def test_the_search_returns_what_brute_force_does(rng, weight):
    graphs = [nx.gnp_random_graph(n, 0.2, n) for n in rng.integers(1, 20, 50).tolist()]
    for X in (random_clouds(rng, 60), skot.GraphClouds().fit_transform(graphs)):
        fast, brute = (
            skot.OTKNeighborsTransformer(4, algorithm=name, feature_weight=weight, **GROMOV).fit(
                X[10:]
            )
            for name in ("auto", "brute")
        )
        assert_array_equal(
            pickle.loads(pickle.dumps(fast)).kneighbors(X[:14]), brute.kneighbors(X[:14])
        )


def test_structures_alone_tell_samples_apart(tmp_path):
    X = [
        Cloud(np.zeros(4), structure=grid_cost((2, 2)) * size) for size in (1, 1.1, 1.2, 5, 5.5, 6)
    ]
    model = skot.OTKMedoids(2, **GROMOV).fit(X)
    assert sorted(model.medoid_indices_) == [1, 4]
    assert_array_equal(model.predict(model.cluster_centers_), [0, 1])
    assert P(X[:2], memory=tmp_path, **GROMOV)[0, 1] < P(X[2:4], memory=tmp_path, **GROMOV)[0, 1]


@pytest.mark.parametrize(
    "model",
    [
        skot.OTKMeans(2),
        skot.OTNearestCentroid(),
        skot.LinearOTEmbedding(),
        skot.GroundMetricLearner(),
    ],
    ids=repr,
)
def test_what_cannot_take_it_refuses_by_name(rng, model):
    with pytest.raises(ValueError, match="metric='gromov'"):
        model.set_params(**GROMOV).fit(random_clouds(rng, 8), np.arange(8) % 2)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([Cloud([0, 1], structure=[[0, 1], [2, 0]])], {}, "must be symmetric"),
        ([Cloud([0, 1], structure=np.eye(3))], {}, "must have shape"),
        ([Cloud([0, 1], structure=[[0, np.inf], [np.inf, 0]])], {}, "structure"),
        ([Cloud(np.zeros(10**5))], {}, "at most 5,000"),
        ([Cloud([0]), Cloud([[0, 1]])], {"feature_weight": 0.5}, "dimensions"),
        ([Cloud([0])], {"feature_weight": 2}, "from 0 to 1"),
        ([Cloud([0])], {"reg": 1}, "Leave reg out"),
        (np.eye(2), {"cost": [[0, 1], [2, 0]]}, "symmetric cost"),
    ],
)
def test_bad_input_names_its_cause(X, options, message):
    with pytest.raises(ValueError, match=message):
        P(X, **GROMOV, **options)


def test_a_labelled_structure_is_matched_to_the_points():
    points = pd.DataFrame([0, 1, 5], list("abc"))
    matrix = pd.DataFrame(cdist(points, points), points.index, points.index)
    turned = matrix.loc[list("cab"), list("bca")]
    assert P([Cloud(points, [7, 2, 1], turned)], [Cloud(points, [7, 2, 1])], **GROMOV) == 0
