"""An input is read only where one reading is plain."""

import datetime
import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.datasets import load_sample_images

import skot
from skot import ImageClouds, SeriesClouds
from skot._descriptions import images

P = skot.pairwise_distances
DAYS = pd.date_range("2020", periods=60)
VALUES = np.random.default_rng(0).normal(size=(60, 10)).cumsum(axis=0)
GRAPHS = [nx.path_graph(4), nx.star_graph(3)]


@pytest.mark.parametrize(
    "call",
    [
        lambda X: P(X, support="clouds"),
        lambda X: P(X, support="line"),
        lambda X: P([skot.Cloud(x) for x in X]),
        lambda X: P(X[0], support="clouds"),
        lambda X: skot.transport_plan(*X, support="clouds"),
        lambda X: skot.OTKNeighborsClassifier(1).fit(pd.Series(X), [0, 1]),
        lambda X: SeriesClouds().fit(X),
        lambda X: skot.CloudTransformer().fit(X),
    ],
)
@pytest.mark.parametrize("X", [GRAPHS, [{0, 1}, {2, 3}]], ids=["graphs", "sets"])
def test_what_is_merely_iterable_is_not_points(call, X):
    with pytest.raises(ValueError, match=r"is a (Graph|set)"):
        call(X)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones((10, 28, 20)), "channel_axis"),
        ([np.ones((9, 9))] * 3, "channel_axis"),
        (pd.DataFrame(VALUES, pd.MultiIndex.from_product([range(6), range(10)])), "groupby"),
        (pd.DataFrame(VALUES, DAYS), r"X\.T"),
        (pd.DataFrame(VALUES, DAYS.to_period()), r"X\.T"),
        (pl.DataFrame(VALUES).with_columns(day=DAYS.to_numpy()), "'day'"),
        ([pl.DataFrame({"day": DAYS.to_numpy(), "x": VALUES[:, 0]})], "'day'"),
        ([pd.DataFrame({"day": DAYS, "x": VALUES[:, 0]})], "'day'"),
        ([pd.DataFrame({"code": pd.Categorical([1, 7]), "x": [0, 1]})], "'code'"),
        ([pd.DataFrame(VALUES, DAYS).T], "transpose"),
        (pd.Series(range(4)).groupby([0, 0, 1, 1]), "is a SeriesGroupBy"),
        ([pd.Series([1, 2], DAYS[[0, 0]])], "several values at one time"),
        ([pd.Series([1, 2], pd.to_datetime(["2020", None]))], "missing"),
    ],
)
def test_unclear_series_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        SeriesClouds().fit(X)


def test_plain_stacks_need_no_axis(rng):
    X = rng.normal(size=(5, 20, 10))
    expected = SeriesClouds(-1).fit_transform(X).points
    for stack in (X, X.mT):
        assert_array_equal(SeriesClouds().fit_transform(stack).points, expected)


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        DAYS.tz_localize("UTC"),
        DAYS.to_period(),
        DAYS - DAYS[0],
        pd.Index(DAYS.date),
        DAYS.astype("timestamp[us][pyarrow]"),
        DAYS.astype(str),
        DAYS.tz_localize("UTC").astype(object),
    ],
    ids=lambda times: str(times.dtype),
)
def test_a_series_is_read_by_its_times(times):
    model, table = SeriesClouds().fit(list(VALUES.T)), pd.DataFrame(VALUES, times)
    expected = model.transform(VALUES.T).points
    assert_array_equal(model.transform([table[k][::-1] for k in table]).points, expected)
    assert_array_equal(SeriesClouds().fit_transform(table[::-1].T).points, expected)


def test_uneven_times_are_spread_evenly():
    hours = np.array([0, 1, 2, 3, 30, 59])
    uneven = pd.Series(hours * 2.0, [datetime.timedelta(hours=int(h)) for h in hours])
    model = SeriesClouds().fit(list(VALUES.T))
    assert_allclose(
        *(model.transform([x]).points for x in (uneven, np.linspace(0, 118, 6))), atol=1e-9
    )


def test_two_tables_are_not_rows_of_samples(rng):
    x, y = rng.normal(size=(2, 30, 20))
    with pytest.raises(ValueError, match=r"\[frame\].*list\("):
        P(x, y, support="clouds")
    assert P([x], [y], support="clouds").shape == (1, 1)
    assert P(list(x), list(y), support="clouds").shape == (30, 30)


def test_one_bin_is_refused_unless_totals_count(rng):
    X, y = rng.random((9, 1)), np.arange(9)
    with pytest.raises(ValueError, match="one bin"):
        skot.OTKNeighborsClassifier(1).fit(X, y)
    assert skot.OTKNeighborsRegressor(1, max_cost=1, normalize=False).fit(X, y).score(X, y) == 1


@pytest.fixture(scope="module")
def photos():
    return np.array(
        [p[k : k + 40, k : k + 40] for p in load_sample_images().images for k in (0, 150, 300)]
    )


def test_photos_in_another_unit_are_refused(photos):
    for train, other in ((photos, photos / 255), (photos / 255, photos), (photos * 257.0, photos)):
        model = ImageClouds().fit(train)
        assert len(model.transform([train[0] * 0, train[0] / 3])) == 2
        with pytest.raises(ValueError, match="one unit"):
            model.transform(other)
    assert len(ImageClouds().fit(photos).transform(photos // 60)) == 6  # a dark photo


@pytest.mark.parametrize("mode", ["P", "CMYK", "HSV"])
def test_coded_colours_are_read_as_light(photos, mode):
    coded = [Image.fromarray(photo).convert(mode) for photo in photos]
    found, expected = (
        ImageClouds().fit_transform(X) for X in (coded, [x.convert("RGB") for x in coded])
    )
    assert_array_equal(found.points, expected.points)


def test_very_large_photos_take_little_memory_and_keep_their_clouds(monkeypatch):
    X = np.array(load_sample_images().images).repeat(4, axis=1).repeat(4, axis=2)
    tracemalloc.start()
    found = (model := ImageClouds()).fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * X.nbytes
    monkeypatch.setattr(images, "_MANY_PIXELS", 2**40)
    assert_allclose(found.points, model.transform(X).points, atol=1e-6)
