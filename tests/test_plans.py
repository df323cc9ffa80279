"""Plans, potentials and warm starts for pairs, and costs that are too many to hold."""

import tracemalloc

import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from references import grid_cost, histograms, linear_program, log_sinkhorn, normalised
from scipy import sparse
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist

import skot
from skot._geometry import points
from skot._space.parameters import Parameters
from skot._space.space import Space


@given(st.integers(0, 10**6), st.sampled_from([1, 2]), st.sampled_from([0.5, 1, 2]), st.booleans())
def test_exact_plans_are_feasible_and_optimal(seed, dim, p, as_clouds):
    rng = np.random.default_rng(seed)
    (x, y), places = histograms(rng, 2, 9, levels=2), rng.integers(6, size=(9, dim))
    if as_clouds:
        plan = skot.transport_plan(skot.Cloud(places, x), skot.Cloud(places, y), p=p)
    else:
        plan = skot.transport_plan(x, y, support=places, p=p)
    cost, a, b = cdist(places, places) ** p, normalised(x), normalised(y)
    assert sparse.issparse(plan) and plan.nnz < 18
    assert_allclose([plan.sum(axis=1), plan.sum(axis=0)], [a, b], atol=1e-12)
    assert_allclose((plan * cost).sum(), linear_program(a, b, cost), atol=1e-9)


@pytest.mark.parametrize(("reg", "sweeps"), [(1.0, None), (0.1, None), (0.5, 3)])
@pytest.mark.parametrize("p", [1, 2])
def test_entropic_plans_match_a_plain_loop(digits, reg, sweeps, p):
    for x, y in (digits[0][:2], digits[0][1::-1]):
        plan = skot.transport_plan(x, y, support=(8, 8), p=p, reg=reg, max_iter=sweeps, tol=0)
        expected = log_sinkhorn(*normalised([x, y]), grid_cost((8, 8)) ** p, reg, sweeps)
        assert_allclose(plan, expected, atol=1e-9)


def test_a_quadratic_plan_is_that_of_solve(digits):
    x, y = digits[0][:2].reshape(2, 8, 8)
    options = {"reg": 0.05, "regularizer": "quadratic", "tol": 1e-10}
    expected = skot.solve(*normalised(digits[0][:2]), grid_cost((8, 8)), **options).plan
    assert_allclose(
        skot.transport_plan(x, y, support="grid", **options).toarray(), expected, atol=1e-8
    )


@pytest.mark.parametrize("reg", [None, 1.0])
def test_documents_get_a_sparse_plan_over_their_own_columns(rng, reg):
    X = sparse.csr_array(([1, 3, 1], [5, 99_999, 7], [0, 2, 3]), (2, 100_000))
    plan = skot.transport_plan(X[[0]], X[[1]], support=rng.normal(size=(100_000, 4)), reg=reg)
    assert plan.nnz == 2
    assert_allclose(plan[[5, 99_999], [7, 7]], [0.25, 0.75])


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [([0, 0], {}, "x is all zero"), ([1, 0], {"metric": "sliced"}, "has no plan")],
)
def test_missing_plans_are_refused(x, options, message):
    with pytest.raises(ValueError, match=message):
        skot.transport_plan(x, [1, 1], support="line", **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 2},
        {"support": "line"},
        {"reg": 0.2},
        {"reg": 1, "p": 2},
        {"reg": 0.1, "regularizer": "quadratic"},
    ],
    ids=str,
)
def test_lists_of_pairs_give_potentials_and_start_from_them(digits, options):
    X = digits[0][:6] + (options.get("p") == 2)
    space, rows = Space.without_training(Parameters(**{"support": (8, 8), **options}), X, "X")
    i, j = np.array([0, 1, 2, 5]), np.array([1, 0, 4, 3])
    found, plans = space.metric.plans(rows, rows, i, j)
    total = plans.weighted_sum(np.arange(4.0), rows, rows, (64, 64))
    assert_allclose(total.sum(axis=1), np.arange(4) @ normalised(X[i]), atol=1e-5)
    assert_allclose((total * space.geometry.matrix).sum(), np.arange(4) @ found.values)
    for k in range(4):
        (left, a), (right, b) = rows.side.row(i[k]), rows.side.row(j[k])
        f, g = found.left_potential[k, : len(a)], found.right_potential[k, : len(b)]
        assert np.isfinite(f).all() and np.isfinite(g).all()
        if "reg" not in options:
            assert (f[:, None] + g <= space.geometry.matrix[np.ix_(left, right)] + 1e-9).all()
            assert_allclose(a @ f + b @ g, found.values[k])
    again = space.metric.solve(rows, rows, i, j, potentials=True, start=found)
    assert_allclose(again.values, found.values, rtol=1e-5)
    assert "reg" not in options or again.n_iter.sum() < found.n_iter.sum() / 2


@pytest.mark.parametrize(
    "options",
    [
        {"p": 2},
        {},
        {"cost": "cityblock", "max_iter": 3, "tol": 0},
        {"metric": "sinkhorn_divergence"},
    ],
    ids=str,
)
def test_streamed_costs_give_the_same_values(rng, monkeypatch, options):
    X = [skot.Cloud(rng.random((n, 2)), rng.random(n)) for n in (30, 50, 41)]
    expected = skot.pairwise_distances(X, reg=0.05, **options)
    monkeypatch.setattr(points, "MOST_ARCS", 100)
    assert_allclose(skot.pairwise_distances(X, reg=0.05, **options), expected, rtol=1e-5)


def test_large_clouds_take_linear_memory(rng):
    x, y = rng.normal(size=(2, 12_000, 2))
    tracemalloc.start()
    found = skot.pairwise_distances([x], [y], support="clouds", p=2, reg=1e4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found, 2, rtol=0.03)  # the plan is nearly the product of the masses
    assert peak < 1e8


def test_large_exact_problems_keep_tiny_costs(rng):
    v = rng.normal(size=(17, 2))
    u = np.repeat(v, 1000, 0) + np.array([1e-3, 0])
    assert_allclose(skot.pairwise_distances([u], [v], support="clouds", p=8), 1e-3, rtol=1e-9)


def test_large_exact_problems_avoid_forbidden_routes(rng):
    islands, a, b = rng.random((2, 8500, 10)), np.full(8500, 1 / 8500), np.full(10, 0.1)
    cost = block_diag(*islands)
    found = skot.solve(np.tile(a, 2), np.tile(b, 2), np.where(cost > 0, cost, 1e9))
    expected = sum(ot.emd2(a, b, island, numItermax=10**8) for island in islands)
    assert_allclose(found.value, expected, rtol=1e-9)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize(("m", "n", "dim"), [(9, 9, 2), (7, 12, 3), (30, 30, 500)])
def test_small_arrays_get_the_plan_of_their_lists(rng, p, m, n, dim):
    x, y = (1e9 + rng.integers(3, size=(size, dim)) for size in (m, n))
    quick, general = (
        skot.transport_plan(form(x), form(y), support="clouds", p=p).toarray()
        for form in (np.asarray, np.ndarray.tolist)
    )
    np.testing.assert_array_equal(quick, general)
    x[0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        skot.transport_plan(x, y, support="clouds", p=p)
