"""Read labels: classes, or for the adapter also real targets, some perhaps unknown."""

import reprlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skot._core.arrays import Floats, Ints
from skot._inputs.checks import check_masses
from skot._inputs.tables import readable

TARGET_PARAMETERS = ("X_target", "y_target", "target_weight")
_MOST_FLOAT_CLASSES = 20


def unwrapped(value: Any) -> Any:
    """Take a fit parameter out of the tuple that hides it from cross-validation."""
    wrapped = (
        isinstance(value, tuple)
        and len(value) == 1
        and (hasattr(value[0], "shape") or isinstance(value[0], list | tuple))
    )
    return value[0] if wrapped else value


class PipelineTarget:
    """The target, which can be made only once a pipeline's earlier steps are fitted."""

    def __init__(self, make: Callable[[], Any], target_type: str) -> None:
        self.make, self.target_type = make, target_type

    def __call__(self) -> Any:
        return self.make()

    def __reduce__(self) -> tuple[Any, ...]:
        # A pipeline's ``memory`` hashes this. The rows alone count, and not the later steps.
        return PipelineTarget, (partial(unwrapped, (self.make(),)), self.target_type)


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
        else np.asarray(readable(y), dtype=object)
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
    y: Any, n_source: int, y_target: Any, n_target: int, kind: str
) -> tuple[list[Any] | None, Any, Any]:
    """Return the classes (None for regression), and both domains' labels as `Domain` holds them.

    If ``kind`` is ``"auto"``, floats are classes if they are all whole, unless ``y_target`` is
    given and they are many.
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
    floats = [float(v) for v in own.flat if isinstance(v, float | np.floating)]
    looks_real = not all(map(float.is_integer, floats)) or (
        other is not None and len(set(floats)) > _MOST_FLOAT_CLASSES
    )
    is_real = kind == "regression" or (kind == "auto" and looks_real)
    if own.ndim == 2 and other is None and not is_real:
        return None, None, None  # several classes matter only beside the target's
    if own.ndim == 2 or is_real:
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
                "labels with None or NaN. For regression, set target_type='regression'."
            )
        other = np.array([-1 if _is_unknown(v) else codes[v] for v in other.flat])
    return classes, np.array([codes[v] for v in own]), other


def read_proportions(given: Any, classes: list[Any] | None) -> Floats | None:
    """Return each class's share, from a mapping, or from a list in the classes' order."""
    if given is None:
        return None
    if classes is None:
        raise ValueError("target_proportions needs class labels in y.")
    if hasattr(given, "keys"):
        given = dict(given)
        if set(given) - set(classes) and set(classes) - set(given):
            raise ValueError(f"target_proportions must name the classes {reprlib.repr(classes)}.")
        # A training split may lack a class, and the target may too.
        given = [given.get(label, 0) for label in classes]
    shares = check_masses(given, "target_proportions", len(classes))
    return shares / shares.sum()


def read_domains(
    sample_domain: Any, size: int, names: list[Any] | None = None
) -> tuple[list[Any], Ints]:
    """Return the sources' names, by default those that occur, and each row's place among them."""
    if sample_domain is None:
        return [None], np.zeros(size, np.int64)
    values = _column(
        [sample_domain] * size if np.ndim(sample_domain) == 0 else sample_domain,
        "sample_domain",
        size,
    )
    if values.ndim > 1 or any(map(_is_unknown, values)):
        raise ValueError("sample_domain must name one source for each row.")
    names = names or sorted(set(values), key=lambda label: (isinstance(label, str), label))
    codes = {name: code for code, name in enumerate(names)}
    if strays := set(values) - set(codes):
        raise ValueError(
            f"sample_domain has {strays.pop()!r}, but the fitted sources are {reprlib.repr(names)}."
        )
    return names, np.array([codes[value] for value in values])


def read_classes(y: Any, size: int, estimator: Any) -> tuple[Any, Ints]:
    """Return the sorted classes of one column of labels, and each row's place among them."""
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
    check_classification_targets(y)
    if len(y) != size:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {size}, and y has {len(y)}."
        )
    return np.unique(y, return_inverse=True)
