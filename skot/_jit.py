"""How skot compiles its kernels."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Kernels never allocate: callers pass workspaces. That lets us turn off Numba's
# reference counting, whose atomic operations would cost more than a small solve.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_PACKAGE = Path(__file__).parent
_SOURCES = [
    _PACKAGE / "_jit.py",
    _PACKAGE / "_lanes.py",
    _PACKAGE / "_blocks.py",
    *sorted(_PACKAGE.glob("_solvers/*.py")),
]
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:8]


def kernel(function: F) -> F:
    """Compile an entry point on its first call, and cache it on disk."""
    # Numba checks only the function's own file for changes, but names the cache
    # after the function. The digest retires the cache when a helper changes.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles anew
        compiled.enable_caching()
    return cast(F, compiled)


def helper(function: F) -> F:
    """Compile a function that only kernels call, into its callers."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def summing_helper(function: F) -> F:
    """Compile a helper whose sums may be regrouped, so that LLVM can vectorise them."""
    options = {"no_cpython_wrapper": True, "fastmath": {"reassoc", "contract"}, **_OPTIONS}
    return cast(F, numba.njit(**options)(function))
