"""Tell which domain a batch of rows comes from. When in doubt, it is the target."""

import math
from enum import Enum, auto
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from skot._adaptation.domains import Domain
from skot._adaptation.two_sample import energy_misfit, nearest_others
from skot._core.arrays import Floats, Ints
from skot._geometry.euclidean import euclidean_distances

_ROUNDING = 1e-5  # of a feature's range: an earlier step's transform may round in another way
_COINCIDENCE = 1e-6  # a smaller chance that target rows all equal source rows is ruled out
_BATCH_ROWS, _DOMAIN_ROWS = 256, 1000  # samples that keep the judgement quick
_LEAST_ROWS = 8  # distinct ones; fewer always count as target data
# A row sides with the source if it is this much nearer to it. Most of a batch must do so,
# and hardly any of the fitted target.
_NEARER, _MOST, _HARDLY_ANY = 0.5, 0.75, 0.02
_ALIKE, _UNLIKE = 2.5, 4.0  # `energy_misfit` to the source, and how many times that to the target
_NEAR, _FAR = 1.5, 4.0  # times the distance to a nearest row that nearly all of a domain is within
_OTHER_UNIT = 8.0  # a ratio of spreads
_SOURCES_REGION = 5.0  # of its standard deviations, around its centre
_SAME_SCORES, _RESCALED = 1e-3, 0.5  # in the target's standard deviations
_LARGEST = 1e100  # is safe to square


class Origin(Enum):
    """Where a batch comes from."""

    SOURCE = auto()
    TARGET = auto()
    NEITHER = auto()


def _uniform(rows: Floats) -> Domain:
    return Domain(rows, np.full(len(rows), 1 / len(rows)))


def _distinct(rows: Floats, most: int) -> Floats:
    return np.unique(_uniform(rows).sample(most).points, axis=0)


def _nearest(rows: Floats, others: Floats) -> Floats:
    return euclidean_distances(rows, others, False).min(axis=1)


class _Scaled:
    """A domain's rows in some unit for each feature."""

    def __init__(self, rows: Floats, spreads: Floats) -> None:
        self.centre, self.spreads = rows[0], np.where(spreads > 0, spreads, np.inf)
        self.rows = self.scale(rows)

    def scale(self, rows: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return ((rows - self.centre) / self.spreads).clip(-_LARGEST, _LARGEST)

    @cached_property
    def spacing(self) -> float:
        return float(np.quantile(nearest_others(self.rows)[0], 0.95, method="higher"))

    def remoteness(self, batch: Floats) -> float:
        """Return how far a typical row of the batch is, beside the domain's own loneliest rows."""
        return float(np.median(_nearest(self.scale(batch), self.rows))) / (self.spacing or math.inf)


class Judge:
    """Knows the fitted rows of both domains. What it derives from them is made on first use."""

    def __init__(self, source: Floats, target: Floats) -> None:
        self.source, self.target = source, target

    @cached_property
    def _tree(self) -> tuple[KDTree, _Scaled]:
        ranges = np.ptp(self.source, axis=0)
        floor = np.maximum(1e-7 * ranges.max(), 1e-2 * abs(self.source[0]) * (ranges == 0))
        scaled = _Scaled(self.source, np.maximum(ranges, floor) + (floor == 0) * (ranges == 0))
        return KDTree(scaled.rows, balanced_tree=False), scaled

    def nearest_source_rows(self, rows: Floats, within: float = np.inf) -> Ints:
        """Return the nearest fitted source row, or the number of them if none is near enough."""
        tree, scaled = self._tree
        return tree.query(
            scaled.scale(rows), p=2 if within == np.inf else np.inf, distance_upper_bound=within
        )[1]

    @cached_property
    def _shared(self) -> float:
        """The share of the target's rows that equal a source row."""
        rows = _uniform(self.target).sample(_DOMAIN_ROWS).points
        hits = np.count_nonzero(self.nearest_source_rows(rows, _ROUNDING) < len(self.source))
        return min(1.0, (hits + math.sqrt(hits) * 3) / len(rows))

    def _holds_fitted_rows(self, batch: Floats) -> bool:
        """Whether all rows are fitted source rows, and that is no coincidence."""
        n = len(self.source)
        if self.nearest_source_rows(batch[:1], _ROUNDING)[0] == n:
            return False
        if (found := self.nearest_source_rows(batch, _ROUNDING)).max() == n:
            return False
        if self._shared ** len(np.unique(found)) < _COINCIDENCE:
            return True
        # With few distinct rows, only the whole source can be known, by its counts.
        return len(batch) == n and np.array_equal(
            np.sort(found), np.sort(self.nearest_source_rows(self.source, _ROUNDING))
        )

    @cached_property
    def _own_units(self) -> tuple[_Scaled, _Scaled]:
        samples = (_distinct(rows, _DOMAIN_ROWS) for rows in (self.source, self.target))
        source, target = (_Scaled(rows, _uniform(rows).spreads) for rows in samples)
        return source, target

    @cached_property
    def _pooled_units(self) -> tuple[_Scaled, Floats, float]:
        """Both domains in one unit, and the share of the target that sides with the source."""
        source, target = (
            _uniform(rows).sample(_DOMAIN_ROWS) for rows in (self.source, self.target)
        )
        own = _Scaled(source.points, np.hypot(source.spreads, target.spreads))
        other = own.scale(target.points)
        distinct = np.unique(other, axis=0)
        return (
            own,
            other,
            float(np.mean(_nearest(distinct, own.rows) < _NEARER * nearest_others(distinct)[0])),
        )

    def __call__(self, batch: Floats) -> Origin:
        if np.array_equal(batch, self.target):
            return Origin.TARGET
        if self._holds_fitted_rows(batch):
            return Origin.SOURCE
        if len(batch) >= _LEAST_ROWS and self._is_rescaled_target(batch):
            return Origin.NEITHER
        if len(batch) < _LEAST_ROWS or len(distinct := _distinct(batch, _BATCH_ROWS)) < _LEAST_ROWS:
            return Origin.TARGET
        if self._is_like_source_alone(distinct, _uniform(batch).sample(_BATCH_ROWS).points):
            return Origin.SOURCE
        return Origin.NEITHER if self._is_unlike_target(distinct) else Origin.TARGET

    def _is_rescaled_target(self, batch: Floats) -> bool:
        """Whether these are the fitted target's rows after a scaler, which it skipped at fit."""
        if batch.shape != self.target.shape:
            return False
        own, other = (_uniform(rows[:_BATCH_ROWS]) for rows in (batch, self.target))
        if not (varies := (own.spreads > 0) & (other.spreads > 0)).any():
            return False
        x, y = ((d.points - d.centre)[:, varies] / d.spreads[varies] for d in (own, other))
        changes = abs(own.points - other.points).mean(axis=0)[varies] / other.spreads[varies]
        return bool(abs(x - y).max() < _SAME_SCORES and np.median(changes) > _RESCALED)

    def _is_like_source_alone(self, distinct: Floats, sample: Floats) -> bool:
        source, target, overlap = self._pooled_units
        rows = source.scale(distinct)
        sides = _nearest(rows, source.rows) < _NEARER * _nearest(rows, target)
        if (
            overlap <= _HARDLY_ANY
            and sides.mean() >= _MOST
            and self._own_units[0].remoteness(distinct) < _NEAR
        ):
            return True
        # Where the domains overlap, only the batch as a whole can tell them apart.
        batch = _uniform(source.scale(sample))
        misfit = energy_misfit(batch, _uniform(source.rows))
        return misfit < _ALIKE and energy_misfit(batch, _uniform(target)) > _UNLIKE * max(
            misfit, 1.0
        )

    def _is_unlike_target(self, batch: Floats) -> bool:
        source, target = self._own_units
        if len(target.rows) < _LEAST_ROWS:
            return False
        remoteness, spreads = target.remoteness(batch), _uniform(batch).spreads
        usable = (spreads > 0) & np.isfinite(source.spreads) & np.isfinite(target.spreads)
        if not usable.any():
            return False
        to_source, to_target = (
            np.median(abs(np.log(spreads[usable]) - np.log(d.spreads[usable])))
            for d in (source, target)
        )
        has_sources_unit = to_target - to_source > math.log(_OTHER_UNIT)
        # Beyond its own radius too, so that a target which drifts a little is not refused.
        is_far = remoteness > _FAR and remoteness * target.spacing > 2 * math.sqrt(len(spreads))
        offset = np.median(abs(source.scale(batch).mean(axis=0) - source.rows.mean(axis=0)))
        return bool(is_far or (has_sources_unit and offset < _SOURCES_REGION))
