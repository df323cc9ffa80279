"""The compiled loops that run Sinkhorn over many pairs."""

import math
from typing import NamedTuple

from skot._core.arrays import Floats, Indices, Ints
from skot._core.blocks import Block, Side
from skot._core.jit import helper, kernel, plain
from skot._core.lanes import WIDTH, fma, load, padded, splat, store, total
from skot._solvers.entropic.log_domain import Dual, Schedule, solve_absorbed
from skot._solvers.entropic.newton import Newton
from skot._solvers.entropic.rough import Rough, approach, copy_row
from skot._solvers.entropic.scaling import SMALLEST_SUM, Scaling, iterate, row_products
from skot._solvers.problem import OUT_OF_RANGE, Pairs, Results


class Request(NamedTuple):
    """What to make of each pair."""

    objective: bool  # report the dual objective, not the transport cost
    textbook: bool  # start from ``u = 1``
    least_mass: float


class GatheredKernel(NamedTuple):
    """Rows of the shared kernel, gathered on one pair's columns and kept for the next."""

    shared: Floats
    start: Floats  # the first ``v / b``, for each column of the block, if pairs share it
    weighted: Floats  # kernel times cost, unless the objective is wanted
    owner: Ints  # for each slot, the columns that it was gathered on
    rough: Rough  # without rows, unless it is to be used


@helper
def _load_row(side: Side, row: int, least_mass: float, mass: Floats, offset: Indices) -> int:
    """Write a row's masses and offsets, padded. Return its number of bins."""
    first = side.indptr[row]
    size = side.indptr[row + 1] - first
    for k in range(size):
        mass[k] = max(side.weights[first + k], least_mass)
        offset[k] = side.bins[first + k] * side.stride
    for k in range(size, size + WIDTH):
        mass[k], offset[k] = 0.0, offset[0]
    return size


@helper
def load_pair(
    block: Block, pairs: Pairs, k: int, least_mass: float, a: Floats, f: Dual, b: Floats, g: Dual
) -> tuple[int, int]:
    """Load a pair's masses and offsets, the way round that it is solved. Return its shape."""
    rows, x, cols, y = block.left, pairs.left[k], block.right, pairs.right[k]
    if pairs.swapped[k]:
        rows, x, cols, y = cols, y, rows, x
    return _load_row(rows, x, least_mass, a, f.offset), _load_row(cols, y, least_mass, b, g.offset)


@helper
def _finish_dual(
    dual: Dual, scale: Floats, mass: Floats, size: int, reg: float, out: Floats, k: int
) -> float:
    """Report one side's potential relative to its masses. Return its part of the objective."""
    part = 0.0
    for i in range(size):
        ratio = min(max(scale[i] / mass[i], 1e-308), 1e308)
        potential = dual.potential[i] + reg * math.log(ratio)
        part += mass[i] * potential
        if out.size:
            out[k, i] = potential
    return part


@helper
def write_plan(s: Scaling, m: int, n: int, swapped: bool, out: Results, k: int) -> None:
    """Write a pair's plan, if plans are wanted."""
    for i in range(m if out.plan.size else 0):
        row, u = s.kernel[s.slot[i]], s.u[i]
        if swapped:
            for j in range(n):
                out.plan[k, j, i] = row[j] * s.v[j] * u
        else:
            for j in range(n):
                out.plan[k, i, j] = row[j] * s.v[j] * u


@helper
def _finish(
    s: Scaling, f: Dual, g: Dual, m: int, n: int, reg: float, swapped: bool, out: Results, k: int
) -> float:
    """Write a pair's potentials and plan, where wanted. Return its dual objective."""
    write_plan(s, m, n, swapped, out, k)
    rows, cols = out.left_potential, out.right_potential
    if swapped:
        rows, cols = cols, rows
    return _finish_dual(f, s.u, s.a, m, reg, rows, k) + _finish_dual(g, s.v, s.b, n, reg, cols, k)


@helper
def _fit_rows(s: Scaling, m: int) -> None:
    for i in range(0, m, WIDTH):
        store(s.u, i, load(s.a, i) / load(s.row_sum, i))


@helper
def gather_pair(
    block: Block,
    pairs: Pairs,
    k: int,
    request: Request,
    gathered: GatheredKernel,
    s: Scaling,
    f: Dual,
    g: Dual,
    n: int,
    columns: int,
) -> tuple[int, int, int]:
    """Load a pair and its kernel. ``n`` and ``columns`` are the last pair's, and are returned."""
    rows, x, cols, y = block.left, pairs.left[k], block.right, pairs.right[k]
    if pairs.swapped[k]:
        rows, x, cols, y = cols, y, rows, x
    if columns != 2 * y + pairs.swapped[k]:
        columns = 2 * y + pairs.swapped[k]
        n = _load_row(cols, y, request.least_mass, s.b, g.offset)
    m = _load_row(rows, x, request.least_mass, s.a, f.offset)
    for i in range(m):
        slot = s.slot[i] = rows.bins[rows.indptr[x] + i]
        if gathered.owner[slot] != columns:
            gathered.owner[slot] = columns
            for j in range(padded(n)):
                arc = f.offset[i] + g.offset[j]
                s.kernel[slot, j] = gathered.shared[arc]
                if not request.objective:
                    gathered.weighted[slot, j] = gathered.shared[arc] * block.cost[arc]
            if len(gathered.rough.kernel):
                copy_row(gathered.rough, slot, s.kernel[slot], n)
    for i in range(m, m + WIDTH):
        s.slot[i] = s.slot[0]
    return m, n, columns


@helper
def gathered_cost(gathered: GatheredKernel, s: Scaling, m: int, n: int) -> float:
    """Return the transport cost of the plan in ``s``."""
    value = splat(0.0)
    for i in range(0, m, WIDTH):
        value = fma(load(s.u, i), row_products(gathered.weighted, s.slot, i, s.v, n), value)
    return total(value)


@kernel
def solve_on_shared_kernel(
    block: Block,
    pairs: Pairs,
    order: Ints,
    schedule: Schedule,
    request: Request,
    gathered: GatheredKernel,
    s: Scaling,
    f: Dual,
    g: Dual,
    out: Results,
) -> None:
    """Scale ``exp(-cost / reg)`` itself. ``order`` should group pairs by their columns."""
    columns, n = plain(-1), plain(0)
    for k in order:
        m, n, columns = gather_pair(block, pairs, k, request, gathered, s, f, g, n, columns)
        for j in range(padded(n)):
            s.v[j] = s.b[j] * gathered.start[g.offset[j]] if gathered.start.size else s.b[j]
        if request.textbook and not gathered.start.size:
            for j in range(n):
                column_sum = 0.0
                for i in range(m):
                    column_sum += s.kernel[s.slot[i], j]
                s.v[j] = s.b[j] / column_sum if column_sum >= SMALLEST_SUM else math.nan
        done, relaxation = 0, schedule.relaxation
        if len(gathered.rough.kernel):
            done, relaxation = approach(
                gathered.rough, s, m, n, schedule.max_sweeps, schedule.tol, relaxation
            )
        status, more, _ = iterate(s, m, n, schedule.max_sweeps - done, schedule.tol, relaxation)
        out.status[k], out.n_iter[k] = status, done + more
        if status == OUT_OF_RANGE:
            continue
        _fit_rows(s, m)
        if request.objective or out.left_potential.size:
            out.values[k] = _finish(s, f, g, m, n, schedule.reg, pairs.swapped[k], out, k)
        if not request.objective:
            out.values[k] = gathered_cost(gathered, s, m, n)


@kernel
def solve_from_potentials(
    block: Block,
    pairs: Pairs,
    schedule: Schedule,
    request: Request,
    start: Results,
    s: Scaling,
    f: Dual,
    g: Dual,
    newton: Newton,
    out: Results,
) -> None:
    """Give each pair a kernel of its own, built around its potentials in ``start``."""
    for k in range(len(pairs.left)):
        m, n = load_pair(block, pairs, k, request.least_mass, s.a, f, s.b, g)
        first_potential = start.left_potential if pairs.swapped[k] else start.right_potential
        reg = schedule.reg
        for j in range(n):
            g.potential[j] = first_potential[k, j]
        if schedule.newton:
            # A reg near the potentials' rounding error cannot be told from a smaller one.
            reg = max(reg, 1e-13 * start.values[k])
            for j in range(n):
                reg = max(reg, 1e-13 * abs(g.potential[j]))
        for j in range(n):
            g.potential[j] += reg * math.log(s.b[j])
        own = Schedule(reg, schedule.tol, schedule.max_sweeps, schedule.relaxation, schedule.newton)
        out.status[k], out.n_iter[k] = solve_absorbed(block.cost, f, g, s, m, n, own, newton)
        _fit_rows(s, m)
        out.values[k] = _finish(s, f, g, m, n, reg, pairs.swapped[k], out, k)
        if not request.objective:
            value = 0.0
            for i in range(m):
                row_value = 0.0
                for j in range(n):
                    row_value += (
                        s.kernel[i, j] * s.v[j] * s.u[i] * block.cost[f.offset[i] + g.offset[j]]
                    )
                value += row_value
            out.values[k] = value
