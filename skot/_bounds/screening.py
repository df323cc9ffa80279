"""What the searches that are bounded by the exact cost share."""

import numpy as np

from skot._bounds.base import Index, Probe, Solved
from skot._bounds.best_first import AscentBounds
from skot._bounds.duals import Frontier
from skot._bounds.pair_solver import can_solve
from skot._core.arrays import Flags, Floats, Ints
from skot._metrics.base import Metric, Prepared, Tally
from skot._metrics.emd import EMD
from skot._solvers.problem import ROUNDING, Results

DUALS_PER_ROUND = 8
_MANY_LEFT = 16  # candidates; so many show that the guess at a limit was too low


def gives_bound(q: Ints) -> Flags:
    """Mark each query's first few pairs. Bounds from more would cost more than they save."""
    chosen = np.ones(len(q), bool)
    chosen[DUALS_PER_ROUND:] = q[DUALS_PER_ROUND:] != q[:-DUALS_PER_ROUND]
    return chosen


class ExactIndex(Index):
    """Bounds ``exact``, and so any plan that misses its marginals by at most ``tol``."""

    ascent: AscentBounds | None = None

    def __init__(self, metric: Metric, exact: EMD, train: Prepared, tol: float) -> None:
        super().__init__(metric, train)
        self.exact, self.slack = exact, ROUNDING + tol

    def margin(self, X: Prepared) -> float:
        """Return how far below the exact cost the metric's can lie, for queries ``X``."""
        return (
            0.0
            if self.metric is self.exact
            else self.slack * self.exact.geometry.cost_ceiling(X.measures)
        )


class ExactProbe(Probe):
    """Solves a few pairs exactly in each round, which can spare a slower entropic solve."""

    index: ExactIndex

    def __init__(self, index: ExactIndex, X: Prepared, queries: Ints) -> None:
        super().__init__(index, X, queries)
        self.margin = index.margin(X)

    def search(self, limits: Floats, k: int) -> Solved | None:
        index, X = self.index, self.X.measures
        if not (
            index.ascent
            and self.metric is index.exact
            and can_solve(index.exact, X, self.train.measures)
        ):
            return None
        return index.ascent.search(X, self.queries, self.bounds_before_ascent(), limits, k)

    def bounds_before_ascent(self) -> Floats | None:
        """Return `first_bounds`, if they can be higher than the ascent's own."""
        return None

    def refine(self, frontier: Frontier, limits: Floats, k: int) -> None:
        self._has_guessed = np.full(len(limits), k > 0)
        self.ascend(frontier, np.arange(len(limits)), limits, k)

    def ascend(self, frontier: Frontier, some: Ints, limits: Floats, k: int) -> None:
        """Raise some queries' bounds by dual ascent, to the limit or a guess at the k-th cost."""
        if not self.index.ascent:
            return
        if len(some) == len(limits) and (frontier.size == len(self.train)).all():
            # The rows are all still in their order.
            self._ascend(self.queries, frontier.lower, limits, k)
            return
        is_open = np.arange(len(self.train)) < frontier.size[some, None]
        q, place = np.nonzero(is_open)
        rows, lower = frontier.rows[some[q], place], np.full(is_open.shape, np.nan)
        lower[q, rows] = frontier.lower[some[q], place]
        self._ascend(self.queries[some], lower, limits[some], k)
        frontier.lower[some[q], place] = lower[q, rows]

    def _ascend(self, queries: Ints, lower: Floats, limits: Floats, k: int) -> None:
        assert self.index.ascent
        if self.margin == 0:
            self.index.ascent.raise_bounds(self.X.measures, queries, lower, limits, k)
        elif self.margin < np.inf:
            lower += self.margin
            self.index.ascent.raise_bounds(self.X.measures, queries, lower, limits + self.margin, k)
            lower -= self.margin

    def ascend_again(self, frontier: Frontier, limits: Floats) -> None:
        """Where the guess was much too low, ascend once more toward the real limit."""
        some = np.flatnonzero(self._has_guessed & (limits < np.inf) & (frontier.size > _MANY_LEFT))
        if some.size:
            self._has_guessed[some] = False
            self.ascend(frontier, some, limits, 0)

    def solve_exactly(self, q: Ints, rows: Ints) -> Results:
        """Solve pairs exactly, and keep their potentials for `tighten`."""
        results = self.index.exact.solve_net(
            self.X.measures, self.train.measures, self.queries[q], rows
        )
        self.latest = q, results.left_potential
        return results

    def solve(self, q: Ints, rows: Ints, limits: Floats) -> tuple[Floats, Tally]:
        chosen = gives_bound(q)
        results = self.solve_exactly(q[chosen], rows[chosen])
        costs, tally, pending = np.full(len(q), np.inf), Tally.of(results), ~chosen
        if self.metric is self.index.exact and self.metric.values_need_simplex:
            costs[chosen] = results.values
        else:
            pending[chosen] = results.values * (1 - ROUNDING) - self.margin <= limits[q[chosen]]
        if pending.any():
            costs[pending], more = super().solve(q[pending], rows[pending], limits)
            tally += more
        return costs, tally


class BinAscentProbe(ExactProbe):
    """Relies on the ascent alone: before any solve, and again if the limit is past its guess."""

    def first_bounds(self) -> Floats:
        return np.full((len(self.queries), len(self.train)), -self.margin)

    def solve(self, q: Ints, rows: Ints, limits: Floats) -> tuple[Floats, Tally]:
        return Probe.solve(self, q, rows, limits)  # ascent has done what an exact solve would

    def tighten(self, frontier: Frontier, limits: Floats) -> None:
        self.ascend_again(frontier, limits)
