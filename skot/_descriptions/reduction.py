"""From the values around each point to a few coordinates."""

from typing import NamedTuple

import numpy as np

from skot._core.arrays import Floats
from skot._core.jit import kernel
from skot._core.lanes import WIDTH, fma, load, splat, store

_FLOOR = 0.3  # of the mean contrast: below it, a window is mostly noise, and is not amplified
_PANEL = 4 * WIDTH


class Reduction(NamedTuple):
    """Evens out the windows' contrast, appends extra features, and takes principal components.

    On the training points, the result has mean 0 and a mean squared norm of 1.
    """

    floor: float
    evenness: float  # the power of its contrast by which a window is divided
    basis: Floats
    mean: Floats

    @classmethod
    def fit(cls, windows: Floats, extra: Floats, evenness: float, n_components: int) -> Reduction:
        """Fit to windows, which together get a variance of 1 beside the ``extra`` features."""
        floor = _FLOOR * float(_contrast(windows).mean()) or 1.0
        windows = _evened(windows, floor, evenness)
        spread = np.sqrt(windows.var(axis=0).sum()) or 1.0
        features = np.hstack([windows / spread, extra])
        mean = features.mean(axis=0)
        features -= mean
        variances, axes = np.linalg.eigh(features.T @ features / len(features))
        variances, axes = variances[::-1][:n_components], axes[:, ::-1][:, :n_components]
        axes = axes * np.copysign(1.0, np.cos(np.arange(len(axes))) @ axes)
        axes /= np.sqrt(variances.sum()) if variances.sum() > 1e-20 else 1.0
        mean = mean @ axes
        axes[: windows.shape[1]] /= spread
        return cls(floor, evenness, axes, mean)

    def __call__(self, windows: Floats, extra: Floats) -> Floats:
        features = np.hstack([_evened(windows, self.floor, self.evenness), extra])
        return project_rows(features, self.basis) - self.mean


def project_rows(rows: Floats, basis: Floats) -> Floats:
    """Return ``rows @ basis``, with the same bits for a row in any batch."""
    width = basis.shape[1]
    basis = np.pad(np.ascontiguousarray(basis), ((0, 0), (0, -width % _PANEL)))
    out = np.empty((len(rows), basis.shape[1]))
    _multiply(np.ascontiguousarray(rows), basis, out)
    return out[:, :width]


def _contrast(windows: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", windows, windows))


def _evened(windows: Floats, floor: float, evenness: float) -> Floats:
    return windows * ((_contrast(windows) + floor) ** -evenness)[:, None]


@kernel
def _multiply(rows: Floats, basis: Floats, out: Floats) -> None:
    """Write ``rows @ basis``. BLAS would round a row differently in different batches."""
    for i in range(len(rows)):
        for j in range(0, basis.shape[1], _PANEL):
            s0 = s1 = s2 = s3 = splat(0.0)
            for k in range(len(basis)):
                x = splat(rows[i, k])
                s0, s1 = fma(x, load(basis, (k, j)), s0), fma(x, load(basis, (k, j + WIDTH)), s1)
                s2 = fma(x, load(basis, (k, j + 2 * WIDTH)), s2)
                s3 = fma(x, load(basis, (k, j + 3 * WIDTH)), s3)
            for k, sums in enumerate((s0, s1, s2, s3)):
                store(out, (i, j + k * WIDTH), sums)
