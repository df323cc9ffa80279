"""How skot compiles its kernels."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import llvmlite
import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import overload

# Kernels never allocate: callers pass workspaces. That lets us turn off Numba's
# reference counting, whose atomic operations would cost more than a small solve.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

#: Numba compiles a helper once more for each literal that starts an argument. This hides one.
plain = cast(Callable[[int], int], numba.int64)

_COMPILES = re.compile(r"(?:from|import) (?:numba|skot\._core\.jit)\b")
_IMPORT = re.compile(r"from (skot[\w.]*) import (\([^)]*|.*)")


def source_digest(package: Path) -> str:
    """Hash the modules that compile anything, and all that they import from the package."""
    sources = {
        ".".join((package.name, *path.relative_to(package).with_suffix("").parts)): path.read_text(
            "utf-8"
        )
        for path in package.rglob("*.py")
    }
    pending = [name for name, source in sources.items() if _COMPILES.search(source)]
    used = set(pending)
    while pending:
        for module, names in _IMPORT.findall(sources[pending.pop()]):
            inner = (f"{module}.{name}" for name in ("__init__", *re.findall(r"\w+", names)))
            pending += (new := {module, *inner} & sources.keys() - used)
            used |= new
    text = "".join(sources[name] for name in sorted(used))
    return hashlib.sha256(text.encode()).hexdigest()[:8]


_DIGEST = source_digest(Path(__file__).parents[1])


class _LabelledFiles(IndexDataCacheFile):
    """Each file of machine code says what it was compiled from, and is used only for that.

    Numba writes its index first and reuses file names. So after a failed write, or a race between
    two processes, the index can point to another version's or another signature's code.
    """

    def _label(self, key: Any) -> Any:
        return self._version, llvmlite.__version__, self._source_stamp, key

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._label(key), data))

    def load(self, key: Any) -> Any:
        label, data = super().load(key) or (None, None)
        return data if label == self._label(key) else None


class _ForgivingCache(FunctionCache):
    """Treats a damaged file as a miss, and a full disk as no cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _LabelledFiles(self.cache_path, self._impl.filename_base, stamp)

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


class _LinkedOnly(JITCodeLibrary):
    """A helper's code, which is optimised and made into machine code only inside each kernel.

    Numba would also do both for the helper alone, which adds a third to the time to compile.
    """

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


_HELPER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": _HelperCompiler}


def _refuse_to_interpret(*arguments: Any) -> None:
    raise RuntimeError(
        "NUMBA_DISABLE_JIT is set, but skot's kernels use vector instructions that run only "
        "when compiled. Unset it."
    )


def kernel[F: Callable[..., Any]](function: F) -> F:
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


def helper[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only kernels call, into its callers."""
    return cast(F, numba.njit(forceinline=True, **_HELPER_OPTIONS)(function))


def summing_helper[F: Callable[..., Any]](function: F) -> F:
    """Compile a helper whose sums may be regrouped, so that LLVM can vectorise them."""
    return cast(F, numba.njit(fastmath={"reassoc", "contract"}, **_HELPER_OPTIONS)(function))


def method[F: Callable[..., Any]](declaration: F) -> F:
    """Let kernels call the method of this name on their first argument, a named tuple."""

    @wraps(declaration)
    def choose(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, declaration.__name__)

    overload(declaration, strict=False, jit_options={"forceinline": True, **_HELPER_OPTIONS})(
        choose
    )
    return declaration
