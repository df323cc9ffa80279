"""Where arrays live: with NumPy on the processor, or with PyTorch."""

from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np


class Device(NamedTuple):
    """An array library, and where its arrays live."""

    library: str = "numpy"
    name: str = "cpu"

    @property
    def xp(self) -> ModuleType:
        """The library's namespace."""
        return import_module(self.library)

    @property
    def is_numpy(self) -> bool:
        """Whether skot's own kernels can read the arrays."""
        return self.library == "numpy"

    def put(self, array: Any) -> Any:
        """Return a NumPy array on the device."""
        return self.xp.asarray(array, device=self.name, copy=None if self.is_numpy else True)

    def get(self, array: Any) -> Any:
        """Return a device's array as a NumPy array."""
        return np.asarray(self.xp.asarray(array, device="cpu"))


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
    return Device("torch", name)
