"""Read a list of graphs, with their nodes' attributes."""

from typing import Any

import numpy as np
from scipy import sparse

from skot._inputs.graphs import Edges, is_networkx, read_edges
from skot._inputs.labels import index_of, matching_order
from skot._inputs.tables import as_samples, frame_of, is_list, kind_of, readable, series_of

#: For each attribute, one value for each node of a graph; None where a node has none.
Attributes = dict[Any, Any]


def read_graphs(X: Any, weight: Any) -> tuple[list[Edges], list[Attributes], set[Any]]:
    """Return the graphs' edges, their attributes, and which of those a table calls categories."""
    samples = as_samples(X)
    is_stack = isinstance(samples, np.ndarray) and samples.ndim == 3
    if not (is_list(samples) or is_stack) or not len(samples):
        raise ValueError("X must be a non-empty list of graphs. Pass [graph] for one.")
    edges, attributes, categories = [], [], set[Any]()
    for k, sample in enumerate(samples):
        is_pair = isinstance(sample, tuple | list) and len(sample) == 2 and _is_graph(sample[0])
        graph, features = sample if is_pair else (sample, None)
        edges.append(read_edges(graph, name := f"Graph {k}", weight))
        if not (n_nodes := edges[-1].n_nodes):
            raise ValueError(f"{name} has no nodes.")
        own = _node_attributes(graph) if is_networkx(graph) else {}
        if features is not None:
            nodes = list(graph) if is_networkx(graph) else index_of(graph)
            order = matching_order(index_of(features), nodes, f"{name} and its features")
            columns = _columns(features, categories)
            if any(np.shape(column)[:1] != (n_nodes,) for column in columns.values()):
                raise ValueError(
                    f"{name} has {n_nodes} nodes, and needs a row of features for each."
                )
            own |= {key: column[order] for key, column in columns.items()}
        attributes.append(own)
    return edges, attributes, categories


def _is_graph(value: Any) -> bool:
    return is_networkx(value) or np.ndim(value) == 2


def _node_attributes(graph: Any) -> Attributes:
    nodes = list(graph.nodes.values())
    return {key: [node.get(key) for node in nodes] for key in set().union(*nodes)}


def _columns(features: Any, categories: set[Any]) -> Attributes:
    if (frame := frame_of(features)) is not None:
        columns = {name: frame.get_column(name) for name in frame.columns}
    elif (series := series_of(features)) is not None:
        columns = {"feature": series}
    else:
        values = features.toarray() if sparse.issparse(features) else np.asarray(readable(features))
        if values.ndim == 2 and values.dtype.kind not in "biuf":
            return {f"feature{k}": column for k, column in enumerate(np.array(features, object).T)}
        return {"feature": values}
    found = {name: np.fromiter(column.to_list(), object) for name, column in columns.items()}
    for name, column in columns.items():
        found[name][column.is_null().to_numpy()] = None
        if kind_of(column) == "other" and not any(map(np.ndim, found[name][:1])):
            categories.add(name)
    return found
