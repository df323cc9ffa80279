"""Rows in the order of their bounds. A least key is found in a few vector instructions."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as single

from skot._bounds.ascent import FAR
from skot._core.arrays import Floats
from skot._core.jit import helper
from skot._core.lanes import SINGLE_WIDTH, load, smallest

DONE = np.iinfo(np.int32).max
LANE = SINGLE_WIDTH - 1
_ROUNDING = 2.0**-22


class Queue(NamedTuple):
    """A key is a bound's bits, rounded down, and then its row's lane."""

    keys: Any
    block_keys: Any  # the least of each sixteen rows


def new_queue(n_rows: int) -> Queue:
    """Allocate for this many rows."""
    n_blocks = -(-n_rows // SINGLE_WIDTH**2) * SINGLE_WIDTH
    return Queue(
        np.full(n_blocks * SINGLE_WIDTH, DONE, np.int32), np.full(n_blocks, DONE, np.int32)
    )


@helper
def key_of(bound: float, row: Any) -> Any:
    """Return a row's key. A NaN bound is done."""
    bits = single(min(max(bound, 0.0), FAR) * (1 - _ROUNDING)).view(np.int32)
    return bits & ~LANE | row & LANE if bound == bound else DONE


@helper
def fill(queue: Queue, lower: Floats) -> None:
    """Enter all rows."""
    for row in range(np.uint64(len(lower))):
        queue.keys[row] = key_of(lower[row], np.int64(row))
    for block in range(len(queue.block_keys)):
        queue.block_keys[block] = smallest(load(queue.keys, block * SINGLE_WIDTH))


@helper
def set_key(queue: Queue, row: int, key: int) -> None:
    """Move one row."""
    queue.keys[row] = key
    queue.block_keys[row // SINGLE_WIDTH] = smallest(load(queue.keys, row & ~LANE))


@helper
def lowest_row(queue: Queue, limit: float) -> int:
    """Return the row with the least key, or -1 if all are done or surely past the limit."""
    best, first = DONE, 0
    for start in range(0, len(queue.block_keys), SINGLE_WIDTH):
        key = smallest(load(queue.block_keys, start))
        best, first = min(best, key), start if key < best else first
    block: Any = first
    for k in range(np.uint64(first), np.uint64(first + SINGLE_WIDTH)):
        block = np.int64(k) if queue.block_keys[k] == best else block
    return block * SINGLE_WIDTH + (best & LANE) if best <= key_of(limit, LANE) else -1
