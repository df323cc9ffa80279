"""How skot compiles its kernels."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])

# Kernels never allocate: callers pass workspaces. That lets us turn off Numba's
# reference counting, whose atomic operations would cost more than a small solve.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

#: Numba compiles a helper once more for each literal that starts an argument. This hides one.
plain = cast(Callable[[int], int], numba.int64)


def source_digest(package: Path) -> str:
    """Hash the files that hold kernels, or the types and constants that kernels use."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if path.stem in ("blocks", "units") or b"numba" in source or b"skot._core.jit" in source:
            digest.update(source)
    return digest.hexdigest()[:8]


_DIGEST = source_digest(Path(__file__).parents[1])


class _ForgivingCache(FunctionCache):
    """Treats a damaged file as a miss, and a full disk as no cache."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def _refuse_to_interpret(*arguments: Any) -> None:
    raise RuntimeError(
        "NUMBA_DISABLE_JIT is set, but skot's kernels use vector instructions that run only "
        "when compiled. Unset it."
    )


def kernel(function: F) -> F:
    """Compile an entry point on its first call, and cache it on disk."""
    if numba.config.DISABLE_JIT:
        return cast(F, _refuse_to_interpret)
    # Numba checks only the function's own file for changes, but names the cache
    # after the function. The digest retires the cache when a helper changes.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles anew
        compiled._cache = _ForgivingCache(function)
    return cast(F, compiled)


def helper(function: F) -> F:
    """Compile a function that only kernels call, into its callers."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def summing_helper(function: F) -> F:
    """Compile a helper whose sums may be regrouped, so that LLVM can vectorise them."""
    options = {"no_cpython_wrapper": True, "fastmath": {"reassoc", "contract"}, **_OPTIONS}
    return cast(F, numba.njit(**options)(function))
