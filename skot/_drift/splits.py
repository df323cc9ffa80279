"""How far apart the two sides lie along each view, for many random splits at once."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from skot._core.arrays import Flags, Floats, Ints
from skot._core.interrupts import check_stop
from skot._core.jit import kernel
from skot._drift.views import N_BINS, View, Views

_NUMBERS_AT_ONCE = 2**20


class Job(NamedTuple):
    """A split sends each unit, a row or a group, to one side. The first is the true one."""

    views: Views
    units: Ints  # each row's
    is_second: Flags  # by unit
    seed: int


def measure_splits(job: Job, splits: range) -> tuple[Floats, Floats]:
    """Return the views' distances by view and split, and the pairs' by feature and split."""
    sides = _draw_sides(job, splits)
    sizes = _count(np.zeros(len(job.units), np.uint8), job.units, sides)[0]
    scale = np.sqrt(len(job.units) / (sizes * (len(job.units) - sizes)))
    distances = [_distance(view, job.units, sides, sizes) * scale for view in job.views.binned]
    return np.array(distances), _correlation_gaps(job, sides, sizes) * scale


def _draw_sides(job: Job, splits: range) -> Any:
    """Return 1 where a unit is on the second side, by unit and split."""
    n_units, generator = len(job.is_second), np.random.default_rng([job.seed, splits.start])
    sides = np.empty((n_units, len(splits)), np.uint8)
    wanted = np.full(len(splits), job.is_second.sum())
    step = 1 + _NUMBERS_AT_ONCE // len(splits)
    for first in range(0, n_units, step):
        part = sides[first : first + step]
        draws = generator.bit_generator.random_raw(part.size // 2 + 1).view(np.uint32)
        _select(draws[: part.size].reshape(part.shape), n_units - first, wanted, part)
    if not splits.start:
        sides[:, 0] = job.is_second
    return sides


@kernel
def _select(draws: Any, n_left: int, wanted: Ints, sides: Any) -> None:
    """Take each unit with the chance that leaves all subsets equally likely."""
    for unit in range(len(sides)):
        left = np.uint64(np.uint32(n_left - unit))
        for split in range(len(wanted)):
            is_taken = np.int64((draws[unit, split] * left) >> np.uint64(32)) < wanted[split]
            sides[unit, split] = is_taken
            wanted[split] -= is_taken


def _count(bins: Any, units: Ints, sides: Any) -> Floats:
    check_stop()
    counts = np.zeros((N_BINS, sides.shape[1]), np.int32)
    _add_sides(bins, units, sides, counts)
    return counts.astype(np.float64)


@kernel
def _add_sides(bins: Any, units: Ints, sides: Any, counts: Any) -> None:
    for row in range(len(bins)):
        own, side = counts[bins[row]], sides[units[row]]
        for split in range(len(own)):
            own[split] += side[split]


def _distance(view: View, units: Ints, sides: Any, sizes: Floats) -> Floats:
    """Return W2 between normal scores to first order, or for categories the root of chi-squared."""
    shares = np.bincount(view.bins, minlength=N_BINS) / len(view.bins)
    counts, shares = _count(view.bins, units, sides)[shares > 0], shares[shares > 0]
    surplus = counts - shares[:, None] * sizes
    if not view.is_ordered:
        return np.sqrt((surplus**2 / shares[:, None]).sum(axis=0))
    reached = shares.cumsum()
    weights = np.diff(ndtri(reached - shares / 2)) * np.exp(ndtri(reached[:-1]) ** 2 / 2)
    return np.sqrt((weights[:, None] * surplus.cumsum(axis=0)[:-1] ** 2).sum(axis=0))


def _correlation_gaps(job: Job, sides: Any, sizes: Floats) -> Floats:
    """Return each feature's largest standardised change in a product with another."""
    scores, (left, right), n_rows = job.views.scores, job.views.pairs, len(job.units)
    out = np.zeros((job.views.owners.max(initial=-1) + 1, len(sizes)))
    if not len(left):
        return out
    sums, means, squares = np.zeros((len(left), len(sizes))), *np.zeros((2, len(left)))
    step = 1 + _NUMBERS_AT_ONCE // max(len(left), len(sizes))
    for first in range(0, n_rows, step):
        check_stop()
        rows = slice(first, first + step)
        products = scores[left, rows] * scores[right, rows]
        sums += products @ sides[job.units[rows]].astype(np.float32)
        means += products.sum(axis=1) / n_rows
        squares += np.einsum("ij,ij->i", products, products) / n_rows
    spreads = np.sqrt(np.maximum(squares - means**2, 1e-3))
    gaps = abs(sums - means[:, None] * sizes) / spreads[:, None]
    for owners in job.views.owners[job.views.pairs]:
        for owner in np.unique(owners):
            np.maximum(out[owner], gaps[owners == owner].max(axis=0), out=out[owner])
    return out
