"""Dual ascent between rows on shared bins.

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
    SHRINK,
    Ascent,
    ascend,
    fill_costs,
    new_ascent,
    padded_height,
)
from skot._bounds.queue import LANE
from skot._core.arrays import Floats, Indices, Ints, Singles
from skot._core.blocks import Side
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
    total,
)

_LEAST_MASS = 1e-13  # a smaller one may be rounding error, which a solve would not move
_SLACK = 1e-10  # of the costs' unit, for the masses that this drops
_MOST_PRICE = 1e4  # of a bin; at a higher one, mass that counts as rounding would pass the slack
_ROUNDING = 2.0**-22
_BAR = 1e24  # above any cost
_FEW_COLUMNS = 0.7  # of a query's; leaving the rest out then saves more than gathering takes
_ROOM = 0.8  # see `ascend`
_KEPT_POTENTIALS, _NEAR = 4 * SINGLE_WIDTH, 1.05  # a row this near its goal has a useful one


class Costs(NamedTuple):
    """A matrix by training bin and query's bin, or else both kinds' points for `fill_costs`."""

    matrix: Singles
    points: Singles
    query_points: Singles
    squared: bool
    cap: Any


class Potentials(NamedTuple):
    """Those of a few training pairs: by the query's bin, and summed over each training row.

    They are lowered by more than rounding can add to their sums.
    """

    by_bin: Singles
    by_row: Singles


class _State(NamedTuple):
    sizes: Ints  # the query's padded width, and how many quick bounds there are
    cost: Singles  # the query's table, flat
    mass: Floats  # by column
    single_mass: Singles
    panels: Singles  # the query's points
    sums: Singles  # the query's part of each of the `Potentials`
    lanes: Any  # 0 to 15
    seen: Any  # by row: how many of the quick bounds it has had
    best_lane: Any  # by row: the best of the latest of them
    column: Indices  # by bin: where the query has its twin
    own: Floats  # by bin: the query's mass there
    nearest: Singles  # by bin: the least cost to the query
    bins: Indices  # of the pair's row
    columns: Indices  # of the pair's query
    masses: Singles  # by column
    blocks: Singles  # the same, as `ascend` takes them
    g: Singles
    table: Singles  # by bin and near row's potential; the last row has the query's own part
    pair: Ascent


def new_state(
    train: Side,
    n_bins: int,
    query_size: int,
    row_size: int,
    point_size: int,
    potentials: Potentials,
) -> _State:
    """Allocate for queries and training rows of up to these sizes."""
    n_rows, n_blocks = len(train.indptr) - 1, -(-query_size // SINGLE_WIDTH)
    height, width = min(row_size, MOST_POINTS) + 1, n_blocks * SINGLE_WIDTH
    masses, g, single_mass = aligned_singles(3, width + SINGLE_WIDTH)
    return _State(
        sizes=np.zeros(2, np.int64),
        cost=aligned_singles(padded_height(n_bins) * width),
        mass=np.empty(width),
        single_mass=single_mass,
        panels=np.empty((n_blocks, point_size, SINGLE_WIDTH), single),
        sums=np.empty(potentials.by_bin.shape[1], single),
        lanes=np.arange(SINGLE_WIDTH, dtype=np.int32),
        seen=np.empty(n_rows, np.uint8),
        best_lane=np.zeros(n_rows, np.int8),
        column=np.empty(n_bins + 1, np.uint32),
        own=np.empty(n_bins + 1),
        nearest=np.empty(n_bins, single),
        bins=np.empty(height, np.uint32),
        columns=np.empty(len(masses), np.uint32),
        masses=masses,
        blocks=masses.reshape(-1, 1, SINGLE_WIDTH),
        g=g,
        table=aligned_singles((n_bins + 1) * bool(potentials.by_bin.size), _KEPT_POTENTIALS),
        pair=new_ascent(height, n_blocks),
    )


class BinBounds(NamedTuple):
    """The bounds of the rows ``queries[rows]``, for `skot._bounds.best_first`."""

    queries: Side
    rows: Ints
    twins: Indices  # by query's bin: the training bin at which mass may stay put, or their number
    train: Side
    costs: Costs
    potentials: Potentials
    state: _State

    def begin(self, q: int, lower: Floats) -> None:
        s, side = self.state, self.queries
        first, last = side.indptr[self.rows[q]], side.indptr[self.rows[q] + 1]
        bins, masses = side.bins[first:last], side.weights[first:last]
        _load_query(bins, masses, self.twins, self.costs, s)
        if len(s.table):
            _first_bounds_by_potentials(bins, masses, self.potentials, s.sums, lower)
        else:
            _first_bounds_by_partners(self.train, s, lower)

    def raise_bound(self, q: int, row: int, goal: float) -> tuple[float, bool]:
        s, train, width, count = self.state, self.train, self.state.sizes[0], self.state.sizes[1]
        if s.seen[row] < count:
            bound = (
                _by_potentials(train, row, s, count)
                if len(s.table)
                else _by_partners(train, row, s)
            )
            s.seen[row] = count
            return bound, False
        if train.indptr[row + 1] - train.indptr[row] >= len(s.bins):
            return 0.0, True
        m, n = _load_masses(width, train, row, s, s.pair)
        if not (m and n):
            return 0.0, True
        lane = s.best_lane[row] if count and len(s.table) else -1
        bound = _ascend_to(width, m, n, lane, goal, s, s.pair)
        if len(s.table) and count < _KEPT_POTENTIALS and bound < _NEAR * goal:
            _keep_potential(width, m, s, s.pair, count)
            s.sizes[1] = s.seen[row] = count + 1
        return bound, True


@helper
def _load_query(bins: Indices, masses: Floats, twins: Indices, costs: Costs, s: _State) -> None:
    """Write the query's table and masses. Padding repeats its last bin, without its mass."""
    width, n_bins = (len(bins) + LANE) & ~LANE, len(s.nearest)
    s.sizes[0], s.sizes[1] = width, len(s.table) == 0
    for b in range(n_bins + 1):
        s.column[b], s.own[b] = len(s.masses) - 1, 0.0
    for j in range(width):
        s.columns[j] = place = bins[min(j, len(bins) - 1)]
        s.mass[j] = s.single_mass[j] = mass = masses[j] if j < len(bins) else 0.0
        if mass:
            s.column[twins[place]], s.own[twins[place]] = j, mass
        for d in range(s.panels.shape[1]):
            s.panels[j // SINGLE_WIDTH, d, j & LANE] = costs.query_points[place, d]
    if costs.points.size:
        blocks = s.panels[: width // SINGLE_WIDTH]
        fill_costs(
            costs.points, blocks, costs.squared, costs.cap, (width, plain(SINGLE_WIDTH)), s.cost
        )
    for b in range(len(costs.matrix)):
        row, out = costs.matrix[b], s.cost[b * width :]
        for j in range(np.uint64(width)):
            out[j] = row[s.columns[j]]
    for row in range(len(s.seen)):
        s.seen[row] = 0
    for lane in range(_KEPT_POTENTIALS if len(s.table) else 0):
        s.table[n_bins, lane] = -np.inf


@helper
def _first_bounds_by_potentials(
    bins: Indices, masses: Floats, potentials: Potentials, sums: Singles, lower: Floats
) -> None:
    _weigh_potentials(bins, masses, potentials.by_bin, sums)
    for row in range(len(lower)):
        best = splat(single(0))
        for k in range(0, len(sums), SINGLE_WIDTH):
            best = max(load(sums, k) + load(potentials.by_row, (row, k)), best)
        bound = largest(best) - _SLACK
        lower[row] = bound if bound > lower[row] else lower[row]


@helper
def _weigh_potentials(bins: Indices, masses: Floats, by_bin: Singles, out: Singles) -> None:
    """Write a row's mean of each potential."""
    for k in range(0, len(out), SINGLE_WIDTH):
        even = odd = splat(single(0))
        for t in range(len(bins)):
            even, odd = odd, fma(splat(single(masses[t])), load(by_bin, (bins[t], k)), even)
        store(out, k, even + odd)


def new_potentials(f: Floats, g: Floats, train: Side) -> Potentials:
    """Round pairs of potentials, given by pair and bin, and sum ``g`` over the training rows."""
    sides = aligned_singles(2, f.shape[1], -(-len(f) // SINGLE_WIDTH) * SINGLE_WIDTH)
    for side, exact in zip(sides, (f, g), strict=True):
        capped = exact.T.clip(max=_MOST_PRICE)
        side[:, : len(f)] = (capped - abs(capped) * _ROUNDING * (len(side) + 8)).clip(min=-FAR)
    # A potential that was cut off from below bounds nothing.
    sides[:, :, (sides <= -FAR).any(axis=(0, 1))] = 0
    by_row = aligned_singles(len(train.indptr) - 1, sides.shape[2])
    _weigh_rows(train, sides[1], by_row)
    return Potentials(sides[0], by_row)


@kernel
def _weigh_rows(rows: Side, by_bin: Singles, out: Singles) -> None:
    for row in range(len(out)):
        first, last = rows.indptr[row], rows.indptr[row + 1]
        _weigh_potentials(rows.bins[first:last], rows.weights[first:last], by_bin, out[row])


@helper
def _first_bounds_by_partners(train: Side, s: _State, lower: Floats) -> None:
    """Raise bounds as if each row's mass could all go to its nearest partner."""
    width = s.sizes[0]
    for b in range(len(s.nearest)):
        least = splat(single(_MOST_PRICE))
        for j in range(0, width, SINGLE_WIDTH):
            least = min(load(s.cost, b * width + j), least)
        s.nearest[b] = smallest(least)
    for row in range(len(lower)):
        bound = 0.0
        for t in range(np.uint64(train.indptr[row]), np.uint64(train.indptr[row + 1])):
            bound += train.weights[t] * s.nearest[train.bins[t]]
        bound = bound * SHRINK - _SLACK
        lower[row] = bound if bound > lower[row] else lower[row]


@helper
def _by_partners(train: Side, row: int, s: _State) -> float:
    """Return the bound if the query's mass could all go to its nearest partner."""
    width, bound = s.sizes[0], 0.0
    for j in range(0, width, SINGLE_WIDTH):
        least = splat(single(_MOST_PRICE))
        for t in range(np.uint64(train.indptr[row]), np.uint64(train.indptr[row + 1])):
            least = min(load(s.cost, train.bins[t] * width + j), least)
        bound += total(least * load(s.single_mass, j))
    return bound * SHRINK - _SLACK


@helper
def _by_potentials(train: Side, row: int, s: _State, count: int) -> float:
    """Return the best bound from the potentials that the row has not seen, and note its lane."""
    best, masses = -math.inf, train.weights
    for lane in range(s.seen[row] & ~LANE, count, SINGLE_WIDTH):
        even, odd = load(s.table, (len(s.table) - 1, lane)), splat(single(0))
        for t in range(np.uint64(train.indptr[row]), np.uint64(train.indptr[row + 1])):
            even, odd = (
                odd,
                fma(splat(single(masses[t])), load(s.table, (train.bins[t], lane)), even),
            )
        sums = max(even + odd, splat(single(0)))
        key = largest((as_bits(sums) & splat(np.int32(~LANE))) ^ load(s.lanes, 0))
        if largest(sums) > best:
            best, s.best_lane[row] = largest(sums), min(lane + (key & LANE), count - 1)
    return best


@helper
def _load_masses(width: int, train: Side, row: int, s: _State, pair: Ascent) -> tuple[int, int]:
    """List the mass that must move. Return the numbers of the row's bins, and of the query's."""
    m = n = np.uint64(0)
    for j in range(0, width, SINGLE_WIDTH):
        store(s.masses, j, load(s.single_mass, j))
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
def _load_costs(width: int, m: int, n: int, s: _State, pair: Ascent) -> int:
    """Copy the pair's costs, without the empty columns if they are many. Return their width."""
    narrow, stride = (n + LANE) & ~LANE, width
    if narrow > _FEW_COLUMNS * width:
        for i in range(np.uint64(m)):
            for j in range(0, width, SINGLE_WIDTH):
                store(pair.cost, (j // SINGLE_WIDTH, i, 0), load(s.cost, s.bins[i] * stride + j))
    else:
        width = narrow
        for j in range(np.uint64(width)):
            s.masses[j] = s.masses[s.columns[j]] if j < n else 0.0
            s.columns[j] = s.columns[j] if j < n else s.columns[0]
        for block in range(width // SINGLE_WIDTH):
            columns = s.columns[block * SINGLE_WIDTH :]
            for i in range(np.uint64(m)):
                costs = s.cost[s.bins[i] * stride :]
                for lane in range(SINGLE_WIDTH):
                    pair.cost[np.uint64(block), i, lane] = costs[columns[lane]]
    for j in range(0, width, SINGLE_WIDTH):
        store(pair.cost, (j // SINGLE_WIDTH, m, 0), splat(single(FAR)))
    return width


@helper
def _ascend_to(
    width: int,
    m: int,
    n: int,
    lane: int,
    goal: float,
    s: _State,
    pair: Ascent,
) -> float:
    """Start from the potential in this lane of the table, or else from the nearest partners."""
    width = _load_costs(width, m, n, s, pair)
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
    return ascend(m + m % 2, s.blocks[: width // SINGLE_WIDTH], pair, goal, -_SLACK, _ROOM)


@helper
def _keep_potential(width: int, size: int, s: _State, pair: Ascent, lane: int) -> None:
    """Extend the ascent's potential to the query's bins, and from there to all bins."""
    own, extent, stride, n_bins = 0.0, 0.0, width, len(s.table) - 1
    for j in range(0, width, SINGLE_WIDTH):
        g = splat(single(FAR))
        for i in range(size):
            g = min(load(s.cost, s.bins[i] * stride + j) - splat(pair.f[i]), g)
        store(s.g, j, g)
    for j in range(np.uint64(width)):
        own, extent = own + s.mass[j] * s.g[j], max(extent, abs(s.g[j]))
    for b in range(np.uint64(n_bins)):
        least = splat(single(FAR))
        for j in range(0, width, SINGLE_WIDTH):
            least = min(load(s.cost, np.int64(b) * stride + j) - load(s.g, j), least)
        f = min(smallest(least), _MOST_PRICE)
        s.table[b, lane] = f - abs(f) * _ROUNDING * (n_bins + 8)
    s.table[n_bins, lane] = own - extent * _ROUNDING * (n_bins + 8) - _SLACK
