"""A sample keeps its key or index through every step, and labels are compared with it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    ShuffleSplit,
    cross_val_predict,
    cross_val_score,
    train_test_split,
)
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

import skot

N = 18
RNG = np.random.default_rng(0)
Y = np.arange(N) % 2
ROWS = RNG.random((N, 16)) + Y[:, None] * np.arange(16) / 8
CLOUDS = [skot.Cloud(RNG.normal(label, 1, (4, 2))) for label in Y]
KEYED = [skot.Cloud(cloud.points, key=k) for k, cloud in enumerate(CLOUDS)]
GRID = {"support": (4, 4)}
EMBED = skot.LinearOTEmbedding(2)
# Each kind of input as a table, and what can turn it into columns.
CASES = [
    *(
        (pd.DataFrame(ROWS).add_prefix("bin"), model)
        for model in (
            skot.LinearOTEmbedding(2, **GRID),
            skot.SlicedOTEmbedding(2, **GRID),
            skot.SinkhornDistanceTransformer(**GRID),
            skot.OTKMeans(2, n_init=1, **GRID),
            skot.OTKMedoids(2, **GRID),
            skot.WassersteinDiscriminantAnalysis(),
            make_pipeline(skot.ImageClouds(), EMBED),
            make_pipeline(skot.SeriesClouds(), skot.CloudTransformer(StandardScaler()), EMBED),
            make_pipeline(skot.GroundMetricLearner(2, max_rounds=1, **GRID), EMBED),
        )
    ),
    *(
        (pd.DataFrame({"sample": samples}), make_pipeline(first, last))
        for samples, first, last in (
            (CLOUDS, skot.CloudTransformer(StandardScaler()), EMBED),
            (KEYED, skot.CloudTransformer(), skot.OTKMedoids(2)),
            (KEYED, skot.GroundMetricLearner(max_rounds=1), skot.SinkhornDistanceTransformer()),
            (list(ROWS.reshape(N, 4, 4)), skot.ImageClouds(), skot.OTKMeans(2, n_init=1)),
            (list(ROWS), skot.SeriesClouds(), EMBED),
            (
                [np.ones((k, k)) for k in range(2, N + 2)],
                skot.GraphClouds(),
                skot.SlicedOTEmbedding(2),
            ),
        )
    ),
]
INDEXES = [
    lambda order: order,
    lambda order: pd.RangeIndex(N),
    lambda order: [f"row {k}" for k in order],
    lambda order: order // 2,
    lambda order: pd.MultiIndex.from_arrays([order, order % 3]),
]


def shuffled(table, order, index):
    return table.iloc[order].set_axis(index(np.array(order)))


@pytest.mark.parametrize(("X", "model"), CASES, ids=lambda case: repr(case)[:40])
@settings(max_examples=5)
@given(order=st.permutations(range(N)), index=st.sampled_from(INDEXES))
def test_rows_keep_their_results_beside_other_columns(X, model, order, index):
    expected = clone(model).fit(X, Y).transform(X)
    table = X.assign(age=np.arange(N))
    joined = make_column_transformer(
        (make_union(model, model), list(X)), remainder="passthrough"
    ).set_output(transform="pandas")
    found = joined.fit(table, Y).transform(moved := shuffled(table, order, index))
    assert found.index.equals(moved.index)
    assert_allclose(found, np.column_stack([expected, expected, np.arange(N)])[order], atol=1e-9)
    refitted = joined.fit_transform(moved, pd.Series(Y[order], moved.index))
    assert refitted.index.equals(moved.index)
    assert_array_equal(refitted.iloc[:, -1], order)


@pytest.mark.parametrize(
    ("X", "model"),
    [
        (CASES[0][0], skot.OTKNeighborsRegressor(2, **GRID)),
        (CASES[0][0], skot.OTNearestCentroid(**GRID)),
        (CASES[0][0], make_pipeline(skot.SeriesClouds(), EMBED, Ridge())),
        (pd.Series(KEYED), skot.OTKNeighborsClassifier(3)),
        (pd.Series(CLOUDS), make_pipeline(skot.CloudTransformer(), EMBED, Ridge())),
    ],
    ids=lambda case: repr(case)[:40],
)
@settings(max_examples=3)
@given(order=st.permutations(range(N)), index=st.sampled_from(INDEXES))
def test_cross_validation_ignores_the_order_and_the_index(X, model, order, index):
    def predict(X, y, ranks):
        folds = [(np.flatnonzero(ranks % 3 != k), np.flatnonzero(ranks % 3 == k)) for k in range(3)]
        return cross_val_predict(model, X, y, cv=folds)

    moved = shuffled(X, order, index)
    found = predict(moved, pd.Series(Y[order], moved.index), np.array(order))
    assert_allclose(found, predict(X, Y, np.arange(N))[order], atol=1e-7)


@pytest.fixture
def cells(rng):
    who = np.repeat(rng.permutation(20) * 3 + 100, 5)
    return pd.DataFrame({"id": who, "cd4": rng.normal(9 * (who % 2)), "cd8": 0.0, "ill": who % 2})


def test_clouds_from_a_frame_bring_their_labels_keys_and_names(cells):
    clouds, y = skot.clouds_from_frame(cells, "id", y="ill")
    pd.testing.assert_series_equal(y, cells.groupby("id").ill.first())
    model = make_pipeline(skot.CloudTransformer(StandardScaler()), EMBED)
    found = clone(model).set_output(transform="pandas").fit_transform(clouds[::-1], y[::-1])
    pd.testing.assert_index_equal(found.index, y.index[::-1])
    assert list(found) == ["cd4_0", "cd8_0", "cd4_1", "cd8_1"]
    assert list(
        clone(model).set_output(transform="pandas").fit_transform(list(clouds)).index
    ) == list(y.index)


def test_a_cloud_has_one_label(cells):
    with pytest.raises(ValueError, match="several labels for the cloud 100"):
        skot.clouds_from_frame(cells, "id", y="cd4")
    with pytest.raises(ValueError, match="missing labels"):
        skot.clouds_from_frame(cells.assign(ill=np.nan), "id", y="ill")


@pytest.mark.parametrize(
    "model",
    [
        skot.OTKNeighborsClassifier(1),
        skot.OTKNeighborsRegressor(1),
        skot.OTNearestCentroid(),
        make_pipeline(skot.CloudTransformer(), skot.OTKNeighborsClassifier(1)),
    ],
    ids=repr,
)
@pytest.mark.parametrize("names", [int, str])
def test_labels_in_another_order_are_refused_in_fit_and_score(cells, model, names):
    cells = cells.astype({"id": names})
    clouds, y = skot.clouds_from_frame(cells, "id", y="ill")
    assert model.fit(clouds, y).score(clouds, y) == 1
    mixed = y.sample(frac=1, random_state=0)
    pairs = [
        (clouds, mixed),
        *((clouds, cells.drop_duplicates("id", ignore_index=k).ill) for k in (False, True)),
    ]
    for X in (clouds, list(clouds), pd.Series([skot.Cloud(c.points) for c in clouds], y.index)):
        pairs += [train_test_split(X, mixed, train_size=0.4, random_state=k)[::2] for k in range(9)]
    for X, labels in pairs:
        for call in (model.fit, model.score):
            with pytest.raises(ValueError, match=r"another order.*y=\.\.\."):
                call(X, labels)


def test_a_default_index_that_could_mean_something_else_is_refused():
    frame = pd.DataFrame({"id": pd.Categorical([0, 1, 2], [2, 1, 0]), "x": [0, 1, 2]})
    interleaved = pd.DataFrame({"id": list("bacbac"), "x": range(6), "y": list("BACBAC")})
    for clouds, y in (
        (skot.clouds_from_frame(frame, "id"), pd.Series({0: "a", 1: "b", 2: "c"})),
        (skot.clouds_from_frame(interleaved, "id", y="y")[0], interleaved.drop_duplicates("id").y),
    ):
        for rows in (slice(None), slice(2)):
            with pytest.raises(ValueError, match="another order"):
                skot.OTKNeighborsClassifier(1).fit(clouds[rows], y.iloc[rows])


def test_labels_by_position_still_cross_validate(cells):
    clouds, y = skot.clouds_from_frame(cells, "id", y="ill")
    folds, model = ShuffleSplit(2, test_size=0.2, random_state=0), skot.OTKNeighborsClassifier(1)
    for labels in (y.to_numpy(), pd.Series(y.to_numpy())):
        assert cross_val_score(model, clouds, labels, cv=folds, error_score="raise").min() == 1
    X = pd.DataFrame(np.eye(2)[y], y.sample(frac=1, random_state=0).index)
    assert cross_val_score(model, X, y.reset_index(drop=True), cv=2, error_score="raise").min() == 1


def test_transformed_clouds_can_be_transformed_back(cells):
    clouds = skot.clouds_from_frame(cells, "id")
    model = skot.CloudTransformer(StandardScaler())
    back = model.inverse_transform(model.fit_transform(clouds))
    assert_allclose(back.points, clouds.points, atol=1e-12)
    assert (back.columns, back.keys.tolist()) == (clouds.columns, clouds.keys.tolist())
    assert not hasattr(skot.CloudTransformer(center=True), "inverse_transform")
