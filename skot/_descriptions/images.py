"""Images as points on a grid of cells, each with the edges and the colour around it."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skot._core.arrays import Flags, Floats, Ints
from skot._core.jit import kernel
from skot._core.lanes import WIDTH, fma, load, pack, splat, store
from skot._descriptions.reduction import Reduction
from skot._descriptions.stacks import (
    Stack,
    centre_and_spread,
    chunks,
    resampled,
    stacked,
    training_sample,
)

_CELLS, _MOST_CELLS = 14, 64  # along the longer side
_CELLS_ACROSS_OBJECT = 10  # a small object on a wide background gets a finer grid
_MANY_PIXELS, _SHRUNK_SIDE = 2**20, 512  # whole copies in double precision would fill the memory
_OTHER_UNIT = 16  # times the training values; halfway to 255, as a ratio
_DIRECTIONS = 2 * WIDTH
_FAINT = 0.1  # of an image's largest contrast; fainter cells count as background
# A background is plain if most of the border is near one colour, or half of it exactly that
# colour, and if the border is calmer than the rest, which is not so in a texture.
_NEAR, _MOST, _EXACT, _HALF, _CALMER = 0.15, 0.7, 0.02, 0.5, 0.75


class _Weights(NamedTuple):
    description: float  # its typical length, in cells
    brightness: float  # beside edges of variance 1
    hue: float


# Without a background, all images have the same positions, so descriptions must count more.
_ON_PLAIN, _IN_PHOTO = _Weights(3.0, 0.7, 2.0), _Weights(6.0, 0.8, 2.4)


class ImageRecipe(NamedTuple):
    """What was learned from the training images. ``centre`` and ``spread`` serve photos."""

    grid: tuple[int, int]
    is_plain: bool
    centre: float
    spread: float
    reduction: Any = None  # a `Reduction`, once the rest is known
    peaks: tuple[float, float] = (0.0, math.inf)  # the least and the greatest among photos

    @classmethod
    def fit(
        cls, stacks: list[Stack], n_cells: int | None, is_plain: bool | None, n_components: int
    ) -> ImageRecipe:
        """Decide what is None, and fit the reduction."""
        given, samples = stacks, training_sample(_shrunk(stacks, (1, 1), n_cells or 0))
        stacks, shape = stacked(samples), np.median([x.shape[:2] for x in samples], axis=0)
        near, exact, on_border, overall, extents = np.hstack(
            [_survey(images) for _, images in chunks(stacks)]
        )
        if is_plain is None:
            is_one_colour = near.mean() > _MOST or exact.mean() > _HALF
            is_plain = bool(is_one_colour and on_border.sum() <= _CALMER * overall.sum())
        if n_cells is None:
            wanted = _CELLS_ACROSS_OBJECT / np.median(extents) if is_plain else _CELLS
            n_cells = round(min(max(wanted, _CELLS), _MOST_CELLS, shape.max()))
        height, width = (max(1, round(side * n_cells / shape.max())) for side in shape)
        cells = [
            _resized(images, height, width).mean(axis=3).ravel() for _, images in chunks(stacks)
        ]
        centre, spread = map(float, centre_and_spread(np.concatenate(cells)))
        recipe = cls((height, width), is_plain, centre, spread)
        if not is_plain:
            recipe = recipe._replace(peaks=_peaks(given))
        parts = [recipe._cells(images)[2:] for _, images in chunks(stacks)]
        windows, tones = map(np.concatenate, zip(*parts, strict=True))
        return recipe._replace(reduction=Reduction.fit(windows, tones, 1.0, n_components))

    def checked(self, stacks: list[Stack]) -> list[Stack]:
        """Refuse photos in another unit than the training ones, and shrink very large images."""
        (least, most), grid = self.peaks, self.grid
        for where, images in stacks if most < math.inf else ():
            for k, image in zip(where, images, strict=True):
                peak = _peak(image)
                if peak > most * _OTHER_UNIT or (peak * _OTHER_UNIT < least and _has_tones(image)):
                    raise ValueError(
                        f"Image {k} has values up to {peak:g}, but the training photos peaked "
                        f"between {least:g} and {most:g}. Give all in one unit, such as 0 to 255."
                    )
        return _shrunk(stacks, (2 * grid[0], 2 * grid[1]), max(grid))

    @property
    def _weights(self) -> _Weights:
        return _ON_PLAIN if self.is_plain else _IN_PHOTO

    def _cells(self, images: Floats) -> tuple[Flags, Floats, Floats, Floats]:
        """Mark the cells that have mass, and return their masses, edges and tones."""
        height, width = self.grid
        if self.is_plain:
            colour, grey = _foreground(images)
        else:
            colour = (images - self.centre) / self.spread
            grey = colour.mean(axis=3)
        grey = _resized(grey, 2 * height, 2 * width)
        edges = np.zeros((len(grey), height + 2, width + 2, _DIRECTIONS))
        brightness = np.zeros((len(grey), height, width))
        mode: Any = "constant" if self.is_plain else "edge"
        _pool_edges(np.pad(grey, ((0, 0), (1, 1), (1, 1)), mode), edges, brightness)
        masses = brightness if self.is_plain else np.ones_like(brightness)
        largest = masses.max(axis=(1, 2), keepdims=True)
        kept = masses >= _FAINT * largest  # all cells of a blank image
        if not self.is_plain:
            edges = np.pad(edges[:, 1:-1, 1:-1], ((0, 0), (1, 1), (1, 1), (0, 0)), "edge")
        windows = sliding_window_view(edges, (3, 3, _DIRECTIONS), (1, 2, 3))[:, :, :, 0][kept]
        tones = self._weights.brightness * brightness[kept][:, None]
        if colour.shape[3] > 1:
            hues = _resized(colour, height, width)[kept]
            tones = np.hstack(
                [tones, self._weights.hue * (hues - hues.mean(axis=1, keepdims=True))]
            )
        return (
            kept,
            np.sqrt((masses + (largest == 0))[kept]),
            windows.reshape(len(tones), -1),
            tones,
        )

    @property
    def width(self) -> int:
        """The number of coordinates in a description."""
        return self.reduction.basis.shape[1]

    def describe(self, images: Floats, weight: float) -> tuple[Floats, Floats, Ints]:
        """Return the points, their masses, and how many each image has."""
        kept, masses, windows, tones = self._cells(images)
        descriptions = self.reduction(windows, tones) * (weight * self._weights.description)
        return np.column_stack([*np.nonzero(kept)[1:], descriptions]), masses, kept.sum(axis=(1, 2))


def _resized(images: Floats, height: int, width: int) -> Floats:
    return resampled(resampled(images, 1, height), 2, width)


def _peak(image: Any) -> float:
    return max(float(image.max()), -float(image.min()))


def _has_tones(image: Any) -> bool:
    """A very dark photo has few distinct values, and one in a smaller unit still has many."""
    return len(np.unique(image)) > _OTHER_UNIT


def _peaks(stacks: list[Stack]) -> tuple[float, float]:
    images = sorted((image for _, own in stacks for image in own), key=_peak)
    return _peak(next(filter(_has_tones, images), images[-1])), _peak(images[-1]) or math.inf


def _shrunk(stacks: list[Stack], parts: tuple[int, int], n_cells: int) -> list[Stack]:
    """Average very large images down to whole multiples of ``parts``, a strip at a time."""
    out = []
    for where, images in stacks:
        shape, side = np.array(images.shape[1:3]), max(_SHRUNK_SIDE, 2 * n_cells)
        if shape.prod() > _MANY_PIXELS and shape.max() > side:
            height, width = (
                (np.ceil(shape * side / shape.max() / parts) * parts).astype(int).tolist()
            )
            images = np.array([_in_strips(image, height, width) for image in images])
        out.append(Stack(where, images))
    return out


def _in_strips(image: Any, height: int, width: int) -> Floats:
    strips = np.array_split(image, min(len(image), 1 + image.size // _MANY_PIXELS))
    return resampled(
        np.vstack([resampled(own.astype(float), 1, width) for own in strips]), 0, height
    )


def _border(images: Floats) -> Floats:
    return np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]], axis=1)


def _foreground(images: Floats) -> tuple[Floats, Floats]:
    """Return the difference from the border's median colour, and its size, which peaks at 1."""
    border = np.sort(_border(images), axis=1)
    middle = border.shape[1] // 2
    colour = images - (border[:, middle - 1] / 2 + border[:, middle] / 2)[:, None, None]
    grey = abs(colour[..., 0]) if colour.shape[3] == 1 else abs(colour).max(axis=3)
    largest = grey.max(axis=(1, 2), keepdims=True)
    largest[largest == 0] = 1.0
    return colour / largest[..., None], grey / largest


def _survey(images: Floats) -> Floats:
    """Measure each image's border and contrast, and how much of it the object spans."""
    grey = _foreground(images)[1]
    strong = grey >= 0.5 * grey.max(axis=(1, 2), keepdims=True)
    spans = [
        lines.shape[1] - lines.argmax(axis=1) - lines[:, ::-1].argmax(axis=1)
        for lines in (strong.any(axis=2), strong.any(axis=1))
    ]
    border, extents = _border(grey), np.maximum(*spans) / max(grey.shape[1:])
    shares = ((border < tolerance).mean(axis=1) for tolerance in (_NEAR, _EXACT))
    return np.array([*shares, (border**2).mean(axis=1), (grey**2).mean(axis=(1, 2)), extents])


@kernel
def _pool_edges(padded: Floats, edges: Floats, brightness: Floats) -> None:
    """Add each pixel's Sobel gradient to its cell, as ``sqrt(length) * cos(angle)**2``.

    The angle is to each of eight directions, of which only those ahead of the gradient count.
    """
    root, zero = math.sqrt(0.5), splat(0.0)
    across, down = pack(1.0, root, 0.0, -root), pack(0.0, root, 1.0, root)
    for k in range(len(padded)):
        for i in range(padded.shape[1] - 2):
            above, row, below = padded[k, i], padded[k, i + 1], padded[k, i + 2]
            for j in range(padded.shape[2] - 2):
                brightness[k, i >> 1, j >> 1] += row[j + 1] / 4
                falling, rising = below[j + 2] - above[j], above[j + 2] - below[j]
                x = falling + rising + 2 * (row[j + 2] - row[j])
                y = falling - rising + 2 * (below[j + 1] - above[j + 1])
                if x * x + y * y > 1e-20:  # the root would amplify rounding errors
                    length = math.sqrt(x * x + y * y)
                    along = fma(splat(x), across, splat(y) * down)
                    scaled = along * splat(1 / (length * math.sqrt(length)))
                    for first, part in ((0, max(along, zero)), (WIDTH, min(along, zero))):
                        cell = k, (i >> 1) + 1, (j >> 1) + 1, first
                        store(edges, cell, fma(part, scaled, load(edges, cell)))
