"""Tell which domain a batch of rows comes from. When in doubt, it is the target."""

import math
from enum import Enum, auto
from functools import cached_property

import numpy as np

from skot._adaptation.domains import Domain
from skot._adaptation.nearness import KnownRows, ScaledRows
from skot._adaptation.two_sample import energy_misfit
from skot._core.arrays import Floats
from skot._geometry.euclidean import nearest_points

_COINCIDENCE = 1e-6  # a smaller chance that target rows all equal source rows is ruled out
_BATCH_ROWS, _DOMAIN_ROWS = 256, 1000  # samples that keep this quick
_LEAST_ROWS, _FEWEST_ROWS = 8, 3  # distinct ones; between these, every row must be far nearer
# A row sides with the source if it is this much nearer to it. Most of a batch must do so,
# and hardly any of the fitted target.
_NEARER, _FAR_NEARER, _MOST, _HARDLY_ANY = 0.5, 0.3, 0.75, 0.02
_ALIKE, _UNLIKE = 2.5, 4.0  # `energy_misfit` to the source, and how many times that to the target
_NEAR, _FAR = 1.5, 4.0  # times the distance to a nearest row that nearly all of a domain is within
_OUTSIDE = 0.25  # of a batch
_OTHER_UNIT, _SOME_FEATURES = 10.0, 0.15  # a ratio of spreads, and a share of the features
_SOURCES_REGION = 5.0  # of its standard deviations, around its centre
_SAME_SCORES, _RESCALED = 1e-3, 0.5  # in the target's standard deviations


class Origin(Enum):
    """Where a batch comes from."""

    SOURCE = auto()
    TARGET = auto()
    NEITHER = auto()


def _distinct(rows: Floats, most: int) -> Floats:
    return np.unique(Domain.uniform(rows).sample(most).points, axis=0)


class OriginFinder:
    """Knows the fitted rows of both domains. What it derives from them is made on first use."""

    def __init__(self, source: Floats, target: Floats) -> None:
        self.source, self.target = source, target

    @cached_property
    def source_rows(self) -> KnownRows:
        """The fitted source, for looking rows up."""
        return KnownRows(self.source)

    @cached_property
    def _target_rows(self) -> KnownRows:
        return KnownRows(self.target)

    @cached_property
    def _shared(self) -> float:
        """An upper estimate of the share of the target's rows that equal a source row."""
        rows = Domain.uniform(self.target).sample(_DOMAIN_ROWS).points
        hits = np.count_nonzero(self.source_rows.find(rows) >= 0)
        return min(1.0, (hits + math.sqrt(hits) * 3) / len(rows))

    def _holds_fitted_rows(self, batch: Floats) -> bool:
        """Whether all rows are fitted source rows, and that is no coincidence."""
        if not self.source_rows.holds(batch):
            return False
        found = np.sort(self.source_rows.find(batch))
        if self._shared ** len(np.unique(found)) < _COINCIDENCE:
            return True
        # With few distinct rows, only the whole source can be known, by its counts.
        return len(batch) == len(self.source) and np.array_equal(
            found, np.sort(self.source_rows.find(self.source))
        )

    @cached_property
    def _own_units(self) -> tuple[ScaledRows, ScaledRows]:
        samples = (_distinct(rows, _DOMAIN_ROWS) for rows in (self.source, self.target))
        source, target = (ScaledRows(rows, Domain.uniform(rows).spreads) for rows in samples)
        return source, target

    @cached_property
    def _pooled_units(self) -> tuple[ScaledRows, Floats, float]:
        """Both domains in one unit, and the share of the target that sides with the source."""
        source, target = (
            Domain.uniform(rows).sample(_DOMAIN_ROWS) for rows in (self.source, self.target)
        )
        own = ScaledRows(source.points, np.hypot(source.spreads, target.spreads))
        other = own.scale(target.points)
        distinct = np.unique(other, axis=0)
        return (
            own,
            other,
            float(
                np.mean(
                    nearest_points(distinct, own.rows).distances
                    < _NEARER * nearest_points(distinct).distances
                )
            ),
        )

    def __call__(self, batch: Floats) -> Origin:
        if np.array_equal(batch, self.target):
            return Origin.TARGET
        if self._holds_fitted_rows(batch):
            return Origin.SOURCE
        if self._target_rows.holds(batch) or len(batch) < _FEWEST_ROWS:
            return Origin.TARGET
        distinct = _distinct(batch, _BATCH_ROWS)
        if len(distinct) < _LEAST_ROWS:
            is_plain = len(distinct) >= _FEWEST_ROWS and self._sides_with_source(
                distinct, _FAR_NEARER, 1.0
            )
            return Origin.SOURCE if is_plain else Origin.TARGET
        if self._is_rescaled_target(batch):
            return Origin.NEITHER
        if self._sides_with_source(distinct, _NEARER, _MOST) or self._is_like_source_alone(batch):
            return Origin.SOURCE
        return Origin.NEITHER if self._is_unlike_target(distinct) else Origin.TARGET

    def _is_rescaled_target(self, batch: Floats) -> bool:
        """Whether these are the fitted target's rows after a scaler, which it skipped at fit."""
        if batch.shape != self.target.shape:
            return False
        own, other = (Domain.uniform(rows[:_BATCH_ROWS]) for rows in (batch, self.target))
        if not (varies := (own.spreads > 0) & (other.spreads > 0)).any():
            return False
        x, y = ((d.points - d.centre)[:, varies] / d.spreads[varies] for d in (own, other))
        changes = abs(own.points - other.points).mean(axis=0)[varies] / other.spreads[varies]
        return bool(abs(x - y).max() < _SAME_SCORES and np.median(changes) > _RESCALED)

    def _sides_with_source(self, batch: Floats, nearer: float, share: float) -> bool:
        source, target, overlap = self._pooled_units
        sides = (
            source.distances(batch) < nearer * nearest_points(source.scale(batch), target).distances
        )
        return bool(
            overlap <= _HARDLY_ANY
            and sides.mean() >= share
            and self._own_units[0].remoteness(batch) < _NEAR
        )

    def _is_like_source_alone(self, batch: Floats) -> bool:
        """Where the domains overlap, only the batch as a whole can tell them apart."""
        rows = Domain.uniform(batch).sample(_BATCH_ROWS).points
        (source, target, _) = self._pooled_units
        scaled, own = Domain.uniform(source.scale(rows)), self._own_units[1]
        # One part of the target may look just like the source. So hardly any of the target may
        # lie as far toward the source, or else some rows must lie outside the target.
        toward = source.rows.mean(axis=0) - target.mean(axis=0)
        reaches = np.mean(target @ toward > np.median(scaled.points @ toward)) > _HARDLY_ANY
        if reaches and np.mean(own.distances(rows) > own.spacing(0.99)) < _OUTSIDE:
            return False
        misfit = energy_misfit(scaled, Domain.uniform(source.rows))
        return misfit < _ALIKE and energy_misfit(scaled, Domain.uniform(target)) > _UNLIKE * max(
            misfit, 1.0
        )

    def _is_unlike_target(self, batch: Floats) -> bool:
        source, target = self._own_units
        spreads = Domain.uniform(batch).spreads
        usable = (spreads > 0) & np.isfinite(source.spreads) & np.isfinite(target.spreads)
        if len(target.rows) < _LEAST_ROWS or not usable.any():
            return False
        to_source, to_target = (
            abs(np.log(spreads[usable]) - np.log(d.spreads[usable])) for d in (source, target)
        )
        offsets = abs(source.scale(batch).mean(axis=0) - source.rows.mean(axis=0))[usable]
        in_sources_unit = (to_target - to_source > math.log(_OTHER_UNIT)) & (
            offsets < _SOURCES_REGION
        )
        # Beyond its own diameter too, so that a target which drifts a little is not refused.
        limit = max(_FAR * target.spacing(), 2 * math.sqrt(len(spreads)))
        return bool(
            np.median(target.distances(batch)) > limit or in_sources_unit.mean() > _SOME_FEATURES
        )
