"""Entropic transport: picks, for each pair, the cheapest method that is right for it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from skot._arrays import Floats, Ints
from skot._blocks import Block
from skot._interrupts import run_stoppably
from skot._lanes import WIDTH
from skot._solvers.exact import exact_potentials
from skot._solvers.exponential import exponentiate
from skot._solvers.log_domain import Dual, Schedule
from skot._solvers.newton import new_newton
from skot._solvers.problem import (
    CONVERGED,
    OUT_OF_RANGE,
    Pairs,
    Results,
    new_results,
    oriented_shape,
)
from skot._solvers.scaling import SMALLEST_SUM, Scaling, aligned, new_scaling
from skot._solvers.sinkhorn_kernels import (
    Request,
    Slab,
    solve_from_potentials,
    solve_on_shared_kernel,
)

LEAST_TOL = 1e-12  # rounding hides smaller errors
_LEAST_MASS = 1e-40  # keeps converged solves in range, and moves no value by a rounding error
_SWEEPS_BEFORE_NEWTON = 500
_SWEEPS_WITH_NEWTON = 4000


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
        return self.spread is None or self.reg > 0.02 * self.spread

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

    def schedule(self, max_sweeps: int = _SWEEPS_BEFORE_NEWTON) -> Schedule:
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


def gibbs_kernel(cost: Floats, reg: float) -> Floats:
    """Return ``exp(-cost / reg)``, with zeros for entries close to underflow."""
    with np.errstate(over="ignore"):
        kernel: Floats = np.divide(cost, -reg, order="C")
    exponentiate(kernel.reshape(-1))
    return kernel


def first_potential(cost: Floats, reg: float) -> Floats:
    """Return ``reg * log(v / b)`` after half a sweep from ``u = 1`` on all of the rows."""
    least = cost.min(axis=0)
    # Contiguous sums, so that a column's rounding does not depend on its neighbours.
    return least - reg * np.log(gibbs_kernel(cost.T - least[:, None], reg).sum(axis=1))


def new_duals(m: int, n: int) -> tuple[Dual, Dual]:
    """Allocate both sides' potentials."""
    f, g = (Dual(np.zeros(size + WIDTH), np.zeros(size + WIDTH, np.uint32)) for size in (m, n))
    return f, g


def _solve_from(
    block: Block, pairs: Pairs, settings: Settings, schedule: Schedule, start: Results
) -> tuple[Results, Scaling]:
    widths = start.left_potential.shape[1], start.right_potential.shape[1]
    m, n = oriented_shape(widths, pairs)
    out, state = new_results(len(pairs.left), *widths), new_scaling(m, m, n)
    newton = new_newton(n if schedule.newton else 0)
    arguments = settings.request, start, state, *new_duals(m, n), newton, out
    steps = len(pairs.left) * m * n * (n * 100 if schedule.newton else schedule.max_sweeps)
    run_stoppably(
        partial(solve_from_potentials, block, pairs, schedule, *arguments), state.stop, steps
    )
    return out, state


def _solve_from_exact(block: Block, pairs: Pairs, settings: Settings) -> tuple[Results, Scaling]:
    """Start from the exact potentials, which entropic ones approach as ``reg`` falls."""
    out, state = _solve_from(
        block, pairs, settings, settings.newton_schedule(), exact_potentials(block, pairs)
    )
    settings.require_convergence(out)
    return out, state


def _solve_from_columns(
    block: Block, pairs: Pairs, settings: Settings, schedule: Schedule, potential: Floats | None
) -> tuple[Results, Scaling]:
    """Start from ``v = b * exp(potential / reg)``, in the log domain."""
    start = new_results(len(pairs.left), *pairs.widths(block))
    for k, (x, y) in enumerate(zip(pairs.left, pairs.right, strict=True)):
        cols, mass = block.right.row(y)
        if potential is None:
            own = first_potential(block.matrix[np.ix_(block.left.row(x)[0], cols)], settings.reg)
        else:
            own = potential[cols]
        log_mass = np.log(np.maximum(mass, settings.request.least_mass))
        start.right_potential[k, : len(cols)] = own + settings.reg * log_mass
    return _solve_from(block, pairs, settings, schedule, start)


def _solve_shared(
    block: Block,
    shared: Floats,
    pairs: Pairs,
    settings: Settings,
    start: Floats | None,
    out: Results,
) -> None:
    first_scale = np.empty(0)
    if start is not None:
        with np.errstate(over="ignore"):
            first_scale = np.exp(start / settings.reg)
        first_scale[first_scale > 1 / SMALLEST_SUM] = np.nan  # fails just the pairs that use it
    m, n = oriented_shape(pairs.widths(block), pairs)
    slots = oriented_shape(block.matrix.shape, pairs)[0]
    slab = Slab(shared, first_scale, aligned(slots, n), np.full(slots, -1))
    order = np.argsort(np.where(pairs.swapped, ~pairs.left, pairs.right), kind="stable")
    state, schedule = new_scaling(slots, m, n), settings.schedule()
    arguments = order, schedule, settings.request, slab, state, *new_duals(m, n), out
    steps = len(order) * m * n * schedule.max_sweeps
    run_stoppably(partial(solve_on_shared_kernel, block, pairs, *arguments), state.stop, steps)


def sinkhorn_pairs(
    block: Block,
    shared: Floats,
    pairs: Pairs,
    settings: Settings,
    start: Floats | None = None,
    potentials: bool = False,
) -> Results:
    """Solve pairs, given ``shared = gibbs_kernel(block.cost, reg)``.

    Under ``max_iter`` no pair is swapped, and ``start`` is the columns' `first_potential`,
    or None if each left row has no bins but its own. Potentials come only with the objective.
    """
    widths = pairs.widths(block) if potentials else ()
    out = new_results(len(pairs.left), *widths)
    out.status[:] = OUT_OF_RANGE
    fixed = settings.max_iter is not None
    if fixed or settings.sweeps_can_converge:
        _solve_shared(block, shared, pairs, settings, start, out)
    failed = settings.unsolved(out)
    if failed.size and fixed:
        out.put(
            failed,
            _solve_from_columns(block, pairs.take(failed), settings, settings.schedule(), start)[0],
        )
    elif failed.size:
        out.put(failed, _solve_from_exact(block, pairs.take(failed), settings)[0])
    return out


def sinkhorn_one(
    a: Floats, b: Floats, cost: Floats, settings: Settings, start: Floats | None = None
) -> tuple[Results, Callable[[], Floats]]:
    """Solve one problem whose masses are positive and sum to 1. Also return how to get its plan.

    Under ``max_iter``, ``start`` is the columns' `first_potential`, by default of this cost.
    """
    block, pair, (m, n) = Block.of_one_pair(a, b, cost), Pairs.single(), cost.shape
    fixed, out = settings.max_iter is not None, None
    if fixed or settings.sweeps_can_converge or min(m, n) > 500:
        # Newton's method costs about as much as this many sweeps.
        schedule = settings.schedule(_SWEEPS_BEFORE_NEWTON + min(m, n))
        out, state = _solve_from_columns(
            block, pair, settings, schedule, start if fixed else cost.min(axis=0)
        )
    if out is None or (not fixed and out.status[0] != CONVERGED):
        pair = Pairs.single(swapped=m < n)  # Newton's matrix is columns by columns
        out, state = _solve_from_exact(block, pair, settings)

    def take_plan() -> Floats:
        rows, cols = oriented_shape((m, n), pair)
        plan = state.kernel[:rows, :cols] * state.v[:cols]
        plan *= state.u[:rows, None]
        return plan.T if pair.swapped[0] else plan

    return out, take_plan
