"""The columns along which two samples are compared. All are made without the samples' labels."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from skot._core.arrays import Floats, Ints
from skot._drift.features import Feature
from skot._geometry.euclidean import nearest_points

N_BINS = 64
_BIN_WIDTH = 0.15  # in normal scores, so that the tails have bins of their own
_MOST_FLAGS = 8  # a feature's commonest categories, which are related to the other features
_MOST_AXES, _MOST_PAIRS = 128, 2048
_RIDGE = 0.01


class Kind(IntEnum):
    """What a view can show."""

    OWN = 0  # a feature's own distribution
    RESIDUAL = 1  # what the other features do not predict of it
    AXIS = 2  # a principal axis
    RADIUS = 3  # how far a row lies from the middle
    CELL = 4  # which of a few rows it is nearest


class View(NamedTuple):
    """Each row's bin."""

    kind: Kind
    feature: int  # or -1
    bins: Any
    is_ordered: bool = True


class Views(NamedTuple):
    """Binned columns, and the pairs of ``scores`` whose products show correlations."""

    binned: list[View]
    scores: Any  # by column and row
    owners: Ints  # each score's feature
    pairs: Ints


def _normal_scores(counts: Ints) -> Floats:
    """Return the normal quantile at the middle rank of each level."""
    return ndtri((counts.cumsum() - counts / 2) / counts.sum())


def _bins(scores: Floats) -> Any:
    return np.floor(scores / _BIN_WIDTH + N_BINS / 2).clip(0, N_BINS - 1).astype(np.uint8)


def binned(values: Floats) -> Any:
    """Bin a derived column by its ranks. Values that differ only by rounding stay together."""
    _, codes, counts = np.unique(values.round(9), return_inverse=True, return_counts=True)
    return _bins(_normal_scores(counts))[codes]


def _own_views(feature: Feature, index: int) -> Iterator[tuple[View, list[Any]]]:
    """Yield a feature's views, each with the numbers that stand for it among the others."""
    counts = feature.counts()
    if feature.is_categorical:
        ranks = np.argsort(-counts, kind="stable").argsort().clip(max=N_BINS - 1)
        bins = ranks.astype(np.uint8)[feature.codes + 1]
        flags = [bins == k for k in range(min(int(np.count_nonzero(counts)) - 1, _MOST_FLAGS))]
        yield View(Kind.OWN, index, bins, False), flags
        return
    if len(feature.levels) > 1:
        scores = np.append(_normal_scores(counts[1:]), 0.0)
        yield View(Kind.OWN, index, _bins(scores)[feature.codes]), [scores[feature.codes]]
    if 0 < counts[0] < counts.sum():
        yield View(Kind.OWN, index, (feature.codes < 0).view(np.uint8), False), [feature.codes < 0]


def make_views(features: list[Feature], rng: Any) -> Views:
    """Look at each feature, and then at their normal scores together. The rows are shuffled."""
    views, columns, owners = [], [], []
    for index, feature in enumerate(features):
        for view, numbers in _own_views(feature, index):
            views.append(view)
            columns += [(x - x.mean()) / x.std() for x in numbers]
            owners += [index] * len(numbers)
    scores, owner = np.array(columns), np.array(owners, np.int64)
    del columns
    if len(set(owners)) < 2:
        return Views(views, scores, owner, np.empty((2, 0), np.int64))
    dim, n_rows = scores.shape
    if dim < n_rows:
        variances, axes = np.linalg.eigh(scores @ scores.T / n_rows)
    else:
        axes, sizes, _ = (x[..., ::-1] for x in np.linalg.svd(scores, full_matrices=False))
        variances = sizes**2 / n_rows
    # Near-copies of a feature would blow up noise, and with few rows each row fits itself.
    roots = np.sqrt(variances + _RIDGE + (dim / n_rows) ** 2)
    whitened = (axes / roots).T @ scores
    residuals = (axes / roots) @ whitened
    # Tied rows would be ranked by the other features alone, however weak the fit, and so take on
    # their changes. Noise as large as the ties hides that.
    for residual, owner_index in zip(residuals, owners, strict=True):
        counts = features[owner_index].counts()
        ties = np.sqrt(counts @ (counts - 1.0)) / n_rows
        residual += rng.normal(0, 1.5 * ties * residual.std(), n_rows) if ties else 0.0
    views += [View(Kind.RESIDUAL, k, binned(x)) for k, x in zip(owners, residuals, strict=True)]
    views += [View(Kind.AXIS, -1, binned(x)) for x in whitened[variances > 1e-9][-_MOST_AXES:]]
    views.append(View(Kind.RADIUS, -1, binned(np.einsum("ij,ij->j", whitened, whitened))))
    n_cells = min(N_BINS, int(n_rows**0.5))
    cells = nearest_points(scores.T, scores.T[:n_cells]).indices
    views.append(View(Kind.CELL, -1, cells.astype(np.uint8), False))
    pairs = (
        np.array(np.triu_indices(dim, 1))
        if dim**2 < 2 * _MOST_PAIRS
        else rng.integers(dim, size=(2, _MOST_PAIRS))
    )
    return Views(
        views, scores.astype(np.float32), owner, pairs[:, owner[pairs[0]] != owner[pairs[1]]]
    )
