"""Weighted rows, and the alignment of their centres and sizes."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from skot._core.arrays import Floats, Ints
from skot._core.units import power_of_two

SAMPLE_ROWS = 1000  # enough for any statistic that compares all pairs of rows
_OUTLIER = 5  # times the distance from the median that holds all but a few rows
_WILD = 10  # the same for one feature, whose tail is often long
_LEAST_ROWS_FOR_OUTLIERS = 20


def has_few_features(points: Floats) -> bool:
    """Whether rows can be turned, and a few hundred of them determine a plan well."""
    return 1 < points.shape[1] <= 3


def has_many_features(points: Floats) -> bool:
    """Whether a row's length says little, and makes short rows everyone's neighbour."""
    return points.shape[1] > 20


def for_neighbours(offsets: Floats) -> Floats:
    """Return centred rows as neighbours are best found: with many features, by direction."""
    return normalize(offsets) if has_many_features(offsets) else offsets


def _bulk_share(n_rows: int) -> float:
    return min(0.98, 1 - 2 / n_rows)


class Domain(NamedTuple):
    """Rows with positive weights that sum to 1.

    ``labels`` are class codes (-1 if unknown), a matrix of real targets (NaN if unknown),
    or None.
    """

    points: Floats
    weights: Floats
    labels: Any = None

    @classmethod
    def uniform(cls, rows: Floats) -> Domain:
        """Give rows equal weights."""
        return cls(rows, np.full(len(rows), 1 / len(rows)))

    def aligned(self, alignment: Alignment) -> Domain:
        """Move the rows."""
        return self._replace(points=alignment.forward(self.points))

    @property
    def has_classes(self) -> bool:
        """Whether the labels are class codes."""
        return self.labels is not None and self.labels.ndim == 1

    @property
    def centre(self) -> Floats:
        """The mean row."""
        return self.points[0] + self.weights @ (self.points - self.points[0])

    @property
    def radius(self) -> float:
        """The root mean square distance from the centre."""
        offsets = self.points - self.centre
        unit = power_of_two(float(max(offsets.max(), -offsets.min())))
        offsets /= unit
        return unit * math.sqrt(self.weights @ np.vecdot(offsets, offsets))

    def take(self, rows: Any) -> Domain:
        """Keep some of the rows."""
        labels = None if self.labels is None else self.labels[rows]
        return Domain(self.points[rows], self.weights[rows] / self.weights[rows].sum(), labels)

    def canonical_order(self) -> Ints:
        """Return an order of the rows that does not depend on the order they came in."""
        return (self.points @ np.cos(np.arange(self.points.shape[1]))).argsort(kind="stable")

    def sample(self, most: int) -> Domain:
        """Keep at most this many rows, whatever order they came in."""
        order = self.canonical_order()
        if len(order) > most:
            order = order[np.sort(np.random.RandomState(0).permutation(len(order))[:most])]
        return self.take(order)

    @property
    def spreads(self) -> Floats:
        """Each feature's standard deviation."""
        offsets = self.points - self.centre
        units = abs(offsets).max(axis=0)
        units[units == 0] = 1.0
        return units * np.sqrt(self.weights @ np.square(offsets / units))

    def with_proportions(self, proportions: Floats) -> Domain:
        """Give the classes these shares of the weight."""
        totals = np.bincount(self.labels, self.weights)
        weights = self.weights * proportions[self.labels] / totals[self.labels]
        return self._replace(weights=weights / weights.sum())

    def without_wild_cells(self) -> Domain:
        """Pull in single values so remote that they would decide their feature's spread."""
        if len(self.points) < _LEAST_ROWS_FOR_OUTLIERS:
            return self
        middle = np.median(self.points, axis=0)
        offsets = self.points - middle
        bulk = np.quantile(abs(offsets), _bulk_share(len(offsets)), axis=0, method="lower")
        is_wild = (abs(offsets) > _WILD * bulk) & (bulk > 0)
        return self._replace(
            points=np.where(is_wild, middle + np.sign(offsets) * bulk, self.points)
        )

    def without_outliers(self) -> Domain:
        """Drop a few rows so remote that they would decide the centre and the radius."""
        distances = abs(self.points - np.median(self.points, axis=0)).max(axis=1)
        if len(distances) < _LEAST_ROWS_FOR_OUTLIERS:
            return self
        bulk = np.quantile(distances, _bulk_share(len(distances)))
        return (
            self.take(distances <= _OUTLIER * bulk)
            if 0 < _OUTLIER * bulk < distances.max()
            else self
        )

    def class_members(self) -> Floats:
        """Return each row's share of its class's weight, in the column of that class."""
        weights = (self.labels[:, None] == np.arange(self.labels.max() + 1)) * self.weights[:, None]
        return weights / weights.sum(axis=0)


class Alignment(NamedTuple):
    """The map ``(x - origin) * ratio + destination``."""

    origin: Floats | float = 0.0
    ratio: Floats | float = 1.0
    destination: Floats | float = 0.0

    @classmethod
    def between(cls, source: Domain, target: Domain, resize: bool = True) -> Alignment:
        """Match the centres, and perhaps the radii."""
        sizes = source.radius, target.radius
        return cls(
            source.centre, sizes[1] / sizes[0] if resize and all(sizes) else 1.0, target.centre
        )

    @classmethod
    def by_feature(cls, source: Domain, target: Domain) -> Alignment:
        """Match each feature's centre and spread."""
        own = source.spreads
        ratio = np.divide(target.spreads, own, out=np.ones_like(own), where=own > 0)
        return cls(source.centre, ratio, target.centre)

    def forward(self, X: Floats) -> Floats:
        """Apply the map."""
        return (X - self.origin) * self.ratio + self.destination

    def backward(self, X: Floats) -> Floats:
        """Undo the map. A feature that it made constant goes back to its centre."""
        return (X - self.destination) / np.where(self.ratio, self.ratio, np.inf) + self.origin
