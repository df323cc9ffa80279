"""Weighted rows, and the alignment of their centres and sizes."""

import math
from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.units import power_of_two

_OUTLIER = 5  # times the distance from the median that holds all but a few rows


class Domain(NamedTuple):
    """Rows with positive weights that sum to 1.

    ``labels`` are class codes (-1 if unknown), a matrix of real targets (NaN if unknown),
    or None.
    """

    points: Floats
    weights: Floats
    labels: Any = None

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
        unit = power_of_two(float(abs(offsets).max()))
        return unit * math.sqrt(self.weights @ np.square(offsets / unit).sum(axis=1))

    def take(self, rows: Any) -> "Domain":
        """Keep some of the rows."""
        labels = None if self.labels is None else self.labels[rows]
        return Domain(self.points[rows], self.weights[rows] / self.weights[rows].sum(), labels)

    def canonical_order(self) -> Ints:
        """Return an order of the rows that does not depend on the order they came in."""
        return (self.points @ np.cos(np.arange(self.points.shape[1]))).argsort(kind="stable")

    def without_outliers(self) -> "Domain":
        """Drop a few rows so remote that they would decide the centre and the radius."""
        distances = abs(self.points - np.median(self.points, axis=0)).max(axis=1)
        if len(distances) < 20:
            return self
        bulk = np.quantile(distances, min(0.98, 1 - 2 / len(distances)))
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
    ratio: float = 1.0
    destination: Floats | float = 0.0

    @classmethod
    def between(cls, source: Domain, target: Domain, resize: bool = True) -> "Alignment":
        """Match the centres, and perhaps the radii."""
        sizes = source.radius, target.radius
        return cls(
            source.centre, sizes[1] / sizes[0] if resize and all(sizes) else 1.0, target.centre
        )

    def forward(self, X: Floats) -> Floats:
        """Apply the map."""
        return (X - self.origin) * self.ratio + self.destination

    def backward(self, X: Floats) -> Floats:
        """Undo the map."""
        return (X - self.destination) / self.ratio + self.origin
