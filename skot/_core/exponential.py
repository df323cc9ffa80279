"""A vector exponential and logarithm, and the soft minimum."""

import math
from typing import Any

import numpy as np

from skot._core.arrays import Floats
from skot._core.jit import helper, kernel
from skot._core.lanes import (
    WIDTH,
    aligned,
    as_bits,
    as_floats,
    fma,
    largest,
    load,
    splat,
    store,
    total,
    where,
)

# Denormal numbers would slow every product that they enter, so smaller powers are zero.
LEAST_EXPONENT = -650.0
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_TAYLOR = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_SINGLE_TAYLOR = tuple(math.log(2) ** k / math.factorial(k) for k in range(6, -1, -1))
_ARTANH = tuple(2 / k for k in range(19, 0, -2))
_NEGLIGIBLE = -40.0  # an exponent whose power is below the rounding error of 1


@helper
def exp(x: Any) -> Any:
    """Return ``e ** x`` to two units in the last place, for lanes below 700."""
    rounded = fma(x, splat(1 / math.log(2)), splat(_ROUNDER))
    k = splat(_ROUNDER) - rounded
    rest, series = fma(k, splat(_LOG2_LOW), fma(k, splat(_LOG2_HIGH), x)), splat(0.0)
    for coefficient in _TAYLOR:
        series = fma(series, rest, splat(coefficient))
    power = as_floats(as_bits(series) + (as_bits(rounded) << splat(52)))
    return where(x > splat(LEAST_EXPONENT), power, splat(0.0))


@helper
def single_exp2(x: Any) -> Any:
    """Return ``2 ** x`` in single precision, for lanes of at most 0, and no less than 1e-37."""
    x = max(x, splat(np.float32(-122)))
    rounder = splat(np.float32(1.5 * 2**23))
    rounded = x + rounder
    rest, series = x - (rounded - rounder), splat(np.float32(0))
    for coefficient in _SINGLE_TAYLOR:
        series = fma(series, rest, splat(np.float32(coefficient)))
    return as_floats(as_bits(series) + (as_bits(rounded) << splat(np.int32(23))))


@helper
def log(x: Any) -> Any:
    """Return the logarithm to two units in the last place, for positive, normal lanes."""
    exponent = (as_bits(x) - as_bits(splat(math.sqrt(0.5)))) >> splat(52)
    mantissa, one = as_floats(as_bits(x) - (exponent << splat(52))), splat(1.0)
    ratio, series = (mantissa - one) / (mantissa + one), splat(0.0)
    for coefficient in _ARTANH:
        series = fma(series, ratio * ratio, splat(coefficient))
    doublings = as_floats(exponent + as_bits(splat(_ROUNDER))) - splat(_ROUNDER)
    return fma(doublings, splat(math.log(2)), series * ratio)


@kernel
def exponentiate(values: Floats) -> None:
    """Replace numbers with their exponentials."""
    for k in range(0, len(values) & -WIDTH, WIDTH):
        store(values, k, exp(load(values, k)))
    for k in range(len(values) & -WIDTH, len(values)):
        values[k] = largest(exp(splat(values[k])))


def gibbs_kernel(cost: Floats, reg: float) -> Floats:
    """Return ``exp(-cost / reg)``, with zeros for entries close to underflow."""
    with np.errstate(over="ignore"):
        kernel: Floats = np.divide(cost, -reg, order="C")
    exponentiate(kernel.reshape(-1))
    return kernel


@helper
def exponentiate_below_peak(values: Floats, n: int, reg: float, rough: bool) -> tuple[float, float]:
    """Replace ``n`` values with ``exp((value - peak) / reg)``. Return the peak and their sum.

    The soft maximum is then ``peak + reg * log(sum)``. ``values`` needs room to pad. With
    ``rough``, terms too small to change the sum may be written as zero.
    """
    store(values, n, splat(-math.inf))
    peaks, terms = splat(-math.inf), splat(0.0)
    for j in range(0, n, WIDTH):
        peaks = max(load(values, j), peaks)
    peak, sharpness = largest(peaks), splat(min(1 / reg, 1e308))
    for j in range(0, n, WIDTH):
        gaps, term = load(values, j) - splat(peak), splat(0.0)
        if not rough or largest(gaps) > _NEGLIGIBLE * reg:
            term = exp(gaps * sharpness)
        store(values, j, term)
        terms = terms + term
    return peak, total(terms)


@kernel
def _soft_minima(cost: Floats, potentials: Floats, reg: float, terms: Floats, out: Floats) -> None:
    n = cost.shape[1]
    for r in range(len(potentials)):
        for i in range(len(cost)):
            row = terms[min(i, len(terms) - 1)]
            for j in range(n):
                row[j] = potentials[r, j] - cost[i, j]
            peak, term_sum = exponentiate_below_peak(row, n, reg, True)
            out[r, i] = -peak - reg * math.log(term_sum)


def soft_minimum(
    cost: Floats, potentials: Floats, reg: float, terms: Floats | None = None
) -> Floats:
    """Return ``-reg * log(sum_j exp((potentials[..., j] - cost[i, j]) / reg))`` for each ``i``.

    For one potential, ``terms = aligned(*cost.shape)`` receives each row's terms, scaled so
    that the largest is 1.
    """
    cost, rows = (np.require(x, np.float64, ["C", "W"]) for x in (cost, np.atleast_2d(potentials)))
    out = np.empty((len(rows), len(cost)))
    _soft_minima(cost, rows, float(reg), aligned(1, cost.shape[1]) if terms is None else terms, out)
    return out if potentials.ndim == 2 else out[0]
