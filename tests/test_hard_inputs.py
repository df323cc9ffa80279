"""Small inputs that other libraries get wrong, with values from independent solvers."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from references import grid_cost
from scipy import sparse
from scipy.spatial import distance as distance_functions
from scipy.spatial.distance import pdist, squareform

import skot
from skot._core import resources


def distance(a, b, support="line", **options):
    return skot.pairwise_distances([a], [b], support=support, **options)[0, 0]


@pytest.mark.parametrize(
    ("a", "b", "options", "expected"),
    [
        (
            [0.7, 0.3, 0, 0],
            [0, 0, 0.4, 0.6],
            {"support": [0, 1, 3, 5], "cost": "sqeuclidean", "reg": 0.01},
            15.9,
        ),
        ([0.6, 0.4, 0, 0], [0, 0, 0.3, 0.7], {"reg": 0.5}, 2.3),
        ([0.5, 0.3, 0.2], [0.2, 0.3, 0.5], {"reg": 0.001}, 0.6),
        (
            [1, 0],
            [0, 1],
            {"support": np.array([[10], [250]], np.int16), "cost": "sqeuclidean"},
            57600,
        ),
        ([2, 1, 1], [1, 1, 6], {}, 0.875),
        (
            [0.25, 0.5, 0.25],
            [0.05, 0.9, 0.05],
            {"cost": "sqeuclidean", "metric": "sinkhorn_divergence", "reg": 2},
            0.0718981,
        ),
        (
            [0.25, 0.5, 0.25],
            [0.25, 0.5, 0.25],
            {"cost": "sqeuclidean", "metric": "sinkhorn_divergence", "reg": 2},
            0,
        ),
        ([1, 1, 0], [0, 0, 1], {"support": [[1, 0], [0, 0], [0, 1]]}, 1.207107),
        ([1e308, 1e308, 0], [0, 0, 5e-324], {}, 1.5),
    ],
    ids=[
        "small reg",
        "empty bins",
        "log domain is not enough",
        "integer overflow",
        "raw counts",
        "entropic bias",
        "self divergence",
        "zero embedding",
        "extreme masses",
    ],
)
def test_value(a, b, options, expected):
    assert_allclose(distance(a, b, **options), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("reg", "expected", "atol"),
    [(1, 1.653461, 2e-6), (0.001, 0.828733, 1e-4), (None, 0.828733, 1e-6)],
)
def test_first_two_digits(digits, reg, expected, atol):
    assert_allclose(distance(*digits[0][:2], support=(8, 8), reg=reg), expected, atol=atol)


def test_one_pair_does_not_spoil_a_batch():
    X = np.zeros((3, 30))
    X[0, :2], X[1, :2], X[2, -1] = (0.6, 0.4), (0.3, 0.7), 1
    assert_allclose(
        skot.pairwise_distances(X[:1], X[1:], support="line", reg=0.03), [[0.3, 28.6]], rtol=1e-5
    )


@pytest.mark.parametrize("reg", [None, 1.0])
def test_solve_refuses_raw_counts(reg):
    with pytest.raises(ValueError, match="sum to 4 and 8"):
        skot.solve([2, 1, 1], [1, 1, 6], 1 - np.eye(3), reg)


def test_no_iteration_cap(rng):
    x, y = rng.normal(size=(2, 2500))
    masses = np.full(2500, 1 / 2500)
    value = skot.solve(masses, masses, np.subtract.outer(x, y) ** 2).value
    assert_allclose(value, np.mean((np.sort(x) - np.sort(y)) ** 2), rtol=1e-9)


@pytest.mark.parametrize(
    ("bad", "name"), [(np.nan, "NaN"), (np.inf, "infinity"), (-1.0, "egative")]
)
def test_bad_values_are_named(bad, name):
    row, cost, ones = [1, bad], [[0, bad], [1, 0]], [1, 1]
    for call in (
        lambda: distance(row, ones),
        lambda: distance(ones, row),
        lambda: skot.pairwise_distances(sparse.csr_array([row]), support="line"),
        lambda: distance(ones, ones, cost=cost),
        lambda: distance(ones, ones, cost=lambda x, y: bad),
        lambda: distance(skot.Cloud([0, 1], row), [0], support="clouds"),
        lambda: skot.solve(row, ones, np.eye(2)),
        lambda: skot.solve(ones, row, np.eye(2)),
        lambda: skot.solve(ones, ones, cost),
    ):
        with pytest.raises(ValueError, match=name):
            call()


@pytest.mark.parametrize(
    "options",
    [{}, {"reg": 1.0}, {"metric": "sinkhorn_divergence"}, {"reg": 1.0, "max_iter": 2, "tol": 0}],
)
@pytest.mark.parametrize("n_words", [2_000, 100_000])
def test_large_vocabulary(rng, n_words, options):
    X = sparse.csr_array(([1, 1, 1, 1], [0, 7, 9, n_words - 1], [0, 2, 4]), (2, n_words))
    embeddings = rng.normal(size=(n_words, 8))
    skot.pairwise_distances(X, support=embeddings, **options)  # compile first
    tracemalloc.start()
    found = skot.pairwise_distances(X, support=embeddings, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found[0, 1] > 0
    assert peak < 8e6 + 300 * n_words


@pytest.mark.parametrize("options", [{}, {"metric": "sliced"}, {"metric": "gaussian"}], ids=str)
def test_an_underflowing_power_is_refused(options):
    with pytest.raises(ValueError, match="p=200 is too large"):
        skot.pairwise_distances(np.eye(2, 1000), support="line", p=200, **options)


@pytest.mark.parametrize("forbidden", [1e3, 1e6, 1e300])
@pytest.mark.parametrize("reach", [1.5, 4, 6])
def test_forbidden_routes_do_not_set_the_default_reg(digits, forbidden, reach):
    cost = grid_cost((8, 8))
    model = skot.SinkhornDistanceTransformer(cost=np.where(cost > reach, forbidden, cost))
    assert_allclose(model.fit(digits[0][:1]).reg_, 0.05 * cost[cost <= reach].mean())


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("Mahalanobis", "mahalanobis"),
        ("mahal", "mahalanobis"),
        ("se", "seuclidean"),
        ("test_seuclidean", "seuclidean"),
        ("COS", "cosine"),
        (distance_functions.seuclidean, "seuclidean"),
    ],
)
def test_every_spelling_of_a_cost_is_its_full_name(rng, spelling, name):
    places, X = rng.normal(size=(1100, 3)), sparse.eye_array(4, 1100)
    assert_allclose(
        skot.pairwise_distances(X, support=places, cost=spelling),
        squareform(pdist(places, name))[:4, :4],
        atol=1e-12,
    )
    moved = (
        skot.OTDomainAdapter(cost=cost)
        .fit(places[:20], X_target=places[20:50])
        .transport(places[:2])
        for cost in (spelling, name)
    )
    assert_allclose(*moved)
    if name != "cosine":
        with pytest.raises(ValueError, match="depend on the other clouds"):
            skot.pairwise_distances([places], support="clouds", cost=spelling)


@pytest.mark.parametrize("cost", ["euclidean", "sqeuclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("dim", [2, 50])
def test_an_empty_row_is_at_the_largest_cost(rng, cost, dim):
    places, X = rng.normal(size=(3000, dim)), np.eye(2, 3000) * [[0], [1]]
    with pytest.warns(UserWarning, match="row 0 of X is all zero"):
        found = skot.pairwise_distances(X, support=places, cost=cost)
    assert_allclose(found[0, 1], pdist(places, cost).max())


@pytest.mark.parametrize(
    ("X", "support", "message"),
    [
        (pd.DataFrame(np.eye(5)), "clouds", r"\[frame\].*clouds_from_frame"),
        (np.ones((9, 2)), "clouds", r"\[frame\].*clouds_from_frame"),
        (np.ones((2, 5, 5, 3)), "grid", r"ImageClouds.*support=\(5, 5, 3\)"),
        (np.eye(2), {str(k): [k] for k in range(10**4)}, "^.{1,200}$"),
        (["a cat", "a dog"], "line", "CountVectorizer"),
        (pd.Series(["a cat", "a dog"]), "line", "CountVectorizer"),
    ],
    ids=["table", "array", "colour", "dict", "texts", "series of texts"],
)
def test_mistaken_kinds_of_data_get_a_hint(X, support, message):
    with pytest.raises(ValueError, match=message):
        skot.pairwise_distances(X, support=support)


@pytest.mark.parametrize("support", ["line", "clouds"])
@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float64, 5)], ids=str)
def test_polars_series_hold_samples(rng, support, dtype):
    X = rng.random((3, 5)).tolist()
    found = skot.pairwise_distances(pl.Series(X, dtype=dtype), support=support)
    assert_allclose(found, skot.pairwise_distances(X, support=support))


def test_sparse_rows_on_a_line_stay_sparse(rng):
    X = sparse.csr_array((np.ones(10**5), rng.integers(4096, size=10**5), np.arange(20_001) * 5))
    skot.pairwise_distances(X[:2], support="line")  # compile first
    tracemalloc.start()
    skot.pairwise_distances(X[:2], X, support="line")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e7


def test_oversized_results_are_refused_early(rng, monkeypatch):
    X = rng.random((20_000, 3))
    model = skot.OTKNeighborsTransformer(support="line").fit(X)
    monkeypatch.setattr(resources, "free_bytes", lambda: 2**28)
    for call in (
        lambda: model.kneighbors(X, 10_000),
        lambda: model.radius_neighbors_graph(X, np.inf),
        lambda: skot.pairwise_distances(
            X, X[:1], support="line", metric="sliced", n_projections=10**4
        ),
    ):
        with pytest.raises(MemoryError, match="GiB"):
            call()
    assert model.radius_neighbors_graph(X[:1000], 0).nnz == 1000


def test_a_containers_memory_limit_counts(tmp_path, monkeypatch):
    (tmp_path / "job").mkdir()
    files = {
        "cgroup": "0::/job",
        "memory.max": "5000",
        "memory.current": "3000",
        "job/memory.max": "max",
    }
    for name, text in (files | {"memory.stat": "anon 9\ninactive_file 500"}).items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_OWN_GROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(resources, "_GROUPS", tmp_path)
    assert resources.free_bytes() == 2500
