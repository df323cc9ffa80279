"""Regularisers as the dual ascent sees them. A new one is a named tuple with two methods.

``conjugate(t)`` gives the convex conjugate of ``Phi`` and its first two derivatives; the
first is the plan's density. ``derivative(z)`` gives that of ``Phi``.
"""

import math
from typing import NamedTuple

from skot._core.jit import method


class Entropy(NamedTuple):
    """``z log z``. Sinkhorn is faster; this serves where each iteration is recorded."""

    q: float = 1.0

    def conjugate(self, t: float) -> tuple[float, float, float]:
        z = math.exp(t - 1.0)
        return z, z, z

    def derivative(self, z: float) -> float:
        return math.log(z) + 1.0


class Quadratic(NamedTuple):
    """``z**2 / 2``."""

    q: float = 2.0

    def conjugate(self, t: float) -> tuple[float, float, float]:
        z = t if t > 0.0 else 0.0
        return z * z / 2.0, z, 1.0 if t > 0.0 else 0.0

    def derivative(self, z: float) -> float:
        return z


class Power(NamedTuple):
    """Tsallis's ``(z**q - z) / (q - 1)``, in a form that stays accurate near ``q = 1``."""

    q: float

    def conjugate(self, t: float) -> tuple[float, float, float]:
        rise = (self.q - 1.0) * (t - 1.0) / self.q  # z ** (q - 1) is 1 + rise
        if rise <= -1.0 and self.q > 1.0:
            return 0.0, 0.0, 0.0
        rise = max(rise, -1.0 + 2.0**-53)
        z = 1.0 + rise if self.q == 2.0 else math.exp(math.log1p(rise) / (self.q - 1.0))
        return z * (1.0 + rise), z, z / (self.q * (1.0 + rise))

    def derivative(self, z: float) -> float:
        return 1.0 + self.q * math.expm1((self.q - 1.0) * math.log(z)) / (self.q - 1.0)


Regularizer = Entropy | Quadratic | Power


def find_regularizer(name: str | float) -> Regularizer | None:
    """Return the regulariser for a name or for Tsallis's ``q``; None for the entropy."""
    if isinstance(name, str):
        return Quadratic() if name == "quadratic" else None
    return Power(name)


@method
def conjugate(self: Regularizer, t: float) -> tuple[float, float, float]:
    """Call the method of this name."""
    return self.conjugate(t)


@method
def derivative(self: Regularizer, z: float) -> float:
    """Call the method of this name."""
    return self.derivative(z)
