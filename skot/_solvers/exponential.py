"""A vector exponential, and the sums of exponentials built on it."""

import math
from typing import Any

import numpy as np

from skot._arrays import Floats
from skot._jit import helper, kernel
from skot._lanes import WIDTH, as_bits, as_floats, fma, largest, load, splat, store, total, where
from skot._solvers.problem import padded

# Denormal numbers would slow every product that they enter, so smaller powers are zero.
LEAST_EXPONENT = -650.0
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_TAYLOR = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_NEGLIGIBLE = -40.0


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


@kernel
def exponentiate(values: Floats) -> None:
    """Replace numbers with their exponentials."""
    for k in range(0, len(values) & -WIDTH, WIDTH):
        store(values, k, exp(load(values, k)))
    for k in range(len(values) & -WIDTH, len(values)):
        values[k] = largest(exp(splat(values[k])))


def pad_logs(x: Floats) -> Floats:
    """Copy rows of logarithms, padded to whole vectors."""
    out = np.full((len(x), padded(x.shape[1])), -np.inf)
    out[:, : x.shape[1]] = x
    return out


@kernel
def log_product(log_x: Floats, log_kernel: Floats, out: Floats) -> None:
    """Write ``log(exp(log_x) @ exp(log_kernel).T)``. Rows are padded with ``-inf``."""
    for r in range(len(log_x)):
        for i in range(len(log_kernel)):
            peaks = splat(-math.inf)
            for j in range(0, log_x.shape[1], WIDTH):
                peaks = max(load(log_x, (r, j)) + load(log_kernel, (i, j)), peaks)
            peak, terms = largest(peaks), splat(0.0)
            for j in range(0, log_x.shape[1], WIDTH):
                exponents = load(log_x, (r, j)) + load(log_kernel, (i, j)) - splat(peak)
                if largest(exponents) > _NEGLIGIBLE:
                    terms = terms + exp(exponents)
            out[r, i] = peak + math.log(total(terms))
