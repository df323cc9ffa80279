"""Kernels that compare points with thresholds, along sixteen directions at a time."""

from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Floats, Ints, Singles
from skot._core.jit import helper, kernel
from skot._core.lanes import SINGLE_WIDTH, aligned_singles, fma, is_below, load, splat, store

TERMS = 4  # coordinates in a direction; dense ones are slower, and less accurate on series
_RUN = 128  # points at a time, which stay in the first cache
_FAR = 1e30  # spreads; farther points would overflow single precision


class Slices(NamedTuple):
    """Directions in groups of sixteen, between coordinates that are first standardised.

    Lane ``l`` of group ``g`` adds ``factors[g, t, l]`` times coordinate ``starts[g, t] + l``,
    counted round, over the terms ``t``. So a term is one load, and no gather.
    """

    centre: Floats
    scale: Floats
    starts: Ints
    factors: Singles
    thresholds: Singles  # by group, level and lane; rising with the level

    def workspace(self) -> _Workspace:
        """Allocate what the kernels need."""
        return _Workspace(
            aligned_singles(_RUN, len(self.centre) + SINGLE_WIDTH),
            aligned_singles(_RUN, SINGLE_WIDTH),
            aligned_singles(_RUN, SINGLE_WIDTH).view(np.int32),
            aligned_singles(*self.thresholds.shape).view(np.int32),
            np.zeros((len(self.starts), SINGLE_WIDTH, self.thresholds.shape[1] + 1)),
        )


class _Workspace(NamedTuple):
    standard: Singles
    along: Singles
    ranks: Any
    counts: Any
    masses: Floats


@helper
def _standardise(slices: Slices, points: Floats, out: Singles) -> None:
    """Round only after the unit is gone, so that a change of unit changes no bit."""
    centre, scale, dim = slices.centre, slices.scale, points.shape[1]
    for i in range(len(points)):
        for k in range(dim):
            x = (points[i, k] - centre[k]) * scale[k]
            x = x if x < _FAR else _FAR
            out[i, k] = x if x > -_FAR else -_FAR
        for k in range(SINGLE_WIDTH):
            out[i, dim + k] = out[i, k]


@helper
def _project(slices: Slices, group: int, standard: Singles, size: int, out: Singles) -> None:
    k0, k1, k2, k3 = slices.starts[group]
    factors = slices.factors[group]
    f0, f1 = load(factors, (0, 0)), load(factors, (1, 0))
    f2, f3 = load(factors, (2, 0)), load(factors, (3, 0))
    for i in range(size):
        x = fma(f1, load(standard, (i, k1)), f0 * load(standard, (i, k0)))
        store(out, (i, 0), fma(f3, load(standard, (i, k3)), fma(f2, load(standard, (i, k2)), x)))


@helper
def _count(thresholds: Singles, along: Singles, size: int, counts: Any) -> None:
    """Add the points below each threshold, three levels at a time, which fill the registers."""
    last = len(thresholds) - 1
    for a in range(0, last + 1, 3):
        b, c = min(a + 1, last), min(a + 2, last)
        ta, tb, tc = load(thresholds, (a, 0)), load(thresholds, (b, 0)), load(thresholds, (c, 0))
        na, nb, nc = load(counts, (a, 0)), load(counts, (b, 0)), load(counts, (c, 0))
        for i in range(size):
            x = load(along, (i, 0))
            na, nb, nc = na + is_below(x, ta), nb + is_below(x, tb), nc + is_below(x, tc)
        store(counts, (a, 0), na)
        store(counts, (b, 0), nb)
        store(counts, (c, 0), nc)


@helper
def _rank(thresholds: Singles, along: Singles, size: int, ranks: Any) -> None:
    """Write how many thresholds each point is below."""
    for i in range(size):
        x, rank = load(along, (i, 0)), splat(np.int32(0))
        for level in range(len(thresholds)):
            rank = rank + is_below(x, load(thresholds, (level, 0)))
        store(ranks, (i, 0), rank)


@kernel
def project(slices: Slices, points: Floats, work: _Workspace, out: Singles) -> None:
    """Write where the points lie, by direction and point."""
    for first in range(0, len(points), _RUN):
        size = min(_RUN, len(points) - first)
        _standardise(slices, points[first : first + size], work.standard)
        for group in range(len(slices.starts)):
            _project(slices, group, work.standard, size, work.along)
            for lane in range(SINGLE_WIDTH):
                for i in range(size):
                    out[group * SINGLE_WIDTH + lane, first + i] = work.along[i, lane]


@kernel
def add_masses_below(
    slices: Slices, points: Floats, masses: Floats, indptr: Ints, work: _Workspace, out: Floats
) -> None:
    """Add to ``out``, by cloud, direction and level, the mass that lies below each threshold."""
    n_levels = slices.thresholds.shape[1]
    for cloud in range(len(out)):
        start, stop = indptr[cloud], indptr[cloud + 1]
        if start == stop:
            continue
        # Equal masses are only counted, which is three times as fast.
        are_equal = True
        for mass in masses[start:stop]:
            are_equal &= mass == masses[start]
        for first in range(start, stop, _RUN):
            size = min(_RUN, stop - first)
            _standardise(slices, points[first : first + size], work.standard)
            for group in range(len(slices.starts)):
                _project(slices, group, work.standard, size, work.along)
                if are_equal:
                    _count(slices.thresholds[group], work.along, size, work.counts[group])
                    continue
                _rank(slices.thresholds[group], work.along, size, work.ranks)
                sums = work.masses[group]
                for i in range(size):
                    mass = masses[first + i]
                    for lane in range(SINGLE_WIDTH):
                        sums[lane, np.uint32(work.ranks[i, lane])] += mass
        for direction in range(out.shape[1]):
            group, lane, below = direction // SINGLE_WIDTH, direction % SINGLE_WIDTH, 0.0
            for level in range(n_levels):
                if are_equal:
                    below = work.counts[group, level, lane] * masses[start]
                else:
                    below += work.masses[group, lane, n_levels - level]
                out[cloud, direction, level] += below
        work.counts.fill(0)
        if not are_equal:
            work.masses.fill(0.0)


@kernel
def score_points(
    slices: Slices, points: Floats, table: Floats, work: _Workspace, out: Floats
) -> None:
    """Add each point's entries of ``table``, which is by direction and by thresholds above it."""
    for first in range(0, len(points), _RUN):
        size = min(_RUN, len(points) - first)
        _standardise(slices, points[first : first + size], work.standard)
        for group in range(len(slices.starts)):
            _project(slices, group, work.standard, size, work.along)
            _rank(slices.thresholds[group], work.along, size, work.ranks)
            for lane in range(min(SINGLE_WIDTH, len(table) - group * SINGLE_WIDTH)):
                for i in range(size):
                    out[first + i] += table[group * SINGLE_WIDTH + lane, work.ranks[i, lane]]
