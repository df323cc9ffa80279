import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from references import histograms
from scipy.spatial.distance import cdist

import skot
from skot._base import neighbors as _neighbors_base

GEOMETRIES = {
    "grid": lambda rng: {"support": (3, 4)},
    "cityblock": lambda rng: {"support": (3, 4), "cost": "cityblock"},
    "line": lambda rng: {"support": "line"},
    "cosine": lambda rng: {"support": rng.normal(size=(12, 5)), "cost": "cosine"},
    "tiny": lambda rng: {"support": rng.random((12, 2)) * 1e-200},
    "asymmetric": lambda rng: {"cost": rng.random((12, 12))},
    "tied": lambda rng: {"cost": rng.integers(0, 3, (12, 12))},
    "huge entry": lambda rng: {"cost": cdist(*[rng.random((12, 2))] * 2) + 1e15 * np.eye(12, k=11)},
}
METRICS = [
    {},
    {"metric": "sinkhorn"},
    {"reg": 0.01},
    {"reg": 0.05, "tol": 0.05},
    {"reg": 0.3, "max_iter": 2, "tol": 0},
    {"metric": "sinkhorn_divergence"},
    {"metric": "sinkhorn_divergence", "reg": 0.003},
]


def assert_search_is_exact(train, queries, k, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*all-zero rows")
        matrix = skot.pairwise_distances(queries, train, **options)
        order = matrix.argsort(axis=1, kind="stable")
        radius = np.sort(matrix[0])[k - 1]
        for algorithm in ("auto", "brute"):
            model = skot.OTKNeighborsTransformer(k, algorithm=algorithm, **options).fit(train)
            distances, indices = model.kneighbors(queries)
            assert_array_equal(indices, order[:, :k])
            assert_array_equal(distances, np.sort(matrix)[:, :k])
            within = model.radius_neighbors(queries, radius, return_distance=False)
            for row, ranked, found in zip(matrix, order, within, strict=True):
                assert_array_equal(found, ranked[row[ranked] <= radius])


@settings(max_examples=150)
@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from(list(GEOMETRIES)),
    st.sampled_from(METRICS),
    st.sampled_from([0.5, 1, 2]),
    st.sampled_from([1, 3, 40]),
    st.sampled_from([None, 1]),
)
def test_pruning_changes_nothing(seed, geometry, metric, p, k, levels):
    rng = np.random.default_rng(seed)
    X = histograms(rng, 90, 12, density=0.3, levels=levels)
    X[rng.integers(90, size=20)] = X[rng.integers(90, size=20)]
    X[rng.integers(90, size=3)] = 0
    options = {**GEOMETRIES[geometry](rng), **metric, "p": p}
    if metric.get("metric") == "sinkhorn_divergence" and (
        "support" not in options or ("cost" in options and p > 1)
    ):
        options["metric"] = "sinkhorn"  # the divergence can be negative there
    assert_search_is_exact(X[:75], X[60:], k, **options)


@pytest.fixture
def tallies(monkeypatch):
    seen, find = [], _neighbors_base.find_neighbors

    def spy(*arguments):
        found, tally = find(*arguments)
        seen.append(tally)
        return found, tally

    monkeypatch.setattr(_neighbors_base, "find_neighbors", spy)
    return seen


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ({}, 0.02),
        ({"p": 2}, 0.02),
        ({"reg": 0.1}, 0.03),
        ({"metric": "sinkhorn_divergence", "reg": 0.3}, 0.02),
    ],
    ids=str,
)
def test_most_solves_are_skipped(digits, tallies, options, share):
    X = digits[0]
    skot.OTKNeighborsTransformer(support=(8, 8), **options).fit(X[100:]).kneighbors(X[:100])
    assert 500 <= tallies[0].solved < share * 100 * 1697


def test_weak_bounds_fall_back_to_a_scan(digits, tallies):
    assert_search_is_exact(digits[0][:400], digits[0][400:410], 5, support=(8, 8), reg=3.0)
    assert tallies[0].solved < 1.1 * 4000


def test_workers_change_nothing(digits):
    one, two = (
        skot.OTKNeighborsTransformer(support=(8, 8), n_jobs=n).fit(digits[0][:300]).kneighbors()
        for n in (1, 2)
    )
    assert_array_equal(one, two)


@pytest.mark.parametrize("options", [{}, {"algorithm": "brute", "support": "line"}], ids=str)
def test_no_queries_by_training_matrix_is_held(rng, options):
    X = histograms(rng, 6000, 4, density=1)
    model = skot.OTKNeighborsTransformer(**{"support": (2, 2), **options}).fit(X)
    model.kneighbors(X[:2])  # compile first
    tracemalloc.start()
    model.kneighbors(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2  # bytes: an eighth of the matrix


@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from([2, 5, 16]),
    st.sampled_from([{"p": 1}, {"p": 2}, {"cost": "sqeuclidean"}, {"p": 2, "reg": 0.1}]),
    st.sampled_from([(1, 0), (1e-100, 0), (1e100, 0), (1, 1e7)]),
    st.sampled_from([1, 4, 30]),
)
def test_dual_ascent_changes_nothing(seed, dim, options, placement, k):
    rng, (unit, origin) = np.random.default_rng(seed), placement
    X = [
        skot.Cloud(rng.integers(3, size=(n, dim)) * unit + origin, rng.random(n) ** 4)
        for n in rng.integers(1, 40, 40)
    ]
    X += [
        skot.Cloud(x.points + unit * rng.normal(0, 1e-7, x.points.shape), x.weights)
        for x in X[:4] * 2
    ]
    far = skot.Cloud(X[0].points * 1e15)
    if "reg" in options:
        options = options | {"reg": unit**2 / 10}
    assert_search_is_exact(X + X[:3], [*X[:4], far], k, **options)


def test_described_images_need_few_solves(digits, tallies):
    X = skot.ImageClouds().fit_transform(digits[0])
    skot.OTKNeighborsTransformer(3, p=2).fit(X[100:]).kneighbors(X[:100])
    assert 300 <= tallies[0].solved < 1000


def test_queries_with_all_their_mass_on_one_point(rng):
    X = [skot.Cloud(rng.normal(size=(n, 2)), rng.random(n) ** 40) for n in rng.integers(1, 30, 150)]
    light = [
        skot.Cloud(rng.normal(0, 4, (2, 2)), [1, mass]) for mass in [0, 1e-19, 1e-8, 1e-5] * 20
    ]
    for p in (1, 2):
        assert_search_is_exact(X, X + light, 4, p=p)


def both_searches(train, queries, radius, **options):
    for algorithm in ("auto", "brute"):
        model = skot.OTKNeighborsTransformer(1, algorithm=algorithm, **options).fit(train)
        yield (
            model.kneighbors(queries)[1].tolist(),
            [x.tolist() for x in model.radius_neighbors(queries, radius)[1]],
        )


@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_trace_of_mass_far_away_hides_no_neighbour(rng, as_matrix):
    points, X = rng.normal(size=(400, 8)), np.eye(400)[1:41]
    points[0], X[0, 0] = 1e15 if as_matrix else 1e9, 1e-16
    options = {"cost": cdist(points, points)} if as_matrix else {"support": points, "p": 2}
    pruned, brute = both_searches(X, np.eye(400)[1:4], 0.01, **options)
    assert pruned == brute


@given(st.integers(0, 2**32 - 1), st.sampled_from([0, 1]))
def test_near_duplicates_do_not_mislead_the_ascent(seed, scale):
    rng = np.random.default_rng(seed)
    X = rng.random(12) * (1 + rng.normal(size=(60, 12)) * 10.0 ** rng.integers(-14, -1, (60, 1)))
    pruned, brute = both_searches(X, X[:8], 1e-12, support=scale * rng.integers(3, size=(12, 2)))
    assert pruned == brute


@pytest.mark.parametrize("support", [(3, 4), "clouds"])
def test_a_search_in_one_kernel_goes_on_when_its_room_is_full(rng, monkeypatch, support):
    monkeypatch.setattr("skot._engine.search._in_rounds", None)
    X = rng.random((300, 4, 3) if support == "clouds" else (300, 12))
    assert_search_is_exact(X[100:], X[:100], 150, support=support)
