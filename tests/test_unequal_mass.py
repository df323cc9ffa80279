import pickle

import numpy as np
import ot
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import grid_cost, histograms, normalised, partial_program, unbalanced_sinkhorn
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import kl_div

import skot
from skot._geometry import points as point_geometry
from skot._metrics import emd, unbalanced
from skot._solvers.exact import pairs as exact
from skot._solvers.multiscale import levels

seeds = st.integers(0, 2**32 - 1)
limits = st.sampled_from([0.05, 0.4, 1.0, 3.0, 50.0])
P = skot.pairwise_distances


def counts(rng, n, n_bins):
    """Rows of unlike totals, the last of them empty."""
    X = histograms(rng, n, n_bins, levels=rng.choice([3, 1000]))
    X[-1] = 0
    return X


def partial_table(X, cost, limit):
    return np.array([[partial_program(a, b, cost, limit) for b in X] for a in X])


@settings(max_examples=120)
@given(
    seeds,
    st.integers(1, 12),
    st.sampled_from([1, 2, 7]),
    st.sampled_from([0.5, 1, 2]),
    limits,
    st.booleans(),
    st.booleans(),
)
def test_partial_values_agree_with_linear_programming(
    seed, n_bins, dim, p, limit, normalize, by_levels
):
    rng = np.random.default_rng(seed)
    X, points = counts(rng, 4, n_bins), rng.integers(8, size=(n_bins, dim)) / 4
    X = X[:-1] if normalize else X
    expected = partial_table(
        normalised(X) if normalize else X, cdist(points, points) ** p, limit**p
    )
    options = {"p": p, "max_cost": limit, "normalize": normalize}
    with pytest.MonkeyPatch.context() as patch:
        if by_levels:
            patch.setattr(emd, "DENSE_SIZE_PER_AXIS", 0)
            patch.setattr(exact, "MOST_DENSE_SIZE", 0)
            patch.setattr(levels, "_FEW_BINS", 2)
        for found in (
            P(X, support=points, **options),
            P(X, cost=cdist(points, points), **options),
            P([skot.Cloud(points, row) for row in X], **options),
        ):
            assert_allclose(found**p, expected, rtol=1e-9, atol=1e-11)
            assert not found.diagonal().any()


@given(seeds, limits)
def test_an_asymmetric_cost_may_be_partial(seed, limit):
    rng = np.random.default_rng(seed)
    X, cost = counts(rng, 3, 6), rng.random((6, 6))
    assert_allclose(
        P(X, cost=cost, max_cost=limit, normalize=False), partial_table(X, cost, limit), rtol=1e-9
    )


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("shape", [(1500,), (40, 40)])
@pytest.mark.parametrize("limit", [1.5, 10, 1e4])
def test_long_rows_and_their_plans_agree_with_pot(rng, shape, p, limit):
    a, b = histograms(rng, 2, np.prod(shape), density=0.8) * [[1], [1.1]]
    cost, half = grid_cost(shape) ** p, limit**p / 2
    spare = np.pad(cost, (0, 1), constant_values=half)
    spare[-1, -1] = 0
    expected = ot.emd2(np.append(a, b.sum()), np.append(b, a.sum()), spare, numItermax=10**9)
    options = {"support": shape, "p": p, "max_cost": limit, "normalize": False}
    plan = skot.transport_plan(a, b, **options).toarray()
    assert (plan.sum(axis=1) <= a + 1e-11).all() and (plan.sum(axis=0) <= b + 1e-11).all()
    assert cost[plan > 0].max() <= limit**p
    lost = half * (a.sum() + b.sum() - 2 * plan.sum())
    assert_allclose(
        [P([a], [b], **options)[0, 0] ** p, (plan * cost).sum() + lost], expected, rtol=1e-9
    )


def test_a_partial_plan_is_pots(rng):
    x, y, a, b = rng.random((9, 2)), rng.random((12, 2)), rng.random(9), rng.random(12)
    plan = skot.transport_plan(skot.Cloud(x, a), skot.Cloud(y, b), max_cost=0.3, normalize=False)
    expected = ot.partial.partial_wasserstein(a, b, cdist(x, y), m=plan.sum())
    assert_allclose(plan.toarray(), expected, atol=1e-9)


@pytest.mark.parametrize("support", ["line", (3, 4)])
def test_the_limits_of_max_cost(rng, support):
    X = counts(rng, 5, 12)
    assert_allclose(
        P(X, support=support, max_cost=0.5, normalize=False), cdist(X, X, "cityblock") / 4
    )
    assert_allclose(P(X[:4], support=support, max_cost=1e12), P(X[:4], support=support), rtol=1e-9)
    same = np.array([rng.permutation(X[0]) for _ in range(4)])
    found = P(same, support=support, max_cost=1e12, normalize=False)
    assert_allclose(found, X[0].sum() * P(same, support=support), rtol=1e-9)


@given(seeds, limits, st.sampled_from(["line", (3, 4)]))
def test_the_partial_distance_is_a_metric(seed, limit, support):
    X = np.unique(counts(np.random.default_rng(seed), 8, 12), axis=0)
    d = P(X, X.copy(), support=support, max_cost=limit, normalize=False)
    assert_array_equal(d, d.T)
    assert_array_equal(d == 0, np.eye(len(X)))
    assert (d[:, None, :] <= (d[:, :, None] + d[None]) * (1 + 1e-12)).all()


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("kind", ["digits", "line", "clouds", "documents", "images"])
def test_partial_searches_equal_brute_force(rng, digits, kind, p, normalize):
    X, options = {
        "digits": lambda: (digits[0][:300], {"support": (8, 8)}),
        "line": lambda: (histograms(rng, 60, 1100, density=0.02), {"support": "line"}),
        "clouds": lambda: (
            [
                skot.Cloud(rng.normal(size=(n, 2)) + rng.normal(size=2))
                for n in rng.integers(5, 40, 80)
            ],
            {},
        ),
        "documents": lambda: (
            sparse.csr_array(histograms(rng, 80, 1500, 0.01)),
            {"support": rng.normal(size=(1500, 5))},
        ),
        "images": lambda: (np.kron(rng.random((16, 3, 3)), np.ones((12, 12))), {"support": "grid"}),
    }[kind]()
    options |= {"p": p, "max_cost": 2.5, "normalize": normalize}
    pruned, brute = (
        skot.OTKNeighborsTransformer(3, algorithm=algorithm, **options).fit(X[4:]).kneighbors(X[:4])
        for algorithm in ("auto", "brute")
    )
    assert_array_equal(pruned, brute)


@pytest.mark.parametrize("options", [{"max_cost": 2}, {"unbalanced": 1, "reg": 0.1}])
def test_an_empty_row_is_ordinary_if_totals_are_kept(options):
    X, y = [[0, 0, 0], [0, 1, 0], [0, 9, 0], [9, 0, 0]], ["none", "few", "many", "many"]
    options = {"normalize": False, **options}
    model = skot.OTKNeighborsClassifier(1, support="line", **options).fit(X, y)
    assert model.predict([[0, 0, 0], [0, 8, 0]]).tolist() == ["none", "many"]
    assert_allclose(P(X[:1], X, support="line", **options), [[0, 1, 9, 9]])
    clouds = [[], np.ones((3, 2)), skot.Cloud([[5, 5]], [0])]
    assert_allclose(P(clouds[:1], clouds[:1], support="clouds", **options), 0)
    assert_allclose(P(clouds, **options)[0], [0, 3, 0])
    assert not skot.transport_plan(X[0], X[1], support="line", **options).sum()


def penalised(plan, a, b, cost, penalty):
    return (plan * cost).sum() + penalty * (
        kl_div(plan.sum(1), a).sum() + kl_div(plan.sum(0), b).sum()
    )


def reference_divergence(a, b, cost, reg, penalty):
    def objective(a, b):
        plan = unbalanced_sinkhorn(a, b, cost, reg, penalty)
        return penalised(plan, a, b, cost, penalty) + reg * kl_div(plan, np.outer(a, b)).sum()

    return (
        objective(a, b)
        - (objective(a, a) + objective(b, b)) / 2
        + reg / 2 * (a.sum() - b.sum()) ** 2
    )


@given(
    seeds,
    st.integers(1, 9),
    st.sampled_from([0.003, 0.1, 2]),
    st.sampled_from([0.3, 3, 30]),
    st.sampled_from([1e-3, 1]),
)
def test_unbalanced_values_agree_with_a_plain_loop(seed, n_bins, reg, ratio, scale):
    rng, penalty = np.random.default_rng(seed), reg * ratio
    X, points = histograms(rng, 3, n_bins, levels=5) * scale, 3 * rng.random((n_bins, 2))
    X[-1], cost = 0, cdist(points, points)
    options = {"reg": reg, "unbalanced": penalty, "normalize": False, "tol": 1e-9}
    expected = [
        [penalised(unbalanced_sinkhorn(a, b, cost, reg, penalty), a, b, cost, penalty) for b in X]
        for a in X
    ]
    divergences = [[reference_divergence(a, b, cost, reg, penalty) for b in X] for a in X]
    for data, where in ((X, {"support": points}), ([skot.Cloud(points, row) for row in X], {})):
        assert_allclose(P(data, **where, **options), expected, rtol=1e-6, atol=1e-9 * scale)
        found = P(data, metric="sinkhorn_divergence", **where, **options)
        assert_allclose(found, divergences, rtol=1e-6, atol=1e-9 * scale)
        assert not found.diagonal().any()


def test_unbalanced_plans_agree_with_pot(digits):
    a, b = digits[0][:2] + 0.5
    expected = ot.unbalanced.sinkhorn_unbalanced(a, b, grid_cost((8, 8)), 0.3, 1.0, stopThr=1e-13)
    found = skot.transport_plan(
        a, b, support=(8, 8), reg=0.3, unbalanced=1, normalize=False, tol=1e-10
    )
    assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize("reg", [1, 0.01])
def test_unfinished_unbalanced_values_are_their_plans(digits, reg):
    options = {"support": (8, 8), "reg": reg, "unbalanced": 2, "max_iter": 2, "tol": 0}
    (a, b), cost = normalised(digits[0][:2]), grid_cost((8, 8))
    plan = skot.transport_plan(a, b, **options)
    assert_allclose(P([a], [b], **options), penalised(plan, a, b, cost, 2))


@pytest.mark.parametrize(("reg", "penalty"), [(0.3, 1e9), (1e-3, 1e7), (1e-6, 1e6)])
def test_a_large_penalty_gives_balanced_values(digits, reg, penalty):
    X, options = digits[0][:6], {"support": (8, 8), "reg": reg}
    assert_allclose(P(X, unbalanced=penalty, **options), P(X, **options), atol=2e-5)


@pytest.mark.parametrize("metric", ["sinkhorn", "sinkhorn_divergence"])
@pytest.mark.parametrize("p", [1, 2])
def test_unbalanced_operators_give_the_same_values(rng, monkeypatch, metric, p):
    X = histograms(rng, 3, 1056, density=0.1)
    options = {
        "support": (32, 33),
        "p": p,
        "reg": 2,
        "unbalanced": 9,
        "normalize": False,
        "metric": metric,
    }
    expected = P(X, **options)
    monkeypatch.setattr(point_geometry, "MOST_ARCS", 100)
    monkeypatch.setattr(unbalanced, "_ARCS_PER_BIN", 0)
    assert_allclose(P(X, **options), expected, rtol=1e-4)


@settings(max_examples=100)
@given(
    seeds,
    st.integers(1, 60),
    st.integers(1, 60),
    st.sampled_from([1e-3, 0.05, 1, 100, 1e5]),
    st.sampled_from([None, 3]),
    st.sampled_from([1, 6]),
)
def test_duals_certify_unbalanced_solves_without_reg(seed, m, n, penalty, n_levels, unevenness):
    rng = np.random.default_rng(seed)
    a, b = (np.exp(unevenness * rng.normal(size=k)) for k in (m, n))
    cost = (
        rng.integers(n_levels, size=(m, n))
        if n_levels
        else cdist(rng.random((m, 2)), rng.random((n, 2)))
    )
    result = skot.solve(a, b, cost, unbalanced=penalty)
    f, g = result.potentials
    assert (f[:, None] + g <= cost + 1e-9 * (1 + penalty)).all()
    dual = -penalty * (a @ np.expm1(-f / penalty) + b @ np.expm1(-g / penalty))
    primal = penalised(result.plan, a, b, cost, penalty)
    assert_allclose([dual, primal], result.objective, rtol=2e-6, atol=1e-9 * (a.sum() + b.sum()))


@pytest.mark.parametrize("normalize", [True, False])
def test_a_partial_barycentre_ignores_a_spike(normalize):
    X = np.zeros((3, 30))
    X[:, 4:7], X[0, 25] = [[1, 2, 1]], 9
    found = skot.barycenter(X, support="line", p=1, max_cost=3, normalize=normalize)
    assert_allclose(found, normalised(X[1]) if normalize else X[1], atol=1e-8)
    many = skot.barycenter(
        np.pad(X, ((0, 0), (0, 2000))).repeat(20, 0) + 1e-9,
        support="line",
        p=1,
        max_cost=3,
        normalize=normalize,
    )
    assert many[3:8].sum() > 0.9 * many.sum()


def test_an_unbalanced_barycentre_has_pots_shape_and_the_mean_total(rng):
    X, cost = normalised(rng.random((3, 12))), grid_cost((12,)) ** 2
    weights = np.array([1, 2, 3]) / 6
    shape = ot.unbalanced.barycenter_unbalanced(X.T, cost, 2.0, 5.0, weights=weights, stopThr=1e-12)
    options = {"support": "line", "reg": 2, "unbalanced": 5, "normalize": False, "tol": 1e-10}
    found = skot.barycenter(X * [[100], [400], [900]], **options)
    assert_allclose(found, 400 * normalised(shape), rtol=1e-6)


@pytest.mark.parametrize("penalty", [1e5, 1e9, 1e16])
def test_a_large_penalty_gives_the_balanced_barycentre(penalty):
    X = np.exp(-((np.arange(100) - np.array([[30], [50], [60]])) ** 2) / 50)
    found = skot.barycenter(X, support="line", reg=1, unbalanced=penalty)
    assert abs(found - skot.barycenter(X, support="line", reg=1)).sum() < 1e-2


@pytest.mark.parametrize("total", [1e-3, 1, 2e3, 1e7])
def test_the_default_reg_suits_counts_of_any_size(total):
    X, y = np.zeros((4, 12)), [0, 0, 1, 1]
    X[:2, 2:5] = X[2:, 7:10] = np.array([1, 2, 1]) * total / 4
    options = {"support": "line", "p": 2, "unbalanced": 1, "normalize": False}
    assert skot.OTKNeighborsClassifier(1, **options).fit(X, y).score(X, y) == 1
    model = skot.OTNearestCentroid(**options).fit(X, y)
    assert model.score(X, y) == 1
    assert_allclose(model.centroids_.sum(axis=1), total)
    assert_allclose(skot.transport_plan(X[0], X[0], **options).sum(), total, rtol=0.1)


@pytest.mark.parametrize("options", [{"max_cost": 3}, {"unbalanced": 4, "reg": 0.1}], ids=str)
def test_every_estimator_takes_unequal_mass(rng, options):
    y = np.arange(24) % 2
    clouds = [skot.Cloud(rng.normal(size=(5 + 15 * label, 2))) for label in y]
    rows = rng.poisson(1 + 6 * y[:, None], (24, 6))
    options = {"normalize": False, **options}
    for X, where in ((clouds, {}), (rows, {"support": (2, 3)})):
        for model in (skot.OTKMeans(2, **options, **where), skot.OTKMedoids(2, **options, **where)):
            assert len(set(zip(model.fit_predict(X), y, strict=True))) == 2
        centroids = pickle.loads(pickle.dumps(skot.OTNearestCentroid(**options, **where).fit(X, y)))
        assert centroids.score(X, y) == 1
        learned = skot.GroundMetricLearner(max_rounds=1, **options, **where).fit_transform(X, y)
        assert skot.OTKNeighborsClassifier(**options).fit(learned, y).score(learned, y) == 1


def test_the_embedding_leaves_out_what_it_cannot_reach(rng):
    x = rng.random((10, 2))
    model = skot.LinearOTEmbedding(reference=skot.Cloud(x), max_cost=3)
    spoiled = np.vstack([x[:9], [[1e3, 0]]])
    assert_allclose(model.fit_transform([skot.Cloud(spoiled)]), 0, atol=1e-12)


def test_the_cache_tells_the_parameters_apart(digits, tmp_path):
    for options in ({}, {"max_cost": 1}, {"max_cost": 2}, {"unbalanced": 1}, {"reg": 0.2}):
        arguments = {"X": digits[0][:4], "support": (8, 8), **options}
        assert_array_equal(P(**arguments, memory=tmp_path), P(**arguments))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"normalize": False}, "normalize=False needs max_cost or unbalanced"),
        ({"normalize": "no"}, "normalize must be"),
        ({"max_cost": 0}, "max_cost must be"),
        ({"max_cost": 1e200, "p": 2}, "range of floats"),
        ({"max_cost": 1, "unbalanced": 1}, "Give only one"),
        ({"max_cost": 1, "reg": 1}, "max_cost is for exact transport"),
        ({"max_cost": 1, "metric": "sliced"}, "max_cost is for exact transport"),
        ({"unbalanced": 1, "metric": "emd"}, "unbalanced is for the Sinkhorn"),
        ({"unbalanced": 1, "regularizer": "quadratic"}, "needs regularizer='entropy'"),
    ],
)
def test_senseless_combinations_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        P([[1, 2]], support="line", **options)


def test_the_embedding_refuses_totals():
    with pytest.raises(ValueError, match="no place for totals"):
        skot.LinearOTEmbedding(support="line", max_cost=1, normalize=False).fit([[1, 2]])
