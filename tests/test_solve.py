import numpy as np
import pytest
import references as ref
from numpy.testing import assert_allclose
from scipy.stats import entropy
from sklearn.exceptions import ConvergenceWarning

import skot

FACTORIES = [5, 4, 6], [5, 3, 5, 2], [[5, 4, 7, 6], [2, 5, 3, 5], [6, 3, 4, 4]]


def test_masses_are_kept_as_given():
    a, b, _ = FACTORIES
    result = skot.solve(*FACTORIES)
    assert_allclose([result.value, result.objective], 55)
    assert_allclose(a @ result.potentials[0] + b @ result.potentials[1], 55)
    assert_allclose(result.plan.sum(axis=1), a)
    assert result.converged


def test_entropic_record_is_consistent():
    a, b, cost = map(np.array, FACTORIES)
    result = skot.solve(a, b, cost, reg=0.7, tol=1e-12)
    f, g = result.potentials
    assert_allclose(result.plan, 15 * ref.log_sinkhorn(a / 15, b / 15, cost, 0.7))
    assert_allclose(result.plan, np.outer(a, b) * np.exp((f[:, None] + g - cost) / 0.7))
    assert_allclose(result.objective, result.value + 0.7 * ref.information(result.plan, a, b))
    assert_allclose(result.objective, a @ f + b @ g)


def test_information_is_a_difference_of_entropies(rng):
    a, b = ref.normalised(rng.random((2, 6)))
    result = skot.solve(a, b, rng.random((6, 6)), reg=0.2, tol=1e-12)
    expected = entropy(a) + entropy(b) - entropy(result.plan.ravel())
    assert_allclose((result.objective - result.value) / 0.2, expected)


@pytest.mark.parametrize("reg", [None, 0.5, 1e-4])
def test_empty_bins_get_no_mass_and_finite_potentials(rng, reg):
    a, b, cost = [0, 0.4, 0.6], [0.3, 0, 0.7, 0], rng.random((3, 4))
    result = skot.solve(a, b, cost, reg)
    f, g = result.potentials
    assert not result.plan[0].any()
    assert not result.plan[:, 1::2].any()
    assert np.isfinite([*f, *g]).all()
    if reg is None:
        assert (f[:, None] + g - cost).max() < 1e-12


def test_a_plan_cut_short_says_so():
    a, b, cost = map(np.array, FACTORIES)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        result = skot.solve(a, b, cost, reg=0.3, max_iter=2)
    assert (result.converged, result.n_iter) == (False, 2)
    assert_allclose(result.objective, result.value + 0.3 * ref.information(result.plan, a, b))


def test_float32_and_read_only_inputs(rng):
    a, b = ref.normalised(rng.random((2, 50))).astype(np.float32)
    cost = rng.random((50, 50))
    for array in (a, b, cost):
        array.flags.writeable = False
    assert_allclose(
        skot.solve(a, b, cost.T).value, ref.linear_program(*ref.normalised([a, b]), cost.T)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], [1], [[1, 2]]), "cost_matrix has shape"),
        (([[1]], [1], [[1]]), "one-dimensional"),
        (([0], [0], [[1]]), "all zero"),
        (([], [], [[]]), "not empty"),
        (([1], [1], [[1]], -1), "reg must be"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        skot.solve(*arguments)
