"""Checks for parameters, which raise a ``ValueError`` that names the cause."""

import math
import os
import reprlib
import warnings
from collections.abc import Collection
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import sklearn

from skot._core.arrays import Floats, check_non_negative
from skot._inputs.tables import numeric, require_array_like

_LIBRARIES = tuple(
    f"{folder}{os.sep}"
    for folder in (Path(__file__).parents[1], *sklearn.__path__, *joblib.__path__)
)


def check_number(value: Any, name: str, *, zero: bool = False, optional: bool = False) -> Any:
    """Require a finite number above 0, or with ``zero``, at least 0."""
    if optional and value is None:
        return None
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and (0 < value < math.inf or (zero and value == 0))):
        kind = ("a non-negative" if zero else "a positive") + " finite number"
        raise ValueError(
            f"{name} must be {kind}{' or None' * optional}, not {reprlib.repr(value)}."
        )
    return float(value)


def check_count(value: Any, name: str, *, optional: bool = False, least: int = 1) -> Any:
    """Require an integer of at least 1, or at least 0."""
    if optional and value is None:
        return None
    if (
        not isinstance(value, Integral)
        or isinstance(value, bool)
        or not least <= int(value) < 2**62
    ):
        kind = "a positive" if least else "a non-negative"
        raise ValueError(
            f"{name} must be {kind} integer{' or None' * optional}, not {reprlib.repr(value)}."
        )
    return int(value)


def check_choice(value: Any, name: str, choices: Collection[Any] = (True, False)) -> Any:
    """Require one of a few names, or by default a flag."""
    if not isinstance(value, str | bool | np.bool_) or value not in choices:
        raise ValueError(
            f"{name} must be one of {', '.join(map(repr, choices))}, not {reprlib.repr(value)}."
        )
    return str(value) if isinstance(value, str) else bool(value)


def as_floats(values: Any, name: str) -> Floats:
    """Convert to float64. ``check_array`` would take longer than a small solve."""
    if type(values) not in (np.ndarray, list):
        require_array_like(type(values), name)
        values = numeric(values, name)
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":  # the numbers in dates depend on a hidden unit
            raise TypeError
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a dense, unmasked array of real numbers.") from error


def check_masses(values: Any, name: str, size: int | None = None) -> Floats:
    """Return a vector of finite, non-negative masses that are not all zero."""
    masses = as_floats(values, name)
    if masses.ndim != 1 or masses.size == 0:
        raise ValueError(
            f"{name} must be one-dimensional and not empty, but has shape {masses.shape}."
        )
    if size is not None and len(masses) != size:
        raise ValueError(f"{name} has {len(masses)} entries, but {size} are needed.")
    if check_non_negative(masses, name) == 0:
        raise ValueError(f"{name} is all zero: at least one weight must be positive.")
    return masses


def check_weights(values: Any, name: str, size: int) -> Floats:
    """Return one checked weight for each row. None weighs all rows by 1."""
    return np.ones(size) if values is None else check_masses(values, name, size)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the first line outside skot and the libraries that call it."""
    warnings.warn(message, category, skip_file_prefixes=_LIBRARIES)
