"""Tell which domain each row comes from. When in doubt, it is the target."""

import math
from functools import cached_property

import numpy as np

from skot._adaptation.domains import SAMPLE_ROWS, Domain
from skot._adaptation.nearness import KnownRows, ScaledRows
from skot._core.arrays import Flags, Floats
from skot._geometry.euclidean import nearest_points

_RARE = 1e-3  # the share of new target rows that may be taken for the source's
_NEARER, _MARGIN = 0.5, 0.8  # the second is of the least such ratio among the target's own rows
_LEAST_ROWS = 8  # distinct ones, to call a batch unlike both domains
_FAR, _OTHER_UNIT = 4.0, 10.0  # times the target's spacing, and a ratio of spreads


def _distinct(rows: Floats) -> Floats:
    return np.unique(Domain.uniform(rows).sample(SAMPLE_ROWS).points, axis=0)


class OriginFinder:
    """Knows the fitted rows of both domains. What it derives from them is made on first use."""

    def __init__(self, source: Floats, target: Floats) -> None:
        self.source, self.target = source, target

    @cached_property
    def _known(self) -> tuple[KnownRows, KnownRows]:
        return KnownRows(self.source), KnownRows(self.target)

    @cached_property
    def _may_coincide(self) -> bool:
        """Whether a new target row could equal a source row that no fitted target row does.

        That is about as likely as for a fitted one to be the only copy of a source row (Good 1953).
        """
        found = self._known[0].find(self.target)
        return bool(np.sum(np.bincount(found[found >= 0]) == 1) > _RARE * len(found))

    @cached_property
    def _samples(self) -> tuple[Floats, Floats]:
        return _distinct(self.source), _distinct(self.target)

    @cached_property
    def _pooled(self) -> tuple[ScaledRows, ScaledRows, float]:
        """Both domains in one unit, and how much nearer to the source its own rows plainly are."""
        spreads = np.hypot(*(Domain.uniform(rows).spreads for rows in self._samples))
        source, target = (ScaledRows(rows, spreads) for rows in self._samples)
        own = nearest_points(target.rows).distances
        with np.errstate(all="ignore"):
            limit = min(_NEARER, _MARGIN * np.nanmin(source.distances(self._samples[1]) / own))
        # A denser source is nearer to everything, so compare at the target's size.
        some = Domain.uniform(self._samples[0]).sample(len(own)).points
        is_plain = nearest_points(source.scale(some)).distances < limit * target.distances(some)
        return source, target, limit if is_plain.mean() >= 0.5 else 0.0

    def is_source(self, rows: Floats) -> Flags:
        """Mark the fitted source rows, and those plainly nearer to them than to the target."""
        in_source, in_target = (known.find(rows) >= 0 for known in self._known)
        found = in_source & ~in_target
        if found.any() and self._may_coincide:
            found[:] = False
        if (is_new := ~found & ~in_target).any() and self._pooled[2]:
            (source, target, limit), new = self._pooled, rows[is_new]
            found[is_new] = source.distances(new) < limit * target.distances(new)
        return found

    def is_from_neither(self, batch: Floats) -> bool:
        """Whether rows that are not the source's are plainly not the target's either."""
        if len(batch) < _LEAST_ROWS or self._known[1].holds(batch):
            return False
        rows = _distinct(batch)
        source, target = (ScaledRows(x, Domain.uniform(x).spreads) for x in self._samples)
        if min(len(rows), len(target.rows)) < _LEAST_ROWS:
            return False
        if self._is_rescaled_target(batch):
            return True
        spreads = Domain.uniform(rows).spreads
        usable = (spreads > 0) & np.isfinite(source.spreads) & np.isfinite(target.spreads)
        if not usable.any() or source.remoteness(rows) < 1:
            return False
        to_source, to_target = (
            abs(np.log(spreads[usable]) - np.log(d.spreads[usable])) for d in (source, target)
        )
        is_near_source = abs(source.scale(rows).mean(axis=0) - source.rows.mean(axis=0)) < _FAR
        in_sources_unit = (to_target - to_source > math.log(_OTHER_UNIT)) & is_near_source[usable]
        # Beyond its own diameter too, so that a target which drifts a little is not refused.
        limit = max(_FAR * target.spacing(), 2 * math.sqrt(len(spreads)))
        return bool(np.median(target.distances(rows)) > limit or in_sources_unit.mean() > 0.15)

    def _is_rescaled_target(self, batch: Floats) -> bool:
        """Whether these are the fitted target's rows after a scaler, which it skipped at fit."""
        if batch.shape != self.target.shape:
            return False
        own, other = (Domain.uniform(rows[:SAMPLE_ROWS]) for rows in (batch, self.target))
        if not (varies := (own.spreads > 0) & (other.spreads > 0)).any():
            return False
        x, y = ((d.points - d.centre)[:, varies] / d.spreads[varies] for d in (own, other))
        changes = abs(own.points - other.points).mean(axis=0)[varies] / other.spreads[varies]
        return bool(abs(x - y).max() < 1e-3 and np.median(changes) > 0.5)
