"""Read the adapter's labels: any classes or real targets, some perhaps unknown."""

from typing import Any

import numpy as np

_MOST_FLOAT_CLASSES = 20


def _is_unknown(label: Any) -> bool:
    # NaN differs from itself, and pandas' NA refuses to say.
    return (
        label is None
        or label is np.ma.masked
        or ((label == label) is not True and (label == label) is not np.True_)
    )


def _column(y: Any, name: str, size: int) -> np.ndarray:
    values = (
        np.ma.filled(y.astype(object), np.nan)
        if np.ma.isMaskedArray(y)
        else np.asarray(y, dtype=object)
    )
    if values.ndim not in (1, 2) or len(values) != size:
        raise ValueError(f"{name} must have {size} rows, but has shape {values.shape}.")
    return values[:, 0] if values.shape[1:] == (1,) else values


def _as_numbers(values: np.ndarray, name: str) -> np.ndarray:
    try:
        numbers = np.array([np.nan if _is_unknown(v) else v for v in values.flat], np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold one class in each row, or real numbers.") from error
    if np.isinf(numbers).any():
        raise ValueError(f"{name} contains infinity.")
    return numbers.reshape(len(values), -1)


def read_labels(
    y: Any, n_source: int, y_target: Any, n_target: int
) -> tuple[list[Any] | None, Any, Any]:
    """Return the classes (None for regression), and both domains' labels as `Domain` holds them.

    Floats are classes if they are all whole, unless ``y_target`` is given and they are many.
    """
    if y is None:
        if y_target is not None:
            raise ValueError("y_target needs the source's labels y to compare with.")
        return None, None, None
    own = _column(y, "y", n_source)
    other = None if y_target is None else _column(y_target, "y_target", n_target)
    if any(map(_is_unknown, own.flat)):
        raise ValueError("y contains NaN or None. Only y_target may have unknown labels.")
    if other is not None and all(map(_is_unknown, other.flat)):
        other = None
    if own.ndim == 2 and other is None:
        return None, None, None  # several outputs matter only beside the target's
    floats = [float(v) for v in own.flat if isinstance(v, float | np.floating)]
    if (
        own.ndim == 2
        or not all(map(float.is_integer, floats))
        or (other is not None and len(set(floats)) > _MOST_FLOAT_CLASSES)
    ):
        numbers = _as_numbers(own, "y"), None if other is None else _as_numbers(other, "y_target")
        if other is not None and other.shape[1:] != own.shape[1:]:
            raise ValueError(f"y has shape {own.shape}, but y_target has shape {other.shape}.")
        return None, *numbers
    classes = sorted(set(own), key=lambda label: (isinstance(label, str), label))
    codes = {label: code for code, label in enumerate(classes)}
    if other is not None:
        if strays := {v for v in other.flat if not _is_unknown(v) and v not in codes}:
            raise ValueError(
                f"y_target has labels that y lacks, such as {next(iter(strays))!r}. Mark unknown "
                "labels with None or NaN. For regression, y must hold floats."
            )
        other = np.array([-1 if _is_unknown(v) else codes[v] for v in other.flat])
    return classes, np.array([codes[v] for v in own]), other
