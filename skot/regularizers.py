"""Convex regularisers other than the entropy."""

from dataclasses import dataclass
from typing import Any

from skot._inputs.checks import check_number


@dataclass(frozen=True)
class Tsallis:
    """The regulariser ``Phi(z) = (z**q - z) / (q - 1)``, which is the entropy at ``q = 1``.

    Parameters
    ----------
    q : float
        Positive. Above 1, plans have exact zeros.

    Examples
    --------
    >>> import skot
    >>> skot.solve([0.5, 0.5], [0.5, 0.5], [[0, 4], [4, 0]], 0.5, regularizer=skot.Tsallis(2)).plan
    array([[0.5, 0. ],
           [0. , 0.5]])
    """

    q: float

    def __post_init__(self) -> None:
        check_number(self.q, "q")


def check_regularizer(regularizer: Any) -> str | float:
    """Return a regulariser as a plain value: its name, or Tsallis's ``q``."""
    if isinstance(regularizer, Tsallis):
        return "entropy" if regularizer.q == 1 else float(regularizer.q)
    if not isinstance(regularizer, str) or regularizer not in ("entropy", "quadratic"):
        raise ValueError(
            f"regularizer must be 'entropy', 'quadratic' or a skot.Tsallis, not {regularizer!r}."
        )
    return regularizer
