"""Series as points in time, each with the course of the values around it at several scales."""

import math
from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from skot._core.arrays import Floats, Ints
from skot._core.jit import kernel
from skot._core.lanes import WIDTH, fma, load, splat, store
from skot._descriptions.stacks import Stack, centre_and_spread, stacked, training_sample

_WINDOW, _MOST_COURSES = 9, 6  # values in a window; the rougher courses are mostly noise
_MOST_STEPS, _MOST_FLOATS = 400, 30_000  # for each channel
_TRAINING_SERIES = 16  # enough for a few dozen spreads


class ScalesRecipe(NamedTuple):
    """What was learned from the training series.

    A window is nine means of ``gap`` values each. It is described by its cosine components.
    """

    centre: Floats
    spread: Floats
    n_steps: int
    gaps: Ints
    factors: Floats  # by channel, scale and course; they give each a like spread
    duration: float = 1.0

    @classmethod
    def fit(
        cls, stacks: list[Stack], n_steps: int | None, n_components: int, n_scales: int
    ) -> ScalesRecipe:
        """Standardise the channels, space the widths evenly in ratio, and measure the courses."""
        samples = training_sample(stacks, _TRAINING_SERIES)
        centre, spread = centre_and_spread(np.concatenate(samples, dtype=np.float64))
        lengths = np.concatenate([[values.shape[1]] * len(values) for _, values in stacks])
        widest = max(1, (np.median(lengths) - 1) / (_WINDOW - 0.5))
        gaps = np.unique(np.geomspace(1, widest, n_scales).round().astype(np.int64))
        factors = np.ones((len(centre), len(gaps), min(n_components, _MOST_COURSES)))
        fitting = max(1, _MOST_FLOATS // (factors[0].size + 3))
        n_steps = n_steps or min(_MOST_STEPS, fitting, int(lengths.max()))
        plain = cls(centre, spread, n_steps, gaps, factors / math.sqrt(factors.size))
        points = np.vstack([plain.describe(values, 1.0)[0] for _, values in stacked(samples)])
        spreads = points[:, 1 + len(centre) :].std(axis=0).reshape(factors.shape)
        return plain._replace(
            factors=np.where(spreads > 1e-10, 1 / factors.size, 0) / (spreads + 1e-300)
        )

    @property
    def width(self) -> int:
        """The number of coordinates in a description."""
        return self.factors.size

    def describe(self, series: Floats, weight: float) -> tuple[Floats, Floats, Ints]:
        """Return the points, their masses, and how many each series has."""
        n_series, length, n_channels = series.shape
        n_steps, margin = min(length, self.n_steps), 5 * int(self.gaps[-1])
        steps = (2 * np.arange(n_steps) + 1) * length // (2 * n_steps)
        values = ((series - self.centre) / self.spread).mT
        # Offsets from each series' first value keep their digits in the running sums.
        sums = np.pad(values - values[..., :1], ((0, 0), (0, 0), (margin + 1, margin)), "edge")
        sums = np.ascontiguousarray(sums.cumsum(axis=2))
        size = 1 + n_channels + self.width
        flat = np.empty(n_series * n_steps * size + 2 * WIDTH)
        basis = np.zeros((*self.factors.shape[:2], _WINDOW, 2 * WIDTH))
        n_courses = self.factors.shape[2]
        courses = dct(np.eye(_WINDOW), norm="ortho")[:, 1 : 1 + n_courses]
        basis[..., :n_courses] = courses * (weight * self.factors / self.gaps[:, None])[:, :, None]
        _describe(sums, steps + margin, self.gaps, basis, n_courses, flat)
        points = flat[: -2 * WIDTH].reshape(n_series, n_steps, size)
        points[..., 0] = (steps + 0.5) / length
        points[..., 1 : 1 + n_channels] = values[..., steps].mT / math.sqrt(n_channels)
        return points.reshape(-1, size), np.ones(n_series * n_steps), np.full(n_series, n_steps)


@kernel
def _describe(
    sums: Floats, steps: Ints, gaps: Ints, basis: Floats, n_courses: int, out: Floats
) -> None:
    """Write the descriptions, from running sums. Each store spills into the next one's place."""
    n_series, n_channels, _ = sums.shape
    at = 0
    for series in range(n_series):
        for step in steps:
            at += 1 + n_channels
            for channel in range(n_channels):
                own = sums[series, channel]
                for scale in range(len(gaps)):
                    gap, courses = gaps[scale], basis[channel, scale]
                    edge = step - _WINDOW * gap // 2
                    low = high = splat(0.0)
                    for k in range(_WINDOW):
                        x = splat(own[np.uint64(edge + gap)] - own[np.uint64(edge)])
                        low = fma(x, load(courses, (k, 0)), low)
                        high = fma(x, load(courses, (k, WIDTH)), high)
                        edge += gap
                    store(out, at, low)
                    store(out, at + WIDTH, high)
                    at += n_courses
