import numpy as np
import ot
import pytest
import references as ref
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

import skot
from skot._solvers.entropic import settings as sinkhorn

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 12), st.sampled_from([0.05, 0.3, 10.0]))
def test_converges_to_the_log_domain_value(seed, n_bins, reg):
    rng = np.random.default_rng(seed)
    X, cost = ref.histograms(rng, 2, n_bins), rng.random((n_bins, n_bins))
    expected = ref.table(ref.sinkhorn_value, X, X, cost, reg)
    assert_allclose(skot.pairwise_distances(X, cost=cost, reg=reg), expected, rtol=1e-5, atol=1e-6)


@given(
    seeds, st.integers(1, 60), st.integers(1, 60), st.integers(-6, 1), st.sampled_from([0, 1, 200])
)
def test_plans_meet_the_optimality_conditions_at_every_reg(seed, m, n, exponent, skew):
    rng = np.random.default_rng(seed)
    a, b = (ref.normalised(rng.random(size) ** skew + 1e-300) for size in (m, n))
    cost = cdist(rng.normal(size=(m, 2)), rng.normal(size=(n, 2)), "sqeuclidean")
    reg = cost.mean() * 10.0**exponent
    result = skot.solve(a, b, cost, reg)
    f, g = result.potentials
    gibbs = np.exp(np.log(a)[:, None] + np.log(b) + (f[:, None] + g - cost) / reg)
    assert result.converged
    assert_allclose(result.plan, gibbs, atol=1e-8)
    assert abs(gibbs.sum(axis=1) - a).sum() + abs(gibbs.sum(axis=0) - b).sum() < 1.01e-6
    assert_allclose(result.value, (gibbs * cost).sum(), rtol=1e-7)


@pytest.mark.parametrize("reg", [3, 1, 0.3, 0.1, 0.05, 0.01, 1e-3, 4e-6])
def test_default_tolerance_keeps_its_promise_on_digits(digits, reg):
    X = digits[0][:25]
    found = skot.pairwise_distances(X, support=(8, 8), reg=reg)
    assert_allclose(
        found, skot.pairwise_distances(X, support=(8, 8), reg=reg, tol=0), rtol=1e-5, atol=1e-5
    )


def test_distant_clouds_at_tiny_reg(rng):
    cost = cdist(rng.normal(0, 0.05, (50, 2)), rng.normal(0.5, 0.05, (60, 2)), "sqeuclidean")
    a, b = np.full(50, 1 / 50), np.full(60, 1 / 60)
    result, exact = skot.solve(a, b, cost, reg=1e-5), ref.linear_program(a, b, cost)
    assert exact - 1e-6 < result.value < exact + 1e-5
    assert_allclose(
        result.objective, result.value + 1e-5 * ref.information(result.plan, a, b), rtol=1e-5
    )


@pytest.mark.parametrize("reg", [1e-300, 1e-12, 1e12, 1e300])
def test_extreme_reg_gives_the_limits(digits, reg):
    X, cost = ref.normalised(digits[0][:4]), ref.grid_cost((8, 8))
    value = ref.table(ot.emd2, X, X, cost) if reg < 1 else X @ cost @ X.T
    assert_allclose(skot.pairwise_distances(X, support=(8, 8), reg=reg), value, atol=1e-5)
    found = skot.pairwise_distances(X, support=(8, 8), reg=reg, metric="sinkhorn_divergence")
    assert_allclose(found, value - np.add.outer(value.diagonal(), value.diagonal()) / 2, atol=1e-5)


@pytest.mark.parametrize("reg", [0.1, 1e-4])
def test_a_huge_cost_does_not_blur_the_others(rng, reg):
    X, cost = ref.histograms(rng, 4, 8, density=1), rng.random((8, 8))
    cost[0, 1] = 1e3
    expected = skot.pairwise_distances(X, cost=cost, reg=reg)
    cost[0, 1] = 1e200
    assert_allclose(skot.pairwise_distances(X, cost=cost, reg=reg), expected, rtol=1e-5)


@given(
    seeds,
    st.sampled_from([1, 2, 3, 50]),
    st.sampled_from([1, 0.02, 1e-3, 1e-6]),
    st.sampled_from([1, 300]),
)
def test_fixed_sweeps_are_the_textbook_ones(seed, sweeps, reg, skew):
    rng = np.random.default_rng(seed)
    X, cost = ref.histograms(rng, 3, 9) ** skew, 5 * rng.random((9, 9))
    expected = ref.table(ref.sinkhorn_value, X, X, cost, reg, sweeps)
    options = {"reg": reg, "max_iter": sweeps, "tol": 0}
    assert_allclose(skot.pairwise_distances(X, cost=cost, **options), expected, rtol=1e-6)
    result = skot.solve(*ref.normalised(X[:2]), cost, **options)
    assert_allclose(result.value, expected[0, 1], rtol=1e-6)
    assert result.n_iter == sweeps


def test_fixed_sweeps_match_pot(digits):
    X, cost = digits[0][:3], ref.grid_cost((8, 8))

    def pot(a, b):
        return ot.sinkhorn2(a + 1e-17, b + 1e-17, cost, 1.0, numItermax=3, warn=False)

    found = skot.pairwise_distances(X, support=(8, 8), reg=1.0, max_iter=3, tol=0)
    assert_allclose(found, ref.table(pot, X, X), rtol=1e-9)


def test_one_warning_counts_the_pairs_cut_short(digits):
    with pytest.warns(ConvergenceWarning, match="10000 of 10000 pairs") as caught:
        skot.pairwise_distances(
            digits[0][:100], digits[0][100:200], support=(8, 8), reg=0.3, max_iter=3
        )
    assert [warning.filename for warning in caught] == [__file__]


def test_generous_max_iter_stops_at_tol(digits):
    X = digits[0][:3]
    found = skot.pairwise_distances(X, support=(8, 8), reg=1, max_iter=10**9)
    assert_allclose(found, skot.pairwise_distances(X, support=(8, 8), reg=1), rtol=1e-5)


def test_a_failed_solve_raises(digits, monkeypatch):
    monkeypatch.setattr(sinkhorn, "_SWEEPS_WITH_NEWTON", 2)
    with pytest.raises(RuntimeError, match="did not reach tol"):
        skot.pairwise_distances(digits[0][:3], support=(8, 8), reg=1e-3)


@pytest.mark.parametrize("cost", ["euclidean", "sqeuclidean"])
def test_divergence_agrees_with_the_reference(rng, cost):
    X = ref.histograms(rng, 3, 9)
    found = skot.pairwise_distances(
        X, support=(3, 3), cost=cost, metric="sinkhorn_divergence", reg=0.7
    )
    assert_allclose(
        found, ref.table(ref.divergence, X, X, ref.grid_cost((3, 3), cost), 0.7), atol=1e-9
    )


def test_negative_divergence_raises():
    cost = np.array([[0, 0.1, 0.1], [0.1, 0, 9], [0.1, 9, 0]])
    with pytest.raises(ValueError, match="not positive definite"):
        skot.pairwise_distances(
            [[1, 0, 0], [0, 1, 1]], cost=cost, metric="sinkhorn_divergence", reg=1
        )


def test_default_reg_is_a_share_of_the_mean_cost(digits):
    model = skot.SinkhornDistanceTransformer(support=(8, 8), p=2).fit(digits[0][:3])
    assert_allclose(model.reg_, 0.05 * ref.grid_cost((8, 8), "sqeuclidean").mean())
