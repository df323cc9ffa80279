"""Series as points in time, each with its value and the course of the values around it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skot._core.arrays import Floats, Ints
from skot._descriptions.reduction import Reduction
from skot._descriptions.stacks import Stack, centre_and_spread, resampled, training_sample

_STEPS, _LEAST_STEPS, _SHRINK = 128, 16, 0.75
_WINDOW = 9
_MOST_NOISE = 0.2  # of a window's variance; noisier series are averaged down further
_MEDIAN_OF_SQUARED_NORMAL = 0.455
# A series' whole length counts as 1 standard deviation of the values, and as up to this
# many more if all series follow one mean course.
_ALIGNED_TIME = 6.0
_VALUE, _DESCRIPTION = 1.25, 2.0  # their typical lengths


class SeriesRecipe(NamedTuple):
    """What was learned from the training series."""

    centre: Floats
    spread: Floats
    n_steps: int
    duration: float
    reduction: Reduction

    @classmethod
    def fit(cls, stacks: list[Stack], n_steps: int | None, n_components: int) -> SeriesRecipe:
        """Standardise the channels, choose ``n_steps`` if it is None, and fit the reduction."""
        samples = training_sample(stacks)
        centre, spread = centre_and_spread(np.concatenate(samples, dtype=np.float64))
        samples = [(x - centre) / spread for x in samples]
        n_steps = n_steps or _steps_above_noise(samples)
        duration = 1 + _ALIGNED_TIME * math.sqrt(_shared_variance(_aligned(samples, n_steps)))
        windows = np.vstack(
            [_windows(resampled(x[None], 1, min(len(x), n_steps))) for x in samples]
        )
        reduction = Reduction.fit(windows, windows[:, :0], 0.5, n_components)
        return cls(centre, spread, n_steps, duration, reduction)

    @property
    def width(self) -> int:
        """The number of coordinates in a description."""
        return self.reduction.basis.shape[1]

    def describe(self, series: Floats, weight: float) -> tuple[Floats, Floats, Ints]:
        """Return the points, their masses, and how many each series has."""
        n_series, length, n_channels = series.shape
        n_steps = min(length, self.n_steps)
        values = resampled((series - self.centre) / self.spread, 1, n_steps)
        windows = _windows(values)
        # In a short series, a window is no longer local, and mostly repeats the values.
        weight *= _DESCRIPTION * min(1.0, self.n_steps / _STEPS)
        points = np.column_stack(
            [
                np.tile((np.arange(n_steps) + 0.5) * (self.duration / n_steps), n_series),
                values.reshape(-1, n_channels) * (_VALUE / math.sqrt(n_channels)),
                self.reduction(windows, windows[:, :0]) * weight,
            ]
        )
        return points, np.ones(len(points)), np.full(n_series, n_steps)


def _windows(series: Floats) -> Floats:
    """Return the values around each step, less their mean."""
    padded = np.pad(series, ((0, 0), (_WINDOW // 2, _WINDOW // 2), (0, 0)), "edge")
    windows = sliding_window_view(padded, _WINDOW, 1) - series[..., None]
    windows = np.ascontiguousarray(windows)
    return (windows - windows.mean(axis=3, keepdims=True)).reshape(-1, _WINDOW * series.shape[2])


def _aligned(samples: list[Floats], n_steps: int) -> Floats:
    return np.array([resampled(x, 0, n_steps) for x in samples])


def _noise(series: Floats) -> float:
    """Estimate the variance of white noise. The median overlooks jumps and peaks."""
    if series.shape[-2] < 3:
        return 0.0
    bends = np.median(np.diff(series, 2, axis=-2) ** 2, axis=-2)
    return float(bends.mean()) / (6 * _MEDIAN_OF_SQUARED_NORMAL)


def _steps_above_noise(samples: list[Floats]) -> int:
    """Return the most steps at which a window shows the series, and not its noise."""
    n_steps = min(_STEPS, int(np.median([len(x) for x in samples])))
    noise_per_step = np.mean([_noise(x) / len(x) for x in samples])
    while n_steps * _SHRINK >= _LEAST_STEPS:
        series = _aligned(samples, n_steps)
        # A fast oscillation passes for noise at one scale, but not at both.
        noise = min(float(noise_per_step) * n_steps, _noise(series))
        if (
            noise
            <= _MOST_NOISE * sliding_window_view(series, _WINDOW, 1).var(axis=3, ddof=1).mean()
        ):
            break
        n_steps = int(n_steps * _SHRINK)
    return n_steps


def _shared_variance(series: Floats) -> float:
    """Return the share of the variance over time that the mean series explains, beyond chance."""
    series = series - series.mean(axis=1, keepdims=True)
    total = np.square(series).mean()
    if total < 1e-20:
        return 0.0
    return max(0.0, float(np.square(series.mean(axis=0)).mean() / total) - 1 / len(series))
