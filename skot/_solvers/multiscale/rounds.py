"""Solve one level: pivot on a short list of arcs, and renew it from all arcs, by turns."""

import math

import numpy as np

from skot._core.arrays import Floats
from skot._solvers.exact.simplex import MASS_UNIT
from skot._solvers.multiscale.costs import PairCosts, shortlisted
from skot._solvers.multiscale.masses import WholeMasses
from skot._solvers.multiscale.refinement import ArcList, Flows, distinct_arcs
from skot._solvers.multiscale.simplex import Simplex
from skot._solvers.multiscale.tree import basis_of

_MOST_GAP = 1e-11  # between a plan's cost and the dual bound, relatively
_POTENTIAL_ROUNDING = 1e-28  # of the largest potential, after a long path in two floats
_SETTLED = 1.0  # pivots for each bin; after a round with fewer, a coarse level is good enough
_MOST_ROUNDS = 10_000


class LevelPlan:
    """A level's plan, as it improves."""

    def __init__(self, costs: PairCosts, masses: WholeMasses, flows: Flows) -> None:
        self.costs, self.masses, self.m, self.n = costs, masses, len(masses.a), len(masses.b)
        self._basis = basis_of(flows, self.m)
        self._basis.cost[:-1] = costs.between(*self._basis.arcs())
        self._simplex, self.cap, self.pivots = Simplex(self._basis), math.inf, 0
        self._measure()

    @property
    def flows(self) -> Flows:
        """The plan, in whole numbers."""
        return Flows(*self._arcs, self._basis.flow[:-1])

    @property
    def potentials(self) -> tuple[Floats, Floats]:
        """``f`` and ``g``, each in two parts, with ``f[i] + g[j]`` the cost of the plan's arcs."""
        return self._basis.potential[: self.m], -self._basis.potential[self.m :]

    def _measure(self) -> None:
        """Find the plan's cost, the potentials, and how much violation they may keep."""
        self._arcs, cost = self._basis.arcs(), self._basis.cost[:-1]
        self.mass = self.masses.without_rounding(self.flows) / MASS_UNIT
        # As in `network_simplex`: huge costs that no optimal plan uses would blur the others.
        self.cap = min(self.cap, 2.0 * min(self.m, self.n) * float((cost * (self.mass > 0)).max()))
        self.value = float((self.mass * np.minimum(cost, self.cap)).sum())
        largest = self._simplex.set_potentials(self.cap)
        self.tol = _MOST_GAP * self.value + _POTENTIAL_ROUNDING * largest

    def _search(self, by_row: bool) -> ArcList:
        (row, col), (f, g) = self._arcs, self.potentials
        if by_row:
            return shortlisted(self.costs.shortlists(f, g, col[: self.m], self.cap, self.tol))
        hints = np.append(row[self.m :], row[-1])  # the root has no arc above it
        return shortlisted(self.costs.T.shortlists(g, f, hints, self.cap, self.tol)).T

    def _pivot_over(self, lists: list[ArcList], to_the_end: bool) -> int:
        before, arcs = self.pivots, distinct_arcs(lists, self.m, self.n)
        cost = self.costs.between(*arcs)
        while pivots := self._simplex.improve(arcs, cost, self.cap, self.tol):
            self.pivots += pivots
            self._measure()
            if not to_the_end:
                break
        return self.pivots - before

    def solve(self, promising: ArcList, by_row: bool, exactly: bool) -> None:
        """Go on until no arc at all helps, which proves the plan, or else until few do."""
        used, enough = self._arcs, 0 if exactly else _SETTLED * (self.m + self.n)
        self._pivot_over([used, promising], to_the_end=False)
        for _ in range(_MOST_ROUNDS):
            # Keeping the arcs of earlier trees saves rounds where many arcs tie.
            found, used = self._search(by_row), distinct_arcs([used, self._arcs], self.m, self.n)
            pivots = self._pivot_over([used, promising, found], to_the_end=True)
            if pivots <= enough:
                return
            promising, by_row = found, not by_row
        raise RuntimeError(f"The exact solver found no optimum in {_MOST_ROUNDS:,} rounds.")
