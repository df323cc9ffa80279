import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skot
from skot import plot

plt.switch_backend("agg")


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    assert plt.get_fignums() == [figure.number]
    plt.close(figure)


def test_plan_shows_its_marginals(ax):
    result = skot.solve([3, 1], [1, 1, 2], [[0, 1, 2], [2, 1, 0]])
    image, source, target = plot.plan(result, ax=ax)
    assert_array_equal(image.get_array(), result.plan)
    assert_allclose([*source.get_data().values, *target.get_data().values], [3, 1, 1, 1, 2])


@pytest.mark.parametrize("dim", [1, 2, 5])
def test_arrows_join_the_points_that_a_plan_does(ax, rng, dim):
    x, y = rng.random((2, 4, dim))
    arrows, _, target = plot.arrows(x, y, np.diag([1, 2, 3, 4]), ax=ax)
    assert_allclose(
        np.column_stack([arrows.X + arrows.U, arrows.Y + arrows.V]), target.get_offsets()
    )


def test_cost_matrix(ax):
    assert_array_equal(plot.cost_matrix(np.eye(3), ax=ax).get_array(), np.eye(3))


def test_convergence_needs_a_history(ax):
    arguments = [1, 2], [2, 1], np.eye(2), 0.5
    result = skot.solve(*arguments, history=True)
    assert_array_equal(
        plot.convergence(result, ax=ax)[0].get_ydata(), result.history.dual_objective
    )
    with pytest.raises(ValueError, match="history=True"):
        plot.convergence(skot.solve(*arguments))


def test_neighbors_as_images_and_histograms(ax, digits):
    X = digits[0]
    assert_array_equal(
        plot.neighbors(X[0], X[1:3], [1, 2], shape=(8, 8), ax=ax)[2].get_array().ravel(), X[2]
    )
    assert_array_equal(plot.neighbors(X[0], X[1:3], ax=ax)[0].get_data().values, X[0])


def test_adaptation_shows_before_and_after(ax, rng):
    source, target, moved = rng.random((3, 5, 2))
    drawn = plot.adaptation(source, target, moved, list("aabbc"), ax=ax)
    assert_array_equal([artist.get_offsets() for artist in drawn[:3]], [source, target, moved])


def test_changed_features_shows_each_samples_shares():
    X, Y = ([[kind, k] for k, kind in enumerate(kinds)] for kinds in (["$a_"] * 20, ["b"] * 30))
    (first, second), _ = plot.changed_features(skot.two_sample_test(X, Y), X, Y)
    first.figure.canvas.draw()
    assert [first.get_data().values.tolist(), second.get_data().values.tolist()] == [[0, 1], [1, 0]]
