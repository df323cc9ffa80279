"""Bins on the nodes of a graph."""

import reprlib
from copy import copy
from typing import Any

import numpy as np

from skot._inputs.graphs import is_networkx, read_edges
from skot._inputs.labels import Labels, as_labels, header_of, index_of, is_reordering, require_same


class Geodesic:
    """A ``support`` on which the cost is the shortest path in an undirected graph.

    On a tree, the distance at ``p=1`` has a closed form, which is weighted UniFrac (Evans and
    Matsen 2012). Mass that cannot reach its destination raises, unless ``max_cost`` is given.

    Parameters
    ----------
    graph : sparse matrix or networkx graph
        The edges' lengths. Each edge may be given in one direction, or in both. A dense matrix also
        serves, in which 0 is no edge. The graph is copied into plain arrays.
    bins : list of nodes, default=None
        The node of each column of ``X``. None takes a table's column names, or else all nodes in
        order.
    weight : str or None, default="weight"
        The attribute that holds a networkx edge's length, which is 1 if it has none. None makes all
        lengths 1.

    Examples
    --------
    >>> import networkx as nx
    >>> from skot import Geodesic, pairwise_distances
    >>> tree = nx.Graph([("root", "fox"), ("root", "cats"), ("cats", "lion"), ("cats", "lynx")])
    >>> taxa = Geodesic(tree, bins=["lion", "lynx", "fox"])
    >>> pairwise_distances([[1, 0, 0]], [[0, 1, 0], [0, 0, 1]], support=taxa)
    array([[2., 3.]])
    """

    def __init__(self, graph: Any, bins: Any = None, *, weight: Any = "weight") -> None:
        self.n_nodes, first, second, self.lengths = read_edges(graph, "graph", weight)
        self.ends = np.array([first, second])
        names = list(graph) if is_networkx(graph) else header_of(graph) or index_of(graph)
        self.nodes = as_labels(names) or range(self.n_nodes)
        self.bins: Any = None
        self.places: Any = None
        if bins is not None:
            if (
                isinstance(bins, str | set)
                or not np.iterable(bins)
                or not (bins := as_labels(bins))
            ):
                raise ValueError(
                    f"bins must list a node for each column, not {reprlib.repr(bins)}."
                )
            self._place(bins, "bins")

    def for_columns(self, columns: Labels | None, n_columns: int) -> Geodesic:
        """Return this support with a node for each column."""
        placed = copy(self)
        if self.bins is not None:
            are_nodes = isinstance(columns, list) and set(columns) <= set(self.nodes)
            if is_reordering(self.bins, columns) and are_nodes:
                raise ValueError("bins lists the columns of X in another order. Leave it out.")
            if are_nodes and set(columns or ()) & set(self.bins):
                require_same(list(self.bins), columns, "X and bins must name the same nodes")
            return self
        # A default header names no node of a graph that has names of another kind.
        is_default = isinstance(columns, range) and not set(columns) <= set(self.nodes)
        is_unnamed = isinstance(self.nodes, range) and isinstance((columns or [0])[0], str)
        if is_unnamed and all(str(name).isdecimal() for name in columns or ()):
            columns, is_unnamed = list(map(int, columns or ())), False  # as a CSV's header is read
        if columns is not None and not (is_default or is_unnamed):
            placed._place(columns, "X's columns")
        elif n_columns == self.n_nodes:
            placed.bins, placed.places = self.nodes, np.arange(self.n_nodes)
        else:
            raise ValueError(
                f"X has {n_columns} columns, and the graph {self.n_nodes} nodes. Give each "
                "column's node, as in Geodesic(graph, bins=...)."
            )
        return placed

    def _place(self, bins: Any, who: str) -> None:
        place = dict(zip(self.nodes, range(self.n_nodes), strict=True))
        if missing := [node for node in bins if node not in place or isinstance(node, bool)]:
            raise ValueError(f"Some of {who} are not nodes of the graph: {reprlib.repr(missing)}.")
        self.bins, self.places = bins, np.array([place[node] for node in bins], np.int64)

    def __repr__(self) -> str:
        return f"Geodesic(<{self.n_nodes:,} nodes, {len(self.lengths):,} edges>)"
