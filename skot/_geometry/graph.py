"""Bins on the nodes of a graph, where the cost is the shortest path."""

import math
import threading
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from skot._core.arrays import Floats, Ints
from skot._core.interrupts import check_stop
from skot._core.measures import Measures
from skot._core.trees import Tree, fill_paths, rooted
from skot._geometry.base import MOST_BINS_IN_MATRIX, Geometry, spread_ranks
from skot._geometry.ground import raise_to, safe_unit

_FLOATS_AT_ONCE = 2**22
_MOST_KEPT_BINS = 23_000  # whose paths take 2 GiB
_ROUNDING = 1e-14  # of a row
_LOCK = threading.Lock()


class GraphGeometry(Geometry):
    """Finds paths only between the bins in use, unless the bins are few.

    No path counts as longer than ``max_cost`` twice over. Without that, bins that no path joins
    are ``remoteness`` times as far apart as any others.
    """

    may_forbid_routes = is_symmetric = has_zero_diagonal = True

    def __init__(
        self,
        ends: Ints,
        lengths: Floats,
        n_nodes: int,
        places: Ints,
        p: float,
        max_cost: float | None,
        remoteness: float,
    ) -> None:
        self.p, self.places, self.n_bins = p, places, len(places)
        self.unit = safe_unit(float(lengths.max(initial=0)), p)
        both = np.hstack([ends, ends[::-1]]).astype(np.int32)
        self.graph = sparse.csr_array((np.tile(lengths / self.unit, 2), both), (n_nodes, n_nodes))
        # Each edge is listed both ways, and strong components need no transposed copy.
        n_parts, self.parts = connected_components(self.graph, connection="strong")
        self.is_forest = len(lengths) == n_nodes - n_parts
        self._limit = 2 * max_cost / self.unit if max_cost else math.inf
        self._remoteness = remoteness
        self._slots, self._kept, self._table = np.full(self.n_bins, -1), places[:0], np.empty(0)

    @property
    def is_metric(self) -> bool:
        return self.p <= 1

    @cached_property
    def _span(self) -> float:
        """No less than any path between two bins. On a tree, the longest of them."""
        firsts = self.places[np.unique(self.parts[self.places], return_index=True)[1]]
        paths = dijkstra(self.graph, indices=firsts, min_only=True)[self.places]
        if self.is_forest and len(firsts) == 1:
            return float(
                dijkstra(self.graph, indices=self.places[paths.argmax()])[self.places].max()
            )
        return 2 * float(paths.max())

    @property
    def _far(self) -> float:
        return self._limit if self._limit < math.inf else self._remoteness * (self._span or 1.0)

    @cached_property
    def tree(self) -> Tree:
        """The graph, which must be a forest."""
        return rooted(self.graph, self.parts)

    def _paths(self, graph: Any, sources: Ints, targets: Ints) -> Floats:
        out, step = np.empty((len(sources), len(targets))), 1 + _FLOATS_AT_ONCE // len(self.parts)
        if self.is_forest:
            fill_paths(self.tree, self.tree.number[sources], self.tree.number[targets], out)
            out[(out > self._limit) | (self.parts[sources, None] != self.parts[targets])] = np.inf
        for first in range(0, 0 if self.is_forest else len(sources), step):
            check_stop()
            some = sources[first : first + step]
            out[first : first + step] = dijkstra(graph, indices=some, limit=self._limit)[:, targets]
        if (is_far := out == np.inf).any():
            out[is_far] = self._far
        return raise_to(out, self.p)

    @cached_property
    def matrix(self) -> Floats | None:
        if self.n_bins > MOST_BINS_IN_MATRIX:
            return None
        paths = self._paths(self.graph, self.places, self.places)
        return np.ascontiguousarray(np.minimum(paths, paths.T))

    @cached_property
    def _rounded(self) -> Any:
        """The graph with lengths whose sums are exact, so a path is the same from either end."""
        graph, step = self.graph.copy(), math.ulp(self._span or 1.0)
        graph.data = np.round(graph.data / step) * step
        return graph

    @cached_property
    def typical_costs(self) -> Floats:
        if self.matrix is not None:
            return self.matrix
        return self.costs_between(*[spread_ranks(self.n_bins)] * 2)

    @cached_property
    def largest_cost(self) -> float:
        is_joined = not np.ptp(self.parts[self.places])
        if (is_joined and self.is_forest) or self.matrix is None:
            return (min(self._span, self._limit) if is_joined else self._far) ** self.p
        return float(self.matrix.max())

    def costs_between(self, rows: Any, columns: Any) -> Floats:
        if self.matrix is not None:
            return super().costs_between(rows, columns)
        if self.is_forest:
            return self._paths(self.graph, self.places[rows], self.places[columns])
        if max(len(rows), len(columns)) == self.n_bins > min(len(rows), len(columns)):
            # From a few bins to all: these are not kept.
            turned = len(rows) > len(columns)
            sides = self.places[rows], self.places[columns]
            paths = self._paths(self._rounded, *(sides[::-1] if turned else sides))
            return np.ascontiguousarray(paths.T) if turned else paths
        with _LOCK:
            self._keep(np.union1d(rows, columns))
            table, left, right = self._table, self._slots[rows][:, None], self._slots[columns]
        high = np.maximum(left, right)
        return table[high * (high + 1) // 2 + np.minimum(left, right)]

    def _keep(self, bins: Ints) -> None:
        """Add new bins' rows to the lower triangle of costs among the kept bins."""
        if len(bins) > _MOST_KEPT_BINS:
            raise ValueError(
                f"These rows fill {len(bins):,} nodes, past the limit of {_MOST_KEPT_BINS:,}. Only "
                "a tree has no such limit."
            )
        new = bins[self._slots[bins] < 0]
        if len(self._kept) + len(new) > _MOST_KEPT_BINS:
            self._slots[:], self._kept, self._table, new = -1, self._kept[:0], np.empty(0), bins
        for some in np.split(new, range(256, len(new), 256)) if len(new) else ():
            kept = np.append(self._kept, self.places[some])
            slots = np.arange(len(self._kept), len(kept))
            start, stop = (n * (n + 1) // 2 for n in (len(self._kept), len(kept)))
            if stop > len(self._table):
                self._table = np.concatenate(
                    [self._table[:start], np.empty(stop + stop // 2 - start)]
                )
            paths = self._paths(self._rounded, self.places[some], kept)
            self._table[start:stop] = paths[np.arange(len(kept)) <= slots[:, None]]
            self._slots[some], self._kept = slots, kept

    def require_reachable(self, rows: Measures, example: Measures) -> None:
        """Refuse rows that have another mass in some part of the graph than their ``example``.

        There is one example for all rows, or one for each.
        """
        parts = self.parts[self.places]
        if self._limit < math.inf or not np.ptp(parts):
            return
        members = sparse.csr_array((np.ones(self.n_bins), (np.arange(self.n_bins), parts)))
        masses, own = (x.shares.to_sparse(self.n_bins) @ members for x in (rows, example))
        gaps = abs(masses - own[np.arange(len(rows)) % len(example)]).max(axis=1).toarray().ravel()
        if (is_cut_off := (gaps > _ROUNDING * (1 + np.sqrt(rows.sizes))) & (rows.sizes > 0)).any():
            raise ValueError(
                f"Row {is_cut_off.argmax()} has mass that cannot reach the other rows' bins, since "
                "no path joins them. Connect the graph, or give max_cost."
            )
