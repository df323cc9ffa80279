"""The default adapter, which rows it moves, and tables with several kinds of column."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_diabetes, load_wine, make_moons
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import skot
from skot import OTDomainAdapter


@pytest.fixture
def wine(rng):
    """Two halves, of which the second has other units and origins."""
    X, target, y, y_target = train_test_split(
        *load_wine(return_X_y=True), test_size=0.5, random_state=0
    )
    return X, y, target * rng.uniform(0.5, 3, 13) + 4 * X.std(axis=0), y_target


def score(X, y, target, y_target, *steps):
    model = skot.make_adaptation_pipeline(OTDomainAdapter(), *steps)
    return model.fit(X, y, X_target=target).score(target, y_target)


def test_only_what_differs_is_corrected(rng):
    X, target = rng.normal(size=(2, 300, 5))
    for changed, steps in (
        (target, ()),
        (target + 2, ("centres",)),
        (target * [1, 2, 3, 4, 5], ("centres", "spreads")),
    ):
        adapter = OTDomainAdapter()
        moved = adapter.fit_transform(X, X_target=changed)
        assert adapter.steps_ == steps
        assert_allclose(moved.mean(axis=0), (changed if steps else X).mean(axis=0))
        assert_allclose(moved.std(axis=0), (changed if "spreads" in steps else X).std(axis=0))
        assert_allclose(adapter.inverse_transport(moved), X)


def test_a_turned_target_gets_a_plan_and_keeps_its_spread():
    (X, y), (target, y_target) = (make_moons(300, noise=0.1, random_state=k) for k in (0, 1))
    target, adapter = target @ [[0.77, 0.64], [-0.64, 0.77]], OTDomainAdapter()
    moved = adapter.fit_transform(X, y, X_target=target)
    assert "plan" in adapter.steps_
    assert_allclose(moved.std(axis=0), target.std(axis=0), rtol=0.03)
    assert KNeighborsClassifier(1).fit(moved, y).score(target, y_target) > 0.85


def test_a_thin_source_is_laid_on_the_targets_clusters(digits):
    X, y = digits
    blurred = (X + np.roll(X, 1, axis=1) + np.roll(X, 8, axis=1))[80:]
    plain = KNeighborsClassifier(1).fit(X[:80], y[:80]).score(blurred / 3, y[80:])
    assert score(X[:80], y[:80], blurred, y[80:], KNeighborsClassifier(1)) > plain + 0.02


@pytest.mark.parametrize("shift", [0, 0.3, 1])
def test_new_proportions_beside_a_shifted_noise_feature(rng, shift):
    y, y_target = np.arange(500) % 2, (np.arange(500) % 10 > 0) * 1
    X, target = (rng.normal(size=(500, 2)) + np.outer(labels, [2, 0]) for labels in (y, y_target))
    target[:, 1] += shift
    plain = LogisticRegression().fit(X, y).score(target, y_target)
    assert score(X, y, target, y_target, LogisticRegression()) > plain - 0.015


@pytest.mark.parametrize("seed", range(3))
def test_a_thin_noisy_source_does_not_invent_proportions(seed):
    y, X = np.arange(400) % 2, np.random.default_rng(seed).normal(size=(400, 300))
    X[:, :5] += 1.2 * y[:, None]
    adapter = skot.OTDomainAdapter().fit(X[:100], y[:100], X_target=X[100:] + 0.5)
    assert adapter.class_proportions_ == pytest.approx({0: 0.5, 1: 0.5})


def test_a_target_of_one_class_is_not_spread_over_all():
    X, y = load_wine(return_X_y=True)
    target = X[1::2][y[1::2] == 1]
    assert score(X[::2], y[::2], target, np.ones(len(target)), StandardScaler(), SVC()) > 0.9


def test_a_regression_target_that_is_only_higher_is_not_moved_back():
    X, y = load_diabetes(return_X_y=True)
    high = y[1::2] > 150
    parts = X[::2], y[::2], X[1::2][high], y[1::2][high]
    errors = [
        abs(model.predict(parts[2]) - parts[3]).mean()
        for model in (
            skot.make_adaptation_pipeline(OTDomainAdapter(), Ridge(0.1)).fit(
                *parts[:2], X_target=parts[2]
            ),
            Ridge(0.1).fit(*parts[:2]),
        )
    ]
    assert errors[0] < 1.05 * errors[1]


@pytest.mark.parametrize(
    "given",
    [{"a": 1, "b": 3}, pd.Series({"b": 0.75, "a": 0.25}), [1, 3]],
    ids=lambda x: type(x).__name__,
)
def test_moments_match_under_given_proportions(rng, given):
    X, target, y = *rng.normal(size=(2, 40, 3)), np.repeat(["b", "a"], 20)
    adapter = OTDomainAdapter("moments", target_proportions=given)
    moved, weights = adapter.fit_transform(X, y, X_target=target), np.repeat([3, 1], 20)
    assert adapter.class_proportions_ == pytest.approx({"a": 0.25, "b": 0.75})
    assert_allclose(np.average(moved, 0, weights), target.mean(axis=0))
    assert_allclose(np.average(moved**2, 0, weights), (target**2).mean(axis=0))


@pytest.mark.parametrize(
    "change", [{"reg": 0.5}, {"max_iter": 3}, {"debias": False}, {"scale_cost": False}], ids=str
)
def test_tuning_sets_the_plan_and_nothing_else(wine, change):
    X, y, target, _ = wine
    tuned, plain = OTDomainAdapter(tol=0, **change), OTDomainAdapter()
    assert_array_equal(*(model.fit_transform(X, y, X_target=target) for model in (tuned, plain)))
    X, target = (make_moons(300, noise=0.1, random_state=k)[0] for k in (0, 1))
    target = target @ [[0.77, 0.64], [-0.64, 0.77]]
    if "max_iter" in change:
        assert tuned.fit(X, X_target=target).n_iter_ == 3
    else:
        tuned.set_params(tol=1e-6)
        assert not np.allclose(*(m.fit_transform(X, X_target=target) for m in (tuned, plain)))
    assert tuned.steps_ == ("centres", "spreads", "plan")


def test_target_labels_that_contradict_the_simple_map_get_a_plan(rng):
    y = np.arange(200) % 2
    X, target = (
        rng.normal(size=(200, 5)) + np.outer(labels, [6, 0, 0, 0, 0]) for labels in (y, 1 - y)
    )
    model = skot.make_adaptation_pipeline(OTDomainAdapter(), SVC())
    assert model.fit(X, y, X_target=target, y_target=y).score(target, y) > 0.95


def test_gaussian_is_finite_on_one_hot_columns(rng):
    X, target = (
        np.hstack([np.eye(6)[rng.integers(k, k + 4, size=900)] for _ in range(15)]) for k in (0, 2)
    )
    moved = OTDomainAdapter("gaussian").fit_transform(X, X_target=target)
    assert_allclose(moved.mean(axis=0), target.mean(axis=0), atol=1e-6)


def test_fitted_rows_move_in_any_order_or_subset(wine):
    X, y, target, _ = wine
    adapter = OTDomainAdapter()
    moved = adapter.fit_transform(X, y, X_target=target)
    for rows in (slice(None, None, -1), slice(3, 40, 5), [7, 7, 2], [4]):
        assert_allclose(adapter.transform(X[rows]), moved[rows])
        assert_array_equal(adapter.transform(target[rows]), target[rows])


def test_discrete_target_rows_that_equal_source_rows_pass_through(rng):
    X, target, new = (rng.binomial(2, p, (400, 3)) for p in (0.3, 0.6, 0.6))
    adapter = OTDomainAdapter()
    moved = adapter.fit_transform(X, X_target=target)
    for size in (1, 5, 20, 400):
        assert_array_equal(adapter.transform(new[:size]), new[:size])
    assert_allclose(adapter.transport(X[::-1]), moved[::-1])
    assert not np.allclose(moved, X)


def test_cross_validation_and_calibration_are_sound(wine):
    X, y, target, y_target = wine
    model = skot.make_adaptation_pipeline(OTDomainAdapter(), StandardScaler(), LogisticRegression())
    assert cross_val_score(model, X, y, params={"X_target": (target,)}).mean() > 0.9
    calibrated = CalibratedClassifierCV(model).fit(X, y, X_target=(target,))
    assert calibrated.score(target, y_target) > 0.9


def test_rows_from_neither_domain_are_refused(wine):
    X, y, target, _ = wine
    plain = make_pipeline(StandardScaler(), OTDomainAdapter(), SVC())
    plain.fit(X, y, otdomainadapter__X_target=target)
    for call in (
        lambda: plain.predict(target),
        lambda: plain.predict(target[:30]),
        lambda: OTDomainAdapter().fit(X, X_target=target).transform(-100 * X),
    ):
        with pytest.raises(ValueError, match=r"unlike both.*make_adaptation_pipeline"):
            call()


@pytest.mark.parametrize("levels", [[1, 2, 3, 4], list("abcd")], ids=str)
def test_categories_keep_their_levels(rng, levels):
    X, target = (
        pd.DataFrame(
            {
                "kind": pd.Categorical(rng.choice(levels, 50, p=p)),
                "size": rng.normal(shift, 1, 50),
                "flag": rng.random(50) < p[0],
            }
        )
        for shift, p in ((0, [0.25] * 4), (9, [0.7, 0.1, 0.1, 0.1]))
    )
    expected = X.assign(
        size=OTDomainAdapter().fit_transform(X[["size"]], X_target=target[["size"]])
    )
    assert_array_equal(OTDomainAdapter().fit_transform(X, X_target=target), expected.to_numpy())
    adapter = OTDomainAdapter().set_output(transform="pandas").fit(X, X_target=target)
    pd.testing.assert_frame_equal(adapter.transform(X), expected)
    pd.testing.assert_frame_equal(adapter.transform(target), target)
    X, target = (pl.DataFrame(t.astype({"kind": str}).to_dict("list")) for t in (X, target))
    found = adapter.set_output(transform="polars").fit_transform(X, X_target=target)
    assert found.dtypes == X.dtypes
    assert_allclose(found["size"], expected["size"])


@pytest.mark.parametrize("columns", [["b"], "b", [1], [False, True, False], slice(1, 2)], ids=str)
def test_only_the_chosen_columns_move(rng, columns):
    X = pd.DataFrame(rng.normal(size=(30, 3)), columns=list("abc")).assign(c=np.nan)
    moved = OTDomainAdapter(columns=columns).fit_transform(X, X_target=X + 9)
    assert_allclose(moved, X.assign(b=X["b"] + 9))


def test_each_source_moves_on_its_own(rng):
    X, domain = rng.normal(size=(60, 4)), np.repeat(["near", "far"], 30)
    X[30:], target = X[30:] * 5 - 50, rng.normal(9, 2, (40, 4))
    expected = np.vstack(
        [OTDomainAdapter().fit_transform(part, X_target=target) for part in (X[:30], X[30:])]
    )
    adapter = OTDomainAdapter()
    assert_allclose(adapter.fit_transform(X, X_target=target, sample_domain=domain), expected)
    assert_allclose(adapter.transform(X[::-4]), expected[::-4])
    assert_allclose(adapter.transport(X + 1e-3), expected, atol=0.01)
    assert_allclose(adapter.inverse_transport(expected[30:], "far"), X[30:])
    with pytest.raises(ValueError, match="Give sample_domain"):
        adapter.inverse_transport(target)


def test_a_regressor_makes_whole_numbers_real_targets(wine):
    X, y, target, _ = wine
    model = skot.make_adaptation_pipeline(OTDomainAdapter(), Ridge()).fit(X, y + 3, X_target=target)
    assert model[0].class_proportions_ is None
    alone = OTDomainAdapter(target_type="regression").fit_transform(X, y + 3.5, X_target=target)
    assert_allclose(model[0].transform(X), alone)


def test_threads_change_no_bit_and_show_progress(rng, capsys):
    X, target = rng.normal(size=(2, 300, 3))
    with sklearn.config_context(working_memory=0.1):
        assert_array_equal(
            *(
                OTDomainAdapter("transport", n_jobs=n, verbose=n - 1).fit_transform(
                    X, X_target=target
                )
                for n in (1, 2)
            )
        )
    assert "tile" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"columns": ["z"]}, {}, "columns must be"),
        ({"columns": []}, {}, "no numeric column"),
        ({"target_type": "ordinal"}, {}, "target_type"),
        ({"target_proportions": [1, 2, 3]}, {}, "3 entries"),
        ({"target_proportions": {"x": 1}}, {}, "must name the classes"),
        ({"target_proportions": [1, 1]}, {"y": None}, "needs class labels"),
        ({}, {"sample_domain": [0]}, "must have 2 rows"),
        ({}, {"sample_domain": [0, None]}, "one source for each row"),
    ],
)
def test_bad_input_names_its_cause(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        OTDomainAdapter(**options).fit(
            [[0], [1]], **{"y": [0, 1], "X_target": [[2], [3]], **arguments}
        )


def test_a_class_of_the_target_that_lies_on_the_source_passes_through(rng):
    y = (np.arange(500) % 10 > 0) * 1
    X, target, new = (
        rng.normal(size=(500, 2)) + np.outer(4 * y + shift, [1, 0]) for shift in (0, 4, 4)
    )
    adapter = OTDomainAdapter().fit(X, y, X_target=target)
    for batch in (target[y == 0], new[y == 0], new[y == 0][:10]):
        assert_array_equal(adapter.transform(batch), batch)


def test_a_few_held_out_rows_far_from_the_target_move(rng):
    X, target, new = rng.normal(size=(3, 50, 4))
    assert OTDomainAdapter().fit(X, X_target=target + 6).transform(new[:4]).mean() > 4


def test_a_selection_from_the_source_is_left_alone():
    X, y = load_diabetes(return_X_y=True)
    target = X[1::2][X[1::2, 2] > 0]
    assert_array_equal(
        OTDomainAdapter(target_type="regression").fit_transform(X[::2], y[::2], X_target=target),
        X[::2],
    )


@pytest.mark.parametrize("size", [1, 3, 9])
def test_a_tiny_target_among_the_sources_rows_changes_nothing(digits, size):
    X, y = digits
    target = X[1::2][y[1::2] == 4][:size]
    assert_array_equal(OTDomainAdapter().fit_transform(X[::2], y[::2], X_target=target), X[::2])


def test_counts_keep_their_zeros(rng):
    X, target = rng.poisson(0.4, (300, 5)), rng.poisson(0.4, (300, 5)) * 3
    moved = OTDomainAdapter().fit_transform(X, X_target=target)
    assert_array_equal(moved == 0, X == 0)
    assert_allclose(moved.std(axis=0), target.std(axis=0))


def test_a_rows_result_does_not_depend_on_its_batch(wine):
    X, y, target, _ = wine
    adapter = OTDomainAdapter().fit(X[:60], y[:60], X_target=target[:60])
    rows = np.vstack([X, target])
    together = adapter.transform(rows)
    assert_allclose(together, np.vstack([adapter.transform(row[None]) for row in rows]))
    assert_allclose(together[: len(X)], adapter.transport(X))
    assert_array_equal(together[len(X) :], target)


def bodies(rng, size):
    """Girths that grow with a hidden size, and a weight that follows them by one rule."""
    X = rng.normal(size, 1, (300, 1)) + rng.normal(0, 0.4, (300, 8))
    return X, X.sum(axis=1) + rng.normal(0, 0.5, 300)


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_another_population_is_left_alone_in_regression(rng, n_outputs):
    (X, y), (target, y_target) = bodies(rng, 0), bodies(rng, 2)
    y, y_target = (np.squeeze(np.tile(own, (n_outputs, 1)).T) for own in (y, y_target))
    model = skot.make_adaptation_pipeline(OTDomainAdapter(), Ridge()).fit(X, y, X_target=target)
    assert model.score(target, y_target) > 0.98
    assert model[0].shift_left_ > 0.95
    harmful = skot.make_adaptation_pipeline(OTDomainAdapter("moments", reweight=False), Ridge())
    assert harmful.fit(X, y, X_target=target).score(target, y_target) < 0
    assert harmful[0].shift_left_ < 1e-9
    assert skot.adaptation_scorer(model, X, y) > 2 * skot.adaptation_scorer(harmful, X, y)


@pytest.mark.parametrize(
    "drift",
    [
        lambda X: X + np.array([3, 0, 0, -2, 0, 1, 0, 0]),
        lambda X: 3 * X,
        lambda X: X * [10, *[1] * 7],
    ],
    ids=["offsets", "gain", "one unit"],
)
def test_drift_is_corrected_in_regression(rng, drift):
    (X, y), (target, y_target) = bodies(rng, 0), bodies(rng, 0)
    assert score(X, y, drift(target), y_target, Ridge()) > 0.95


@pytest.mark.parametrize(("offset", "level"), [(0, 0), (2, 0), (0, 6)])
def test_a_few_labels_settle_the_move_and_the_level(rng, offset, level):
    (X, y), (target, y_target) = bodies(rng, 0), bodies(rng, 2 - offset)
    target, y_target = target + offset, y_target + level  # this drift looks like a population
    known = np.where(np.arange(300) < 10, y_target, np.nan)
    model = skot.make_adaptation_pipeline(OTDomainAdapter(), Ridge())
    assert model.fit(X, y, X_target=target, y_target=known).score(target, y_target) > 0.98


def test_a_few_unlucky_labels_change_nothing_in_classification(wine):
    X, y, target, y_target = wine
    known = [(label + (k < 4)) % 3 if k < 10 else None for k, label in enumerate(y_target)]
    assert_array_equal(
        *(OTDomainAdapter().fit_transform(X, y, X_target=target, y_target=k) for k in (known, None))
    )
