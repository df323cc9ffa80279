from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import chisquare, wasserstein_distance
from sklearn.metrics import roc_auc_score

from skot import two_sample_test
from skot._drift.splits import Job, _draw_sides


def table(rng, n):
    size = rng.normal(size=n)
    return pd.DataFrame(
        {
            "size": size,
            "weight": size + 0.3 * rng.normal(size=n),
            "visits": rng.poisson(1, n),
            "colour": rng.choice(["red", "green", "blue"], n),
            "is_new": rng.random(n) < 0.3,
            "rate": np.where(rng.random(n) < 0.1, np.nan, rng.random(n)),
            "constant": 1,
        }
    )


def test_all_splits_are_equally_likely():
    sides = _draw_sides(Job(None, None, np.arange(6) < 2, 0), range(1, 30_001))
    counts = np.unique(sides, axis=1, return_counts=True)[1]
    assert len(counts) == len(list(combinations(range(6), 2))) and chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize(
    ("m", "n", "dim", "levels"), [(3, 40, 2, 2), (25, 25, 4, 3), (6, 9, 30, 99)]
)
def test_false_alarms_keep_their_level(rng, m, n, dim, levels):
    samples = rng.integers(levels, size=(300, m + n, dim))
    results = [
        two_sample_test(x[:m], x[m:], n_permutations=39, random_state=k)
        for k, x in enumerate(samples)
    ]
    assert np.mean([result.pvalue <= 0.1 for result in results]) < 0.15
    assert np.mean([result.pvalues.min() <= 0.1 for result in results]) < 0.15


@pytest.mark.parametrize(
    ("name", "change", "kind"),
    [
        ("size", lambda x, rng: x + 0.5, "own"),
        ("rate", lambda x, rng: x.where(rng.random(len(x)) < 0.7), "own"),
        ("colour", lambda x, rng: x.where(rng.random(len(x)) < 0.85, "pink"), "own"),
        ("is_new", lambda x, rng: ~x, "own"),
        ("constant", lambda x, rng: x + 1, "own"),
        ("weight", lambda x, rng: rng.permutation(x), "relation"),
    ],
)
def test_a_change_is_found_and_named(rng, name, change, kind):
    X, Y = table(rng, 400), table(rng, 300)
    Y[name] = change(Y[name], rng)
    result = two_sample_test(X, Y)
    assert result.pvalue < 0.01 and name in result.ranking[: 1 + (kind == "relation")]
    assert result.changes[result.features.index(name)] == kind
    assert result.changes.count("own") == (kind == "own") and name in repr(result)


def test_distances_are_w1_in_each_features_unit(rng):
    X, Y = table(rng, 50), table(rng, 70)
    expected = {
        name: wasserstein_distance(X[name].dropna(), Y[name].dropna())
        for name in X.drop(columns="colour")
    }
    expected["colour"] = abs(X.colour.value_counts() / 50 - Y.colour.value_counts() / 70).sum() / 2
    assert_allclose(two_sample_test(X, Y).distances, [expected[name] for name in X])
    days = pd.DataFrame({"day": pd.date_range("2020", periods=9)})
    for form in (pd.DataFrame, np.asarray):
        assert two_sample_test(
            form(days), form(days + pd.Timedelta("1h"))
        ).distances == pytest.approx(3600)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_units_order_and_library_change_nothing(rng, form):
    X, Y = table(rng, 60), table(rng, 45)
    expected = two_sample_test(X, Y)
    X, Y = (t.assign(size=t["size"] * 1e-9 + 1e-8)[::-1].reset_index(drop=True) for t in (X, Y))
    found = two_sample_test(form(X.iloc[:, ::-1]), form(Y), n_jobs=2)
    assert found.pvalue == expected.pvalue
    assert_array_equal(found.pvalues[::-1], expected.pvalues)
    assert_allclose(np.asarray(found.row_scores)[::-1], expected.row_scores)


def test_arrays_lists_and_sparse_rows_agree(rng):
    X, Y = rng.integers(3, size=(2, 30, 3))
    forms = np.float32, np.ndarray.tolist, sparse.csr_array, pd.DataFrame
    assert len({two_sample_test(form(X), form(Y)).pvalue for form in forms}) == 1
    assert two_sample_test([1, 1], [1]).pvalue == 1
    assert two_sample_test(["a"] * 20 + [None], pd.Series(["b"] * 20)).pvalue == 0.001


def test_row_scores_find_the_new_rows_and_keep_their_index(rng):
    X, Y = table(rng, 1000), table(rng, 1000).set_axis(rng.permutation(1000))
    Y.iloc[:100, 1] -= 2
    scores = two_sample_test(X, Y).row_scores
    assert scores.index.equals(Y.index) and roc_auc_score(np.arange(1000) < 100, scores) > 0.95


def test_groups_are_permuted_whole(rng):
    patients, alarms = np.repeat(np.arange(16), rng.integers(5, 40, 16)), []
    for _ in range(60):
        cells = pd.DataFrame(
            rng.normal(size=(16, 2))[patients] + rng.normal(size=(len(patients), 2))
        )
        X, Y = cells[patients < 7], cells[patients >= 7]
        found = [
            two_sample_test(X, Y, groups=g, n_permutations=99).pvalue for g in (None, patients)
        ]
        alarms.append(np.less_equal(found, 0.05))
    assert np.mean(alarms, axis=0)[0] > 0.7 and np.mean(alarms, axis=0)[1] < 0.15
    X, Y = X.assign(who=patients[patients < 7]), (Y + 4).assign(who=patients[patients >= 7])
    assert two_sample_test(X, Y, groups="who").pvalue < 0.01


@pytest.mark.parametrize(
    ("X", "Y", "options", "message"),
    [
        (pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]}), {}, "only one has"),
        (np.ones((3, 2)), np.ones((3, 3)), {}, "2 columns"),
        ([1, 2], ["a", "b"], {}, "numbers in one table"),
        ([1, np.inf], [1], {}, "infinity"),
        ([], [1], {}, "X is empty"),
        ([1, 2], [1, 2], {"groups": [1, 2, 3]}, "a label for each row"),
        ([1, 2], [1, 2], {"groups": "who"}, "not a column"),
    ],
)
def test_bad_input_names_its_cause(X, Y, options, message):
    with pytest.raises(ValueError, match=message):
        two_sample_test(X, Y, **options)


@pytest.mark.parametrize("levels", [[0, 0, 1], range(5), list("abc")])
def test_a_tied_feature_does_not_take_on_anothers_change(rng, levels):
    def draw(shift):
        return pd.DataFrame({"a": rng.normal(shift, 1, 300), "b": rng.choice(levels, 300)})

    kinds = [two_sample_test(draw(0), draw(2), n_permutations=99).changes[1] for _ in range(40)]
    assert kinds.count("none") > 34


def test_other_types_of_the_same_values_are_no_change():
    X = pd.DataFrame({"day": pd.date_range("2020", periods=99), "dose": [0.1, 0.2, 0.3] * 33})
    for days in (X.day.dt.date, X.day.dt.to_period()):
        result = two_sample_test(X, X.assign(day=days, dose=X.dose.astype("float32")))
        assert result.pvalue == 1 and not result.distances.any()
