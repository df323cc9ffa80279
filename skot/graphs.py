"""Graphs as clouds whose points describe a node's neighbourhood."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skot._base.estimator import CloudMaker, declared, fitting
from skot._descriptions.graphs import GraphRecipe, Graphs
from skot._inputs.checks import check_count
from skot._inputs.declared import parameter
from skot._inputs.graphs import Edges
from skot._inputs.nodes import read_graphs
from skot.cloud import Clouds


def _check_names(names: Any, parameter: str) -> None:
    if not (names is None or isinstance(names, list | tuple)):
        raise ValueError(f"{parameter} must be a list of names or None, not {names!r}.")


@declared
class GraphClouds(CloudMaker):
    """Turn graphs into clouds, so that transport matches nodes with like surroundings.

    A node becomes a point: its attributes and its degree, and after each hop, the average of those
    and its neighbours' mean (Togninalli, Ghisu, Llinares-López, Rieck and Borgwardt 2019). The
    last coordinate is the graph's size. Numbers are standardised over the training nodes. Text is
    taken as categories, and one that was not seen in ``fit`` counts as none of them.

    A sample is a networkx graph, an adjacency matrix, or a pair of either and an array or table
    with a row of features for each node. Directions and loops are ignored. Each cloud lists the
    nodes in their order, and has the lengths of the shortest paths as its ``structure``.

    Parameters
    ----------
    n_hops : int, default=3
        How far a node's description reaches. 0 keeps only its own values.
    attributes : list, default=None
        The names of the node attributes to use. None takes all that the training graphs have. An
        array of features is called ``"feature"``.
    categorical : list, default=None
        Attributes whose numbers are codes for categories.
    weight : str or None, default="weight"
        The edge attribute that holds lengths, which in a matrix are its entries. If they vary, the
        mean length of a node's edges is one more attribute. None makes all lengths 1.

    Attributes
    ----------
    attributes_ : list
        The node attributes in use.

    Examples
    --------
    >>> from skot import GraphClouds
    >>> water = [[0, 1, 1], [1, 0, 0], [1, 0, 0]], ["O", "H", "H"]
    >>> GraphClouds().fit_transform([water])[0].structure[1].tolist()
    [1.0, 0.0, 2.0]
    """

    n_hops: int = parameter(3, check_count, least=0)
    _: KW_ONLY
    attributes: Any = parameter(None, _check_names)
    categorical: Any = parameter(None, _check_names)
    weight: Any = "weight"

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the attributes, their categories and their scales. ``y`` is ignored."""
        self._fit_recipe(X)
        return self

    @fitting
    def fit_transform(self, X: Any, y: Any = None) -> Clouds:
        """Fit and transform ``X``, reading it once."""
        return self._describe(*self._fit_recipe(X))

    def transform(self, X: Any) -> Clouds:
        """Return one cloud for each graph."""
        check_is_fitted(self)
        edges, attributes, _ = read_graphs(X, self.weight)
        return self._describe(edges, _as_one(edges, attributes))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return the names of the points' coordinates."""
        check_is_fitted(self)
        return np.array(self._fitted.names, object)

    def _fit_recipe(self, X: Any) -> tuple[list[Edges], Graphs]:
        edges, attributes, categorical = read_graphs(X, self.weight)
        graphs, found = _as_one(edges, attributes), set().union(*attributes)
        if unknown := {*(self.attributes or ()), *(self.categorical or ())} - found:
            raise ValueError(
                f"No node has the attribute {unknown.pop()!r}. They have {sorted(found, key=repr)}."
            )
        self.attributes_ = sorted(
            found if self.attributes is None else set(self.attributes), key=repr
        )
        categorical |= set(self.categorical or ())
        self._fitted = GraphRecipe.fit(graphs, self.attributes_, categorical, int(self.n_hops))
        return edges, graphs

    def _describe(self, edges: list[Edges], graphs: Graphs) -> Clouds:
        points = self._fitted.describe(graphs)
        return Clouds(
            points,
            np.ones(len(points)),
            np.cumsum([0, *graphs.sizes]),
            columns=self._fitted.names,
            structures=np.fromiter((own.matrix() for own in edges), object),
        )


def _as_one(edges: list[Edges], attributes: list[Any]) -> Graphs:
    sizes, *parts = zip(*edges, strict=True)
    first, second, lengths = map(np.concatenate, parts)
    starts = np.repeat(np.cumsum([0, *sizes[:-1]]), list(map(len, parts[0])))
    ends = first + starts, second + starts
    return Graphs(
        np.array(sizes), np.hstack(ends), np.hstack(ends[::-1]), np.tile(lengths, 2), attributes
    )
