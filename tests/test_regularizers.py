import numpy as np
import ot
import pytest
import references as ref
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from test_search import assert_search_is_exact

import skot


def problem(rng, m=7, n=9):
    return (
        ref.normalised(rng.random(m) + 0.1),
        ref.normalised(rng.random(n) + 0.1),
        cdist(rng.random((m, 2)), rng.random((n, 2))),
    )


def phi_and_conjugate(q):
    if q == "quadratic":
        return lambda z: z**2 / 2, lambda t: np.maximum(t, 0) ** 2 / 2
    return (
        lambda z: (z**q - z) / (q - 1),
        lambda t: np.maximum((1 + (q - 1) * t) / q, 0) ** (q / (q - 1)),
    )


@given(
    st.integers(0, 2**32 - 1),
    st.integers(1, 25),
    st.integers(1, 25),
    st.sampled_from(["quadratic", 0.3, 0.9, 1.1, 2, 3]),
    st.sampled_from([1e-5, 0.01, 1]),
    st.sampled_from([1, 30]),
)
def test_the_duality_gap_closes(seed, m, n, q, reg, mass):
    a, b, cost = problem(np.random.default_rng(seed), m, n)
    a, b, (phi, conjugate) = a * mass, b * mass, phi_and_conjugate(q)
    result = skot.solve(
        a, b, cost, reg, regularizer=q if q == "quadratic" else skot.Tsallis(q), tol=1e-8
    )
    (f, g), product = result.potentials, np.outer(a, b)
    primal = (result.plan * cost).sum() + reg * (product * phi(result.plan / product)).sum()
    dual = a @ f + b @ g - reg * (product * conjugate((f[:, None] + g - cost) / reg)).sum()
    assert result.plan.min() >= 0
    assert (
        abs(result.plan.sum(axis=1) - a).sum() + abs(result.plan.sum(axis=0) - b).sum()
        < 1e-8 * mass
    )
    assert_allclose([primal, dual], result.objective, rtol=1e-6, atol=1e-6)


def test_quadratic_agrees_with_pot(rng):
    a, b, cost = np.full(20, 1 / 20), np.full(30, 1 / 30), rng.random((20, 30))
    expected = ot.smooth.smooth_ot_dual(a, b, cost, 0.05 * 600, stopThr=1e-15, numItermax=5000)
    assert_allclose(skot.solve(a, b, cost, 0.05, regularizer="quadratic").plan, expected, atol=1e-6)


@pytest.mark.parametrize("q", [1 - 1e-9, 1, 1 + 1e-9])
def test_tsallis_tends_to_the_entropy(rng, q):
    a, b, cost = problem(rng)
    result = skot.solve(a, b, cost, 0.1, regularizer=skot.Tsallis(q), tol=1e-10)
    assert_allclose(result.plan, ref.log_sinkhorn(a, b, cost, 0.1), atol=1e-8)
    assert_allclose(result.objective, ref.entropic_objective(a, b, cost, 0.1))


@pytest.mark.parametrize(("q", "has_zeros"), [(0.5, False), (1.5, True), (3, True)])
def test_plans_have_exact_zeros_above_one(rng, q, has_zeros):
    assert (
        skot.solve(*problem(rng), 0.02, regularizer=skot.Tsallis(q)).plan == 0
    ).any() == has_zeros


@pytest.mark.parametrize("regularizer", ["quadratic", skot.Tsallis(1.5)], ids=str)
@pytest.mark.parametrize("max_iter", [None, 2])
def test_distances_use_the_regularizer(digits, regularizer, max_iter):
    X, options = digits[0][:40], {"regularizer": regularizer, "max_iter": max_iter, "tol": 0}
    expected = ref.table(
        lambda a, b: skot.solve(a, b, ref.grid_cost((8, 8)), 0.1, **options).value, X[:3], X[:3]
    )
    assert_allclose(skot.pairwise_distances(X[:3], support=(8, 8), reg=0.1, **options), expected)
    assert_search_is_exact(X[:37], X[35:], 3, support=(8, 8), reg=0.1, **options)


def test_divergence_uses_the_regularizer(digits):
    X, options = digits[0][:3], {"reg": 0.1, "regularizer": "quadratic"}
    own = ref.table(lambda a, b: skot.solve(a, b, ref.grid_cost((8, 8)), **options).objective, X, X)
    found = skot.pairwise_distances(X, support=(8, 8), metric="sinkhorn_divergence", **options)
    assert_allclose(found, own - np.add.outer(own.diagonal(), own.diagonal()) / 2, atol=1e-9)


@pytest.mark.parametrize("regularizer", ["entropy", "quadratic", skot.Tsallis(0.5)], ids=str)
@pytest.mark.parametrize("max_iter", [None, 25])
def test_history_rises_to_the_same_result(rng, regularizer, max_iter):
    (a, b, cost), options = (
        problem(rng),
        {"regularizer": regularizer, "max_iter": max_iter, "tol": 0},
    )
    a, b = np.append(a[:-1], 0) * 3 / a[:-1].sum(), b * 3
    result, plain = (
        skot.solve(a, b, cost, 0.02, history=flag, **options) for flag in (True, False)
    )
    assert plain.history is None
    assert_allclose(result.plan, plain.plan, atol=1e-9)
    assert_allclose(result.objective, plain.objective)
    assert len(result.history.dual_objective) == result.n_iter > 1
    assert np.diff(result.history.dual_objective).min() > -1e-13
    assert_allclose(
        result.history.marginal_error[-1], abs(result.plan.sum(axis=0) - b).sum() / 3, atol=1e-11
    )


def test_information_limit_spans_independence_to_the_emd(rng):
    a, b, cost = problem(rng)
    assert_allclose(skot.solve(a, b, cost, max_information=0).value, a @ cost @ b)
    assert_allclose(
        skot.solve(a, b, cost, max_information=50).value, ref.linear_program(a, b, cost)
    )


@pytest.mark.parametrize("reg", [30, 0.3, 0.02])
def test_information_limit_finds_the_entropic_plan_that_meets_it(rng, reg):
    a, b, cost = problem(rng)
    plan = ref.log_sinkhorn(a, b, cost, reg)
    result = skot.solve(5 * a, 5 * b, cost, max_information=ref.information(plan, a, b))
    assert_allclose(result.plan, 5 * plan, atol=1e-6)
    assert result.objective == result.value


def test_information_limit_between_tied_optimal_plans():
    a, cost = np.full(4, 0.25), np.kron(1 - np.eye(2), np.ones((2, 2)))
    result = skot.solve(a, a, cost, max_information=1.0)  # between log 2 and log 4
    assert result.value < 1e-9
    assert ref.information(result.plan, a, a) <= 1


def test_unbalanced_agrees_with_pot(rng):
    a, b, cost = problem(rng)
    expected = ot.unbalanced.sinkhorn_unbalanced(2 * a, b, cost, 0.1, 0.5, stopThr=1e-13)
    assert_allclose(
        skot.solve(2 * a, b, cost, 0.1, unbalanced=0.5, tol=1e-10).plan, expected, rtol=1e-7
    )


def test_unbalanced_without_reg_agrees_with_a_general_optimiser(rng):
    a, b, cost = problem(rng, 3, 4)

    def objective(flat):
        plan = flat.reshape(3, 4)
        return (plan * cost).sum() + sum(
            0.7 * (x * np.log(x / y) - x + y).sum()
            for x, y in ((plan.sum(1), 2 * a), (plan.sum(0), b))
        )

    expected = minimize(objective, np.full(12, 0.1), bounds=[(1e-12, None)] * 12, tol=1e-14).fun
    assert_allclose(skot.solve(2 * a, b, cost, unbalanced=0.7).objective, expected, rtol=1e-5)
    assert_allclose(skot.solve(2 * a, b, cost, 1e-4, unbalanced=0.7).objective, expected, atol=1e-3)


def test_a_large_penalty_restores_the_marginals(rng):
    a, b, cost = problem(rng)
    assert_allclose(
        skot.solve(a, b, cost + 50, 0.05, unbalanced=1e9).plan,
        ref.log_sinkhorn(a, b, cost, 0.05),
        atol=1e-5,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"regularizer": "cubic"}, "regularizer must be"),
        ({"reg": 1, "max_information": 1}, "cannot be used with reg"),
        ({"max_information": -1}, "max_information must be"),
        ({"history": True}, "with a reg"),
        ({"reg": 1, "unbalanced": 1, "regularizer": "quadratic"}, "balanced problem"),
        ({"unbalanced": 0}, "unbalanced must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        skot.solve([1], [1], [[1]], **options)


def test_q_must_be_positive():
    with pytest.raises(ValueError, match="q must be"):
        skot.Tsallis(0)
