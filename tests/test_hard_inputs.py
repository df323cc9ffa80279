"""Small inputs that other libraries get wrong, with values from independent solvers."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import skot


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
