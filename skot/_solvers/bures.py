"""The Bures distance between covariances, from their factors."""

import numpy as np

from skot._arrays import Floats


def squared_bures(f: Floats, g: Floats) -> Floats:
    """Return the least ``|f[k] - R g[k]|^2`` over rotations ``R``, for stacks of factors."""
    cross = np.einsum("kid,kjd->kij", f, g) if f.shape[1] <= 2 else f @ g.mT
    traces = np.einsum("kid,kid->k", f, f) + np.einsum("kid,kid->k", g, g)
    if cross.shape[1] == 2:
        (w, x), (y, z) = cross.transpose(1, 2, 0)
        nuclear_norm = np.maximum(np.hypot(w + z, x - y), np.hypot(w - z, x + y))
    else:
        nuclear_norm = np.linalg.svdvals(cross).sum(axis=1)
    squares: Floats = traces - 2 * nuclear_norm
    # That difference loses its digits when the covariances are close, so rotate those.
    close = np.flatnonzero(squares < 1e-5 * traces)
    left, _, right = np.linalg.svd(cross[close])
    squares[close] = np.square(f[close] - left @ right @ g[close]).sum(axis=(1, 2))
    squares[close[(f[close] == g[close]).all(axis=(1, 2))]] = 0.0
    return squares
