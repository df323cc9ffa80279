"""Graphs as points: each node with its attributes, and their means ever farther around it."""

from collections.abc import Collection
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skot._core.arrays import Floats, Ints
from skot._core.resources import require_memory
from skot._descriptions.stacks import centre_and_spread

_MOST_CATEGORIES = 1000


class Graphs(NamedTuple):
    """Many graphs as one. Each edge is listed from both of its ends."""

    sizes: Ints
    ends: Ints
    neighbours: Ints
    lengths: Floats
    attributes: list[dict[Any, Any]]

    def values(self, name: Any) -> list[Any]:
        """Return an attribute of all nodes, with None where they lack it."""
        pairs = zip(self.attributes, self.sizes.tolist(), strict=True)
        return list(chain.from_iterable(own.get(name, [None] * size) for own, size in pairs))

    def numbers(self, name: Any) -> Floats:
        """Return a numeric attribute, with a row for each node."""
        parts = []
        for k, (own, size) in enumerate(zip(self.attributes, self.sizes, strict=True)):
            try:
                parts.append(np.array(list(own[name]), np.float64).reshape(size, -1))
                is_sound = np.isfinite(parts[k]).all() and parts[k].shape[1] == parts[0].shape[1]
            except KeyError, TypeError, ValueError:
                is_sound = False
            if not is_sound:
                raise ValueError(
                    f"In graph {k}, {name!r} must be finite numbers, as many for each node as in "
                    "the others. Fill it in, list it in categorical, or leave it out of attributes."
                )
        return np.concatenate(parts)


class GraphRecipe(NamedTuple):
    """What was learned from the training graphs."""

    categories: list[tuple[Any, list[Any]]]
    numeric: list[tuple[Any, int]]  # each attribute's name and width
    has_lengths: bool
    n_hops: int
    centre: Any = 0.0
    factors: Any = 1.0

    @classmethod
    def fit(
        cls, graphs: Graphs, names: Collection[Any], categorical: Collection[Any], n_hops: int
    ) -> GraphRecipe:
        """Sort the attributes into categories and numbers, and standardise the numbers."""
        categories, numeric = [], []
        for name in sorted(names, key=repr):
            values = graphs.values(name)
            if name in categorical or any(isinstance(value, str | bytes) for value in values):
                categories.append((name, _levels(values, name)))
            else:
                numeric.append((name, graphs.numbers(name).shape[1]))
        recipe = cls(categories, numeric, len(np.unique(graphs.lengths)) > 1, n_hops)
        centre, spread = centre_and_spread(recipe._numbers(graphs))
        return recipe._replace(centre=centre, factors=0.5 / spread)

    @property
    def names(self) -> list[str]:
        """The names of the points' coordinates."""
        own = [f"{name}={level}" for name, levels in self.categories for level in levels]
        own += [f"{name}{k if n > 1 else ''}" for name, n in self.numeric for k in range(n)]
        own += ["edge_length"] * self.has_lengths + ["degree"]
        return [*(f"{x}_hop{hop}" for hop in range(self.n_hops + 1) for x in own), "graph_size"]

    def describe(self, graphs: Graphs) -> Floats:
        """Return a point for each node."""
        n_nodes, dim = int(graphs.sizes.sum()), len(self.names)
        require_memory(2 * n_nodes * dim, "Describing the nodes", "Use fewer attributes or hops.")
        numbers = (self._numbers(graphs) - self.centre) * self.factors
        flags = (_one_hot(graphs.values(name), levels) for name, levels in self.categories)
        hops = [np.hstack([*flags, numbers[:, :-1]])]
        degrees = np.bincount(graphs.ends, minlength=n_nodes)
        mean = sparse.csr_array(
            (1 / degrees[graphs.ends], (graphs.ends, graphs.neighbours)), (n_nodes, n_nodes)
        ) + sparse.diags_array(1.0 * (degrees == 0))
        for _ in range(self.n_hops):
            hops.append((hops[-1] + mean @ hops[-1]) / 2)
        return np.hstack([*hops, numbers[:, -1:]])

    def _numbers(self, graphs: Graphs) -> Floats:
        """Return each node's numeric attributes, mean edge length, degree and graph's size."""
        columns = [graphs.numbers(name) for name, _ in self.numeric]
        for column, (name, width) in zip(columns, self.numeric, strict=True):
            if column.shape[1] != width:
                raise ValueError(f"{name!r} has {column.shape[1]} numbers, but had {width} in fit.")
        degrees = np.bincount(graphs.ends, minlength=graphs.sizes.sum())
        if self.has_lengths:
            columns.append(np.bincount(graphs.ends, graphs.lengths, len(degrees)) / degrees.clip(1))
        return np.column_stack([*columns, degrees, np.repeat(np.log(graphs.sizes), graphs.sizes)])


def _levels(values: list[Any], name: Any) -> list[Any]:
    try:
        levels = {x.item() if isinstance(x, np.generic) else x for x in set(values) if x == x}
    except TypeError as error:
        raise ValueError(f"{name!r} must hold one category for each node.") from error
    if len(levels) > _MOST_CATEGORIES:
        raise ValueError(
            f"{name!r} has {len(levels):,} categories, past the limit of {_MOST_CATEGORIES:,}. If "
            "it only names the nodes, leave it out of attributes."
        )
    return sorted(levels - {None}, key=repr)


def _one_hot(values: list[Any], levels: list[Any]) -> Floats:
    """Give a missing or an unseen value all zeros."""
    place = {level: k for k, level in enumerate(levels)}
    return 1.0 * (np.array([place.get(x, -1) for x in values])[:, None] == np.arange(len(levels)))
