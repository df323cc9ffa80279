import pickle
import tracemalloc

import numpy as np
import ot
import pandas as pd
import pytest
import references as ref
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer, load_iris, load_wine, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import skot
from skot import OTDomainAdapter
from skot._adaptation.domains import Domain
from skot._adaptation.fitting import METHODS
from skot._adaptation.regularised import group_lasso

EVERY_WAY = [{"method": method} for method in METHODS] + [{"method": "transport", "reg": None}]
AS_POT = {"scale_cost": False, "debias": False}
every_way = pytest.mark.parametrize("options", EVERY_WAY, ids=str)


@pytest.fixture
def domains(rng):
    X, y = make_moons(40, noise=0.1, random_state=0)
    return X, y, make_moons(50, noise=0.1, random_state=1)[0] @ [[0.9, 0.4], [-0.4, 0.9]] + 0.5


def accuracy(X, y, X_target, y_target, **options):
    model = skot.make_adaptation_pipeline(OTDomainAdapter(**options), KNeighborsClassifier(1))
    return model.fit(X, y, X_target=X_target).score(X_target, y_target)


@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ({"reg": None}, ot.da.EMDTransport()),
        ({"reg": 0.3}, ot.da.SinkhornTransport(0.3)),
        ({"reg": 0.3, "cost": "cityblock"}, ot.da.SinkhornTransport(0.3, metric="cityblock")),
        ({"method": "lpl1", "reg": 0.5, "penalty": 0.1}, ot.da.SinkhornLpl1Transport(0.5, 0.1)),
        (
            {"method": "unbalanced", "reg": 0.5, "penalty": 2},
            ot.da.UnbalancedSinkhornTransport(0.5, 2, max_iter=1000),
        ),
    ],
    ids=["exact", "entropic", "cityblock", "lpl1", "unbalanced"],
)
def test_with_both_options_off_it_is_pot(domains, options, theirs):
    X, y, target = domains
    ours, theirs = (
        OTDomainAdapter(**{"method": "transport", **options}, **AS_POT),
        theirs.fit(Xs=X, ys=y, Xt=target),
    )
    assert_allclose(ours.fit_transform(X, y, X_target=target), theirs.transform(Xs=X), atol=1e-4)
    assert_allclose(ours.inverse_transport(target), theirs.inverse_transform(Xt=target), atol=1e-4)


def test_group_lasso_is_at_least_as_good_as_pots(domains):
    X, y, target = domains
    a, b, cost = np.full(40, 1 / 40), np.full(50, 1 / 50), cdist(X, target, "sqeuclidean")

    def objective(plan):
        norms = sum(np.linalg.norm(plan[y == label], axis=0).sum() for label in (0, 1))
        return (plan * cost).sum() + 0.5 * ref.information(plan, a, b) + 2 * norms

    ours = group_lasso(
        lambda C: skot.solve(a, b, C, 0.5, tol=0), cost, Domain(X, a, y), 2.0, 0.5
    ).plan
    theirs = ot.da.sinkhorn_l1l2_gl(a, y, b, cost, 0.5, 2.0, numItermax=200)
    assert objective(ours) < objective(theirs) + 1e-6
    assert objective(ours) < objective(skot.solve(a, b, cost, 0.5).plan) - 1e-3


@pytest.mark.parametrize("cost", ["sqeuclidean", "cityblock"])
@pytest.mark.parametrize("working_memory", [1024, 0.002], ids=["whole", "tiles"])
@pytest.mark.parametrize("max_iter", [None, 3])
def test_transport_follows_its_formula(domains, cost, working_memory, max_iter):
    X, _, target = domains
    x = (X - X.mean(axis=0)) * np.sqrt(
        target.var(axis=0).sum() / X.var(axis=0).sum()
    ) + target.mean(axis=0)
    C = cdist(x, target, cost)
    reg = (C - C.mean(axis=0) - C.mean(axis=1, keepdims=True)).std()

    def barycentres(onto):
        a, b = np.full(len(x), 1 / len(x)), np.full(len(onto), 1 / len(onto))
        return len(x) * ref.log_sinkhorn(a, b, cdist(x, onto, cost), reg, max_iter) @ onto

    with sklearn.config_context(working_memory=working_memory):
        moved = OTDomainAdapter("transport", cost=cost, max_iter=max_iter, tol=0).fit_transform(
            X, X_target=target
        )
    assert_allclose(moved, x + barycentres(target) - barycentres(x), atol=1e-9)


@every_way
def test_far_target(options):
    X, y = np.arange(4.0)[:, None], [0, 0, 1, 1]
    pipeline = Pipeline([("adapt", OTDomainAdapter(**options)), ("clf", KNeighborsClassifier(1))])
    assert pipeline.fit(X, y, adapt__X_target=X + 40).predict(X + 40).tolist() == y
    assert_allclose(pipeline["adapt"].transform(X), X + 40, atol=0.3)
    assert np.isfinite(pipeline["adapt"].transport([[5000]])).all()


def test_duplicate_rows_move_together():
    X, adapter = [[0], [0], [2]], OTDomainAdapter("transport", reg=None)
    assert_allclose(adapter.fit_transform(X, X_target=[[1], [2], [6]]), [[1.5], [1.5], [6]])
    assert_allclose([adapter.transport([x])[0] for x in X], [[1.5], [1.5], [6]])


def test_a_new_row_takes_its_nearest_rows_displacement():
    adapter = OTDomainAdapter("transport", reg=None, debias=False).fit(
        [[0], [1], [2]], X_target=[[1], [2], [6]]
    )
    assert_allclose(adapter.transport([[0.1], [50]]), [[1.1], [54]])
    assert_allclose(adapter.inverse_transport([[7]]), [[3]])


@every_way
def test_rows_move_alone_and_come_back(domains, rng, options):
    X, y, target = domains
    adapter, new = OTDomainAdapter(**options), X[:9] + rng.normal(0, 0.02, (9, 2))
    moved = adapter.fit_transform(X, y, X_target=target)
    assert_array_equal(adapter.transform(X.tolist()), moved)
    assert_array_equal(adapter.transform(target), target)
    assert_allclose(adapter.transport(X[::-3]), moved[::-3], atol=1e-12)
    assert_allclose([adapter.transport([x])[0] for x in new], adapter.transport(new), atol=1e-12)
    assert abs(adapter.inverse_transport(moved) - X).mean() < 0.4
    assert_allclose(pickle.loads(pickle.dumps(adapter)).transport(new), adapter.transport(new))


@every_way
@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_units_and_origins_do_not_matter(domains, options, unit):
    X, y, target = domains
    expected = OTDomainAdapter(**options).fit_transform(X, y, X_target=target)
    moved = OTDomainAdapter(**options).fit_transform(
        X * 7 - 1000, y, X_target=(target + 100) * unit
    )
    assert_allclose(moved / unit - 100, expected, atol=1e-4)


@every_way
@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 5), (5, 1)])
def test_single_and_constant_rows(rng, options, m, n):
    X, target = np.ones((m, 2)), rng.random((n, 2))
    moved = OTDomainAdapter(**options).fit_transform(X, [0] * m, X_target=target)
    assert_allclose(moved, np.tile(target.mean(axis=0), (m, 1)), atol=0.3)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (16, 0), (1 / 16, 0), (1, 100)])
def test_defaults_do_no_harm(digits, rng, scale, offset):
    (X, y), half = digits, rng.random(1797) < 0.5
    unshifted = KNeighborsClassifier(1).fit(X[half], y[half]).score(X[~half], y[~half])
    assert accuracy(X[half], y[half], X[~half] * scale + offset, y[~half]) > unshifted - 0.015


@pytest.mark.parametrize("dim", [1, 2, 10])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (3, 50)])
def test_changed_class_proportions_do_no_harm(rng, dim, scale, offset):
    y, y_target = np.arange(300) % 2, (np.arange(500) % 10 == 0) * 1
    X, target = (
        rng.normal(size=(len(c), dim)) + 8 * np.eye(dim)[0] * c[:, None] for c in (y, y_target)
    )
    target = target * scale + offset
    assert accuracy(X, y, target, y_target) > 0.98
    assert accuracy(X, y, target, y_target, method="transport", reweight=False) < 0.75
    assert_allclose(
        OTDomainAdapter().fit(X, y, X_target=target).class_proportions_[1], 0.1, atol=0.02
    )


@pytest.mark.parametrize(
    ("counts", "dim", "gap"), [((360, 40), 50, 4), ((360, 40), 2, 2), ((400, 0), 2, 6)]
)
def test_new_proportions_alone_barely_move_the_source(rng, counts, dim, gap):
    y, y_target = np.arange(400) % 2, np.repeat([0, 1], counts)
    X, target = (
        rng.normal(size=(400, dim)) + gap * np.eye(dim)[0] * c[:, None] for c in (y, y_target)
    )
    assert_allclose(OTDomainAdapter().fit_transform(X, y, X_target=target), X, atol=0.3)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_iris])
def test_new_proportions_on_real_data_do_no_harm(rng, load):
    X, target, y, y_target = train_test_split(*load(return_X_y=True), test_size=0.5, random_state=0)
    kept = (y_target == 0) | (rng.random(len(target)) < 0.1)
    plain = make_pipeline(StandardScaler(), SVC()).fit(X, y)
    adapted = skot.make_adaptation_pipeline(StandardScaler(), OTDomainAdapter(), SVC()).fit(
        X, y, X_target=target[kept]
    )
    assert (
        adapted.score(target[kept], y_target[kept])
        > plain.score(target[kept], y_target[kept]) - 0.03
    )


def test_a_labelled_target_gives_its_proportions(domains):
    X, y, target = domains
    adapter = OTDomainAdapter().fit(X, y, X_target=target, y_target=np.arange(50) < 10)
    assert_allclose(adapter.class_proportions_[1], 0.2, atol=0.01)


@pytest.mark.parametrize("side", [0, 1])
def test_one_bad_cell_does_not_decide_the_map(side):
    X, y = load_iris(return_X_y=True)
    halves = [X[::2].copy(), X[1::2] + 5]
    halves[side][0, 0] = 999
    assert accuracy(halves[0], y[::2], halves[1], y[1::2]) > 0.9


@pytest.mark.parametrize("options", [{"reg": None}, {"method": "propagation"}], ids=str)
def test_row_order_breaks_no_tie(rng, options):
    (X, y), order = load_iris(return_X_y=True), rng.permutation(75)
    expected = OTDomainAdapter(**options).fit_transform(X[::2], y[::2], X_target=X[1::2])
    assert_allclose(
        OTDomainAdapter(**options).fit_transform(
            X[::2][order], y[::2][order], X_target=X[1::2][::-1]
        ),
        expected[order],
    )


def test_the_source_is_known_through_rounding(domains):
    X, y, target = domains
    adapter = OTDomainAdapter().fit(X, y, X_target=target)
    assert_allclose(adapter.transform(X.astype(np.float32)), adapter.transport(X), atol=1e-5)


def test_many_whole_floats_are_regression_targets():
    X, prices = np.arange(30.0)[:, None], np.arange(30.0) * 10
    assert (
        OTDomainAdapter().fit(X, prices, X_target=X, y_target=prices + 1).class_proportions_ is None
    )


def test_a_rotation_is_not_taken_for_new_proportions():
    (X, y), target = (
        make_moons(200, noise=0.1, random_state=0),
        make_moons(200, noise=0.1, random_state=1)[0],
    )
    adapter = OTDomainAdapter().fit(X, y, X_target=target @ [[0.5, 0.87], [-0.87, 0.5]])
    assert_allclose(list(adapter.class_proportions_.values()), 0.5)


def test_propagation_beats_plain_transport_on_shifted_digits(digits):
    X, y = digits
    blurred = (X + np.roll(X, 1, axis=1) + np.roll(X, 8, axis=1))[200:]
    plain, refined = (
        accuracy(X[:200], y[:200], blurred, y[200:], method=m) for m in ("transport", "propagation")
    )
    assert refined > plain + 0.02


def test_gaussian_recovers_a_positive_affine_map(rng):
    X, factor = rng.normal(size=(200, 4)), rng.normal(size=(4, 4))
    matrix, new = factor @ factor.T + np.eye(4), rng.normal(size=(5, 4))
    adapter = OTDomainAdapter("gaussian").fit(X, X_target=X @ matrix + 3)
    assert_allclose(adapter.transport(new), new @ matrix + 3, atol=1e-4)
    assert_allclose(adapter.inverse_transport(adapter.transport(new)), new)


def test_gaussian_is_stable_with_more_features_than_rows(rng):
    X, target, new = rng.normal(size=(3, 10, 20_000))
    moved = OTDomainAdapter("gaussian").fit(X, X_target=2 * target).transport(new)
    assert_allclose(moved.std(), 2, rtol=0.1)


def test_quantile_matches_each_histogram(rng):
    X, target = rng.normal(size=(50, 3)), rng.exponential(size=(50, 3))
    moved = OTDomainAdapter("quantile").fit_transform(X, X_target=target)
    assert_allclose(
        moved, np.take_along_axis(np.sort(target, axis=0), X.argsort(axis=0).argsort(axis=0), 0)
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"reg": None}, {"method": "quantile"}, {"method": "gaussian"}, {"method": "unbalanced"}],
    ids=str,
)
def test_weights_act_as_repeats(domains, rng, options):
    X, _, target = domains
    own, other = rng.integers(3, size=40), rng.integers(3, size=50)
    weighted = OTDomainAdapter(**options).fit(
        X, X_target=target, sample_weight=own, target_weight=other
    )
    repeated = OTDomainAdapter(**options).fit(
        X.repeat(own, axis=0), X_target=target.repeat(other, axis=0)
    )
    assert_allclose(weighted.transport(X), repeated.transport(X), atol=1e-5)


@pytest.mark.parametrize("names", [(-1, 1), ("no", "yes"), (True, False), (0.0, 3.0)])
@pytest.mark.parametrize("method", ["lpl1", "propagation"])
def test_any_labels_are_ordinary_classes(domains, names, method):
    X, y, target = domains
    labels = np.array(names)[y]
    labels.flags.writeable = False
    expected = OTDomainAdapter(method).fit_transform(X, y, X_target=target)
    assert_allclose(
        OTDomainAdapter(method).fit_transform(X, labels, X_target=target), expected, atol=1e-9
    )


@pytest.mark.parametrize(
    ("y", "y_target"),
    [
        ([-1, 1], [1, None]),
        ([-1, 1], np.array([np.nan, -1])),
        ([-1, 1], np.ma.array([1, 1], mask=[0, 1])),
        (["a", "b"], pd.Series(["b", None], dtype="string")),
        ([0.5, 9.5], [9.0, 1.0]),
        ([[0.5, 1], [9.5, 1]], [[9.0, None], [1.0, 1]]),
    ],
)
def test_known_target_labels_attract_their_like(y, y_target):
    moved = OTDomainAdapter("transport", reg=None, scale_cost=False).fit_transform(
        [[0], [1]], y, X_target=[[5], [6]], y_target=y_target
    )
    assert_allclose(moved, [[6], [5]])


def test_frames_and_sparse_rows(domains):
    X, y, target = domains
    expected = OTDomainAdapter().fit_transform(X, y, X_target=target)
    assert_array_equal(
        OTDomainAdapter().fit_transform(sparse.csr_array(X), y, X_target=sparse.csc_matrix(target)),
        expected,
    )
    frame, other = (pd.DataFrame(rows, columns=["u", "v"]) for rows in (X, target))
    adapter = OTDomainAdapter().set_output(transform="pandas")
    pd.testing.assert_frame_equal(
        adapter.fit_transform(frame, y, X_target=other), pd.DataFrame(expected, columns=["u", "v"])
    )
    with pytest.raises(ValueError, match="columns of X, in order"):
        adapter.fit(frame, y, X_target=other[["v", "u"]])


def test_without_a_target_it_is_the_identity(domains):
    with pytest.warns(UserWarning, match="No X_target"):
        assert_array_equal(OTDomainAdapter().fit_transform(domains[0]), domains[0])


def test_cut_short_warns(domains):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert (
            OTDomainAdapter("transport", max_iter=2).fit(domains[0], X_target=domains[2]).n_iter_
            == 2
        )


def test_tiles_follow_working_memory(rng):
    X, target = rng.normal(size=(2, 3000, 3))
    with sklearn.config_context(working_memory=1):
        OTDomainAdapter("transport").fit_transform(X[:500], X_target=target[:500])  # compile first
        tracemalloc.start()
        OTDomainAdapter("transport").fit_transform(X, X_target=target)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 3000**2  # bytes: an eighth of the cost matrix


def test_a_method_that_cannot_fit_names_one_that_does():
    X = np.arange(500_000.0)[:, None]
    with pytest.raises(MemoryError, match="Use method='transport' with no y_target"):
        OTDomainAdapter("unbalanced").fit(X, X_target=X)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"method": "best"}, {}, "method must be one of"),
        ({"reg": 0}, {}, "reg must be"),
        ({"method": "group_lasso", "reg": None}, {}, "reg must be"),
        ({"method": "lpl1"}, {"y": None}, "needs class labels"),
        ({"method": "lpl1"}, {"y": [0.5, 1.5]}, "needs class labels"),
        ({"debias": "no"}, {}, "debias must be"),
        ({"cost": np.eye(2)}, {}, "cost must be a name"),
        ({}, {"X_target": [[1, 2]]}, "2 features, but X has 1"),
        ({}, {"X_target": [[np.nan]]}, "X_target contains NaN"),
        ({}, {"y": [0]}, "y must have 2 rows"),
        ({}, {"y": [0, None]}, "y contains NaN or None"),
        ({}, {"y_target": [0, -1]}, "None or NaN"),
        ({}, {"y": None, "y_target": [0, 1]}, "needs the source's labels"),
        ({}, {"target_weight": [1, -1]}, "target_weight contains a negative"),
    ],
)
def test_bad_input_names_its_cause(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        OTDomainAdapter(**options).fit(
            [[0], [1]], **{"y": [0, 1], "X_target": [[2], [3]], **arguments}
        )


@pytest.mark.parametrize(("reg", "dim"), [(1, 7), (1, 100), (0.1, 3), (30, 2)])
def test_plans_in_tiles_meet_their_tolerance_in_double_precision(rng, reg, dim):
    X, target = rng.standard_t(4, size=(2, 1501, dim)) * rng.uniform(1, 3, (2, 1, dim)) + 1e3
    with sklearn.config_context(working_memory=1):
        model = OTDomainAdapter("transport", reg=reg).fit(X, X_target=target)
    fitted = model._fitted.maps[0].maps[0]
    cost = cdist(fitted.source[0], fitted.target[0], "sqeuclidean")
    plan = np.exp((fitted.f[:, None] + fitted.g - cost) / fitted.settings.reg) / cost.size
    assert sum(abs(plan.sum(axis) - 1 / 1501).sum() for axis in (0, 1)) < 1.2e-6
