import tracemalloc

import numpy as np
import ot
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from references import grid_cost, histograms, linear_program, normalised, table
from scipy.spatial.distance import cdist

import skot
from skot._geometry.large.costs import PointCosts
from skot._geometry.large.norms import Norm
from skot._metrics import emd
from skot._solvers.exact import pairs as exact
from skot._solvers.multiscale import levels
from skot._solvers.multiscale import pairs as large

seeds = st.integers(0, 2**32 - 1)
norms = st.sampled_from(["euclidean", "cityblock"])
powers = st.sampled_from([0.5, 1, 1.5, 2, 3])
POINTS = {
    "normal": lambda rng, n, dim: rng.normal(size=(n, dim)),
    "lattice": lambda rng, n, dim: rng.integers(4, size=(n, dim)).astype(float),
    "clusters": lambda rng, n, dim: rng.random((n, dim)) + 50.0 * rng.integers(3, size=(n, 1)),
    "flat": lambda rng, n, dim: rng.random((n, 1)) * np.ones(dim),
}
MASSES = {
    "equal": lambda rng, n: np.ones(n),
    "random": lambda rng, n: rng.random(n) + 0.01,
    "wild": lambda rng, n: np.exp(8 * rng.normal(size=n)),
}
shapes, masses = st.sampled_from(list(POINTS)), st.sampled_from(list(MASSES))


@pytest.fixture(scope="class")
def always_by_levels():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(emd, "DENSE_SIZE_PER_AXIS", 0)
        patch.setattr(exact, "MOST_DENSE_SIZE", 0)
        patch.setattr(levels, "_FEW_BINS", 2)
        patch.delattr(exact, "_solve_pairs")
        yield


def pot(a, b, cost):
    return ot.emd2(normalised(a), normalised(b), cost, numItermax=10**9)


@pytest.mark.usefixtures("always_by_levels")
class TestSmallPairs:
    @given(
        seeds,
        st.sampled_from([(3, 4), (1, 9), (2, 3, 2)]),
        norms,
        powers,
        st.sampled_from([None, 2]),
    )
    def test_grids_agree_with_linear_programming(self, seed, shape, cost, p, n_levels):
        X = histograms(np.random.default_rng(seed), 3, np.prod(shape), levels=n_levels)
        expected = table(linear_program, X, X, grid_cost(shape, cost) ** p)
        found = skot.pairwise_distances(X, support=shape, cost=cost, p=p)
        assert_allclose(found**p, expected, rtol=1e-9, atol=1e-12)

    @settings(max_examples=150)
    @given(seeds, st.sampled_from([2, 3, 5, 8]), shapes, masses, norms, powers)
    def test_clouds_get_an_optimal_plan(self, seed, dim, shape, kind, cost, p):
        rng = np.random.default_rng(seed)
        m, n = rng.choice([1, 2, 17, 100, 256, 333], 2)
        x, y = (skot.Cloud(POINTS[shape](rng, k, dim), MASSES[kind](rng, k)) for k in (m, n))
        matrix = cdist(x.points, y.points, cost) ** p
        plan = skot.transport_plan(x, y, cost=cost, p=p).toarray()
        assert_allclose(plan.sum(axis=1), normalised(x.weights), atol=1e-13)
        assert_allclose(plan.sum(axis=0), normalised(y.weights), atol=1e-13)
        there, back = (
            skot.pairwise_distances([u], [v], cost=cost, p=p) for u, v in ((x, y), (y, x))
        )
        expected = pot(x.weights, y.weights, matrix)
        assert_allclose([(plan * matrix).sum(), there[0, 0] ** p], expected, rtol=1e-9, atol=1e-12)
        assert there == back

    @given(seeds, st.integers(1, 300), st.integers(1, 300), st.sampled_from([2, 10, 10**9]), masses)
    def test_duals_certify_matrices(self, seed, m, n, n_levels, kind):
        rng = np.random.default_rng(seed)
        a, b = (normalised(MASSES[kind](rng, k)) for k in (m, n))
        cost = rng.integers(n_levels, size=(m, n)) / n_levels
        result = skot.solve(a, b, cost)
        f, g = result.potentials
        assert_allclose(result.plan.sum(axis=1), a, atol=1e-13)
        assert_allclose(result.plan.sum(axis=0), b, atol=1e-13)
        assert (f[:, None] + g - cost).max() < 1e-11
        assert_allclose([(result.plan * cost).sum(), a @ f + b @ g], result.value, atol=1e-12)

    @pytest.mark.parametrize("scale", [1e-300, 1e-30, 1e30, 1e300])
    @pytest.mark.parametrize("p", [1, 2, 3])
    def test_unit_and_origin_do_not_matter(self, rng, scale, p):
        x, y = rng.integers(1000, size=(2, 200, 2))
        expected = pot(np.ones(200), np.ones(200), cdist(x, y) ** p) ** (1 / p)
        for u, v, unit in ((x * scale, y * scale, scale), (x + 1e12, y + 1e12, 1)):
            assert_allclose(
                skot.pairwise_distances([u], [v], support="clouds", p=p), expected * unit, rtol=1e-9
            )
        value = skot.solve(np.ones(200), np.ones(200), cdist(x, y) * scale).value
        assert_allclose(
            value, 200 * scale * pot(np.ones(200), np.ones(200), cdist(x, y)), rtol=1e-9
        )

    @pytest.mark.parametrize("p", [1, 2, 8])
    @pytest.mark.parametrize("gap", [1e3, 1e6, 1e9])
    def test_far_clusters_that_balance_are_solved_apart(self, rng, gap, p):
        x, y = (rng.integers(2**10, size=(3, n, 2)) / 2**10 for n in (70, 30))
        expected = np.mean(
            [pot(np.ones(70), np.ones(30), cdist(u, v) ** p) for u, v in zip(x, y, strict=True)]
        )
        x, y = (np.vstack(z + gap * np.arange(3)[:, None, None]) for z in (x, y))
        assert_allclose(
            skot.pairwise_distances([x], [y], support="clouds", p=p) ** p, expected, rtol=1e-9
        )

    def test_proportional_images_are_at_zero(self):
        rows, cols = np.indices((40, 40))
        blob = np.exp(-((rows - 9) ** 2 + (cols - 20) ** 2) / 3)
        for p in (1, 2):
            assert skot.pairwise_distances([blob], [0.37 * blob], support="grid", p=p) == 0

    @pytest.mark.parametrize("options", [{"cost": "chebyshev"}, {"cost": "cosine"}, {"reg": 1e-4}])
    def test_other_costs_and_starts_use_the_matrix(self, rng, options):
        X, points = histograms(rng, 3, 40), rng.random((40, 3))
        expected = table(pot, X, X, cdist(points, points, options.get("cost", "euclidean")))
        found = skot.pairwise_distances(X, support=points, **options)
        assert_allclose(found, expected, atol=1e-4 if "reg" in options else 1e-12)


@given(
    seeds, st.sampled_from([1, 2, 3, 5, 9]), shapes, norms, powers, st.sampled_from([0, 0.01, 9])
)
def test_cells_find_each_best_partner(seed, dim, shape, cost, p, roughness):
    rng = np.random.default_rng(seed)
    x, y = POINTS[shape](rng, 1500, dim), POINTS[shape](rng, 200, dim) + 1
    matrix = cdist(x, y, cost) ** p
    f = (matrix[:, :5] - rng.random(5)).min(axis=1) + roughness * rng.normal(size=len(x))
    f[rng.random(len(f)) < 0.1] = -np.inf
    found = PointCosts(Norm.to_power(cost == "euclidean", p), x, y).c_transforms(f[None])
    assert_allclose(found[0], (matrix - f[:, None]).min(axis=0), atol=1e-12 * matrix.max())


@pytest.mark.parametrize(("cost", "p"), [("euclidean", 2), ("euclidean", 1), ("cityblock", 1)])
@pytest.mark.parametrize("shape", [(41, 43), (11, 12, 13)])
def test_images_and_volumes_agree_with_pot(rng, shape, cost, p):
    X = histograms(rng, 2, np.prod(shape), density=0.9, levels=255)
    found = skot.pairwise_distances(X[:1], X[1:], support=shape, cost=cost, p=p)
    assert_allclose(found**p, pot(*X, grid_cost(shape, cost) ** p), rtol=1e-9)


def test_a_shifted_image_takes_linear_memory(rng):
    image = np.pad(rng.random((150, 150)), 5)
    tracemalloc.start()
    found = skot.pairwise_distances([image], [np.roll(image, (3, 4), (0, 1))], support="grid", p=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found, 5, rtol=1e-9)
    assert peak < 1e8


@pytest.mark.parametrize("options", [{}, {"p": 2}, {"cost": "cityblock"}])
@pytest.mark.parametrize("as_clouds", [False, True])
def test_searches_equal_brute_force(rng, options, as_clouds):
    if as_clouds:
        X = [skot.Cloud(rng.normal(size=(1100, 2)) * rng.uniform(1, 1.3, 2)) for _ in range(22)]
    else:
        X = np.kron(rng.random((22, 3, 3)), np.ones((12, 12))) + rng.random((22, 36, 36))
        options = {**options, "support": "grid"}
    pruned, brute = (
        skot.OTKNeighborsTransformer(2, algorithm=algorithm, **options).fit(X[1:]).kneighbors(X[:1])
        for algorithm in ("auto", "brute")
    )
    assert_array_equal(pruned, brute)


def test_a_value_does_not_depend_on_its_batch(rng):
    X = [rng.normal(size=(n, 2)) for n in (900, 20, 700, 3000)]
    for cost in ("euclidean", "chebyshev"):
        whole = skot.pairwise_distances(X[:2], X, support="clouds", cost=cost, n_jobs=2)
        alone = [
            skot.pairwise_distances([x], [y], support="clouds", cost=cost)[0, 0]
            for x in X[:2]
            for y in X
        ]
        assert_array_equal(whole.ravel(), alone)


def test_the_adapter_and_the_embedding_need_no_cost_matrix(rng):
    x, shift = rng.normal(size=(20_000, 2)), np.array([3.0, 4.0])
    y = rng.permutation(x) + shift
    adapter = skot.OTDomainAdapter("transport", reg=None, debias=False)
    assert_allclose(adapter.fit(x, X_target=y).transport(x), x + shift, atol=1e-9)
    vectors = skot.LinearOTEmbedding(reference=skot.Cloud(x)).fit_transform([skot.Cloud(y)])
    assert_allclose(np.linalg.norm(vectors), 5)


def test_pairs_past_the_limits_are_refused(rng, monkeypatch):
    x = rng.random((200_000, 32))
    with pytest.raises(ValueError, match="200,000 points in 32 dimensions"):
        skot.pairwise_distances([x], support="clouds")
    with pytest.raises(ValueError, match="1 GiB"):
        skot.pairwise_distances([x[:, :2]], support="clouds", cost="chebyshev")
    with pytest.raises(ValueError, match="range of floats"):
        skot.pairwise_distances([x[:3000, :2]], [x[:3000, :2] + 1e-9], support="clouds", p=60)
    monkeypatch.setattr(large, "MOST_BINS", 1000)
    with pytest.raises(ValueError, match="past the limit of 1,000"):
        skot.pairwise_distances([x[:, :2]], support="clouds")
