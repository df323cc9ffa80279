"""How near rows lie to a domain's, and whether they are among them."""

import math
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from skot._core.arrays import Floats, Ints
from skot._geometry.euclidean import nearest_points

_ROUNDING = 1e-5  # of a feature's range: an earlier step's transform may round in another way
_LARGEST = 1e100  # is safe to square


class ScaledRows:
    """A domain's rows in some unit for each feature."""

    def __init__(self, rows: Floats, spreads: Floats) -> None:
        self.centre, self.spreads = rows[0], np.where(spreads > 0, spreads, np.inf)
        self.rows = self.scale(rows)

    def scale(self, rows: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return ((rows - self.centre) / self.spreads).clip(-_LARGEST, _LARGEST)

    @cached_property
    def _gaps(self) -> Floats:
        return nearest_points(self.rows).distances if len(self.rows) > 1 else np.zeros(1)

    def spacing(self, share: float = 0.95) -> float:
        """Return the distance within which this share of the rows have another."""
        return float(np.quantile(self._gaps, share, method="higher"))

    def distances(self, batch: Floats) -> Floats:
        """Return how far each row of the batch is from the nearest of these."""
        return nearest_points(self.scale(batch), self.rows).distances

    def remoteness(self, batch: Floats) -> float:
        """Return how far a typical row of the batch is, beside the domain's own loneliest rows."""
        return float(np.median(self.distances(batch))) / (self.spacing() or math.inf)

    def nearest(self, batch: Floats) -> Ints:
        """Return the nearest of these rows to each row of the batch."""
        return nearest_points(self.scale(batch), self.rows).indices


class KnownRows:
    """Finds rows among a domain's, through rounding errors."""

    def __init__(self, rows: Floats) -> None:
        ranges = np.ptp(rows, axis=0)
        floor = np.maximum(1e-7 * ranges.max(), 1e-2 * abs(rows[0]) * (ranges == 0))
        self._scaled = ScaledRows(rows, np.maximum(ranges, floor) + (floor == 0) * (ranges == 0))
        self._tree = KDTree(self._scaled.rows, balanced_tree=False)

    def find(self, batch: Floats) -> Ints:
        """Return where each row is, or -1."""
        found = self._tree.query(
            self._scaled.scale(batch), p=np.inf, distance_upper_bound=_ROUNDING
        )[1]
        return np.where(found < self._tree.n, found, -1)

    def holds(self, batch: Floats) -> bool:
        """Whether all rows are among these."""
        return all((self.find(rows) >= 0).all() for rows in (batch[:1], batch))
