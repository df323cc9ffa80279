"""Kernels that keep each query's best rows, and pick its next candidates."""

import math

from skot._bounds.duals import Frontier
from skot._core.arrays import Floats, Ints
from skot._core.jit import helper, kernel


@helper
def _replace_top(values: Floats, rows: Ints, size: int, at: int, value: float, row: int) -> None:
    """Put an entry in place of ``at`` in a max-heap ordered by value, then by row."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and (values[child + 1], rows[child + 1]) > (values[child], rows[child]):
            child += 1
        if (values[child], rows[child]) <= (value, row):
            break
        values[at], rows[at], at = values[child], rows[child], child
    values[at], rows[at] = value, row


@kernel
def keep_nearest(best: Floats, best_rows: Ints, queries: Ints, rows: Ints, values: Floats) -> None:
    """Offer distances to each query's max-heap."""
    for k in range(len(queries)):
        q = queries[k]
        if values[k] <= best[q, 0] and (values[k], rows[k]) < (best[q, 0], best_rows[q, 0]):
            _replace_top(best[q], best_rows[q], best.shape[1], 0, values[k], rows[k])


@kernel
def take_lowest(frontier: Frontier, batches: Ints, taken: Ints) -> None:
    """Write each query's batch of lowest bounds to ``taken``, in turn."""
    position = 0
    for q in range(len(batches)):
        lower, rows, size = frontier.lower[q], frontier.rows[q], batches[q]
        if size == 0:
            continue
        for k in range(size // 2 - 1, -1, -1):
            _replace_top(lower, rows, size, k, lower[k], rows[k])
        for k in range(size, frontier.size[q]):
            if lower[k] < lower[0]:
                value, row = lower[k], rows[k]
                lower[k], rows[k] = lower[0], rows[0]
                _replace_top(lower, rows, size, 0, value, row)
        for k in range(size):
            taken[position + k], lower[k] = rows[k], math.nan
        position += size
