"""Names for array types, and the padding that vector kernels need."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
# Unsigned, so that kernels index with them and skip the check for negative indices.
Indices = NDArray[np.uint32]
Flags = NDArray[np.bool_]
