"""Exact neighbour search: in one kernel, in rounds of the lowest bounds, or else by a scan."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skot._bounds.base import Index, Probe
from skot._bounds.duals import drop_beyond, new_frontier
from skot._core.arrays import Flags, Floats, Ints
from skot._engine.collectors import Collector, Neighbors, has_room, require_room
from skot._engine.heaps import take_lowest
from skot._engine.matrix import spans
from skot._engine.tasks import Runner
from skot._metrics import Metric, Prepared, Tally

_MOST_BOUNDS = 2**20  # held for one tile of queries
_MOST_QUERIES = 512
_ROOT_SLACK = 1 + 1e-12  # distances with equal roots may differ in cost
_ROUNDS_PER_TILE_TIME = 400  # a round's overhead, as a share of the time for a tile of pairs
_LEAST_PAIRS_PER_QUERY = 16  # even strong bounds leave about this many to solve
_TRIAL_QUERIES = 16
_MOST_EXTRA_PAIRS = 8  # that a query solves only to spread a round's overhead
_FEW_CANDIDATES = 32  # these are solved one by one, however weak the bounds
_LEAST_PROGRESS = 64  # a round should rule out one candidate in this many
_GROWTH = 4  # of a batch, after a round that did not
_SCAN_SHARE = 3  # if one row in this many is left after two such rounds, a scan is faster


class Search(NamedTuple):
    """Queries, training rows, and how to make a collector for a number of queries."""

    metric: Metric
    bounds: Index | None
    queries: Prepared
    train: Prepared
    collector: Callable[[int], Collector]

    @property
    def pairs_per_tile(self) -> int:
        """How many pairs to solve at once."""
        return self.metric.pairs_per_tile(self.queries.measures, self.train.measures)


def find_neighbors(search: Search, runner: Runner) -> tuple[Neighbors, Tally]:
    """Search for all queries, in tiles."""
    n_queries, wanted = len(search.queries), search.collector(0)
    _check_result_size(search, wanted.needed)
    tiles = _tiles(search, wanted.needed, runner.n_workers) if n_queries > 1 else [range(1)]
    results = runner.map(_search_tile, search, tiles, len(tiles), wanted.request)
    *parts, tallies = zip(*results, strict=True)
    return Neighbors(*map(np.concatenate, parts)), sum(tallies, Tally())


def _tiles(search: Search, k: int, n_workers: int) -> list[range]:
    n_queries = len(search.queries)
    most = min(
        _MOST_QUERIES, search.pairs_per_tile // _LEAST_PAIRS_PER_QUERY, _MOST_BOUNDS // max(1, k)
    )
    if search.bounds is not None:
        most = min(most, _MOST_BOUNDS // len(search.train))
    n_tiles = n_workers * math.ceil(n_queries / (n_workers * max(1, most)))
    return spans(n_queries, math.ceil(n_queries / n_tiles))


def lower_bounds(index: Index, wanted: Flags, limits: Floats, runner: Runner) -> Floats:
    """Bound the costs among an index's own rows: if ``wanted``, toward the first row's limit."""
    tiles = spans(len(limits), _MOST_QUERIES)
    return np.vstack(list(runner.map(_bound_tile, (index, wanted, limits), tiles, len(tiles))))


def _bound_tile(job: tuple[Index, Flags, Floats], tile: range) -> Floats:
    (index, wanted, limits), is_filled = job, job[0].train.measures.sizes > 0
    out = np.zeros((len(tile), len(limits)))
    if (slots := np.flatnonzero(is_filled[tile])).size:
        probe = index.probe(index.train, queries := slots + tile.start)
        out[slots] = probe.first_bounds()
        frontier = new_frontier(np.where(wanted[queries] & is_filled, out[slots], np.nan))
        probe.refine(frontier, limits[queries], 0)
        for slot, rows, lower, size in zip(slots, *frontier, strict=True):
            out[slot, rows[:size]] = np.fmax(out[slot, rows[:size]], lower[:size])
    return out * is_filled


def _check_result_size(search: Search, k: int) -> None:
    """Refuse a result that cannot fit. Within a radius, a few queries tell its size."""
    n_queries = len(search.queries)
    if k:
        require_room(n_queries * k)
    elif n_queries > _TRIAL_QUERIES and not has_room(n_queries * len(search.train)):
        trials = np.random.default_rng(0).integers(n_queries, size=_TRIAL_QUERIES).tolist()
        counts = [_search_tile(search, range(q, q + 1))[0][0] for q in trials]
        require_room(n_queries * float(np.mean(counts)))


def select_neighbors(distances: Any, collector: Callable[[int], Collector]) -> Neighbors:
    """Search known distances. A sparse matrix offers only its stored entries."""
    n_queries, n_rows = distances.shape
    require_room(n_queries * collector(0).needed)
    found = collector(n_queries)
    if sparse.issparse(distances):
        queries = np.repeat(np.arange(n_queries), np.diff(distances.indptr))
        found.add(queries, distances.indices.astype(np.int64), distances.data.copy())
        return found.result()
    for span in spans(n_queries, _MOST_BOUNDS // n_rows):
        queries, rows = np.repeat(np.array(span), n_rows), np.tile(np.arange(n_rows), len(span))
        found.add(queries, rows, distances[span.start : span.stop].flatten())
    return found.result()


def _search_tile(search: Search, tile: range) -> tuple[Ints, Ints, Floats, Tally]:
    """Return the fields of the tile's `Neighbors`, and the work done."""
    queries, found = np.arange(tile.start, tile.stop), search.collector(len(tile))
    if search.bounds is None:
        tally = _scan(search, found, queries, np.broadcast_to(True, (len(tile), len(search.train))))
        return *found.result(), tally
    # Bounds say nothing of empty rows, whose distances need no solve.
    filled = search.queries.measures.sizes[queries] > 0
    slots, tally = np.flatnonzero(filled), Tally()
    probe = search.bounds.probe(search.queries, queries[slots]) if slots.size else None
    solved = None
    if probe and (solved := probe.search(_cost_limits(search, found, slots), found.needed)):
        found.add(slots[solved.q], solved.rows, search.metric.geometry.to_distance(solved.costs))
        tally = solved.tally
    if not (solved and filled.all() and search.train.measures.sizes.all()):
        unsolved = ~filled[:, None] | (search.train.measures.sizes == 0)
        if probe and not solved:
            tally = _in_rounds(search, probe, found, slots, unsolved)
        tally += _scan(search, found, queries, unsolved)
    return *found.result(), tally


def _cost_limits(search: Search, found: Collector, slots: Ints) -> Floats:
    return search.metric.geometry.to_cost(found.limits[slots] * _ROOT_SLACK)


def _scan(search: Search, found: Collector, queries: Ints, wanted: Flags) -> Tally:
    """Solve the ``wanted`` pairs of the tile's queries and the training rows."""
    total, n_active = Tally(), int(wanted.any(axis=1).sum())
    for span in spans(len(search.train), search.pairs_per_tile // n_active) if n_active else ():
        rows, q = np.divmod(np.flatnonzero(wanted[:, span.start : span.stop].T), len(queries))
        if len(q):
            rows += span.start
            distances, tally = search.metric.distances(
                search.queries, search.train, queries[q], rows
            )
            found.add(q, rows, distances)
            total += tally
    return total


def _in_rounds(
    search: Search, probe: Probe, found: Collector, slots: Ints, unsolved: Flags
) -> Tally:
    """Hand batches of the lowest bounds to a metric that no kernel solves pair by pair.

    The tile's queries at ``slots`` advance together, so that each round is a few calls on long
    arrays. Where the bounds prove too weak, the rest of a query's rows are marked as ``unsolved``.
    """
    frontier = new_frontier(probe.first_bounds())
    frontier.lower[:, search.train.measures.sizes == 0] = np.nan
    geometry, most_pairs, left = search.metric.geometry, search.pairs_per_tile, frontier.size
    limits = _cost_limits(search, found, slots)
    probe.refine(frontier, limits, found.needed)
    drop_beyond(frontier, limits)
    total, (solved, stalls) = Tally(), np.zeros((2, len(slots)), np.int64)
    batches = np.full(len(slots), max(1, found.needed))
    while active := int(np.count_nonzero(left)):
        least = max(
            probe.index.least_batch,
            min(most_pairs // (_ROUNDS_PER_TILE_TIME * active), _MOST_EXTRA_PAIRS),
        )
        batches = np.minimum(np.maximum(batches, least), np.minimum(left, 1 + most_pairs // active))
        q = np.repeat(np.arange(len(slots)), batches)
        rows = np.empty_like(q)
        take_lowest(frontier, batches, rows)
        costs, tally = probe.solve(q, rows, limits)
        found.add(slots[q], rows, geometry.to_distance(costs))
        total, solved, before = total + tally, solved + batches, left - batches
        limits = _cost_limits(search, found, slots)
        drop_beyond(frontier, limits)
        probe.tighten(frontier, limits)
        drop_beyond(frontier, limits)
        # Small batches waste the fewest solves, but only while bounds still remove rows.
        stalled = (
            (left > _FEW_CANDIDATES)
            & (before - left < np.maximum(left // _LEAST_PROGRESS, batches // 2))
            & (solved >= found.needed)
        )
        batches = np.where(
            stalled, _GROWTH * batches, 1 + np.minimum(left // _FEW_CANDIDATES, solved // _GROWTH)
        )
        batches, stalls = np.maximum(batches, found.needed - solved), stalls + stalled
        for k in np.flatnonzero((stalls > 1) & (left > len(search.train) // _SCAN_SHARE)):
            unsolved[slots[k], frontier.rows[k, : left[k]]] = True
            left[k] = 0
    return total
