"""Sorting by small whole numbers, inside kernels."""

from skot._core.arrays import Indices
from skot._core.jit import helper


@helper
def group(keys: Indices, starts: Indices, order: Indices) -> None:
    """Make ``order[starts[k] : starts[k + 1]]`` the places of ``k``. ``starts`` begins at zero."""
    for key in keys:
        starts[key] += 1
    for k in range(1, len(starts)):
        starts[k] += starts[k - 1]
    for t in range(len(keys) - 1, -1, -1):
        starts[keys[t]] -= 1
        order[starts[keys[t]]] = t
