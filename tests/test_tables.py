"""Tables of any library give the result of a plain array, or a message that names the cause."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import skot

COUNTS = np.random.default_rng(0).integers(1, 99, (12, 4))
COLUMNS, Y = dict(zip("abcd", COUNTS.T, strict=True)), np.arange(12) % 2
TABLES = {
    "pandas": pd.DataFrame(COLUMNS),
    "polars": pl.DataFrame(COLUMNS),
    "pyarrow": pa.table(COLUMNS),
    "Int128": pl.DataFrame(COLUMNS).cast(pl.Int128),
    "Decimal": pl.DataFrame(COLUMNS).cast(pl.Decimal(10, 2)),
    "decimal objects": pd.DataFrame(COLUMNS).map(Decimal),
}
LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]
MODELS = [
    skot.OTKNeighborsClassifier(3, support="line"),
    skot.LinearOTEmbedding(2, support="line"),
    skot.WassersteinLossClassifier(),
    skot.WassersteinDiscriminantAnalysis(),
    skot.make_adaptation_pipeline(skot.OTDomainAdapter("moments")),
    skot.SeriesClouds(),
    skot.ImageClouds(),
]


def answer(model, X, y=Y):
    model = clone(model).fit(X, y, **({"X_target": COUNTS * 2} if hasattr(model, "steps") else {}))
    found = model.predict_proba(X) if hasattr(model, "predict") else model.transform(X)
    return getattr(found, "points", found)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("kind", TABLES)
def test_any_table_is_read_as_its_numbers(model, kind):
    assert_allclose(answer(model, TABLES[kind]), answer(model, COUNTS), atol=1e-9)


@pytest.mark.parametrize("kind", TABLES)
def test_any_table_is_a_cloud_a_support_or_a_cost(kind):
    X, P = TABLES[kind], skot.pairwise_distances
    assert P([X], [COUNTS], support="clouds") == 0
    assert_allclose(P(COUNTS.T, support=X), P(COUNTS.T, support=COUNTS))
    assert_allclose(P(COUNTS, cost=X[:4]), P(COUNTS, cost=COUNTS[:4]))


def test_labels_and_weights_may_be_wide_numbers():
    for dtype in (pl.Int128, pl.Decimal(10, 1)):
        y = pl.Series(Y).cast(dtype)
        assert_array_equal(answer(MODELS[0], COUNTS, y), answer(MODELS[0], COUNTS))
        assert_array_equal(*(skot.barycenter(COUNTS, w, support="line") for w in (y, Y)))


@pytest.mark.parametrize("table", LIBRARIES)
@pytest.mark.parametrize("support", ["line", "clouds"])
def test_one_column_may_hold_the_samples(table, support):
    model = skot.OTKNeighborsClassifier(3, support=support)
    assert_array_equal(answer(model, table({"x": list(COUNTS)})), answer(model, list(COUNTS)))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_lazy_table_is_named(model):
    with pytest.raises(ValueError, match=r"collect\(\)"):
        answer(model, TABLES["polars"].lazy())


@pytest.mark.parametrize("table", LIBRARIES)
def test_any_long_table_gives_clouds_and_labels(table):
    frame = table({"who": list("bab"), "x": [Decimal(1), Decimal(5), Decimal(3)], "y": list("BAB")})
    clouds, y = skot.clouds_from_frame(frame, "who", y="y")
    assert (clouds.keys.tolist(), clouds.points[:, 0].tolist()) == (["a", "b"], [5, 1, 3])
    assert skot.OTKNeighborsClassifier(1).fit(clouds, y).predict(clouds).tolist() == ["A", "B"]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"id": [1, datetime.date(2020, 1, 1)], "x": [0, 1]}), "mix types"),
        (pd.DataFrame({"id": [1, 2], "code": pd.Categorical([75001, 13001])}), "'code' is not num"),
        (pl.DataFrame({"id": [1], "day": [datetime.date(2020, 1, 1)]}), "'day' is not num"),
        (pl.LazyFrame({"id": [1], "x": [0]}), "collect"),
    ],
)
def test_a_long_tables_fault_is_named(frame, message):
    with pytest.raises(ValueError, match=message):
        skot.clouds_from_frame(frame, "id")


@pytest.mark.parametrize("table", LIBRARIES)
@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_the_adapter_keeps_other_columns_between_libraries(rng, table, output):
    ids = 2**60 + np.arange(200)
    X = table({"id": ids, "x": rng.normal(size=200), "town": ["a", "b"] * 100, "ok": ids % 3 > 0})
    target = table({"id": ids, "x": rng.normal(9, size=200), "town": ["a"] * 200, "ok": ids > 0})
    model = skot.OTDomainAdapter(columns=["x"]).set_output(transform=output)
    found = model.fit_transform(X, X_target=target)
    assert [found[name].to_numpy().dtype.kind for name in ("id", "x", "ok")] == ["i", "f", "b"]
    assert list(found["id"]) == model.transport(X)[:, 0].tolist() == ids.tolist()
    assert list(found["town"]) == ["a", "b"] * 100
    assert found["x"].mean() > 8


def test_the_adapter_keeps_large_integers_in_an_array():
    X = np.column_stack([2**60 + np.arange(200), np.arange(200)])
    model = skot.OTDomainAdapter(columns=[1])
    assert model.fit_transform(X, X_target=X + 900)[:, 0].tolist() == X[:, 0].tolist()
    assert list(model.set_output(transform="polars").transform(X)["x0"]) == X[:, 0].tolist()
    with pytest.raises(ValueError, match="Integers are positions"):
        skot.OTDomainAdapter(columns=[2020]).fit(pd.DataFrame(X, columns=[2019, 2020]), X_target=X)


def test_a_labelled_cost_or_support_may_have_more_bins(rng):
    names, X = list("zdbyac"), TABLES["pandas"]
    cost, places = (
        pd.DataFrame(rng.random((6, 6)), names, names),
        pd.DataFrame(rng.random((6, 2)), names),
    )
    own = list(X)
    for more, same in (
        ({"cost": cost}, {"cost": cost.loc[own, own]}),
        ({"support": places}, {"support": places.loc[own]}),
    ):
        assert_array_equal(skot.pairwise_distances(X, **more), skot.pairwise_distances(X, **same))
    y = np.resize(own, 12)
    assert_array_equal(
        *(
            skot.WassersteinLossClassifier(c, classes=own).fit(X, y).coef_
            for c in (cost, cost.loc[own, own])
        )
    )


def test_keys_may_be_numbers_and_text():
    clouds = skot.clouds_from_frame(pd.DataFrame({"id": ["a", 1, "a"], "x": [0, 1, 2]}), "id")
    assert {cloud.key: cloud.points.sum() for cloud in clouds} == {1: 1, "a": 2}


def test_large_integers_beside_a_gap_reach_pandas(rng):
    X = pl.DataFrame({"x": rng.normal(size=9), "id": [None, *(2**60 + k for k in range(8))]})
    model = skot.OTDomainAdapter(columns=["x"]).set_output(transform="pandas")
    assert model.fit_transform(X, X_target=X)["id"][1:].tolist() == X["id"][1:].to_list()


def test_arrow_data_that_would_be_misread_are_refused():
    with_index = pa.Table.from_pandas(TABLES["pandas"].iloc[[3, 1, 2]])
    for X, message in ((with_index, "an index"), (pa.record_batch(COLUMNS), "Make it a table")):
        with pytest.raises(ValueError, match=message):
            skot.pairwise_distances(X, support="line")
