import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import skot
from skot._core.jit import source_digest

PACKAGE = Path(skot.__file__).parent
# A module may import from its own layer and from those after it.
LAYERS = [
    ["__init__"],
    ["nn", "plot", "selection"],
    ["averaging", "centroid", "cluster", "discriminant", "metric_learning"],
    ["descriptions", "embedding", "graphs", "preprocessing", "sliced"],
    [
        "adaptation",
        "graph",
        "linear_model",
        "neighbors",
        "pairwise",
        "plan",
        "transformer",
        "transport",
        "two_sample",
    ],
    ["_base"],
    ["_stored"],
    ["_means"],
    ["_learning"],
    ["_space"],
    ["_inputs", "cloud", "costs", "geodesic", "regularizers"],
    ["_engine", "_adaptation", "_descriptions", "_drift", "_slices"],
    ["_bounds"],
    ["_metrics"],
    ["_solvers"],
    ["_geometry"],
    ["_core"],
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_one_way():
    depth = {name: k for k, layer in enumerate(LAYERS) for name in layer}
    for path in PACKAGE.rglob("*.py"):
        owner = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for module in imports(path):
            top, _, rest = module.partition(".")
            if top == "skot":
                assert depth[rest.split(".")[0] or "__init__"] >= depth[owner], (path, module)
            if owner == "_solvers":
                assert not module.startswith(("skot._geometry", "skot._core.measures")), path
            if depth[owner] > depth["_engine"]:
                assert top not in ("joblib", "sklearn"), (path, module)


def run(code, **environment):
    subprocess.run(
        [sys.executable, "-c", code],
        check=True,
        env={**os.environ, **environment},
        cwd=Path(__file__).parent,
    )


def test_import_compiles_nothing_and_changes_no_setting():
    run("""
import sys, sklearn
from numba.core import event
before = sklearn.get_config()
with event.install_recorder("numba:compile") as recorder:
    import skot
assert not recorder.buffer and sklearn.get_config() == before
assert not {"ot", "matplotlib", "torch"} & set(sys.modules)
""")


def test_kernels_stay_in_bounds(tmp_path):
    run("import every_kernel", NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(tmp_path))


def test_kernels_run_where_no_cache_can_be_written():
    code = "import skot; assert skot.pairwise_distances([[1, 0]], [[0, 1]], support='line') == 1"
    run(code, NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator", NUMBA_CACHE_DIR="")


def test_damaged_kernel_files_are_compiled_again(tmp_path):
    code = "import skot; assert skot.pairwise_distances([[1, 0]], [[0, 1]], support='line') == 1"
    run(code, NUMBA_CACHE_DIR=str(tmp_path))
    for pattern in ("*.nbc", "*.nbi"):
        for path in (paths := list(tmp_path.rglob(pattern))):
            path.write_bytes(path.read_bytes()[:40])
        assert paths
        run(code, NUMBA_CACHE_DIR=str(tmp_path))


def test_disabled_compilation_is_named():
    code = """
import pytest, skot
with pytest.raises(RuntimeError, match="NUMBA_DISABLE_JIT"):
    skot.solve([1], [1], [[0]])
"""
    run(code, NUMBA_DISABLE_JIT="1")


def test_the_kernels_digest_covers_whatever_kernels_import(tmp_path):
    (inner := tmp_path / "skot" / "inner").mkdir(parents=True)
    files = {
        "loop": "from skot._core.jit import helper\nfrom skot.inner import (\n    near,\n)",
        "near": "from skot.inner.far import SIZE",
        "far": "SIZE = 1",
        "__init__": "",
        "unused": "",
    }
    for name, source in files.items():
        (inner / f"{name}.py").write_text(source)
    for name, source in files.items():
        before = source_digest(inner.parent)
        (inner / f"{name}.py").write_text(f"{source}\n# changed")
        assert (source_digest(inner.parent) == before) == (name == "unused")


@pytest.mark.parametrize("change", ["numba.__version__ = 'next'", "os.remove(index)"])
def test_a_failed_write_leaves_no_stale_kernel_in_use(tmp_path, change):
    (tmp_path / "echo.py").write_text(
        "from skot._core.jit import kernel\n@kernel\ndef same(x):\n    return x"
    )
    start = f"import numba, os, pathlib, sys; sys.path.append({str(tmp_path)!r})\n"
    folder = {"NUMBA_CACHE_DIR": str(tmp_path)}
    run(start + "from echo import same; assert same(1) == 1", **folder)
    (index,) = tmp_path.rglob("*.nbi")
    start += f"import skot; index = {str(index)!r}\n"
    full_disk = """
def fail(*_):
    raise OSError("No space left on device")
numba.core.caching.IndexDataCacheFile._save_data = fail
"""
    check = "\nfrom echo import same; assert same(1.5) == 1.5"
    run(start + change + full_disk + check, **folder)
    run(start + change * ("version" in change) + check, **folder)
