"""Dual ascent between rows on shared bins, for the rows with the lowest bounds first.

A query's costs are a table in single precision: a row for each bin, and a column for each of the
query's entries. So a pair's costs are whole vectors, and need no gathering. Each near row's
potential also bounds all the other rows, which spares most of them an ascent.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as single

from skot._bounds.ascent import (
    FAR,
    MOST_POINTS,
    Ascent,
    ascend,
    guessed_limit,
    new_ascent,
    remember,
)
from skot._core.arrays import Floats, Indices, Ints, Singles
from skot._core.blocks import Side
from skot._core.interrupts import stop_flag
from skot._core.jit import helper, kernel, plain
from skot._core.lanes import (
    SINGLE_WIDTH,
    aligned_singles,
    as_bits,
    fma,
    largest,
    load,
    smallest,
    splat,
    store,
)

_LEAST_MASS = 1e-13  # a smaller one may be rounding error, which a solve would not move
SLACK = 1e-10  # of the costs' unit, for the masses that this drops
MOST_PRICE = 1e4  # of a bin; at a higher one, mass that counts as rounding would pass the slack
_ROUNDING = 2.0**-22
_DONE = np.iinfo(np.int32).max
_BAR = 1e24  # above any cost
_FEW_COLUMNS = 0.7  # of a query's; leaving the rest out then saves more than gathering takes
_COLD_ROOM, _WARM_ROOM = 0.5, 0.4
_SHORTFALL = 1.05  # too low a guess needs the costs again, so this is more than is usual
_LANE = SINGLE_WIDTH - 1


class QueryCosts(NamedTuple):
    """Some queries' costs, none above the true one. Each has whole vectors of columns."""

    cost: Singles
    first: Ints  # each query's first column, and the end
    mass: Floats  # by column
    single_mass: Singles
    twin: Indices  # by column: the bin at which mass may stay put, or the number of bins


class _State(NamedTuple):
    keys: Any  # by row: the bits of its bound, then its lane
    block_keys: Any  # the least key of each sixteen rows
    lanes: Any  # 0 to 15
    seen: Any  # by row: how many potentials its bound knows of
    best_lane: Any  # by row: the best of the latest of them
    column: Indices  # by bin: where the query has its twin
    own: Floats  # by bin: the query's mass there
    bins: Indices  # of the pair's row
    columns: Indices  # of the pair's query
    masses: Singles  # by column
    blocks: Singles  # the same, as `ascend` takes them
    g: Singles
    table: Singles  # by bin and potential; the last row has the query's own part
    least: Floats
    stop: Ints


def raise_by_ascent(
    queries: QueryCosts, train: Side, lower: Floats, limits: Floats, k: int, shares_potentials: bool
) -> None:
    """Raise each query's bounds past its limit or its likely ``k``-th least cost, where they can.

    ``lower`` has a row for each query, in the costs' unit. NaN marks the rows to leave out.
    """
    n_bins = len(queries.cost)
    n_rows = lower.shape[1]
    n_blocks = int(np.diff(queries.first).max()) // SINGLE_WIDTH
    height = min(int(np.diff(train.indptr).max()), MOST_POINTS) + 1
    groups = -(-n_rows // SINGLE_WIDTH**2) * SINGLE_WIDTH
    masses, g = aligned_singles(2, (n_blocks + 1) * SINGLE_WIDTH)
    state = _State(
        keys=np.full(groups * SINGLE_WIDTH, _DONE, np.int32),
        block_keys=np.empty(groups, np.int32),
        lanes=np.arange(SINGLE_WIDTH, dtype=np.int32),
        seen=np.empty(n_rows, np.uint8),
        best_lane=np.zeros(n_rows, np.int8),
        column=np.full(n_bins + 1, len(masses) - 1, np.uint32),
        own=np.zeros(n_bins + 1),
        bins=np.empty(height, np.uint32),
        columns=np.empty(len(masses), np.uint32),
        masses=masses,
        blocks=masses.reshape(-1, 1, SINGLE_WIDTH),
        g=g,
        table=aligned_singles((n_bins + 1) * shares_potentials, 2 * SINGLE_WIDTH),
        least=np.empty(k),
        stop=stop_flag(),
    )
    _raise_all(queries, train, lower, limits, state, new_ascent(height, n_blocks))


@helper
def _key(bound: float, row: Any) -> Any:
    """Order rows as their bounds do, which are rounded down."""
    bits = single(min(max(bound, 0.0), FAR) * (1 - _ROUNDING)).view(np.int32)
    return bits & ~_LANE | row & _LANE if bound == bound else _DONE


@helper
def _set_key(s: _State, row: int, key: Any) -> None:
    s.keys[row] = key
    s.block_keys[row // SINGLE_WIDTH] = smallest(load(s.keys, row & ~_LANE))


@helper
def _lowest_row(s: _State) -> int:
    """Return the row with the least key, or -1 if all are done."""
    best, first = _DONE, 0
    for start in range(0, len(s.block_keys), SINGLE_WIDTH):
        key = smallest(load(s.block_keys, start))
        best, first = min(best, key), start if key < best else first
    block: Any = first
    for k in range(np.uint64(first), np.uint64(first + SINGLE_WIDTH)):
        block = np.int64(k) if s.block_keys[k] == best else block
    return block * SINGLE_WIDTH + (best & _LANE) if best < _DONE else -1


@helper
def _by_potentials(train: Side, row: int, s: _State, count: int) -> float:
    """Return the best bound from the potentials that the row has not seen, and note its lane."""
    best, masses = -math.inf, train.weights
    for lane in range(s.seen[row] & ~_LANE, count, SINGLE_WIDTH):
        even, odd = load(s.table, (len(s.table) - 1, lane)), splat(single(0))
        for t in range(np.uint64(train.indptr[row]), np.uint64(train.indptr[row + 1])):
            even, odd = (
                odd,
                fma(splat(single(masses[t])), load(s.table, (train.bins[t], lane)), even),
            )
        sums = max(even + odd, splat(single(0)))
        key = largest((as_bits(sums) & splat(np.int32(~_LANE))) ^ load(s.lanes, 0))
        if largest(sums) > best:
            best, s.best_lane[row] = largest(sums), min(lane + (key & _LANE), count - 1)
    return best


@helper
def _load_masses(
    queries: QueryCosts, first: int, width: int, train: Side, row: int, s: _State, pair: Ascent
) -> tuple[int, int]:
    """List the mass that must move. Return the numbers of the row's bins, and of the query's."""
    m = n = np.uint64(0)
    for j in range(0, width, SINGLE_WIDTH):
        store(s.masses, j, load(queries.single_mass, first + j))
    for t in range(np.uint64(train.indptr[row]), np.uint64(train.indptr[row + 1])):
        j = s.column[train.bins[t]]  # past the query's columns, and without mass, if it has none
        net = train.weights[t] - s.own[train.bins[t]]
        s.masses[j], pair.a[m], s.bins[m] = max(-net, 0.0), net, train.bins[t]
        m += np.uint64(net > _LEAST_MASS)
    store(pair.a, m, splat(single(0)))
    for j in range(np.uint64(width)):
        s.columns[n], s.masses[j] = j, s.masses[j] if s.masses[j] > _LEAST_MASS else 0.0
        n += np.uint64(s.masses[j] > 0.0)
    return int(np.int64(m)), int(np.int64(n))


@helper
def _load_costs(
    queries: QueryCosts, first: int, width: int, m: int, n: int, s: _State, pair: Ascent
) -> int:
    """Copy the pair's costs, without the empty columns if they are many. Return their width."""
    narrow = (n + _LANE) & ~_LANE
    if narrow > _FEW_COLUMNS * width:
        for i in range(np.uint64(m)):
            for j in range(0, width, SINGLE_WIDTH):
                store(
                    pair.cost, (j // SINGLE_WIDTH, i, 0), load(queries.cost, (s.bins[i], first + j))
                )
    else:
        width = narrow
        for j in range(np.uint64(width)):
            s.masses[j] = s.masses[s.columns[j]] if j < n else 0.0
            s.columns[j] = s.columns[j] if j < n else s.columns[0]
        for block in range(width // SINGLE_WIDTH):
            columns = s.columns[block * SINGLE_WIDTH :]
            for i in range(np.uint64(m)):
                costs = queries.cost[s.bins[i], first:]
                for lane in range(SINGLE_WIDTH):
                    pair.cost[np.uint64(block), i, lane] = costs[columns[lane]]
    for j in range(0, width, SINGLE_WIDTH):
        store(pair.cost, (j // SINGLE_WIDTH, m, 0), splat(single(FAR)))
    return width


@helper
def _ascend_to(
    queries: QueryCosts,
    first: int,
    width: int,
    m: int,
    n: int,
    lane: int,
    goal: float,
    s: _State,
    pair: Ascent,
) -> float:
    """Start from the potential in this lane of the table, or else from the nearest partners."""
    width = _load_costs(queries, first, width, m, n, s, pair)
    for i in range(np.uint64(m)):
        if lane >= 0:
            pair.f[i] = s.table[s.bins[i], lane]
            continue
        nearest = splat(single(FAR))
        for j in range(0, width, SINGLE_WIDTH):
            # This is negative, except in the columns that have no mass.
            barrier = fma(
                load(s.masses, j), splat(single(-_BAR / _LEAST_MASS)), splat(single(_BAR / 2))
            )
            nearest = min(max(load(pair.cost, (j // SINGLE_WIDTH, i, 0)), barrier), nearest)
        pair.f[i] = smallest(nearest)
    store(pair.f, m, splat(single(0)))
    room = _WARM_ROOM if lane >= 0 else _COLD_ROOM
    return ascend(m + m % 2, s.blocks[: width // SINGLE_WIDTH], pair, goal, -SLACK, room)


@helper
def _keep_potential(
    queries: QueryCosts, first: int, width: int, size: int, s: _State, pair: Ascent, lane: int
) -> None:
    """Extend the ascent's potential to the query's bins, and from there to all bins."""
    own = extent = 0.0
    for j in range(0, width, SINGLE_WIDTH):
        g = splat(single(FAR))
        for i in range(size):
            g = min(load(queries.cost, (s.bins[i], first + j)) - splat(pair.f[i]), g)
        store(s.g, j, g)
    for j in range(np.uint64(width)):
        own, extent = own + queries.mass[np.uint64(first) + j] * s.g[j], max(extent, abs(s.g[j]))
    for b in range(np.uint64(len(queries.cost))):
        least = splat(single(FAR))
        for j in range(0, width, SINGLE_WIDTH):
            least = min(load(queries.cost, (b, first + j)) - load(s.g, j), least)
        f = min(smallest(least), MOST_PRICE)
        s.table[b, lane] = f - abs(f) * _ROUNDING * (len(queries.cost) + 8)
    s.table[len(queries.cost), lane] = own - extent * _ROUNDING * (len(queries.cost) + 8) - SLACK


@helper
def _raise_one(
    queries: QueryCosts, q: int, train: Side, lower: Floats, limit: float, s: _State, pair: Ascent
) -> None:
    first, width, count = queries.first[q], queries.first[q + 1] - queries.first[q], plain(0)
    while not s.stop[0]:
        row, goal = _lowest_row(s), guessed_limit(s.least, limit, _SHORTFALL)
        if row < 0 or lower[row] > goal:
            return
        if s.seen[row] < count:
            lower[row], s.seen[row] = max(lower[row], _by_potentials(train, row, s, count)), count
            _set_key(s, row, _key(lower[row], row))
            continue
        _set_key(s, row, _DONE)
        if train.indptr[row + 1] - train.indptr[row] >= len(s.bins):
            continue
        m, n = _load_masses(queries, first, width, train, row, s, pair)
        if m and n:
            lane = s.best_lane[row] if count else -1
            bound = _ascend_to(queries, first, width, m, n, lane, goal, s, pair)
            lower[row] = max(lower[row], bound)
            if len(s.table) and count < s.table.shape[1] and bound < goal:
                _keep_potential(queries, first, width, m, s, pair, count)
                count += 1
        remember(s.least, lower[row])


@kernel
def _raise_all(
    queries: QueryCosts, train: Side, lower: Floats, limits: Floats, s: _State, pair: Ascent
) -> None:
    for q in range(len(lower)):
        columns = range(queries.first[q], queries.first[q + 1])
        for j in columns:
            s.column[queries.twin[j]], s.own[queries.twin[j]] = (
                j - queries.first[q],
                queries.mass[j],
            )
        for row in range(np.uint64(lower.shape[1])):
            s.keys[row], s.seen[row] = _key(lower[q, row], np.int64(row)), 0
        for block in range(len(s.block_keys)):
            s.block_keys[block] = smallest(load(s.keys, block * SINGLE_WIDTH))
        s.least[:] = math.inf
        if len(s.table):
            for lane in range(s.table.shape[1]):
                s.table[-1, lane] = -np.inf
        _raise_one(queries, q, train, lower[q], limits[q], s, pair)
        for j in columns:
            s.column[queries.twin[j]], s.own[queries.twin[j]] = len(s.masses) - 1, 0.0
