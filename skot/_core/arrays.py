"""Names for array types, and the check that masses and costs share."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
# Unsigned, so that kernels index with them and skip the check for negative indices.
Indices = NDArray[np.uint32]
Flags = NDArray[np.bool_]


def check_non_negative(values: Floats, name: str) -> float:
    """Refuse values that are NaN, infinite or negative. Return the largest."""
    least, most = float(values.min()), float(values.max())
    if not 0.0 <= least <= most < np.inf:
        fault = "NaN" if np.isnan(least) else "a negative value" if least < 0 else "infinity"
        raise ValueError(f"{name} contains {fault}, but must be finite and non-negative.")
    return most
