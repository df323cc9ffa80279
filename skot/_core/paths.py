"""The distances within one sample."""

from typing import Any

import numpy as np
from scipy.sparse.csgraph import shortest_path

from skot._core.arrays import Floats
from skot._core.resources import require_memory


def path_lengths(edges: Any) -> Floats:
    """Return the shortest paths, given a sparse matrix of the lengths of undirected edges.

    Nodes that no path joins are one mean edge farther apart than any others.
    """
    n_nodes = edges.shape[0]
    require_memory(2 * n_nodes**2, f"The paths between {n_nodes:,} nodes", "Use a smaller graph.")
    paths = shortest_path(edges, directed=False)
    if not (is_joined := paths < np.inf).all():
        step = edges.sum() / edges.nnz if edges.sum() else 1.0
        paths[~is_joined] = paths[is_joined].max() + step
    return np.minimum(paths, paths.T)  # sums in opposite orders round differently
