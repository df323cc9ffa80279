"""The Bures distance between covariances, from their factors."""

import math

import numpy as np

from skot._core.arrays import Floats
from skot._core.jit import kernel


@kernel
def _by_formula(f: Floats, g: Floats, traces: Floats, nuclear_norms: Floats) -> None:
    """Work out both terms for factors of two rows, which need no SVD."""
    for k in range(len(f)):
        w = x = y = z = trace = 0.0
        for d in range(f.shape[2]):
            f0, f1, g0, g1 = f[k, 0, d], f[k, 1, d], g[k, 0, d], g[k, 1, d]
            w, x, y, z = w + f0 * g0, x + f0 * g1, y + f1 * g0, z + f1 * g1
            trace += f0 * f0 + f1 * f1 + g0 * g0 + g1 * g1
        traces[k], nuclear_norms[k] = trace, max(math.hypot(w + z, x - y), math.hypot(w - z, x + y))


def squared_bures(f: Floats, g: Floats) -> Floats:
    """Return the least ``|f[k] - R g[k]|^2`` over rotations ``R``, for stacks of factors."""
    if f.shape[1] == 2:
        traces, nuclear_norms = np.empty((2, len(f)))
        _by_formula(f, g, traces, nuclear_norms)
    else:
        traces = np.einsum("kid,kid->k", f, f) + np.einsum("kid,kid->k", g, g)
        nuclear_norms = np.linalg.svdvals(f @ g.mT).sum(axis=1)
    squares: Floats = traces - 2 * nuclear_norms
    # That difference loses its digits when the covariances are close, so rotate those.
    close = np.flatnonzero(squares < 1e-5 * traces)
    left, _, right = np.linalg.svd(f[close] @ g[close].mT)
    squares[close] = np.square(f[close] - left @ right @ g[close]).sum(axis=(1, 2))
    squares[close[(f[close] == g[close]).all(axis=(1, 2))]] = 0.0
    return squares
