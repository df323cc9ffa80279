"""What a regularised solve is asked for, and the choice of a Sinkhorn method for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum, auto

import numpy as np

from skot._core.arrays import Ints
from skot._solvers.entropic.log_domain import Schedule
from skot._solvers.entropic.pair_loops import Request
from skot._solvers.problem import CONVERGED, OUT_OF_RANGE, Results

LEAST_TOL = 1e-12  # rounding hides smaller errors
_LEAST_MASS = 1e-40  # keeps converged solves in range, and moves no value by a rounding error
SWEEPS_BEFORE_NEWTON = 500
_SWEEPS_WITH_NEWTON = 4000
# Below these shares of the cost's spread, or of a grid's step, sweeps seldom converge in time.
_LEAST_SHARE_OF_SPREAD, _LEAST_SHARE_OF_STEP = 0.02, 0.1
_MANY_BINS = 500  # Newton's method is cubic, so above this sweeps are always tried first
# At this multiple of the largest cost, rounding swamps the objective. It then equals the
# transport cost to eight digits.
HUGE_REG = 1e8


class Method(IntEnum):
    """The ways to solve, from the fastest to the surest."""

    PRODUCTS = auto()  # a batch of dense rows, through a kernel operator
    LOG_PRODUCTS = auto()  # the same on logarithms
    SHARED_KERNEL = auto()  # pair by pair, on one exp(-cost / reg)
    OWN_KERNEL = auto()  # each pair on a kernel built around its potentials
    NEWTON = auto()  # Newton steps from the exact potentials


@dataclass(frozen=True)
class Settings:
    """What to solve.

    ``spread`` is the cost's spread, where known. It chooses the first method to try.
    """

    reg: float
    tol: float
    max_iter: int | None
    objective: bool = False
    spread: float | None = None

    @property
    def request(self) -> Request:
        """What the kernels should report."""
        textbook = self.max_iter is not None
        return Request(self.objective, textbook, 0.0 if textbook else _LEAST_MASS)

    @property
    def sweeps_can_converge(self) -> bool:
        """Whether sweeps are worth a try before Newton's method."""
        return self.spread is None or self.reg > _LEAST_SHARE_OF_SPREAD * self.spread

    def products_can_converge(self, step_cost: float | None) -> bool:
        """Whether a kernel operator is worth a try. ``step_cost`` is a separable grid's."""
        if self.max_iter is not None:
            return True
        if step_cost is None:
            return self.sweeps_can_converge
        return self.reg >= _LEAST_SHARE_OF_STEP * step_cost

    def solve_in_turn(
        self, offered: Mapping[Method, Callable[[Ints], Results]], n_pairs: int, n_bins: int = 0
    ) -> Results:
        """Give the pairs that are still unsolved to each method that is worth a try.

        Callers offer the methods that their data allow. ``n_bins`` is a pair's smaller side.
        """
        textbook = self.max_iter is not None
        shares = Method.SHARED_KERNEL in offered
        skipped = {
            Method.SHARED_KERNEL: not (textbook or self.sweeps_can_converge),
            # Where sweeps on the shared kernel fail, more sweeps seldom succeed.
            Method.OWN_KERNEL: not textbook
            and (shares or not (self.sweeps_can_converge or n_bins > _MANY_BINS)),
            Method.NEWTON: textbook,
        }
        first, *others = (m for m in Method if m in offered and not skipped.get(m))
        out = offered[first](np.arange(n_pairs))
        out.method[:] = first
        for method in others:
            if (rest := self.unsolved(out)).size:
                out.put(rest, offered[method](rest))
                out.method[rest] = method
        return out

    def unsolved(self, results: Results) -> Ints:
        """Return the pairs that need another method."""
        fixed = self.max_iter is not None
        return np.flatnonzero(
            results.status == OUT_OF_RANGE if fixed else results.status != CONVERGED
        )

    def require_convergence(self, results: Results) -> None:
        """Raise, after the last method, if any pair is unsolved."""
        if (failed := self.unsolved(results)).size:
            raise RuntimeError(
                f"The solver did not reach tol={self.tol:g} for {len(failed)} pairs. Raise reg or "
                f"tol, or use exact transport."
            )

    def schedule(self, max_sweeps: int = SWEEPS_BEFORE_NEWTON) -> Schedule:
        """Return textbook sweeps under ``max_iter``, and over-relaxed ones otherwise."""
        if self.max_iter is not None:
            return Schedule(self.reg, self.tol, self.max_iter, 1.0, False)
        # An empirical first guess, which the sweeps raise when they see slow progress.
        smoothness = min(self.reg / self.spread, 10.0) if self.spread else 1.0
        relaxation = min(max(2.0 / (1.0 + 0.72 * smoothness**0.58), 1.01), 1.8)
        return Schedule(self.reg, max(self.tol, LEAST_TOL), max_sweeps, relaxation, False)

    def newton_schedule(self) -> Schedule:
        """Return Newton steps between textbook sweeps."""
        return Schedule(self.reg, max(self.tol, LEAST_TOL), _SWEEPS_WITH_NEWTON, 1.0, True)
