"""Memory and devices."""

from typing import Any

import psutil

from skot._solvers.batched import Device


def fits_in_memory(n_floats: float) -> bool:
    """Whether the machine has room for this many more float64 numbers."""
    return n_floats < 2**20 or 8 * n_floats <= psutil.virtual_memory().available


def require_memory(n_floats: float, what: str, advice: str) -> None:
    """Refuse work that cannot fit, before it starts."""
    if not fits_in_memory(n_floats):
        free = psutil.virtual_memory().available / 2**30
        raise MemoryError(
            f"{what} needs about {n_floats / 2**27:.1f} GiB, but {free:.1f} GiB are free. {advice}"
        )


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
