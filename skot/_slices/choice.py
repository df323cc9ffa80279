"""Choose directions and thresholds, whatever the points' order, units and origin."""

from typing import Any

import numpy as np

from skot._core.arrays import Floats, Ints, Singles
from skot._core.jit import kernel, summing_helper
from skot._core.lanes import SINGLE_WIDTH
from skot._slices.levels import TERMS, Slices, project
from skot._slices.samples import Samples

_POOL = 1024  # points; the levels are random, so their quantiles need not be precise
_TAIL = _POOL // 100  # at each end of a coordinate, these points count as no farther
_ROUNDING = 1e-13  # of a coordinate's size; one that varies less is constant
# A threshold is where some point lies, and many may tie there. Lower it by this many spreads, so
# that rounding never decides their side.
_MARGIN = 2.0**-12


def choose_slices(samples: Samples, n_directions: int, n_levels: int, rng: Any) -> Slices:
    """Draw sparse directions, and put thresholds at evenly spaced quantiles along each."""
    dim, n_groups = samples.points.shape[1], -(-n_directions // SINGLE_WIDTH)
    low, high = np.full(dim, np.inf), np.full(dim, -np.inf)
    for piece in samples.all_pieces():
        _widen(piece.points, piece.masses, low, high)
    centre, reach = low / 2 + high / 2, high / 2 - low / 2
    reach[reach <= _ROUNDING * abs(centre)] = np.inf
    pool = _pool(samples, centre, np.cos(np.arange(dim)) / reach, rng)
    ranked = np.sort(pool, axis=0)
    centre = ranked[_POOL // 2].copy()
    inner = ranked.clip(ranked[_TAIL], ranked[-1 - _TAIL]) - centre
    width = abs(inner).max(axis=0)
    varies = (width > _ROUNDING * abs(centre)) & (reach < np.inf)
    unit = np.where(varies, width, reach)
    scale = 1 / unit / np.where(varies, (inner / unit).std(axis=0), 1.0)

    factors = rng.normal(size=(n_groups, TERMS, SINGLE_WIDTH))
    factors /= np.linalg.norm(factors, axis=1, keepdims=True)
    starts = rng.randint(dim, size=(n_groups, TERMS), dtype=np.int64)
    starts[:, 0] = np.arange(n_groups) * SINGLE_WIDTH % dim  # each coordinate leads in turn
    thresholds = np.zeros((n_groups, n_levels, SINGLE_WIDTH), np.float32)
    slices = Slices(centre, scale, starts, factors.astype(np.float32), thresholds)

    along = np.empty((n_groups * SINGLE_WIDTH, _POOL), np.float32)
    project(slices, pool, slices.workspace(), along)
    along.sort()
    levels = (np.arange(n_levels) + rng.random((len(along), 1))) / n_levels
    cuts = np.take_along_axis(along, (levels * _POOL).astype(np.int64), 1)
    # Where a quantile is the least value, nothing lies below it, so cut just above.
    cuts += np.where(cuts < along[:, :1] + _MARGIN, _MARGIN, -_MARGIN) * np.maximum(1, abs(cuts))
    thresholds[:] = np.sort(cuts).reshape(n_groups, SINGLE_WIDTH, n_levels).mT
    return slices


def _pool(samples: Samples, centre: Floats, direction: Floats, rng: Any) -> Floats:
    """Draw one point from each of many slices of equal mass, cut across a direction."""
    size = len(samples.weights)
    keys, masses, bits = np.empty(size, np.int64), np.empty(size, np.float32), size.bit_length()
    for piece in samples.all_pieces():
        masses[piece.entries] = piece.masses
        _sort_keys(piece.points, centre, direction, piece.entries.start, bits, keys)
    keys.sort()
    levels = (np.arange(_POOL) + rng.random(_POOL)) * (masses.sum(dtype=np.float64) / _POOL)
    chosen = np.empty(_POOL, np.int64)
    _pick(keys, bits, masses, levels, chosen)
    return samples.places(chosen)


@kernel
def _widen(points: Floats, masses: Floats, low: Floats, high: Floats) -> None:
    for i in range(len(points)):
        if masses[i] > 0:
            for k in range(len(low)):
                x = points[i, k]
                low[k], high[k] = x if x < low[k] else low[k], x if x > high[k] else high[k]


@summing_helper
def _offset(point: Floats, centre: Floats, direction: Floats) -> float:
    offset = 0.0
    for k in range(len(centre)):
        offset += (point[k] - centre[k]) * direction[k]
    return offset


@kernel
def _sort_keys(
    points: Floats, centre: Floats, direction: Floats, first: int, bits: int, keys: Ints
) -> None:
    """Write each point's place, with its index in the low ``bits``, which saves an argsort."""
    for i in range(len(points)):
        offset = _offset(points[i], centre, direction)
        keys[first + i] = int(offset / (1 + abs(offset)) * 2.0 ** (62 - bits)) << bits | first + i


@kernel
def _pick(keys: Ints, bits: int, masses: Singles, levels: Floats, chosen: Ints) -> None:
    reached, entry, seen = 0.0, 0, 0
    for k in range(len(levels)):
        while reached <= levels[k] and seen < len(keys):
            entry, seen = keys[seen] & (1 << bits) - 1, seen + 1
            reached += masses[entry]
        chosen[k] = entry
