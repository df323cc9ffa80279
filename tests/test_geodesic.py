"""Bins on trees and other graphs, against linear programming on networkx's paths."""

import pickle
import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import histograms, linear_program, normalised
from scipy import sparse

import skot
from skot import Geodesic
from skot import pairwise_distances as P
from skot._geometry import graph as graph_geometry


def with_lengths(graph, rng):
    for edge in graph.edges.values():
        edge["weight"] = rng.choice([0, 1, 1, 1, 1]) * rng.uniform(0.1, 3)
    return graph


@pytest.fixture(params=[1024, 0], ids=["whole matrix", "bins in use"])
def most_bins(request, monkeypatch):
    monkeypatch.setattr(graph_geometry, "MOST_BINS_IN_MATRIX", request.param)


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.integers(2, 200), st.sampled_from([1, 3, 1000]), st.sampled_from([0.01, 0.1, 1]))
def test_trees_match_linear_programming(n, depth_step, density):
    rng = np.random.default_rng(n)
    names = rng.permutation(n).tolist()
    edges = [(names[k], names[rng.integers(max(0, k - depth_step), k)]) for k in range(1, n)]
    tree, bins = with_lengths(nx.Graph(edges), rng), rng.integers(n, size=40).tolist()
    paths = nx.floyd_warshall_numpy(tree, range(n))[np.ix_(bins, bins)]
    X = np.vstack([histograms(rng, 2, 40, density), histograms(rng, 1, 40, 0.01)])
    found = P(X, X[::-1], support=Geodesic(tree, bins))[:, ::-1]
    expected = [linear_program(normalised(X[0]), normalised(row), paths) for row in X]
    assert_allclose(found[0], expected, rtol=1e-9, atol=1e-12)
    assert_array_equal(found, found.T)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 2},
        {"max_cost": 2.5},
        {"max_cost": 2.5, "normalize": False},
        {"reg": 0.5},
        {"reg": 0.5, "max_iter": 3, "tol": 0},
        {"reg": 0.5, "unbalanced": 3},
    ],
    ids=str,
)
@pytest.mark.parametrize("shape", [nx.grid_2d_graph(5, 6), nx.balanced_tree(2, 4)])
def test_graphs_equal_their_matrix_of_paths(rng, most_bins, shape, options):
    graph = with_lengths(shape.copy(), rng)
    X, support = histograms(rng, 12, len(graph), 0.3), Geodesic(graph)
    found = P(X, support=support, **options)
    assert_allclose(
        found,
        P(X, cost=nx.floyd_warshall_numpy(graph), **options),
        atol=1e-5 if "reg" in options else 1e-12,
    )
    assert_array_equal(P(X[7:8], X[3:4], support=support, **options), found[7, 3])
    search = skot.OTKNeighborsTransformer(3, support=support, **options).fit(X)
    assert_array_equal(search.kneighbors(X)[0], np.sort(found)[:, :3])


@pytest.mark.parametrize(
    "model",
    [
        skot.OTKNeighborsClassifier(),
        skot.OTNearestCentroid(),
        skot.OTKMeans(2),
        skot.OTKMedoids(2),
        skot.SinkhornDistanceTransformer(),
        skot.LinearOTEmbedding(4),
        skot.SlicedOTEmbedding(16),
        skot.GroundMetricLearner(max_rounds=1),
    ],
    ids=repr,
)
@pytest.mark.parametrize("graph", [nx.path_graph(30), nx.ladder_graph(15)])
def test_every_estimator_takes_a_graph_and_stores_plain_arrays(rng, most_bins, model, graph):
    y = np.arange(20) % 2
    X = np.array([np.isin(range(30), 3 + 7 * label + rng.integers(-2, 3, 3)) for label in y])
    stored = pickle.dumps(model.set_params(support=Geodesic(graph)).fit(X, y))
    assert b"networkx" not in stored and b"skot._" not in stored
    if hasattr(model, "predict"):
        assert_array_equal(np.diff(pickle.loads(stored).predict(X)) != 0, True)
    else:
        found = pickle.loads(stored).transform(X)
        distances = (
            P(found) if isinstance(found, skot.Clouds) else abs(found - found[:, None]).sum(2)
        )
        assert distances[y == 0][:, y == 0].mean() < distances[y == 0][:, y == 1].mean()


def test_columns_name_their_nodes():
    tree = nx.Graph([("a", "b"), ("b", "c"), ("c", "d")])
    table = pd.DataFrame({"d": [1, 0], "a": [0, 1]})
    assert P(table, support=Geodesic(tree))[0, 1] == 3
    with pytest.raises(ValueError, match="another order"):
        P(table, support=Geodesic(tree, ["a", "d"]))
    with pytest.raises(ValueError, match="not nodes of the graph"):
        P(table.rename(columns={"a": "z"}), support=Geodesic(tree))
    with pytest.raises(ValueError, match="No edge"):
        Geodesic(tree, weight="length")
    assert P(table.set_axis(["2", "0"], axis=1), support=Geodesic(np.eye(4, k=1)))[0, 1] == 2
    with pytest.raises(ValueError, match="bins="):
        P(table.to_numpy(), support=Geodesic(tree))


@pytest.mark.parametrize("part", [nx.path_graph(3), nx.cycle_graph(3)])
def test_mass_that_cannot_arrive_raises_unless_it_may_be_lost(most_bins, part):
    support = Geodesic(nx.disjoint_union(part, part))
    balanced, other = [[1, 0, 0, 2, 0, 0], [0, 1, 0, 0, 2, 0]], [[1, 0, 0, 0, 0, 0]]
    assert P(balanced, support=support)[0, 1] == pytest.approx(1)
    assert P(balanced, support=support, reg=1)[0, 1] == pytest.approx(1)
    model = pickle.loads(
        pickle.dumps(skot.OTKNeighborsRegressor(1, support=support).fit(balanced, [0, 1]))
    )
    for call in (lambda: P(balanced, other, support=support), lambda: model.predict(other)):
        with pytest.raises(ValueError, match="cannot reach"):
            call()
    assert P(balanced, other, support=support, max_cost=9)[0, 0] == pytest.approx(6)


def test_a_graph_as_cost_or_support_points_to_geodesic():
    for graph in (sparse.eye_array(3, k=1), nx.path_graph(3)):
        for name in ("cost", "support"):
            with pytest.raises(ValueError, match=r"support=skot\.Geodesic"):
                P(np.eye(3), **{name: graph})


def test_the_cache_knows_the_lengths(tmp_path):
    for length in (1, 2):
        support = Geodesic(sparse.eye_array(3, k=1) * length)
        assert P(np.eye(3), support=support, memory=tmp_path)[0, 2] == 2 * length


def test_a_deep_tree_keeps_its_digits_in_little_memory(rng):
    n = 200_000
    lengths, places = rng.random(n - 1), n - 2 - np.arange(50)
    support = Geodesic(sparse.diags_array(lengths, offsets=1))
    X = sparse.csr_array((np.ones(50), places, np.arange(51)), (50, n))
    P(X[:2], support=support)
    tracemalloc.start()
    found, peak = P(X, support=support), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(np.diag(found, 1), lengths[places[1:]], rtol=1e-13)
    assert peak < 250 * n
