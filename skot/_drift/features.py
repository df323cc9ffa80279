"""A column of both samples, and the order of rows and columns in which they are tested."""

from typing import Any, NamedTuple

import numpy as np

from skot._core.arrays import Flags, Ints


class Feature(NamedTuple):
    """Each row's value, as its place among the sorted ``levels``, or -1 if it is missing."""

    name: Any
    codes: Ints
    levels: Any

    @classmethod
    def of_numbers(cls, name: Any, values: Any) -> Feature:
        """Take NaN as missing."""
        levels, codes = np.unique(values, return_inverse=True)
        codes[np.isnan(values)] = -1
        return cls(name, codes, levels[~np.isnan(levels)])

    @classmethod
    def of_categories(cls, name: Any, values: list[Any]) -> Feature:
        """Take None as missing."""
        try:
            levels = sorted(set(values) - {None}, key=str)
        except TypeError as error:
            raise ValueError(
                f"Column {name!r} must hold one number or category in each row."
            ) from error
        place = {level: k for k, level in enumerate(levels)}
        return cls(name, np.array([place.get(x, -1) for x in values]), np.fromiter(levels, object))

    @property
    def is_categorical(self) -> bool:
        """Whether the levels have no order."""
        return self.levels.dtype == object

    @property
    def has_missing(self) -> bool:
        """Whether any value is missing."""
        return bool(self.codes.min() < 0)

    def counts(self, rows: Any = slice(None)) -> Ints:
        """Count the missing values, and then each level."""
        return np.bincount(self.codes[rows] + 1, minlength=len(self.levels) + 1)

    def distance(self, is_second: Flags) -> float:
        """Return W1 between the samples' known values. Any two categories are 1 apart."""
        a, b = self.counts(~is_second)[1:], self.counts(is_second)[1:]
        if not (a.any() and b.any()):
            return np.nan
        if self.is_categorical:
            return float(abs(a / a.sum() - b / b.sum()).sum() / 2)
        return float(abs(a.cumsum() / a.sum() - b.cumsum() / b.sum())[:-1] @ np.diff(self.levels))


def _mixed(words: Any) -> Any:
    words = (words ^ (words >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return (words ^ (words >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)


def random_order(features: list[Feature], is_second: Flags, rng: Any) -> tuple[Ints, Ints]:
    """Return uniformly random orders of the rows and the features, whatever order they came in.

    Both are sorted by their contents, and then shuffled. So no later tie is broken by the sample
    that a row is from.
    """
    codes = [feature.codes.view(np.uint64) for feature in features]
    row_keys, keys = is_second.astype(np.uint64), np.ones(len(codes), np.uint64)
    for _ in range(2):
        keys = _mixed(keys) + [_mixed(_mixed(row_keys) + own).sum() for own in codes]
        row_keys = row_keys + sum(_mixed(own + key) for own, key in zip(codes, keys, strict=True))
    return rng.permutation(row_keys.argsort()), rng.permutation(keys.argsort(kind="stable"))
