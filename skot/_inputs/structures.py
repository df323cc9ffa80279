"""Check the distances that users give within their samples."""

from typing import Any

import numpy as np
from scipy import sparse

from skot._core.arrays import Floats, check_non_negative
from skot._core.paths import path_lengths
from skot._inputs.checks import as_floats
from skot._inputs.graphs import read_edges


def read_structure(structure: Any, size: int, name: str) -> Floats:
    """Return a symmetric matrix. A sparse one holds a graph's edges."""
    if np.shape(structure) != (size, size):
        raise ValueError(f"{name} must have shape {(size, size)}, not {np.shape(structure)}.")
    if sparse.issparse(structure):
        return path_lengths(read_edges(structure, name).matrix())
    matrix = as_floats(structure, name)
    # Single precision leaves a symmetric formula this far from symmetric.
    if 1e-6 * check_non_negative(matrix, name) < abs(matrix - matrix.T).max():
        raise ValueError(f"{name} must be symmetric. Use its mean with its transpose.")
    return (matrix + matrix.T) / 2
