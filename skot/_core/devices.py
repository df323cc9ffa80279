"""Where dense sweeps run: with NumPy on the processor, or with PyTorch.

All that differs between the two is here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar

import numpy as np

from skot._core.arrays import Floats
from skot._core.exponential import soft_minimum
from skot._core.lanes import aligned

CostFunction = Callable[[Any, Any], Any]
# A cost is a norm of this order between embedded points, to this power, times this factor.
_NORMS = {
    "euclidean": (2, 1, 1.0),
    "sqeuclidean": (2, 2, 1.0),
    "cityblock": (1, 1, 1.0),
    "chebyshev": (np.inf, 1, 1.0),
    "cosine": (2, 2, 0.5),
    "correlation": (2, 2, 0.5),
}


@dataclass(frozen=True)
class Device:
    """The processor, whose arrays skot's own kernels can read."""

    name: str = "cpu"
    library: ClassVar[str] = "numpy"
    #: How many costs, and how many of a batch's masses, to work on at once.
    tile_arcs: ClassVar[int] = 2**18
    batch_bins: ClassVar[int] = 2**14
    #: Sweeps between two stopping tests.
    sweeps_per_test: ClassVar[int] = 1
    #: Whether every pair should go through matrix products, since no faster kernel runs here.
    prefers_products: ClassVar[bool] = False
    #: Whether a pair's last digits are the same in any batch.
    is_reproducible: ClassVar[bool] = True

    @property
    def xp(self) -> Any:
        """The array library's namespace."""
        return import_module(self.library)

    def put(self, array: Any) -> Any:
        """Return a NumPy array on the device."""
        return np.asarray(array)

    def get(self, array: Any) -> Any:
        """Return a device's array as a NumPy array. This waits for all work on it."""
        return np.asarray(array)

    def cost_function(self, name: str | None, on_processor: CostFunction) -> CostFunction | None:
        """Return a cost as a function of the device's arrays, or None if it has no such form."""
        return on_processor

    def soft_minima(
        self, cost: Any, potential: Any, reg: float, keep_terms: bool
    ) -> tuple[Any, Any]:
        """Return each row's `soft_minimum`, and if wanted its terms, in any scale."""
        terms: Floats = aligned(len(cost) if keep_terms else 1, cost.shape[1])
        return soft_minimum(cost, potential, reg, terms), terms[:, : cost.shape[1]]


@dataclass(frozen=True)
class TorchDevice(Device):
    """Any of PyTorch's devices."""

    library = "torch"
    tile_arcs, batch_bins = 2**26, 2**24
    sweeps_per_test = 8  # a test makes the host wait, which leaves the device without work
    prefers_products, is_reproducible = True, False

    def put(self, array: Any) -> Any:
        return self.xp.asarray(array, device=self.name, copy=True)

    def get(self, array: Any) -> Any:
        return array.cpu().numpy()

    def cost_function(self, name: str | None, on_processor: CostFunction) -> CostFunction | None:
        if name not in _NORMS:
            return None
        (order, power, factor), mode = _NORMS[name], "donot_use_mm_for_euclid_dist"
        return lambda x, y: factor * self.xp.cdist(x, y, order, compute_mode=mode) ** power

    def soft_minima(
        self, cost: Any, potential: Any, reg: float, keep_terms: bool
    ) -> tuple[Any, Any]:
        logs = (potential - cost) / reg
        log_sums = self.xp.logsumexp(logs, 1)
        return -reg * log_sums, self.xp.exp(logs - log_sums[:, None]) if keep_terms else None


def find_device(name: Any) -> Device:
    """Return NumPy for ``"cpu"``, and PyTorch for any other of its device names."""
    if not isinstance(name, str):
        raise ValueError(f"device must be a name such as 'cpu' or 'cuda', not {name!r}.")
    if name == "cpu":
        return Device()
    try:
        import torch
    except ImportError as error:
        raise ImportError(f"device={name!r} needs PyTorch: install skot's 'gpu' extra.") from error
    try:
        torch.zeros(1, dtype=torch.float64, device=name).item()
    except (AssertionError, RuntimeError, TypeError, ImportError) as error:
        raise ValueError(f"device={name!r} is not available: {error}. Use device='cpu'.") from error
    return TorchDevice(name)
