"""Place the bins when no ``support`` says where they are."""

from typing import Any

import numpy as np
from scipy import linalg
from scipy.stats import rankdata
from sklearn.preprocessing import normalize

from skot._core.arrays import Floats
from skot._core.measures import Measures, distinct_rows

_DIMENSIONS = 32  # bounds the work of placing the bins
_SPARE_DIMENSIONS, _POWER_STEPS = 8, 3
_LEADING = 3  # directions that still show a histogram's order through its sampling noise
# Similarities run from about 0, between unrelated bins, to 1.
_PLAINLY_ALIKE, _ALIKE = 0.5, 0.2
_SMOOTH = 0.5  # the correlation between the mean masses of adjacent bins
# An image's rows resemble each other about as much as its columns do. Evenly spaced peaks
# look a little like that, so a shape that is not square needs stronger evidence.
_ROW_LIKENESS, _ROW_LIKENESS_IF_SQUARE = 0.9, 0.4


def place_bins(rows: Measures, n_bins: int) -> Any:
    """Return ``"line"`` if the columns behave like ordered bins or show nothing, else positions.

    A position is the bin's centred column at unit length, on the leading principal axes, so
    bins that fill together lie near each other.
    """
    if n_bins <= 2 or not rows.sizes.any():
        return "line"
    # Distinct rows, sorted by content, keep repeats and the order from changing any rounding.
    rows = rows.take(distinct_rows(rows, np.ones(len(rows)))[0])
    if len(rows) < 2 or _says_nothing(rows):
        return "line"
    X = rows.to_sparse(n_bins)
    mass = X.mean(axis=0)
    variance = X.power(2).mean(axis=0) - mass**2
    varies = variance > 1e-12 * mass**2
    if not varies.any():
        return "line"
    axes = _principal_coordinates(X[:, varies], mass[varies], np.sqrt(variance[varies]))
    positions = np.zeros((n_bins, axes.shape[1] + 1), np.float32)
    positions[varies, :-1] = normalize(axes)
    # A bin that never varies is unrelated to all others, so it gets an axis of its own.
    positions[~positions.any(axis=1), -1] = 1.0
    return "line" if _is_ordered(positions, mass) else positions


def _says_nothing(rows: Measures) -> bool:
    """Whether bins seldom share a row, or seldom recur, so that none can be seen to covary."""
    seen_once = np.bincount(rows.bins)[rows.bins] == 1
    return bool(np.median(rows.sizes[rows.sizes > 0]) == 1 or seen_once.mean() > 0.5)


def _principal_coordinates(X: Any, mean: Floats, spread: Floats) -> Floats:
    """Return the standardised columns on the axes that matter most where the mass is."""
    scale = (np.sqrt(mean) / spread)[:, None]

    def across_rows(basis: Floats) -> Floats:
        return X @ (basis * scale) - mean @ (basis * scale)

    width = min(_DIMENSIONS + _SPARE_DIMENSIONS, *X.shape)
    basis = np.random.RandomState(0).standard_normal((len(mean), width))
    for _ in range(_POWER_STEPS):
        basis = linalg.qr(scale * (X.T @ across_rows(basis)), mode="economic")[0]
    axes, sizes, _ = linalg.svd(across_rows(basis), full_matrices=False)
    axes = axes[:, sizes > 1e-6 * sizes[0]][:, :_DIMENSIONS]
    return X.T @ axes / spread[:, None]


def _similarity(positions: Any, mass: Floats, lag: int) -> float:
    """Return how much nearer bins ``lag`` apart are than two bins drawn by their mass."""
    first = np.flatnonzero(mass[lag:] * mass[:-lag])
    weights, chance = np.sqrt(mass[first] * mass[first + lag]), np.square(mass @ positions).sum()
    if not first.size or chance > 0.999:
        return 0.0
    cosines = np.einsum("jd,jd->j", positions[first], positions[first + lag])
    return float((weights @ cosines / weights.sum() - chance) / (1 - chance))


def _is_ordered(positions: Any, mass: Floats) -> bool:
    """Whether adjacent bins are alike, and the bins are not the rows of an image."""
    alike = _similarity(normalize(positions[:, :_LEADING]), mass, 1)
    offsets = mass - mass.mean()
    is_smooth = offsets[1:] @ offsets[:-1] > _SMOOTH * (offsets @ offsets)
    # A vocabulary that is sorted by frequency has smooth means too.
    only_falls = is_smooth and np.corrcoef(rankdata(mass), np.arange(len(mass)))[0, 1] < -0.5
    if alike > _PLAINLY_ALIKE or (is_smooth and (alike > _ALIKE or not only_falls)):
        return not _has_second_axis(positions, mass)
    return False


def _has_second_axis(positions: Any, mass: Floats) -> bool:
    n_bins, adjacent = len(mass), _similarity(positions, mass, 1)
    widths = np.arange(4, n_bins // 4 + 1)
    for width in widths[n_bins % widths == 0].tolist():
        is_square = width**2 in (n_bins, 3 * n_bins, n_bins / 3)  # perhaps with three colours
        share = _ROW_LIKENESS_IF_SQUARE if is_square else _ROW_LIKENESS
        below = _similarity(positions, mass, width)
        if below > max(share * adjacent, _ALIKE, _similarity(positions, mass, width // 2) + _ALIKE):
            return True
    return False
