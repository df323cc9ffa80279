import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from references import grid_cost, histograms, linear_program, normalised, table
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance

import skot
from skot._solvers.exact import pairs as exact

seeds = st.integers(0, 2**32 - 1)
COSTS = {
    "asymmetric": lambda rng, n: rng.random((n, n)),
    "tied": lambda rng, n: rng.integers(0, 3, (n, n)).astype(float),
    "constant": lambda rng, n: np.ones((n, n)),
    "metric": lambda rng, n: cdist(*[rng.random((n, 2))] * 2),
    "squared": lambda rng, n: cdist(*[rng.random((n, 2))] * 2, "sqeuclidean"),
    "one-way metric": lambda rng, n: (np.arange(n) - np.arange(n)[:, None]) % n * 1.0,
}


@given(seeds, st.integers(1, 14), st.sampled_from(list(COSTS)), st.sampled_from([None, 1, 2]))
def test_agrees_with_linear_programming(seed, n_bins, kind, levels):
    rng = np.random.default_rng(seed)
    X, cost = histograms(rng, 3, n_bins, levels=levels), COSTS[kind](rng, n_bins)
    expected = table(linear_program, X, X, cost)
    assert_allclose(skot.pairwise_distances(X, cost=cost), expected, rtol=1e-9, atol=1e-12)


@given(seeds, st.integers(1, 400), st.integers(1, 400), st.sampled_from([2, 10, 10**9]))
def test_duals_certify_degenerate_problems(seed, m, n, levels):
    rng = np.random.default_rng(seed)
    a, b, cost = np.full(m, n), np.full(n, m), rng.integers(levels, size=(m, n)) / levels
    result = skot.solve(a, b, cost)
    f, g = result.potentials
    assert result.plan.min() >= 0
    assert_allclose(result.plan.sum(axis=1), a)
    assert_allclose(result.plan.sum(axis=0), b)
    assert (f[:, None] + g - cost).max() < 1e-12
    assert_allclose([(result.plan * cost).sum(), a @ f + b @ g], result.value, atol=1e-8)


@pytest.mark.parametrize(
    ("cost", "p"),
    [
        ("euclidean", 1),
        ("euclidean", 2),
        ("cityblock", 1),
        ("sqeuclidean", 1),
        ("chebyshev", 3),
        ("euclidean", 0.5),
        ("canberra", 1),
    ],
)
def test_digits_agree_with_pot(digits, cost, p):
    X = digits[0][:8]
    expected = table(ot.emd2, X, X, grid_cost((8, 8), cost) ** p) ** (1 / p)
    found = skot.pairwise_distances(X, support=(8, 8), cost=cost, p=p)
    assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1e30, 1e300])
@pytest.mark.parametrize(
    "options", [{}, {"p": 2}, {"metric": "sinkhorn"}, {"metric": "sinkhorn_divergence", "p": 2}]
)
def test_values_scale_with_the_unit(rng, scale, options):
    X, points = histograms(rng, 4, 9), rng.random((9, 2))
    expected = skot.pairwise_distances(X, support=points, **options) * scale
    for where in ({"support": points * scale}, {"cost": cdist(points, points) * scale}):
        assert_allclose(skot.pairwise_distances(X, **where, **options), expected, rtol=1e-5)


def test_origin_does_not_matter(rng):
    X, points = histograms(rng, 4, 9), rng.integers(50, size=(9, 2))
    far = skot.pairwise_distances(X, support=points + 10**12, p=2)
    assert_allclose(far, skot.pairwise_distances(X, support=points, p=2), rtol=1e-12)


@pytest.mark.parametrize("huge", [1e9, 1e18, 1e300])
@pytest.mark.parametrize("most_size", [exact.MOST_DENSE_SIZE, 0], ids=["dense", "levels"])
def test_forbidden_arcs_do_not_blur_the_others(rng, monkeypatch, huge, most_size):
    monkeypatch.setattr(exact, "MOST_DENSE_SIZE", most_size)
    for _ in range(10):
        cost = rng.random((12, 12))
        a, b = normalised(rng.random((2, 2, 6))) * np.array([[0.3], [0.7]])
        expected = linear_program(a[0], b[0], cost[:6, :6]) + linear_program(
            a[1], b[1], cost[6:, 6:]
        )
        cost[:6, 6:] = cost[6:, :6] = huge
        assert_allclose(skot.solve(a.ravel(), b.ravel(), cost).value, expected, rtol=1e-9)
        assert_allclose(
            skot.pairwise_distances([a.ravel()], [b.ravel()], cost=cost), expected, rtol=1e-9
        )


def test_large_problems_with_tiny_costs(rng):
    x, y = rng.normal(size=(2, 2500))
    result = skot.solve(np.ones(len(x)), np.ones(len(y)), np.subtract.outer(x, y) ** 2 * 1e-20)
    assert_allclose(result.value, ((np.sort(x) - np.sort(y)) ** 2).sum() * 1e-20, rtol=1e-9)


@given(seeds, st.integers(1, 30), st.sampled_from([0.5, 1, 1.5, 2, 3]))
def test_uneven_lines_agree_with_their_cost_matrix(seed, n_bins, p):
    rng = np.random.default_rng(seed)
    X, positions = histograms(rng, 4, n_bins, levels=3), rng.integers(-20, 20, n_bins) / 3
    by_matrix = skot.pairwise_distances(X, cost=abs(np.subtract.outer(positions, positions)), p=p)
    assert_allclose(skot.pairwise_distances(X, support=positions, p=p), by_matrix, atol=1e-12)


@pytest.mark.parametrize("n_bins", [256, 20_000])
def test_lines_agree_with_scipy_without_the_simplex(rng, monkeypatch, n_bins):
    monkeypatch.delattr(exact, "_solve_pairs")
    X, bins = histograms(rng, 3, n_bins), np.arange(n_bins)
    expected = table(lambda a, b: wasserstein_distance(bins, bins, a, b), X, X)
    assert_allclose(skot.pairwise_distances(X, support="line"), expected, rtol=1e-9)


def test_zero_one_cost_gives_half_the_l1_distance(rng):
    X = normalised(histograms(rng, 5, 7))
    assert_allclose(skot.pairwise_distances(X, cost=1 - np.eye(7)), cdist(X, X, "cityblock") / 2)
    assert_allclose(skot.pairwise_distances([[1, 1]], [[1, 2]], cost=1 - np.eye(2)), 1 / 6)


@given(seeds, st.sampled_from([1, 2, 3]))
def test_triangle_inequality(seed, p):
    X = histograms(np.random.default_rng(seed), 8, 12)
    d = skot.pairwise_distances(X, support=(3, 4), p=p)
    assert (d[:, None, :] <= d[:, :, None] + d[None] + 1e-12).all()


@pytest.mark.parametrize(
    "options", [{"support": (3, 4), "p": 2}, {"support": "line", "p": 2}, {"support": "line"}]
)
def test_proportional_rows_are_at_zero(rng, options):
    X = histograms(rng, 20, 12)
    assert not skot.pairwise_distances(X, X * 0.37, **options).diagonal().any()
