"""Read undirected graphs: networkx's, or adjacency matrices. networkx itself is not imported."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skot._core.arrays import Floats, Ints
from skot._inputs.checks import as_floats
from skot._inputs.labels import header_of, index_of, is_reordering
from skot._inputs.tables import readable


class Edges(NamedTuple):
    """Each edge of a graph once, from its lower node to its higher, in sorted order."""

    n_nodes: int
    first: Ints
    second: Ints
    lengths: Floats

    def matrix(self) -> Any:
        """Return the upper triangle of lengths. A stored zero is an edge."""
        indptr = self.first.searchsorted(np.arange(self.n_nodes + 1))
        return sparse.csr_array((self.lengths, self.second, indptr), (self.n_nodes,) * 2)


def is_networkx(graph: Any) -> bool:
    """Whether this behaves as a networkx graph."""
    return hasattr(graph, "is_directed") and hasattr(graph, "adjacency")


def read_edges(graph: Any, name: str, weight: Any = "weight") -> Edges:
    """Check a graph. Loops are dropped, and of parallel edges the shortest is kept.

    A directed graph must have each edge in one direction only, or in both at one length.
    """
    n_nodes, first, second, lengths = (
        _networkx_edges(graph, name, weight) if is_networkx(graph) else _matrix_edges(graph, name)
    )
    if not ((lengths >= 0) & (lengths < np.inf)).all():
        raise ValueError(f"{name} has an edge whose length is negative, infinite or NaN.")
    keys = np.minimum(first, second) * n_nodes + np.maximum(first, second)
    order = np.lexsort((lengths, keys))
    order = order[first[order] != second[order]]
    keys, lengths = keys[order], lengths[order]
    is_new = np.diff(keys, prepend=-1) != 0
    is_directed = not is_networkx(graph) or graph.is_directed()
    if is_directed and (abs(np.diff(lengths)) > 1e-9 * lengths[1:])[~is_new[1:]].any():
        raise ValueError(
            f"{name} must be undirected, but an edge has another length on the way back."
        )
    lengths = lengths[is_new] if weight is not None else np.ones(is_new.sum())
    first, second = np.divmod(keys[is_new], max(n_nodes, 1))
    return Edges(n_nodes, first, second, lengths)


def _networkx_edges(graph: Any, name: str, weight: Any) -> tuple[int, Ints, Ints, Floats]:
    place, edges = dict(zip(graph, range(len(graph)), strict=True)), list(graph.edges(data=True))
    first, second = (np.array([place[edge[k]] for edge in edges], np.int64) for k in (0, 1))
    if edges and weight not in ("weight", None) and not any(weight in edge[2] for edge in edges):
        raise ValueError(f"No edge of {name} has the attribute {weight!r}.")
    lengths = as_floats([edge[2].get(weight, 1) for edge in edges], f"{name}'s edge weights")
    return len(place), first, second, lengths


def _matrix_edges(graph: Any, name: str) -> tuple[int, Ints, Ints, Floats]:
    if is_reordering(index_of(graph), header_of(graph)):
        raise ValueError(f"{name} lists its rows and its columns in different orders. Reindex it.")
    matrix: Any = readable(graph) if sparse.issparse(graph) else as_floats(graph, name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"{name} must be a networkx graph or a square matrix of edges, but has shape "
            f"{matrix.shape}."
        )
    if sparse.issparse(matrix):
        matrix = matrix.tocoo(copy=True)
        matrix.sum_duplicates()
        (first, second), lengths = matrix.coords, as_floats(matrix.data, name)
    else:
        first, second = np.nonzero(matrix)
        lengths = matrix[first, second]
    return matrix.shape[0], first.astype(np.int64), second.astype(np.int64), lengths
