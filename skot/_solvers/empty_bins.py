"""Potentials at bins that hold no mass: the rate at which a first unit there adds to the cost."""

import math

from skot._core.arrays import Floats, Ints
from skot._core.blocks import Side
from skot._core.jit import kernel


@kernel
def fill_potentials(
    cost: Floats,
    empty: Side,
    i: Ints,
    other: Side,
    j: Ints,
    pairs: Ints,
    potentials: Floats,
    reg: float,
    out: Floats,
) -> None:
    """Write the least cost less potential on the other side, or with ``reg`` the soft least."""
    for k, pair in enumerate(pairs):
        first, last = other.indptr[j[k]], other.indptr[j[k] + 1]
        bins, masses, g = other.bins[first:last], other.weights[first:last], potentials[pair]
        for e, place in enumerate(empty.bins[empty.indptr[i[k]] : empty.indptr[i[k] + 1]]):
            costs, least, terms = cost[place * empty.stride :], math.inf, 0.0
            for t in range(len(bins)):
                least = min(least, costs[bins[t] * other.stride] - g[t])
            for t in range(len(bins) if reg else 0):
                terms += masses[t] * math.exp((least + g[t] - costs[bins[t] * other.stride]) / reg)
            out[pair, e] = least - reg * math.log(terms) if reg else least
