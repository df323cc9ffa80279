"""The compiled loops that run unbalanced Sinkhorn over many pairs."""

import math

from skot._core.arrays import Floats, Ints
from skot._core.blocks import Block, Side
from skot._core.exponential import exponentiate_below_peak
from skot._core.jit import helper, kernel, plain
from skot._core.lanes import padded, splat, store
from skot._solvers.entropic.log_domain import Schedule
from skot._solvers.entropic.newton import Newton, next_caution
from skot._solvers.entropic.pair_loops import (
    GatheredKernel,
    Request,
    gather_pair,
    gathered_cost,
    load_pair,
    write_plan,
)
from skot._solvers.entropic.scaling import Scaling
from skot._solvers.problem import OUT_OF_RANGE, STOPPED, Pairs, Results
from skot._solvers.unbalanced.sweeps import Free, iterate, newton_step, reset

# Times ``penalty + reg``. An arc this costly carries under 1e-21 of the mass, so cutting costs
# off there changes nothing, and keeps the marginals of remote bins in the range of floats.
_CAP = 100.0


@helper
def _report(
    s: Scaling,
    f: Free,
    g: Free,
    m: int,
    n: int,
    reg: float,
    penalty: float,
    request: Request,
    swapped: bool,
    out: Results,
    k: int,
) -> None:
    """Write the potentials and the plan."""
    write_plan(s, m, n, swapped, out, k)
    rows, cols = out.left_potential[k], out.right_potential[k]
    if swapped:
        rows, cols = cols, rows
    for i in range(m):
        rows[i] = f.dual.potential[i] + reg * f.log_scale[i]
    for j in range(n):
        cols[j] = g.dual.potential[j] + reg * g.log_scale[j]
        if out.status[k] == STOPPED and request.textbook and not request.objective:
            # The penalty is worked out from this, and must be that of the plan as it stands.
            cols[j] = -penalty * (g.log_scale[j] + math.log(s.column_sum[j]))


@kernel
def solve_on_shared_kernel(
    block: Block,
    pairs: Pairs,
    order: Ints,
    schedule: Schedule,
    penalty: float,
    request: Request,
    gathered: GatheredKernel,
    s: Scaling,
    f: Free,
    g: Free,
    out: Results,
) -> None:
    """Scale ``exp(-cost / reg)`` itself. Write the transport costs and potentials."""
    columns, n = plain(-1), plain(0)
    for k in order:
        m, n, columns = gather_pair(
            block, pairs, k, request, gathered, s, f.dual, g.dual, n, columns
        )
        f.dual.potential[: padded(m)] = 0.0
        g.dual.potential[: padded(n)] = 0.0
        reset(s, f, g, m, n)
        out.status[k], out.n_iter[k], _ = iterate(
            s, f, g, m, n, schedule, penalty, schedule.max_sweeps
        )
        if out.status[k] != OUT_OF_RANGE:
            out.values[k] = 0.0 if request.objective else gathered_cost(gathered, s, m, n)
            _report(s, f, g, m, n, schedule.reg, penalty, request, pairs.swapped[k], out, k)


@helper
def _exponentials(
    cost: Floats, offset: int, other: Free, n: int, reg: float, penalty: float, out: Floats
) -> float:
    """Write one bin's row of a kernel, whose largest entry is 1. Return the potential absorbed."""
    cap = _CAP * (penalty + reg)
    for j in range(n):
        out[j] = other.dual.potential[j] - min(cost[offset + other.dual.offset[j]], cap)
    return -exponentiate_below_peak(out, n, reg, False)[0]


@helper
def _answer(
    cost: Floats, own: Free, m: int, other: Free, mass: Floats, n: int, reg: float, penalty: float
) -> None:
    """Do half a sweep in the log domain, on the absorbed potentials."""
    for i in range(m):
        least = _exponentials(cost, own.dual.offset[i], other, n, reg, penalty, other.marginal)
        terms = 0.0
        for j in range(n):
            terms += mass[j] * other.marginal[j]
        own.dual.potential[i] = penalty / (penalty + reg) * (least - reg * math.log(terms))


@helper
def _absorb(
    cost: Floats, s: Scaling, f: Free, g: Free, m: int, n: int, reg: float, penalty: float
) -> None:
    """Build the kernel around the columns' absorbed potential."""
    store(g.dual.potential, n, splat(g.dual.potential[0]))
    for i in range(m):
        f.dual.potential[i] = _exponentials(cost, f.dual.offset[i], g, n, reg, penalty, s.kernel[i])
        store(s.kernel, (i, n), splat(s.kernel[i, 0]))
    store(f.dual.potential, m, splat(f.dual.potential[0]))
    for i in range(padded(m)):
        s.slot[i] = i if i < m else 0
    reset(s, f, g, m, n)


@helper
def _solve_absorbed(
    cost: Floats,
    s: Scaling,
    f: Free,
    g: Free,
    m: int,
    n: int,
    schedule: Schedule,
    penalty: float,
    w: Newton,
) -> tuple[int, int]:
    """Iterate from the columns' absorbed potential. Return a status and the number of sweeps."""
    reg, sweeps, caution, status = schedule.reg, 0, 1.0, OUT_OF_RANGE
    while True:
        if status == OUT_OF_RANGE:  # a whole sweep in the log domain brings both sides in range
            _answer(cost, f, m, g, s.b, n, reg, penalty)
            _answer(cost, g, n, f, s.a, m, reg, penalty)
            _absorb(cost, s, f, g, m, n, reg, penalty)
            sweeps += 1
        budget = max(schedule.max_sweeps - sweeps, 0)
        status, done, error = iterate(
            s, f, g, m, n, schedule, penalty, min(budget, 2) if schedule.newton else budget
        )
        sweeps += done
        if status == OUT_OF_RANGE and budget and not s.stop[0]:
            for j in range(n):
                g.dual.potential[j] += reg * g.log_scale[j]
        elif status == STOPPED and sweeps < schedule.max_sweeps and not s.stop[0]:
            length = newton_step(s, f, g, m, n, reg, penalty, caution * error, w)
            caution = next_caution(caution, length)
        else:
            return status, sweeps


@kernel
def solve_from_potentials(
    block: Block,
    pairs: Pairs,
    schedule: Schedule,
    penalty: float,
    request: Request,
    start: Results,
    s: Scaling,
    f: Free,
    g: Free,
    newton: Newton,
    out: Results,
) -> None:
    """Give each pair a kernel of its own, built around its potentials in ``start``."""
    for k in range(len(pairs.left)):
        m, n = load_pair(block, pairs, k, request.least_mass, s.a, f.dual, s.b, g.dual)
        first_potential = start.left_potential if pairs.swapped[k] else start.right_potential
        for j in range(n):
            g.dual.potential[j] = first_potential[k, j]
        out.status[k], out.n_iter[k] = _solve_absorbed(
            block.cost, s, f, g, m, n, schedule, penalty, newton
        )
        cap, value = _CAP * (penalty + schedule.reg), 0.0
        for i in range(m):
            for j in range(n):
                cost = block.cost[f.dual.offset[i] + g.dual.offset[j]]
                s.kernel[i, j] *= cost < cap
                value += s.u[i] * s.kernel[i, j] * s.v[j] * cost
        out.values[k] = value
        _report(s, f, g, m, n, schedule.reg, penalty, request, pairs.swapped[k], out, k)


@helper
def _rescale_side(
    side: Side, row: int, potential: Floats, penalty: float, growth: float
) -> tuple[float, float]:
    """Return a marginal's total less 1, and its KL divergence. Then let it grow."""
    first, excess, divergence = side.indptr[row], 0.0, 0.0
    for t in range(side.indptr[row + 1] - first):
        log_ratio = -potential[t] / penalty
        rise = math.expm1(log_ratio)
        excess += side.weights[first + t] * rise
        divergence += side.weights[first + t] * (log_ratio * (rise + 1) - rise)
        potential[t] -= penalty * growth
    return excess, divergence


@kernel
def restore_totals(
    left: Side,
    right: Side,
    pairs: Pairs,
    a: Floats,
    b: Floats,
    reg: float,
    penalty: float,
    objective: bool,
    out: Results,
) -> None:
    """Turn results for rows that sum to 1 into those for the totals ``a`` and ``b``.

    The totals only scale the plan. Each value becomes the transport cost plus the penalties, or
    else the objective less ``reg * a * b``, a term that the divergence cancels.
    """
    for k in range(len(pairs.left)):
        log_a, log_b = math.log(a[k]), math.log(b[k])
        shared, tilt = reg * (log_a + log_b) / (4 * penalty + 2 * reg), (log_b - log_a) / 2
        factor = math.sqrt(a[k]) * math.sqrt(b[k]) * math.exp(shared)
        row_growth, column_growth = shared + tilt, shared - tilt
        rows = _rescale_side(left, pairs.left[k], out.left_potential[k], penalty, row_growth)
        cols = _rescale_side(right, pairs.right[k], out.right_potential[k], penalty, column_growth)
        gained = a[k] * math.expm1(row_growth) + b[k] * math.expm1(column_growth)
        if objective:
            moved = 1 + (cols[0] if pairs.swapped[k] else rows[0])
            out.values[k] = (
                -penalty * (gained + factor * (rows[0] + cols[0])) - reg * factor * moved
            )
        else:
            growths = (1 + rows[0]) * row_growth + (1 + cols[0]) * column_growth
            penalties = factor * (rows[1] + cols[1] + growths) - gained
            out.values[k] = factor * out.values[k] + penalty * max(penalties, 0.0)
        for i in range(out.plan.shape[1]):
            for j in range(out.plan.shape[2]):
                out.plan[k, i, j] *= factor
