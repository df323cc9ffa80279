"""Read images and series: flat rows, stacks, or lists of arrays that differ in size."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from skot._core.resources import require_memory
from skot._descriptions.stacks import Stack, stacked
from skot._inputs.checks import as_floats
from skot._inputs.clouds import holds_clouds
from skot._inputs.tables import as_samples, frame_of, is_list, native_index, numeric
from skot._inputs.times import by_its_times, column_times, require_times_in_rows

_FEW_COLUMNS = 3
_CODED_COLOURS = ("P", "PA", "CMYK", "YCbCr", "HSV")  # Pillow's modes whose numbers are not light
_CHANNEL_COUNTS = (1, 3, 4)  # grey, colour, and colour with transparency


def _numbers(values: Any, name: str) -> Any:
    """Return real numbers in their own type, since float64 takes eight times as much as bytes."""
    values = numeric(values, name)
    if hasattr(values, "__array_interface__"):
        is_coded = getattr(values, "mode", None) in _CODED_COLOURS
        values = np.asarray(values.convert("RGB") if is_coded else values)
    if sparse.issparse(values):
        require_memory(math.prod(values.shape), f"Making {name} dense", "Work in batches.")
        values = values.toarray()
    is_real = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
    return np.asarray(values) if is_real else as_floats(values, name)


def _sample(sample: Any, name: str, is_timed: bool) -> Any:
    if sparse.issparse(sample) and sample.shape[:-1] == (1,):
        return sample.toarray()[0]
    if not is_timed:
        return _numbers(sample, name)
    require_times_in_rows(sample, name)
    return by_its_times(_numbers(sample, name), native_index(sample), name)


def read_stacks(X: Any, kind: str, is_timed: bool) -> list[Stack]:
    """Check that there are samples, none of them empty, and that all values are finite."""
    if holds_clouds(X):
        raise ValueError("X holds clouds already. Pass them straight to the next step.")
    X = as_samples(X)
    times = column_times(X) if is_timed else None
    if (frame := frame_of(X)) is not None and frame.shape[1] <= _FEW_COLUMNS:
        raise ValueError(
            f"X has only {frame.shape[1]} columns, but each row must be a whole sample. From a "
            "long table, pass a list with each group's values."
        )
    if is_list(X):
        stacks = stacked([_sample(x, f"{kind} {k}", is_timed) for k, x in enumerate(X)])
    else:
        X = _numbers(X, "X")
        X = X if times is None else by_its_times(X.T, times, "X").T
        stacks = [Stack(np.arange(len(X)), X)] if X.ndim and len(X) else []
    if not stacks:
        raise ValueError("X must be a non-empty sequence of samples.")
    for where, values in stacks:
        if values.ndim < 2:
            raise ValueError("X holds single numbers. Reshape your data: pass [x] for one sample.")
        if values.size == 0:
            raise ValueError(f"{kind} {where[0]} is empty.")
        if not (sound := np.isfinite(values).reshape(len(where), -1).all(axis=1)).all():
            fault = "NaN" if np.isnan(values[sound.argmin()]).any() else "infinity"
            raise ValueError(
                f"{kind} {where[sound.argmin()]} contains {fault}. Fill or cut it out."
            )
    return stacks


def check_channel_axis(axis: Any, last: int) -> int | None:
    """Return 0 for a sample's first axis, and -1 for its last."""
    if axis is not None and not (isinstance(axis, Integral) and axis in (0, -1, last)):
        raise ValueError(
            f"channel_axis must be 0 or -1, an axis of one sample, or None, not {axis!r}."
        )
    return None if axis is None else -bool(axis)


def check_channel_counts(stacks: list[Stack], expected: int, kind: str) -> None:
    """Refuse samples with another number of channels."""
    for where, values in stacks:
        if values.shape[-1] != expected:
            raise ValueError(
                f"{kind} {where[0]} has {values.shape[-1]} channels, but the others have "
                f"{expected}. Check its shape, and channel_axis."
            )


def _unflattened(rows: Any, shape: tuple[int, ...] | None, channel_axis: int | None) -> Any:
    size = rows.shape[1]
    if shape is None and channel_axis is None and math.isqrt(size) ** 2 == size:
        shape = (math.isqrt(size),) * 2
    if shape is None:
        raise ValueError(f"The rows of X are flat, with {size} values. Give the images' shape.")
    if len(shape) == 2 and channel_axis is not None:
        n_channels = size // math.prod(shape)
        shape = (*shape, n_channels) if channel_axis else (n_channels, *shape)
    if math.prod(shape) != size:
        raise ValueError(f"X has {size} features, which do not make images of shape {shape}.")
    return rows.reshape(-1, *shape)


def as_images(stack: Stack, shape: tuple[int, ...] | None, channel_axis: int | None) -> Stack:
    """Give a stack the axes: sample, row, column, channel."""
    where, values = stack
    if values.ndim == 2:
        values = _unflattened(values, shape, channel_axis)
    own = values.shape[1:]
    if shape is None and len(own) == 2 and own[1] in _CHANNEL_COUNTS[1:] and own[0] > 2 * own[1]:
        raise ValueError(f"X looks like one colour image. Pass [image], or else give shape={own}.")
    if len(own) == 3 and channel_axis is None:
        channel_axis = next((axis for axis in (-1, 0) if own[axis] in _CHANNEL_COUNTS), None)
    if len(own) != 2 + (channel_axis is not None):
        raise ValueError(
            f"Image {where[0]} has shape {own}. An image has two axes, and a third only for "
            "channels, which channel_axis names."
        )
    values = (
        values[..., None]
        if channel_axis is None
        else values
        if channel_axis
        else np.moveaxis(values, 1, 3)
    )
    if shape not in (None, own, values.shape[1:3]):
        raise ValueError(f"Image {where[0]} has shape {own}, but shape={shape}.")
    return Stack(where, values)


def find_channel_axis(stacks: list[Stack]) -> int:
    """Return the axis of series that is not time: that of fixed size, or the far shorter."""
    shapes = np.array([values.shape[1:] for _, values in stacks if values.ndim == 3] or [(1, 1)])
    if (varies := np.ptp(shapes, axis=0) > 0).any():
        return -1 if varies[0] else 0
    first, last = shapes[0].tolist()
    if max(first, last) < 2 * min(first, last) and first > 1:
        raise ValueError(
            f"Each series has shape {(first, last)}, so either axis could be time. Give "
            "channel_axis=0 if the channels come first, or channel_axis=-1 if they come last."
        )
    return 0 if first < last else -1


def as_series(stack: Stack, channel_axis: int) -> Stack:
    """Give a stack the axes: sample, time, channel."""
    where, values = stack
    if values.ndim > 3:
        raise ValueError(
            f"Series {where[0]} has shape {values.shape[1:]}, but may have only time and channels."
        )
    if values.ndim == 2:
        return Stack(where, values[..., None])
    return Stack(where, values if channel_axis else values.transpose(0, 2, 1))
