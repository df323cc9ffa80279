import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine, make_moons
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

import skot
from skot import adaptation

X, y = make_moons(200, noise=0.1, random_state=0)
TARGET, Y_TARGET = make_moons(200, noise=0.1, random_state=1)
TARGET = TARGET @ [[0.77, 0.64], [-0.64, 0.77]] * 30 + 100


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield


def pipeline(model=None, **options):
    return skot.make_adaptation_pipeline(
        StandardScaler(), skot.OTDomainAdapter(**options), model or KNeighborsClassifier(1)
    )


@pytest.mark.usefixtures("routing")
def test_the_target_goes_through_earlier_steps(rng, tmp_path):
    scaler, weights = StandardScaler().fit(X), rng.random(200)
    expected = skot.OTDomainAdapter().fit_transform(
        scaler.transform(X), y, X_target=scaler.transform(TARGET), target_weight=weights
    )
    assert_array_equal(
        pipeline()[:2].fit_transform(X, y, X_target=TARGET, target_weight=weights), expected
    )
    cached = pipeline().set_params(memory=str(tmp_path))
    for target in (TARGET, TARGET[:, ::-1]):
        assert_array_equal(
            cached.fit(X, y, X_target=target).predict(target),
            pipeline().fit(X, y, X_target=target).predict(target),
        )


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_grid_search_needs_no_target_labels(n_jobs):
    grid = {"otdomainadapter__reg": [0.03, 1, 10], "otdomainadapter__max_iter": [1, None]}
    model = skot.make_adaptation_pipeline(
        skot.OTDomainAdapter("transport", tol=0, debias=False), KNeighborsClassifier(1)
    )
    search = GridSearchCV(
        model, grid, scoring=skot.adaptation_scorer, cv=3, n_jobs=n_jobs, error_score="raise"
    )
    search.fit(X, y, X_target=(TARGET,))
    scores = [
        model.set_params(**params).fit(X, y, X_target=TARGET).score(TARGET, Y_TARGET)
        for params in search.cv_results_["params"]
    ]
    assert len(search.best_estimator_[0].X_target_) == 200
    assert scores[search.best_index_] > max(scores) - 0.02 > min(scores) + 0.1


def test_scorer_takes_frames_and_string_labels():
    expected = skot.adaptation_scorer(pipeline().fit(X, y, X_target=TARGET), X, y)
    frame, target, labels = (
        pd.DataFrame(X, columns=["u", "v"]),
        pd.DataFrame(TARGET, columns=["u", "v"]),
        np.array(["a", "b"])[y],
    )
    model = pipeline().set_output(transform="pandas").fit(frame, labels, X_target=target)
    assert_allclose(skot.adaptation_scorer(model, frame, labels), expected)


def test_scorer_sees_a_collapsed_regression():
    values = X[:, 0]
    good, collapsed = (
        skot.adaptation_scorer(
            pipeline(KNeighborsRegressor(k)).fit(X, values, X_target=TARGET), X, values
        )
        for k in (3, 190)
    )
    assert good > 0.5 > 0.2 > collapsed >= 0


def test_an_adapter_is_needed():
    with pytest.raises(ValueError, match="exactly one OTDomainAdapter"):
        skot.make_adaptation_pipeline(StandardScaler(), KNeighborsClassifier())
    with pytest.raises(ValueError, match="exactly one OTDomainAdapter"):
        skot.adaptation_scorer(KNeighborsClassifier().fit(X, y), X, y)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("is_shifted", [True, False])
def test_the_scorer_chooses_among_methods_and_passthrough(is_shifted):
    rows, target, labels, y_target = train_test_split(
        *load_wine(return_X_y=True), test_size=0.5, random_state=0
    )
    kept = (y_target == 0) | (np.arange(len(target)) % (1 if is_shifted else 6) == 0)
    target, y_target = target[kept] * (1 + is_shifted), y_target[kept]
    steps = [
        "passthrough",
        *(skot.OTDomainAdapter(m, reweight=False) for m in ("quantile", "propagation")),
    ]
    search = GridSearchCV(
        pipeline(),
        {"otdomainadapter": steps},
        scoring=skot.adaptation_scorer,
        cv=2,
        error_score="raise",
    )
    assert (
        search.fit(rows, labels, X_target=(target,)).best_estimator_.score(target, y_target) > 0.85
    )
    assert (search.best_index_ > 0) == is_shifted


def test_sample_weight_reaches_every_step_that_takes_it(rng):
    weights = rng.random(200)
    names = "standardscaler", "otdomainadapter", "logisticregression"
    found, expected = (
        pipeline(LogisticRegression()).fit(X, y, X_target=TARGET, **params)[-1].coef_
        for params in (
            {"sample_weight": weights},
            {f"{name}__sample_weight": weights for name in names},
        )
    )
    assert_array_equal(found, expected)
    with sklearn.config_context(enable_metadata_routing=True):
        steps = (
            step.set_fit_request(sample_weight=True)
            for step in (StandardScaler(), LogisticRegression())
        )
        model = skot.make_adaptation_pipeline(
            next(steps), skot.OTDomainAdapter(), next(steps), transform_input=["X_target"]
        )
        assert_array_equal(
            model.fit(X, y, X_target=TARGET, sample_weight=weights)[-1].coef_, expected
        )


def test_memory_keeps_the_adapter_when_the_last_step_changes(tmp_path, monkeypatch):
    fits, fit_map = [], adaptation.fit_map
    monkeypatch.setattr(adaptation, "fit_map", lambda *call: fits.append(1) or fit_map(*call))
    for last in (KNeighborsClassifier(1), KNeighborsClassifier(3, weights=lambda d: 1 / (1 + d))):
        pipeline(last).set_params(memory=str(tmp_path)).fit(X, y, X_target=TARGET)
    assert len(fits) == 1


def test_validation_rows_pass_through_the_earlier_steps(rng):
    X, target = rng.normal(50, 9, (2, 300, 4))
    y, seen = X[:, 0] > 50, []

    class Watching(HistGradientBoostingClassifier):
        def fit(self, X, y, *, X_val=None, y_val=None):
            seen.append(X_val)
            return super().fit(X, y, X_val=X_val, y_val=y_val)

    with sklearn.config_context(enable_metadata_routing=True):
        last = Watching(early_stopping=True, max_iter=2).set_fit_request(X_val=True, y_val=True)
        model = skot.make_adaptation_pipeline(StandardScaler(), skot.OTDomainAdapter(), last)
        model.fit(X[:200], y[:200], X_target=target + 90, X_val=X[200:], y_val=y[200:])
    assert_allclose(seen[0], model[1].transport(model[0].transform(X[200:])))
