"""Samples grouped by shape, so that each step is a few calls on long arrays."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skot._core.arrays import Floats, Ints
from skot._core.measures import row_entries

_CHUNK_FLOATS = 2**16  # a chunk's temporary arrays then stay in cache
_TRAINING_SAMPLES = 500  # enough to estimate a few dozen means and covariances


class Stack(NamedTuple):
    """The samples at ``where`` in the user's order. Channels are on the last axis."""

    where: Ints
    values: Any


def chunks(stacks: Sequence[Stack]) -> Iterator[Stack]:
    """Cut stacks into small ones of float64."""
    for where, values in stacks:
        step = max(1, _CHUNK_FLOATS // values[0].size)
        for first in range(0, len(where), step):
            part = np.ascontiguousarray(values[first : first + step], np.float64)
            yield Stack(where[first : first + step], part)


def training_sample(stacks: Sequence[Stack], most: int = _TRAINING_SAMPLES) -> list[Floats]:
    """Return some samples, spaced evenly along one direction, whatever their order and unit."""
    keys, levels, samples = [], [], []
    for _, values in chunks(stacks):
        flat = values.reshape(len(values), -1)
        levels.append(flat[:, 0].copy())
        keys.append(np.einsum("ij,j->i", flat - flat[:, :1], np.cos(np.arange(flat.shape[1]) ** 2)))
    order = np.lexsort((np.concatenate(levels), np.concatenate(keys)))
    chosen = order[np.linspace(0, len(order) - 1, min(len(order), most)).round().astype(int)]
    starts = np.cumsum([0, *(len(stack.where) for stack in stacks)])
    for k, owner in zip(chosen, starts.searchsorted(chosen, "right") - 1, strict=True):
        samples.append(stacks[owner].values[k - starts[owner]])
    return samples


def stacked(samples: Sequence[Any]) -> list[Stack]:
    """Group arrays by their shape."""
    groups: dict[tuple[int, ...], list[int]] = {}
    for k, sample in enumerate(samples):
        groups.setdefault(sample.shape, []).append(k)
    return [Stack(np.array(own), np.array([samples[k] for k in own])) for own in groups.values()]


def describe_all(
    stacks: Sequence[Stack], describe: Callable[[Floats], tuple[Floats, Floats, Ints]]
) -> tuple[Floats, Floats, Ints]:
    """Join each chunk's points, weights and sizes in the user's order. Return an ``indptr``."""
    n_samples, n_done, size = sum(len(stack.where) for stack in stacks), 0, 0
    points, parts = np.empty((0, 0)), []
    for where, values in chunks(stacks):
        new, *rest = describe(values)
        n_done, size = n_done + len(where), size + len(new)
        # One array grows in place, since joining the chunks would hold all points twice.
        if size > len(points):
            points.resize(
                (size + size * (n_samples - n_done) // n_done, new.shape[1]), refcheck=False
            )
        points[size - len(new) : size] = new
        parts.append((where, *rest))
    points.resize((size, points.shape[1]), refcheck=False)
    where, weights, sizes = map(np.concatenate, zip(*parts, strict=True))
    indptr = np.concatenate([[0], sizes.cumsum()])
    if len(stacks) == 1:
        return points, weights, indptr
    indptr, entries = row_entries(indptr, where.argsort())
    return points[entries], weights[entries], indptr


@lru_cache(maxsize=64)
def _averaging(n_old: int, n_new: int) -> Any:
    cuts = np.union1d(np.arange(n_old + 1) * n_new, np.arange(n_new + 1) * n_old)
    return sparse.csr_array((np.diff(cuts) / n_old, (cuts[:-1] // n_old, cuts[:-1] // n_new)))


def resampled(values: Floats, axis: int, size: int) -> Floats:
    """Give an axis another size, by averaging what each new step covers."""
    if values.shape[axis] == size:
        return values
    lines = np.moveaxis(values, axis, 0)
    means = _averaging(len(lines), size) @ lines.reshape(len(lines), -1)
    return np.ascontiguousarray(np.moveaxis(means.reshape(size, *lines.shape[1:]), 0, axis))


def centre_and_spread(values: Floats) -> tuple[Floats, Floats]:
    """Return the columns' means and standard deviations, the latter 1 where they are constant."""
    centre = values[0] + (values - values[0]).mean(axis=0)
    largest = abs(values - centre).max(axis=0)
    unit = np.where(largest > 0, largest, 1.0)
    return centre, np.where(largest > 0, unit * ((values - centre) / unit).std(axis=0), 1.0)
