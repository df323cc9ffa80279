"""Where the bins go when no ``support`` is given."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import shuffle

import skot


def support_of(X):
    return skot.OTKNeighborsTransformer(1, algorithm="brute").fit(X).support_


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_flat_digits_are_as_accurate_as_the_euclidean_distance(digits, axes):
    X, y = shuffle(*digits, random_state=0)
    X = X.reshape(-1, 8, 8).transpose(axes).reshape(-1, 64)
    ours, plain = (
        model.fit(X[:900], y[:900]).score(X[900:], y[900:])
        for model in (skot.OTKNeighborsClassifier(3), KNeighborsClassifier(3))
    )
    assert ours > plain - 0.01


@pytest.mark.parametrize(("n_draws", "n_bins"), [(1, 40), (10, 200), (30, 256), (500, 16)])
def test_histograms_keep_the_line(rng, n_draws, n_bins):
    draws = rng.normal(rng.normal(size=(150, 1)), 0.5, (150, n_draws)).clip(-3, 3)
    assert support_of([np.histogram(row, n_bins, (-3, 3))[0] for row in draws]) == "line"


@pytest.mark.parametrize("width", [0.3, 1, 5])
def test_spectra_keep_the_line(rng, width):
    peaks = np.array([60, 110, 190]) + rng.normal(0, 8, (60, 1))
    X = np.exp(-(((np.arange(256)[:, None, None] - peaks) / width) ** 2) / 2).sum(axis=2).T
    assert support_of(X + 0.01 * rng.random(X.shape)) == "line"


def test_positions_ignore_order_and_storage_and_can_be_given_back():
    X, y = load_wine(return_X_y=True)
    model = skot.OTKNeighborsClassifier().fit(X, y)
    assert len(model.support_) == X.shape[1]
    assert_array_equal(support_of(sparse.csr_array(X[::-1])), model.support_)
    given = skot.OTKNeighborsClassifier(support=model.support_).fit(X, y)
    assert_array_equal(given.kneighbors(X), model.kneighbors(X))


def test_a_wide_sparse_matrix_stays_cheap(rng):
    words = rng.zipf(1.3, (500, 30)) % 200_000
    X = sparse.csr_array((np.ones(words.size), words.ravel(), np.arange(501) * 30), (500, 200_000))
    support_of(X[:5])  # compile first
    tracemalloc.start()
    assert len(support_of(X)) == 200_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8


def test_clouds_and_cost_matrices_need_no_support():
    assert support_of([skot.Cloud([0]), skot.Cloud([1])]) == "clouds"
    assert skot.OTKNeighborsTransformer(1, cost=1 - np.eye(2)).fit(np.eye(2)).support_ is None


def test_rows_that_show_no_covariation_keep_the_line(rng):
    assert support_of(np.eye(100)[rng.integers(100, size=30)]) == "line"
