import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from references import grid_cost, histograms
from scipy import sparse
from scipy.spatial.distance import cdist

import skot
from skot._geometry import points as point_geometry
from skot._metrics import base

METRICS = [
    {},
    {"p": 2},
    {"reg": 0.5},
    {"reg": 0.01},
    {"reg": 0.5, "max_iter": 3, "tol": 0},
    {"metric": "sinkhorn_divergence"},
]


def distances(X, Y=None, **options):
    return skot.pairwise_distances(X, Y, **{"support": (8, 8), **options})


@pytest.mark.parametrize("options", METRICS, ids=str)
def test_batch_order_tiles_and_workers_change_no_bit(digits, rng, monkeypatch, options):
    X = digits[0][:30]
    whole, order = distances(X, **options), rng.permutation(30)
    assert_array_equal(distances(X, X.copy(), **options), whole)
    assert_array_equal(distances(X[order], **options), whole[np.ix_(order, order)])
    assert_array_equal(distances(X[[7]], X[[3]], **options), whole[7, 3])
    monkeypatch.setattr(base, "_MOST_PAIRS_PER_TILE", 17)
    assert_array_equal(distances(X, n_jobs=2, **options), whole)


@pytest.mark.parametrize("options", METRICS, ids=str)
def test_cost_blocks_agree_with_the_whole_matrix(digits, monkeypatch, options):
    X, options = digits[0][:12], {"reg": 0.4, **options} if "metric" in options else options
    whole = distances(X, **options)
    monkeypatch.setattr(point_geometry.PointGeometry, "matrix", None)
    monkeypatch.setattr("skot._geometry.base._BLOCK_ARCS", 2000)
    assert_array_equal(distances(X, **options).round(12), whole.round(12))


def test_processes_give_the_same_values(digits):
    X = digits[0][:120]
    with joblib.parallel_config("loky"):
        assert_array_equal(distances(X, n_jobs=2), distances(X))


@pytest.mark.parametrize("options", [o for o in METRICS if "max_iter" not in o], ids=str)
def test_symmetric_with_a_zero_diagonal(digits, options):
    found = distances(digits[0][:20], **options)
    assert_array_equal(found, found.T)
    assert found.min() >= 0
    assert found.diagonal().all() if "reg" in options else not found.diagonal().any()


def split_entries(X):
    """A CSR matrix with duplicate, unsorted entries and explicit zeros."""
    columns = np.tile(np.arange(X.shape[1])[::-1], 2 * len(X))
    values = np.hstack([X[:, ::-1] / 2] * 2).ravel()
    return sparse.csr_matrix((values, columns, np.arange(len(X) + 1) * 2 * X.shape[1]))


FORMS = {
    "list": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "nullable frame": lambda X: pd.DataFrame(X).astype("Int64"),
    "series of images": lambda X: pd.Series(list(X.reshape(-1, 8, 8))),
    "uint8": lambda X: (X * 8).astype(np.uint8),
    "float32": lambda X: X.astype(np.float32),
    "object": lambda X: X.astype(object),
    "fortran": np.asfortranarray,
    "images": lambda X: X.reshape(-1, 8, 8),
    "one channel": lambda X: X.reshape(-1, 8, 8, 1),
    "sparse rows": lambda X: list(sparse.csr_matrix(X)),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "split entries": split_entries,
}


def content(X):
    return joblib.hash(X.to_numpy() if isinstance(X, pd.DataFrame) else X)


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_values_and_is_unchanged(digits, form):
    X = digits[0][:6]
    held = FORMS[form](X)
    before = content(held)
    assert_array_equal(distances(held), distances(X))
    assert content(held) == before


def test_ways_to_describe_a_grid_agree(digits):
    X = digits[0][:5]
    expected, points = distances(X), np.indices((8, 8)).reshape(2, -1).T
    assert_array_equal(distances(X.reshape(-1, 8, 8), support="grid"), expected)
    assert_array_equal(distances(X, support=points), expected)
    assert_array_equal(distances(X, support=None, cost=grid_cost((8, 8))), expected)
    assert_allclose(distances(X, cost=lambda x, y: np.hypot(*(x - y))), expected)


@pytest.mark.parametrize(
    "cost", ["cosine", "correlation", "seuclidean", "mahalanobis", "braycurtis"]
)
def test_named_costs_are_scipys(rng, cost):
    X, points = histograms(rng, 4, 9), rng.random((9, 3))
    options = {"V": points.var(axis=0, ddof=1)} if cost == "seuclidean" else {}
    options = {"VI": np.linalg.inv(np.cov(points.T))} if cost == "mahalanobis" else options
    expected = distances(X, support=None, cost=cdist(points, points, cost, **options))
    assert_allclose(distances(X, support=points, cost=cost), expected, atol=1e-12)


def test_no_support_is_an_error_that_names_the_choices():
    with pytest.raises(ValueError, match=r"support='line'.*\(8, 8\).*'clouds'"):
        skot.pairwise_distances(np.eye(3))


@pytest.mark.parametrize("options", METRICS, ids=str)
def test_empty_rows_are_together_and_far_from_the_rest(digits, options):
    X = digits[0][:5] * np.array([[1], [0], [1], [0], [1]])
    with pytest.warns(UserWarning, match="all-zero rows: 1, 3") as caught:
        found = distances(X, **options)
    assert len(caught) == 1
    assert not found[1::2, 1::2].any()
    assert_allclose(found[1::2, ::2], np.hypot(7, 7))
    assert_allclose(found[::2, 1::2], np.hypot(7, 7))
    assert_array_equal(found[::2, ::2], distances(X[::2], **options))


def test_verbose_shows_progress(digits, capsys):
    distances(digits[0][:5])
    assert capsys.readouterr().err == ""
    distances(digits[0][:5], verbose=1)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "precomputed"}, "metric must be one of"),
        ({"metric": ["emd"]}, "metric must be one of"),
        ({"p": 0}, "p must be"),
        ({"p": np.inf}, "p must be"),
        ({"p": 5000}, "too large"),
        ({"reg": 0}, "reg must be"),
        ({"reg": np.nan}, "reg must be"),
        ({"reg": "1"}, "reg must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"max_iter": 2.5}, "max_iter must be"),
        ({"tol": -1}, "tol must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"support": "plane"}, "support='plane' is not valid"),
        ({"support": 64}, "support=64 is not valid"),
        ({"support": (8, 9)}, r"shape \(8, 9\)"),
        ({"support": (-8, -8)}, "must be positive"),
        ({"support": (10**6, 10**6)}, "but the samples have shape"),
        ({"support": [8, 8]}, "must be a tuple"),
        ({"support": "grid"}, "rows of X are flat"),
        ({"support": np.full((64, 2), np.nan)}, "support contains NaN"),
        ({"cost": "nearest"}, "cost='nearest'"),
        ({"cost": "cosine"}, "zero vector"),
        ({"cost": np.ones((64, 63))}, "matrix"),
        ({"cost": np.ones((63, 63))}, "64 bins"),
        ({"Y": np.ones((2, 63))}, "samples have shape"),
        ({"Y": np.ones((2, 4, 16))}, "samples have shape"),
        ({"Y": np.ones(64)}, "Expected 2D"),
        ({"Y": np.ones((0, 64))}, "0 sample"),
        ({"Y": [[1] * 64, [1]]}, "differ in shape"),
        ({"Y": np.ones((2, 64), complex)}, "Complex"),
    ],
)
def test_bad_input_names_its_cause(digits, options, message):
    with pytest.raises(ValueError, match=message):
        distances(digits[0][:2], **options)


def test_images_need_a_support(digits):
    with pytest.raises(ValueError, match="'grid'"):
        skot.pairwise_distances(digits[0][:2].reshape(2, 8, 8))


def test_reordered_columns_are_refused():
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 1]})
    with pytest.raises(ValueError, match="same column names"):
        distances(frame, frame[["b", "a"]], support="line")


@pytest.mark.parametrize("index", [-1, 64])
def test_corrupt_sparse_indices_never_reach_a_kernel(digits, index):
    X = sparse.csr_array(digits[0][:2])
    X.indices[3] = index
    with pytest.raises(ValueError, match="ind"):
        distances(X)


def test_a_huge_cost_does_not_move_the_default_reg(digits):
    X, cost = digits[0][:4], grid_cost((8, 8))
    cost[0, 63] = cost[63, 0] = 1e6
    assert_allclose(
        distances(X, cost=cost, metric="sinkhorn"), distances(X, metric="sinkhorn"), rtol=1e-2
    )


def test_default_reg_ignores_the_order_of_the_bins(rng):
    X, points, order = histograms(rng, 2, 3000, 0.01), rng.random((3000, 6)), rng.permutation(3000)
    points[:, :3] = 0
    found = distances(X[:, order], support=points[order], metric="sinkhorn")
    assert_allclose(found, distances(X, support=points, metric="sinkhorn"), rtol=1e-5)


def test_labels_in_another_order_and_masks_are_refused():
    X, order = pd.DataFrame(np.eye(3), columns=list("abc")), list("cab")
    for options in (
        {"cost": pd.DataFrame(1 - np.eye(3), order, order)},
        {"support": pd.Series([0, 1, 5], order)},
    ):
        with pytest.raises(ValueError, match="another order"):
            skot.pairwise_distances(X, **options)
    with pytest.raises(ValueError, match="Cloud 1 has columns"):
        distances([X, X[order]], support="clouds")
    with pytest.raises(ValueError, match="masked"):
        distances(np.ma.masked_equal(np.eye(3), 1), support="line")


def test_an_empty_row_is_refused_quickly_if_the_largest_cost_is_out_of_reach(rng):
    X = sparse.csr_array(([1], ([0], [0])), (2, 50_000))
    with pytest.warns(UserWarning, match="all-zero"), pytest.raises(ValueError, match="too long"):
        distances(X, support=rng.random((50_000, 4)), cost="braycurtis")
