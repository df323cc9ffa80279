"""Clouds from tables, and clouds as ordinary samples."""

from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skot

TABLE = {"x": [1, 2, 3, 4], "who": ["b", "a", "b", "b"], "day": [2, 1, 1, 2], "mass": [1, 1, 2, 3]}


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_groups_become_clouds_sorted_by_key(table):
    clouds = skot.clouds_from_frame(table(TABLE), ["who", "day"], weights="mass")
    assert [cloud.key for cloud in clouds] == [("a", 1), ("b", 1), ("b", 2)]
    assert clouds.columns == ["x"]
    assert_array_equal([clouds[-1].points[:, 0], clouds[-1].weights], [[1, 4], [1, 3]])
    assert clouds[[False, True, True]][::-1].keys.tolist() == [("b", 2), ("b", 1)]


def test_an_index_level_can_be_the_key():
    assert skot.clouds_from_frame(pd.DataFrame(TABLE).set_index("who"), "who").keys.tolist() == [
        "a",
        "b",
    ]


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("change", "by", "message"),
    [
        ({}, "name", "has no 'name'"),
        ({}, "day", "'who' is not numeric"),
        ({"who": ["a", None, "b", "b"]}, "who", "missing keys"),
        ({"x": [1.0, None, 2.0, 3.0]}, "who", "'x' contains NaN"),
        ({"mass": [1, 0, 1, 1]}, "who", "all zero"),
        ({"mass": [1, 1, -1, 1]}, "who", "negative"),
    ],
)
def test_bad_tables_are_named(table, change, by, message):
    with pytest.raises(ValueError, match=message):
        skot.clouds_from_frame(table(TABLE | change), by, weights="mass")


@pytest.fixture
def patients(rng):
    who = rng.integers(40, size=600)
    table = pd.DataFrame(
        {"who": who, "signal": rng.normal(3 * (who % 2)), "noise": rng.normal(0, 1000, 600)}
    )
    return skot.clouds_from_frame(table, "who"), np.arange(40) % 2


def test_the_transformer_sees_the_pooled_points(patients):
    X, y = patients
    before = X.points.copy()
    found = skot.CloudTransformer(StandardScaler(copy=False)).fit_transform(X)
    assert_allclose(found.points, (before - before.mean(axis=0)) / before.std(axis=0))
    assert_array_equal(X.points, before)
    assert_array_equal(found.keys, X.keys)
    by_name = skot.CloudTransformer(make_column_transformer(("passthrough", ["noise"])))
    assert_array_equal(by_name.fit_transform(X).points, before[:, 1:])
    assert skot.CloudTransformer(LinearDiscriminantAnalysis()).fit_transform(X, y).points.shape == (
        600,
        1,
    )


def test_centring_uses_the_weights():
    (cloud,) = skot.CloudTransformer(center=True).fit_transform([skot.Cloud([0, 4], [3, 1])])
    assert_allclose(cloud.points[:, 0], [-1, 3])


def test_clouds_pass_through_scikit_learn_like_rows(patients, tmp_path):
    (X, y), scaler = patients, skot.CloudTransformer(StandardScaler())
    model = skot.OTKNeighborsClassifier(1, p=2)
    joblib.dump(X, tmp_path / "clouds")
    for data in (X, list(X), pd.Series(list(X)), joblib.load(tmp_path / "clouds", mmap_mode="r")):
        assert cross_val_score(make_pipeline(scaler, model), data, y).mean() == 1
    for bagged in (
        make_pipeline(scaler, BaggingClassifier(model, 3, random_state=0)),
        BaggingClassifier(make_pipeline(scaler, model), 3, random_state=0),
    ):
        assert cross_val_score(bagged, X, y, cv=2, n_jobs=2).mean() == 1
    train, _, labels, _ = train_test_split(X, y, random_state=0)
    assert_array_equal(train.keys % 2, labels)


def test_labels_in_another_order_than_the_keys_are_refused():
    clouds = skot.clouds_from_frame(pd.DataFrame(TABLE), "who")
    with pytest.raises(ValueError, match="another order"):
        skot.OTKNeighborsClassifier(1).fit(clouds, pd.Series({"b": 0, "a": 1}))


def test_shuffled_labels_are_refused_on_every_route(patients):
    (X, y), model = patients, skot.OTKNeighborsClassifier(1)
    shuffled = pd.Series(y).sample(frac=1, random_state=0)
    for call in (
        lambda: model.fit(X, shuffled),
        lambda: model.fit(list(X), shuffled),
        lambda: make_pipeline(skot.LinearOTEmbedding(2), LinearDiscriminantAnalysis()).fit(
            X, shuffled
        ),
        lambda: cross_val_score(model, X, shuffled, error_score="raise"),
    ):
        with pytest.raises(ValueError, match="another order"):
            call()
    train, _, labels, _ = train_test_split(
        replace(X, keys=X.keys + 1), pd.Series(y), random_state=0
    )
    assert model.fit(train, labels).score(train, labels) == 1
