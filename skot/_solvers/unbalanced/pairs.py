"""Unbalanced transport for lists of pairs whose costs are in a block."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from skot._core.arrays import Floats
from skot._core.blocks import Block
from skot._core.interrupts import run_stoppably
from skot._solvers.entropic.log_domain import Schedule
from skot._solvers.entropic.newton import new_newton
from skot._solvers.entropic.pairs import new_gathered_kernel
from skot._solvers.entropic.scaling import new_scaling
from skot._solvers.entropic.settings import LEAST_TOL, SWEEPS_BEFORE_NEWTON, Settings
from skot._solvers.problem import Pairs, Results, new_results, oriented_shape
from skot._solvers.unbalanced.loops import solve_from_potentials, solve_on_shared_kernel
from skot._solvers.unbalanced.sweeps import new_free

_STAGE_RATIO, _MOST_STAGES = 4.0, 24  # Newton's method reaches a small reg in stages
_STAGE_TOL = 1e-3
_QUICK_DAMPING = 0.995  # up to here, sweeps converge in time however small reg is
_LEAST_MASS = 1e-40


@dataclass(frozen=True)
class Unbalanced:
    """Solves pairs of rows that sum to 1. `restore_totals` must finish its results."""

    settings: Settings
    penalty: float

    @property
    def _damping(self) -> float:
        return self.penalty / (self.penalty + self.settings.reg)

    def _schedule(self, max_sweeps: int) -> Schedule:
        """Plain sweeps shrink the error by the damping squared, so relax only as that needs."""
        schedule = self.settings.schedule(max_sweeps)
        enough = max(2 / (1 + math.sqrt(1 - self._damping**2)), 1.001)
        balanced = schedule.relaxation if self.settings.spread or self.settings.max_iter else 1.5
        return schedule._replace(relaxation=min(enough, balanced))

    def _on_shared_kernel(self, block: Block, shared: Floats, plans: bool, pairs: Pairs) -> Results:
        out = new_results(len(pairs.left), *pairs.widths(block), plans=plans)
        (m, n) = oriented_shape(pairs.widths(block), pairs)
        schedule = self._schedule(SWEEPS_BEFORE_NEWTON)
        order, gathered, state = new_gathered_kernel(
            block, pairs, shared, np.empty(0), is_rough=False
        )
        request = self.settings.request._replace(least_mass=_LEAST_MASS)
        arguments = (
            order,
            schedule,
            self.penalty,
            request,
            gathered,
            state,
            new_free(m),
            new_free(n),
            out,
        )
        steps = len(order) * m * n * schedule.max_sweeps
        run_stoppably(partial(solve_on_shared_kernel, block, pairs, *arguments), state.stop, steps)
        return out

    def _from(
        self, block: Block, pairs: Pairs, schedule: Schedule, start: Results | None, plans: bool
    ) -> Results:
        widths = pairs.widths(block)
        (m, n) = oriented_shape(widths, pairs)
        out = new_results(len(pairs.left), *widths, plans=plans)
        if start is None:
            start = new_results(len(pairs.left), *widths)
            start.left_potential[:] = start.right_potential[:] = 0.0
        state, newton = new_scaling(m, m, n), new_newton(n if schedule.newton else 0)
        request = self.settings.request._replace(least_mass=_LEAST_MASS)
        arguments = (
            schedule,
            self.penalty,
            request,
            start,
            state,
            new_free(m),
            new_free(n),
            newton,
            out,
        )
        steps = len(pairs.left) * m * n * (n * 100 if schedule.newton else schedule.max_sweeps)
        run_stoppably(partial(solve_from_potentials, block, pairs, *arguments), state.stop, steps)
        return out

    def stages(self, block: Block, pairs: Pairs, plans: bool) -> Iterator[Results]:
        """Yield solutions by Newton's method for ever smaller ``reg``, down to the one wanted."""
        m, n = block.left.sizes(pairs.left), block.right.sizes(pairs.right)
        # Newton's matrix is columns by columns, so the smaller side goes there.
        pairs, found = pairs._replace(swapped=np.where(m == n, pairs.swapped, m < n)), None
        final = self.settings.newton_schedule()
        count = int(np.clip(math.log(self.penalty / final.reg, _STAGE_RATIO), 0, _MOST_STAGES))
        for k in range(count, -1, -1):
            reg = final.reg * _STAGE_RATIO**k
            # An error in the marginals is one in the potentials, which must stay below reg.
            tol = max(min(_STAGE_TOL, reg / self.penalty / 10), LEAST_TOL)
            schedule = final._replace(reg=reg, tol=tol if k else final.tol)
            found = self._from(block, pairs, schedule, found, plans)
            yield found

    def solve(self, block: Block, pairs: Pairs, shared: Floats | None, plans: bool) -> Results:
        """Solve pairs, or raise. ``shared`` is ``gibbs_kernel(block.cost, reg)``, if at hand."""
        settings = self.settings
        methods: list[Callable[[Pairs], Results]] = []
        is_quick = settings.sweeps_can_converge or self._damping < _QUICK_DAMPING
        if settings.max_iter or is_quick:
            if shared is not None:
                methods.append(partial(self._on_shared_kernel, block, shared, plans))
            schedule = self._schedule(2 * SWEEPS_BEFORE_NEWTON)
            methods.append(lambda some: self._from(block, some, schedule, None, plans))
        if not settings.max_iter:
            methods.append(lambda some: deque(self.stages(block, some, plans), 1)[0])
        out = methods[0](pairs)
        for method in methods[1:]:
            if (rest := settings.unsolved(out)).size:
                out.put(rest, method(pairs.take(rest)))
        settings.require_convergence(out)
        return out
