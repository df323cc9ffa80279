"""Whether two samples come from one distribution, and where they differ."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas
from sklearn.utils import check_random_state

from skot._core.arrays import Floats, Ints
from skot._core.resources import require_memory
from skot._drift.evidence import Evidence
from skot._drift.features import random_order
from skot._drift.splits import Job, measure_splits
from skot._drift.views import make_views
from skot._engine.matrix import spans
from skot._engine.tasks import Runner
from skot._inputs.checks import check_count, check_number
from skot._inputs.pooled import read_pooled
from skot._inputs.tables import native_index

_SPLITS_AT_ONCE, _LINES = 256, 10


@dataclass(frozen=True, eq=False, repr=False)
class TwoSampleResult:
    """What `two_sample_test` found. It prints as a table of the features that changed most.

    Attributes
    ----------
    pvalue : float
        The chance of a difference this large, if both samples come from one distribution.
    features : list
        The columns' names or positions, in the order of ``X``. The next four follow it.
    distances : ndarray of shape (n_features,)
        W1 between the known values, in the feature's own unit. Times are in seconds. Any two
        categories are 1 apart. It is NaN if one sample has no known value.
    missing_changes : ndarray of shape (n_features,)
        The share of missing values in ``Y``, less that in ``X``.
    pvalues : ndarray of shape (n_features,)
        For any change in the feature, adjusted for the number of features.
    changes : list of str
        ``"own"`` if its distribution changed, ``"relation"`` if it changed only in relation to
        other features, and else ``"none"``, at the level ``alpha``.
    ranking : list
        The features, from the most clearly changed.
    row_scores : ndarray or pandas Series of shape (n_rows_Y,)
        How much each row of ``Y`` belongs to the change: about 0.5 where ``X`` has such rows as
        often, and near 1 where it has none.
    """

    pvalue: float
    features: list[Any]
    distances: Floats
    missing_changes: Floats
    pvalues: Floats
    changes: list[str]
    ranking: list[Any]
    row_scores: Any

    def __repr__(self) -> str:
        n_changed = sum(change != "none" for change in self.changes)
        rows = [
            ("feature", "change", "p-value", "W1", "missing" * bool(self.missing_changes.any()))
        ]
        for name in self.ranking[: min(max(n_changed, 3), _LINES)]:
            k = self.features.index(name)
            shown = str(name) if str(name).isprintable() else repr(name)
            gap = f"{self.missing_changes[k]:+.1%}" if self.missing_changes[k] else ""
            rows.append(
                (
                    shown[:40],
                    self.changes[k],
                    f"{self.pvalues[k]:.3g}",
                    f"{self.distances[k]:.3g}",
                    gap,
                )
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
        title = f"p-value {self.pvalue:.3g}; {n_changed} of {len(self.features)} features changed"
        return "\n".join([title, *lines])


def two_sample_test(
    X: Any,
    Y: Any,
    *,
    groups: Any = None,
    n_permutations: int = 999,
    alpha: float = 0.05,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> TwoSampleResult:
    """Test whether the rows of ``X`` and ``Y`` come from one distribution.

    The samples are compared by transport along single columns: each feature, what the others do not
    predict of it, and the principal axes. Correlations and neighbourhoods are compared too. The
    same is done for random splits of the pooled rows, so the p-value is valid at any size. No unit
    matters, nor the order of rows or columns.

    Parameters
    ----------
    X, Y : table, array-like or sparse matrix of shape (n_rows, n_features) or (n_rows,)
        Numbers, flags, times, categories and text, with missing values. Two tables' columns are
        matched by name.
    groups : column name, pair of array-likes, or array-like, default=None
        Which rows belong together, such as one patient's cells: a column of both tables, the labels
        for ``X`` and for ``Y``, or both in one array. Whole groups are then permuted. A label that
        occurs in both samples counts as two groups.
    n_permutations : int, default=999
        The number of random splits. The least p-value is ``1 / (n_permutations + 1)``.
    alpha : float, default=0.05
        The level at which a feature is reported as changed.
    random_state : int, RandomState instance or None, default=0
        Fixes the splits.
    n_jobs : int, default=None
        The number of threads. None means 1 outside ``joblib.parallel_config``; -1 means all.
    verbose : int, default=0
        If not 0, show a progress bar.

    Returns
    -------
    result : TwoSampleResult

    Examples
    --------
    >>> import numpy as np
    >>> from skot import two_sample_test
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> result = two_sample_test(X, Y + [0, 1, 0])
    >>> result.pvalue, result.ranking[0], result.changes
    (0.001, 1, ['none', 'own', 'none'])
    """
    n_splits = 1 + check_count(n_permutations, "n_permutations")
    if check_number(alpha, "alpha") >= 1:
        raise ValueError(f"alpha must be below 1, not {alpha!r}.")
    runner = Runner.of(SimpleNamespace(n_jobs=n_jobs, verbose=verbose))
    seed = check_random_state(random_state).randint(2**31 - 1)
    features, n_first, units = read_pooled(X, Y, groups)
    require_memory(16 * len(features) * n_splits, "The permutations", "Lower n_permutations.")
    is_second, rng = np.arange(len(features[0].codes)) >= n_first, np.random.default_rng(seed)
    rows, order = random_order(features, is_second, rng)
    views = make_views([features[k]._replace(codes=features[k].codes[rows]) for k in order], rng)

    pvalue, scores = 1.0, np.full(len(rows), 0.5)
    own, pvalues, strength = np.ones((3, len(features)))
    if views.binned:
        job = Job(views, *_numbered(units, rows, is_second), seed)
        tiles = spans(n_splits, _SPLITS_AT_ONCE)
        distances, gaps = map(
            np.hstack, zip(*runner.map(measure_splits, job, tiles, len(tiles)), strict=True)
        )
        evidence = Evidence.of(views, distances, gaps, len(features))
        pvalue, scores[rows] = evidence.pvalue(), evidence.row_scores(is_second[rows])
        own[order], pvalues[order], strength[order] = evidence.feature_pvalues()
    index, names = native_index(Y), [feature.name for feature in features]
    return TwoSampleResult(
        pvalue,
        names,
        np.array([feature.distance(is_second) for feature in features]),
        np.array(
            [(f.codes[n_first:] < 0).mean() - (f.codes[:n_first] < 0).mean() for f in features]
        ),
        pvalues,
        np.where(own <= alpha, "own", np.where(pvalues <= alpha, "relation", "none")).tolist(),
        [names[k] for k in np.lexsort((-strength, pvalues > alpha))],
        scores[n_first:] if index is None else get_pandas().Series(scores[n_first:], index),
    )


def _numbered(groups: Ints | None, rows: Ints, is_second: Any) -> tuple[Ints, Any]:
    """Number the units as they first come among ``rows``. Return each row's, and their sides."""
    if groups is None:
        return np.arange(len(rows)), is_second[rows]
    _, firsts, codes = np.unique(groups[rows], return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[codes], is_second[rows[np.sort(firsts)]]
