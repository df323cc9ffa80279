"""Powers of the Euclidean and cityblock distances, inside kernels."""

from typing import Any, NamedTuple

from skot._core.arrays import Floats, Indices
from skot._core.jit import helper, kernel
from skot._core.lanes import WIDTH, fma, load, splat, sqrt, store
from skot._core.units import UNDERFLOWED


class Norm(NamedTuple):
    """The cost is the sum of the axes' squared or absolute gaps, raised to ``exponent``."""

    is_euclidean: bool
    exponent: float

    @classmethod
    def to_power(cls, is_euclidean: bool, power: float) -> Norm:
        """Name a power of the distance."""
        return cls(is_euclidean, power / 2 if is_euclidean else float(power))


@helper
def add_gaps(norm: Norm, gaps: Any, sums: Any) -> Any:
    """Add one axis's terms, lane by lane."""
    return fma(gaps, gaps, sums) if norm.is_euclidean else sums + max(gaps, splat(0.0) - gaps)


@helper
def _raised(total: float, exponent: float) -> float:
    if exponent == 1.0 or total == 0.0:
        return total
    return total**0.5 if exponent == 0.5 else max(total**exponent, UNDERFLOWED)


@helper
def raised(norm: Norm, sums: Any, scratch: Floats) -> Any:
    """Turn lanes of sums into costs."""
    if norm.exponent == 1.0:
        return sums
    if norm.exponent == 0.5:
        return sqrt(sums)
    store(scratch, 0, sums)
    for lane in range(WIDTH):
        scratch[lane] = _raised(scratch[lane], norm.exponent)
    return load(scratch, 0)


@helper
def cost_between(norm: Norm, x: Floats, y: Floats) -> float:
    """Return the cost from one point to another."""
    total = 0.0
    for d in range(len(x)):
        gap = x[d] - y[d]
        total += gap * gap if norm.is_euclidean else abs(gap)
    return _raised(total, norm.exponent)


@kernel
def paired_costs(
    norm: Norm, x: Floats, rows: Indices, y: Floats, cols: Indices, out: Floats
) -> None:
    """Write the cost from each ``x[rows[k]]`` to ``y[cols[k]]``."""
    for k in range(len(out)):
        out[k] = cost_between(norm, x[rows[k]], y[cols[k]])
