"""Input that carries labels is matched by them, or refused."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skot


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_clouds_keep_their_column_names(rng, table):
    X = [table({"lat": rng.random(4) + k, "lon": rng.random(4)}) for k in range(4)]
    swapped = [cloud[["lon", "lat"]] for cloud in X]
    model = skot.OTKNeighborsClassifier(1, support="clouds").fit(X, range(4))
    for call in (
        pickle.loads(pickle.dumps(model)).predict,
        lambda Y: skot.pairwise_distances(X, Y, support="clouds"),
        lambda Y: skot.transport_plan(X[0], Y[0], support="clouds"),
    ):
        with pytest.raises(ValueError, match="same column names"):
            call(swapped)
    assert_array_equal(model.predict([np.asarray(cloud) for cloud in X]), range(4))


@pytest.mark.parametrize("columns", [[400.0, 410.5, 420.0], range(3)], ids=str)
@pytest.mark.parametrize(
    "model",
    [
        skot.OTKNeighborsClassifier(1, support="line"),
        skot.OTKNeighborsClassifier(1, metric="precomputed"),
        skot.SinkhornDistanceTransformer(),
        skot.WassersteinLossClassifier(),
        skot.make_adaptation_pipeline(skot.OTDomainAdapter()),
    ],
    ids=repr,
)
def test_numeric_column_names_are_checked(rng, model, columns):
    X = pd.DataFrame(rng.random((3, 3)), columns=columns)
    model.fit(X, [0, 1, 0], **({"X_target": X} if hasattr(model, "steps") else {}))
    call = getattr(
        pickle.loads(pickle.dumps(model)), "predict" if hasattr(model, "predict") else "transform"
    )
    assert_array_equal(call(X), call(X.to_numpy()))
    with pytest.raises(ValueError, match="same column names"):
        call(X.iloc[:, ::-1])


def test_solve_matches_series_to_the_cost():
    cost = pd.DataFrame([[1, 9], [9, 1]], ["A", "B"], ["u", "v"])
    a, b = pd.Series({"B": 1, "A": 9}), pd.Series({"u": 9, "v": 1})
    for found in (skot.solve(a, b, cost), skot.solve(a, b[::-1], cost)):
        assert_allclose(found.plan, [[9, 0], [0, 1]])
    with pytest.raises(ValueError, match="same labels"):
        skot.solve(a.rename({"A": "C"}), b, cost)


def test_a_labelled_cost_gives_one_model_in_any_order(rng):
    names = ["a", "b", "c"]
    X, y = rng.normal(size=(60, 2)), rng.choice(names, 60)
    cost = pd.DataFrame([[0, 1, 9], [2, 0, 1], [5, 3, 0]], names, names)
    expected = skot.WassersteinLossClassifier(cost.to_numpy()).fit(X, y).coef_
    for model in (
        skot.WassersteinLossClassifier(cost.loc[["c", "a", "b"]]),
        skot.WassersteinLossClassifier(cost[["c", "a", "b"]]),
        skot.WassersteinLossClassifier(cost, classes=["b", "c", "a"]),
    ):
        assert_allclose(model.fit(X, y).coef_, expected)


def test_a_clouds_weights_follow_their_index():
    points = pd.DataFrame({"x": [0.0, 4.0]}, ["near", "far"])
    cloud = skot.Cloud(points, pd.Series({"far": 1, "near": 3}))
    assert skot.pairwise_distances([cloud], [skot.Cloud([0])]) == 1


def test_other_conflicting_labels_are_refused():
    row = pd.Series({"a": 1, "b": 2, "c": 0})
    frame = pd.DataFrame([row, row], ["first", "second"])
    cost = pd.DataFrame(1 - np.eye(3), row.index, row.index)
    for call in (
        lambda: skot.pairwise_distances([row, row[::-1]], support="line"),
        lambda: skot.transport_plan(row, row[::-1], support="line"),
        lambda: skot.pairwise_distances(frame.to_numpy(), cost=cost[::-1]),
        lambda: skot.pairwise_distances(frame, support=row.rename({"a": "z"})),
        lambda: skot.OTKNeighborsRegressor(1).fit(frame, frame["a"][::-1]),
        lambda: skot.OTDomainAdapter().fit(frame, X_target=frame, sample_weight=frame["a"][::-1]),
    ):
        with pytest.raises(ValueError, match=r"another order|same (labels|column)"):
            call()
