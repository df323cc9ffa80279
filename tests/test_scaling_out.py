"""Processes, a Dask cluster, the cache, interruption and PyTorch."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from functools import partial

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from stored import FOLDER, cached_jobs
from threadpoolctl import threadpool_info, threadpool_limits

import skot
from skot._engine.tasks import Runner
from skot._metrics import Metric, base
from skot._space.parameters import Parameters
from skot._space.space import Space
from skot._stored import cache


def distances(X, Y=None, **options):
    return skot.pairwise_distances(X, Y, **{"support": (8, 8), **options})


@pytest.fixture
def solved(monkeypatch):
    """Lists the number of pairs in each tile that is computed."""
    counts, compute = [], Metric.distances
    monkeypatch.setattr(
        Metric, "distances", lambda *call: counts.append(len(call[3])) or compute(*call)
    )
    monkeypatch.setattr(base, "_MOST_PAIRS_PER_TILE", 100)
    return counts


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_dask_runs_matrices_searches_and_grids(client, digits):
    X, y = digits[0][:300], digits[1][:300]
    search = GridSearchCV(skot.OTKNeighborsClassifier(support=(8, 8)), {"p": [1, 2]}, cv=2)

    def results():
        neighbours = skot.OTKNeighborsTransformer(support=(8, 8)).fit(X).kneighbors()
        return distances(X), neighbours, search.fit(X, y).cv_results_["mean_test_score"]

    with joblib.parallel_config("dask"):
        spread = results()
    for found, expected in zip(spread, results(), strict=True):
        assert_array_equal(found, expected)
    assert all(client.run(lambda dask_worker: dask_worker.state.executed_count > 3).values())


def test_dask_runs_structures_and_graphs(client, digits):
    X, tree = digits[0][:200], skot.Geodesic(np.eye(64, k=1))
    shapes = skot.GraphClouds().fit_transform([np.triu(row.reshape(8, 8) > 8) for row in X])

    def results():
        return skot.pairwise_distances(shapes, metric="gromov"), distances(X, support=tree)

    with joblib.parallel_config("dask"):
        spread = results()
    assert_array_equal(spread, results())


def test_dask_gets_the_data_once(client, digits, monkeypatch):
    sent = []
    monkeypatch.setattr(
        base.Prepared, "__getstate__", lambda rows: sent.append(len(rows)) or vars(rows)
    )
    with joblib.parallel_config("dask"):
        distances(digits[0][:300], digits[0][:400])
    assert sent == [300, 400]


def test_killing_a_dask_worker_changes_nothing(client, digits, monkeypatch):
    X, pids = digits[0][:500], list(client.run(os.getpid).values())
    run = Runner.map

    def run_and_kill(*arguments):
        for k, result in enumerate(run(*arguments)):
            if k == 1:
                os.kill(pids.pop(), signal.SIGKILL)
            yield result

    with monkeypatch.context() as patch, joblib.parallel_config("dask"):
        patch.setattr(Runner, "map", run_and_kill)
        found = distances(X)
    assert len(pids) == 1
    assert_array_equal(found, distances(X))


def test_processes_share_large_data_through_memory_maps(rng):
    X, options = rng.random((3000, 64)), {"reg": 1.0, "support": (8, 8)}
    with joblib.parallel_config("loky"):
        found = distances(X[:4], X, n_jobs=2, **options)
        neighbours = skot.OTKNeighborsTransformer(n_jobs=2, **options).fit(X).kneighbors(X[:4])[0]
    assert_array_equal(found, distances(X[:4], X, **options))
    assert_array_equal(neighbours, np.sort(found)[:, :5])


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_nested_jobs_do_not_oversubscribe(backend):
    cores = joblib.cpu_count()
    inner = joblib.Parallel(max(2, cores), backend)(
        joblib.delayed(lambda: Runner(-1, 0, None).n_workers)() for _ in range(2)
    )
    assert inner == [1, 1]
    assert Runner(-1, 0, None).n_workers == cores


def test_an_interrupted_matrix_resumes(digits, tmp_path, solved, monkeypatch):
    X, compute = digits[0][:40], Metric.distances

    def interrupted(*call):
        if len(solved) == 4:
            raise KeyboardInterrupt
        return compute(*call)

    with monkeypatch.context() as patch:
        patch.setattr(Metric, "distances", interrupted)
        with pytest.raises(KeyboardInterrupt):
            distances(X, memory=tmp_path)
    found = distances(X, memory=tmp_path)
    assert sum(solved) == 40 * 41 // 2
    assert_array_equal(found, distances(X))


def test_estimators_reuse_the_cache(digits, tmp_path, solved):
    X, y, memory = digits[0][:30], digits[1][:30], joblib.Memory(tmp_path, verbose=0)
    model = skot.OTKNeighborsClassifier(algorithm="brute", support=(8, 8), memory=memory).fit(X, y)
    expected = model.kneighbors(X)
    solved.clear()
    assert_array_equal(model.set_params(weights="distance").kneighbors(X.copy()), expected)
    assert not solved
    assert model.kneighbors(X, 7)[0].shape == (30, 7)


@pytest.mark.parametrize(
    "change",
    [
        {"reg": 0.9},
        {"p": 2},
        {"tol": 0.1},
        {"max_iter": 2, "tol": 0},
        {"support": (4, 16)},
        {"cost": "cityblock"},
        {"metric": "sinkhorn_divergence"},
        {"regularizer": "quadratic"},
        {"cost": lambda x, y: abs(x - y).max()},
    ],
    ids=lambda change: next(iter(change)),
)
def test_the_key_covers_what_changes_values(digits, tmp_path, change):
    X, first = digits[0][:4], {"reg": 1.0, "memory": tmp_path}
    distances(X, **first)
    assert_array_equal(distances(X, **first | change), distances(X, **{"reg": 1.0} | change))
    assert_array_equal(distances(X[::-1], **first), distances(X[::-1], reg=1.0))


@pytest.mark.filterwarnings("ignore:.*Exception while loading")
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:-300] + bytes(8) + data[-292:],
        lambda data: b"N.",
    ],
    ids=["torn", "flipped", "foreign"],
)
def test_damaged_entries_are_recomputed(digits, tmp_path, damage):
    X = digits[0][:12]
    expected = distances(X, memory=tmp_path)
    (entry,) = tmp_path.rglob("output.pkl")
    entry.write_bytes(damage(entry.read_bytes()))
    assert_array_equal(distances(X, memory=tmp_path), expected)


def test_out_fills_a_memory_map(digits, tmp_path):
    X, out = digits[0][:20], np.memmap(tmp_path / "out", np.float32, "w+", shape=(20, 20))
    assert distances(X, out=out) is out
    assert_array_equal(out, distances(X).astype(np.float32))
    with pytest.raises(ValueError, match="out must be"):
        distances(X, out=np.empty((20, 20), int))
    with pytest.raises(MemoryError, match="memory map"):
        distances(np.ones((10**6, 2)), support="line")


ENDLESS = """
import threading, numpy as np, skot
X = np.random.default_rng(0).random((200, 64))
if {kind!r} == "search":
    clouds = np.random.default_rng(0).random((20000, 150, 4))
    model = skot.OTKNeighborsTransformer(support="clouds", n_jobs={n_jobs}).fit(clouds)
def call(n):
    options = dict(reg=0.1, max_iter=n, tol=0)
    if {kind!r} == "one":
        skot.solve(X[0], X[0], X[:64], **options)
    elif {kind!r} == "large":
        pair = np.random.default_rng(0).normal(size=(2, min(2000 * n, 10**6), 3))
        skot.pairwise_distances(pair[:1], pair[1:], support="clouds")
    elif {kind!r} == "search":
        model.radius_neighbors(clouds[: min(n, 50)], radius=9.0 * (n > 1))
    else:
        skot.pairwise_distances(X, support=(8, 8), n_jobs={n_jobs}, **options)
call(1)
try:
    print("ready", flush=True)
    call(10**15)
except KeyboardInterrupt:
    for thread in set(threading.enumerate()) - {{threading.current_thread()}}:
        thread.join()
    print("stopped")
"""


@pytest.mark.parametrize(
    ("kind", "n_jobs"), [("one", 1), ("large", 1), ("search", 1), ("many", 1), ("many", 2)]
)
def test_ctrl_c_ends_an_endless_call_and_its_threads(kind, n_jobs):
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
        + ENDLESS.format(kind=kind, n_jobs=n_jobs)
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            threading.Timer(0.5, process.send_signal, [signal.SIGINT]).start()
            assert process.communicate(timeout=120)[0] == "stopped\n"
        finally:
            process.kill()


def test_the_configured_number_of_jobs_counts():
    with joblib.parallel_config(n_jobs=2):
        assert Runner(None, 0, None).n_workers == 2


@pytest.mark.parametrize("backend", ["multiprocessing", "loky", "dask"])
def test_processes_take_a_lambda_as_the_cost(client, digits, backend):
    X = digits[0][:150]
    with joblib.parallel_config(backend, n_jobs=2):
        found = distances(X, cost=lambda x, y: abs(x - y).sum())
    assert_allclose(found, distances(X, cost="cityblock"))


def test_a_cache_from_the_first_release_is_reused(digits, tmp_path, solved):
    shutil.unpack_archive(FOLDER / "cache_1.zip", tmp_path)
    for code in tmp_path.rglob("func_code.py"):
        code.write_bytes(b"# first line: \xff")
    found = distances(digits[0][:3], memory=tmp_path)
    assert not solved
    assert_allclose(found, distances(digits[0][:3]))


@pytest.mark.parametrize("archive", ["cache_1_of_python_3_14.zip", f"cache_{cache.FORMAT}.zip"])
def test_each_kind_of_stored_tile_is_reused(tmp_path, monkeypatch, archive):
    shutil.unpack_archive(FOLDER / archive, tmp_path)
    monkeypatch.setattr(cache, "_remembered", partial(refusing_to_work, cache._remembered))
    for found, expected in zip(cached_jobs(tmp_path), cached_jobs(None), strict=True):
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def refusing_to_work(remembered, store, job, earlier, work, shared, tile):
    return remembered(
        store, job, earlier, lambda *_: pytest.fail("a tile was computed"), shared, tile
    )


def test_any_declared_parameter_enters_the_key():
    @dataclass(kw_only=True, eq=False)
    class Extended(Parameters):
        novel: float = 0.0

    usual, novel = (Space(Extended(support=(2,), metric="emd", novel=x)) for x in (0.0, 1.0))
    assert cache.changed_values(usual) == {"support": (2,), "metric": "emd"}
    assert cache.changed_values(novel) == {"support": (2,), "metric": "emd", "novel": 1.0}


def test_blas_has_one_thread_inside_skots_threads_and_its_own_afterwards():
    def threads(*_):
        return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    runner = Runner(2, 0, None)
    with threadpool_limits(2):
        first, second = (runner.map(threads, None, range(2), 2, None) for _ in range(2))
        assert [next(first), next(second), *first, *second] == [1] * 4
        with runner.threads() as run:
            assert list(run(threads, range(2))) == [1 if joblib.cpu_count() > 1 else 2] * 2
        assert threads() == 2
