"""Images and series as clouds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_sample_images
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils import shuffle

import skot
from skot import ImageClouds, SeriesClouds


def assert_same(found, expected, atol=0.0):
    for name in ("indptr", "points", "weights"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=0, atol=atol)


def accuracy(X, y, n, *steps):
    return make_pipeline(*steps).fit(X[:n], y[:n]).score(X[n:], y[n:])


@pytest.fixture(scope="module")
def images(digits):
    X, y = shuffle(*digits, random_state=0)
    return X.reshape(-1, 8, 8), y


def test_digits_beat_their_pixels(images):
    X, y = images[0].reshape(-1, 64), images[1]
    assert accuracy(X, y, 300, ImageClouds(), skot.LinearOTEmbedding(), SVC(C=10)) > accuracy(
        X, y, 300, SVC(C=10)
    )
    assert accuracy(X, y, 300, ImageClouds(), skot.OTKNeighborsClassifier(3, p=2)) > accuracy(
        X, y, 300, KNeighborsClassifier(3)
    )


def test_centring_undoes_a_shift(images):
    X = np.pad(images[0][:20], ((0, 0), (8, 8), (8, 8)))
    model = ImageClouds(center=True, n_cells=24).fit(X)
    assert_same(model.transform(np.roll(X, (3, -5), (1, 2))), model.transform(X), 1e-9)


def test_the_background_unit_and_origin_do_not_matter(images):
    X = np.pad(images[0][:50], ((0, 0), (1, 1), (1, 1)))
    expected = ImageClouds().fit_transform(X)
    for changed in (16 - X, X * 2.0**-700, X * 4 + 1000):
        assert_same(ImageClouds().fit_transform(changed), expected, 1e-6)


def test_images_in_any_storage_give_the_same_bits(images):
    X = images[0][:700]
    flat, expected = X.reshape(-1, 64), ImageClouds().fit_transform(X)
    for data in (
        X.astype(np.uint8),
        X.astype(np.float32),
        X.tolist(),
        X[..., None],
        X[:, None],
        flat,
        sparse.csr_array(flat),
        list(sparse.csr_matrix(flat)),
        pd.DataFrame(flat),
        pd.Series(list(X)),
    ):
        assert_same(ImageClouds((8, 8)).fit_transform(data), expected)
    assert_same(ImageClouds().fit(X[::-1]).transform(X[5:6]), expected[5:6])


def test_colours_are_equally_far_apart(images):
    X = (
        np.pad(images[0][:4], ((0, 0), (1, 1), (1, 1)))[:, None, :, :, None]
        * np.eye(3)[:, None, None]
    )
    X = X.reshape(12, 10, 10, 3)
    clouds = ImageClouds().fit_transform(X)
    red, green, blue = skot.pairwise_distances(clouds[:3], p=2)
    assert red[1] > 1
    assert_allclose([red[2], green[2], blue[1]], red[1])
    for options, data in (
        ({}, np.moveaxis(X, 3, 1)),
        ({"shape": (10, 10), "channel_axis": -1}, X.reshape(12, -1)),
    ):
        assert_same(ImageClouds(**options).fit_transform(data), clouds)


def test_photos_of_several_sizes_keep_all_their_cells(rng):
    photos, y = load_sample_images().images, np.arange(60) % 2
    corners, sides = rng.integers(300, size=(60, 2)), rng.integers(60, 120, 60)
    X = [photos[k][i : i + n, j : j + n] for k, (i, j), n in zip(y, corners, sides, strict=True)]
    model = ImageClouds().fit(X)
    assert not model.plain_background_
    assert_same(model.transform(X)[[7]], model.transform(X[7:8]))
    assert set(model.transform(X).sizes) == {14 * 14}
    assert accuracy(X, y, 30, model, skot.LinearOTEmbedding(), SVC(C=10)) > 0.9


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (5, 5)])
@pytest.mark.parametrize("model", [ImageClouds(center=True), SeriesClouds(-1)], ids=repr)
def test_constant_samples_are_sound(rng, model, shape):
    blank = np.full((3, *shape), 7.0)
    for train in (blank, rng.random(blank.shape)):
        assert_array_equal(skot.pairwise_distances(model.fit(train).transform(blank), p=2), 0)


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (ImageClouds(), [], "non-empty"),
        (ImageClouds(), np.ones((32, 32, 3)), "one colour image"),
        (SeriesClouds(), pd.DataFrame({"id": [1, 1], "v": [2, 3]}), "long table"),
        (ImageClouds(), np.ones((2, 0, 3)), "Image 0 is empty"),
        (ImageClouds(), [np.ones((2, 2)), [[1, np.nan]]], "Image 1 contains NaN"),
        (ImageClouds(), np.ones((2, 12)), "Give the images' shape"),
        (ImageClouds((3, 3)), np.ones((2, 12)), "12 features"),
        (ImageClouds((3, 4)), np.ones((2, 4, 3)), r"shape \(4, 3\)"),
        (ImageClouds(), np.ones((2, 5, 5, 5)), "channel_axis"),
        (ImageClouds(channel_axis=1), np.ones((2, 3, 5, 5)), "axis of one sample"),
        (ImageClouds(), [np.ones((5, 5)), np.ones((5, 5, 3))], "Image 1 has 3 channels"),
        (ImageClouds(description_weight=-1), np.ones((2, 4)), "description_weight"),
        (SeriesClouds(), [1, 2, 3], "single numbers"),
        (SeriesClouds(), [[1, 2], []], "Series 1 is empty"),
        (SeriesClouds(), [[1, 2], [1, np.inf, 3]], "Series 1 contains infinity"),
        (SeriesClouds(), np.ones((2, 3, 3, 3)), "only time and channels"),
        (SeriesClouds(), [["a", "b"]], "real numbers"),
    ],
)
def test_bad_samples_are_named(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


def events(rng, y, lengths):
    """A narrow peak or a step, at any time."""
    times = (np.linspace(0, 1, n) - rng.uniform(0.2, 0.8) for n in lengths)
    return [
        (np.exp(-((t / 0.02) ** 2)) if label else 1.0 * (abs(t) < 0.02))
        - 5
        + rng.normal(0, 0.01, len(t))
        for t, label in zip(times, y, strict=True)
    ]


def test_events_are_found_at_any_time_and_length(rng):
    y = np.arange(60) % 2
    X, model = np.array(events(rng, y, [200] * 60)), skot.OTKNeighborsClassifier(1, p=2)
    assert (
        accuracy(X, y, 10, SeriesClouds(), model)
        > 0.9
        > accuracy(X, y, 10, KNeighborsClassifier(1))
    )
    assert accuracy(events(rng, y, rng.integers(150, 400, 60)), y, 10, SeriesClouds(), model) > 0.9


def test_noisy_aligned_series_beat_the_euclidean_distance(rng):
    y = np.arange(200) % 4
    X = (
        0.12 * rng.normal(size=(4, 128)).cumsum(axis=1)[y]
        + np.sin(np.arange(128) / 9)
        + rng.normal(0, 1.5, (200, 128))
    )
    assert accuracy(X, y, 60, SeriesClouds(), skot.OTKNeighborsClassifier(1, p=2)) > accuracy(
        X, y, 60, KNeighborsClassifier(1)
    )


def test_channels_have_any_axis_unit_and_name(rng):
    X = [rng.normal(size=(n, 2)).cumsum(axis=0) for n in (30, 200, 30, 171)]
    frames, expected = (
        [pd.DataFrame(x, columns=["u", "v"]) for x in X],
        SeriesClouds().fit_transform(X),
    )
    for data in ([x.T for x in X], [x * [1e-200, 1e200] + [0, 1e201] for x in X], frames):
        assert_same(SeriesClouds().fit_transform(data), expected, 1e-9)
    model = SeriesClouds().fit(frames)
    assert_same(model.transform(X[1:2]), model.transform(X)[1:2])
    with pytest.raises(ValueError, match="same column names"):
        model.transform([frames[0][["v", "u"]]])


@pytest.mark.parametrize("describer", [ImageClouds(), SeriesClouds()], ids=repr)
def test_pipelines_tune_name_and_frame_their_output(digits, describer):
    X, y = pd.DataFrame(digits[0][:90]).add_prefix("pixel"), digits[1][:90]
    model = make_pipeline(describer, skot.LinearOTEmbedding(8), SVC()).set_output(
        transform="pandas"
    )
    grid = {f"{model.steps[0][0]}__description_weight": [0, 1]}
    best = GridSearchCV(model, grid, cv=2, error_score="raise").fit(X, y).best_estimator_
    assert list(best[:-1].transform(X).columns) == list(best[:-1].get_feature_names_out())
    with pytest.raises(ValueError, match="names"):
        best.predict(X.iloc[:, ::-1])
