import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

import skot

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
        skot.OTDomainAdapter(tol=0, debias=False), KNeighborsClassifier(1)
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
