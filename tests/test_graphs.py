import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import skot
from skot import GraphClouds


def molecule(seed):
    graph, rng = nx.gnp_random_graph(9, 0.25, seed), np.random.default_rng(seed)
    for node in graph.nodes.values():
        node.update(atom=str(rng.choice(list("CNO"))), place=rng.random(2))
    for edge in graph.edges.values():
        edge["weight"] = rng.uniform(1, 2)
    return graph


def test_a_hop_averages_a_node_with_its_neighbours():
    graph = nx.Graph([(0, 1), (1, 2)])
    graph.add_node(3)
    nx.set_node_attributes(graph, dict(enumerate("ABBA")), "kind")
    (cloud,) = GraphClouds(2).fit_transform([graph])
    table = pd.DataFrame(cloud.points, columns=cloud.columns).filter(like="kind=A")
    assert_allclose(table.T, [[1, 0, 0, 1], [0.5, 0.25, 0, 1], [0.375, 0.25, 0.125, 1]])
    assert_array_equal(cloud.structure, [[0, 1, 2, 3], [1, 0, 1, 3], [2, 1, 0, 3], [3, 3, 3, 0]])


def test_structures_are_path_lengths_and_travel_with_their_clouds():
    graphs = [molecule(seed) for seed in range(4)]
    clouds = make_pipeline(GraphClouds(), skot.CloudTransformer()).fit_transform(graphs)
    for cloud in (clouds[::-1][0], skot.CloudTransformer().fit_transform(list(clouds))[3]):
        expected = nx.floyd_warshall_numpy(graphs[3])
        assert_allclose(cloud.structure[expected < np.inf], expected[expected < np.inf])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.triu, pd.DataFrame])
def test_matrices_with_tables_equal_networkx(form):
    graphs = [molecule(seed) for seed in range(5)]
    tables = [pd.DataFrame(list(graph.nodes.values())) for graph in graphs]
    pairs = [(form(nx.to_numpy_array(g)), t) for g, t in zip(graphs, tables, strict=True)]
    assert_allclose(*(GraphClouds().fit_transform(X).points for X in (pairs, graphs)))


def test_node_order_changes_nothing(rng):
    graphs, shuffled = [molecule(seed) for seed in range(8)], []
    for graph in graphs:
        shuffled.append(nx.Graph())
        shuffled[-1].add_nodes_from((k, graph.nodes[k]) for k in rng.permutation(9).tolist())
        shuffled[-1].add_edges_from(graph.edges(data=True))
    model = make_pipeline(GraphClouds(), skot.SlicedOTEmbedding())
    assert_allclose(
        model.fit_transform(shuffled[::-1])[::-1], model.fit_transform(graphs), atol=1e-12
    )


def test_unseen_labels_count_as_none_and_codes_as_categories():
    path, describe = nx.to_numpy_array(nx.path_graph(3)), GraphClouds(0, categorical=["feature"])
    found = describe.fit([(path, [7, 8, 7])]).transform([(path, [8, 9, 7])])
    assert_array_equal(found.points[:, :2], [[0, 1], [0, 0], [1, 0]])


def test_bare_graphs_are_told_apart():
    graphs = [nx.barabasi_albert_graph(40, 2, k) for k in range(15)]
    graphs += [nx.gnm_random_graph(40, 76, k) for k in range(15)]
    model = make_pipeline(GraphClouds(), skot.SlicedOTEmbedding(), SVC())
    assert cross_val_score(model, graphs, np.arange(30) // 15).mean() > 0.95


def test_a_large_graph_takes_linear_memory():
    assert len(GraphClouds().fit_transform([sparse.eye_array(300_000, k=1)])[0].points) == 300_000


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (nx.path_graph(3), {}, "list of graphs"),
        ([nx.Graph()], {}, "no nodes"),
        ([np.ones((2, 3))], {}, "square"),
        ([[[0, 1], [2, 0]]], {}, "undirected"),
        ([[[0, -1], [-1, 0]]], {}, "negative"),
        ([(np.ones((2, 2)), [1, 2, 3])], {}, "a row of features"),
        ([(np.ones((2, 2)), [1, np.nan])], {}, "graph 0, 'feature' must be finite"),
        ([molecule(0), nx.path_graph(2)], {}, "graph 1, 'place'"),
        ([molecule(0)], {"attributes": ["atoms"]}, "No node has"),
        ([(np.eye(1001), np.arange(1001).astype(str))], {}, "only names the nodes"),
    ],
)
def test_bad_input_names_its_cause(X, options, message):
    with pytest.raises(ValueError, match=message):
        GraphClouds(**options).fit(X)
