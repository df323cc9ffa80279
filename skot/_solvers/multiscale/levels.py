"""Solve a pair with its bins merged, then split them and solve again, down to the bins."""

from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats, Indices, Ints
from skot._solvers.multiscale.costs import PairCosts, shortlisted
from skot._solvers.multiscale.masses import WholeMasses
from skot._solvers.multiscale.refinement import ArcList, Flows, split_rows, staircase
from skot._solvers.multiscale.rounds import LevelPlan

_FEW_BINS = 64  # a side; such a level is solved over all its arcs
_GROWTH = 1.9  # of the bins, from one level that is solved to the next


class SparseSolution(NamedTuple):
    """A plan's arcs, its cost, and potentials that prove it the least."""

    row: Indices
    col: Indices
    mass: Floats
    value: float
    f: Floats
    g: Floats
    pivots: int


class _Guess(NamedTuple):
    """A plan, potentials in two parts, and the arcs that these make promising."""

    flows: Flows
    f: Floats
    g: Floats
    arcs: ArcList

    @property
    def T(self) -> _Guess:
        return _Guess(self.flows.T, self.g, self.f, self.arcs.T)


class _Level(NamedTuple):
    costs: PairCosts
    a: Ints
    b: Ints

    @property
    def T(self) -> _Level:
        return _Level(self.costs.T, self.b, self.a)

    @property
    def size(self) -> int:
        return len(self.a) + len(self.b)

    def coarser(self) -> _Level:
        """Merge the larger side's bins in pairs."""
        if len(self.a) < len(self.b):
            return self.T.coarser().T
        paired = np.add.reduceat(self.a, np.arange(0, len(self.a), 2))
        return _Level(self.costs.with_rows_paired(self.a), paired, self.b)

    def refine(self, coarse: _Guess, cap: float, tol: float) -> _Guess:
        """Carry over the `coarser` level's solution. The new bins answer the others' potential."""
        if len(self.a) < len(self.b):
            return self.T.refine(coarse.T, cap, tol).T
        (row, col, _), m, cost = coarse.flows, len(self.a), self.costs.between
        preference = cost(2 * row, col) - cost(np.minimum(2 * row + 1, m - 1), col)
        flows = split_rows(coarse.flows, preference, self.a)
        hints, f = np.empty(m, np.uint32), np.zeros((m, 2))
        hints[flows.row] = flows.col
        arcs = shortlisted(self.costs.shortlists(f, coarse.g, hints, cap, tol))
        answers = np.minimum(cost(*arcs), cap) - coarse.g[:, 0].take(arcs.col)
        f[:, 0] = np.minimum.reduceat(answers, np.arange(0, len(answers), len(answers) // m))
        return _Guess(flows, f, coarse.g, arcs)


def _levels(finest: _Level) -> list[tuple[_Level, bool]]:
    """Return ever finer levels, and whether each is worth solving."""
    level, levels, solved_size = finest, [(finest, True)], finest.size
    while max(len(level.a), len(level.b)) > _FEW_BINS:
        level = level.coarser()
        is_last = max(len(level.a), len(level.b)) <= _FEW_BINS
        if is_solved := is_last or level.size * _GROWTH <= solved_size:
            solved_size = level.size
        levels.append((level, is_solved))
    return levels[::-1]


def solve_by_levels(a: Floats, b: Floats, costs: PairCosts) -> SparseSolution:
    """Solve for positive masses whose totals are equal, and at most 1."""
    costs, rows, cols = costs.ordered()
    masses = WholeMasses.of(a[rows], b[cols])
    (coarsest, _), *finer = _levels(_Level(costs, masses.a, masses.b))

    def solved(level: _Level, flows: Flows, arcs: ArcList) -> LevelPlan:
        rounds = LevelPlan(level.costs, masses._replace(a=level.a, b=level.b), flows)
        rounds.solve(arcs, by_row=len(level.a) < len(level.b), exactly=level.costs is costs)
        return rounds

    arcs = ArcList(*np.indices((len(coarsest.a), len(coarsest.b)), np.uint32))
    rounds = solved(coarsest, staircase(coarsest.a, coarsest.b), arcs)
    guess, pivots = _Guess(rounds.flows, *rounds.potentials, arcs), rounds.pivots
    for level, is_solved in finer:
        guess = level.refine(guess, rounds.cap, rounds.tol)
        if is_solved:
            rounds = solved(level, guess.flows, guess.arcs)
            guess = _Guess(rounds.flows, *rounds.potentials, guess.arcs)
            pivots += rounds.pivots
    f, g, (row, col, _) = np.empty(len(a)), np.empty(len(b)), guess.flows
    f[rows], g[cols] = guess.f[:, 0] / costs.scale, guess.g[:, 0] / costs.scale
    value = rounds.value / costs.scale
    return SparseSolution(rows[row], cols[col], rounds.mass, value, f, g, pivots)
