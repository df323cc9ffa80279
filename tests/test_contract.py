"""scikit-learn's conformance checks, and what all estimators promise beyond them."""

import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.callback import FitCallback, ProgressBar
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks as checks

import skot
from skot._metrics import METRICS, Metric
from skot._solvers.problem import new_results
from skot._space.parameters import JobParameters

DISTANCE_ESTIMATORS = [
    skot.OTKNeighborsClassifier(),
    skot.OTKNeighborsRegressor(),
    skot.OTKNeighborsTransformer(),
    skot.SinkhornDistanceTransformer(),
    skot.LinearOTEmbedding(),
]
ESTIMATORS = [
    *DISTANCE_ESTIMATORS,
    skot.SlicedOTEmbedding(20),
    skot.OTDomainAdapter(),
    skot.WassersteinLossClassifier(),
    skot.OTNearestCentroid(),
    skot.WassersteinDiscriminantAnalysis(),
    skot.OTKNeighborsClassifier(reg=0.5, weights="distance"),
    skot.OTKNeighborsClassifier(metric="precomputed"),
    skot.OTKNeighborsRegressor(metric="sinkhorn_divergence"),
    skot.OTKNeighborsTransformer(radius=0.3),
    skot.SinkhornDistanceTransformer(output="kernel"),
    skot.SinkhornDistanceTransformer(n_landmarks=3, max_iter=3, tol=0),
]
TRANSFORMERS = [
    skot.SlicedOTEmbedding(20),
    skot.LinearOTEmbedding(),
    skot.SinkhornDistanceTransformer(),
    skot.OTDomainAdapter(),
]

pytestmark = pytest.mark.filterwarnings("ignore:.*all-zero rows", "ignore:No X_target")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_check_estimator(estimator):
    checks.check_estimator(estimator)
    checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
    ],
)
def test_feature_names_and_set_output(estimator, check):
    check(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    "estimator",
    [skot.ImageClouds(), skot.SeriesClouds(), skot.CloudTransformer(), skot.GroundMetricLearner()],
    ids=repr,
)
def test_cloud_makers_pass_the_checks_that_need_no_table(estimator):
    for check in (
        checks.check_estimator_cloneable,
        checks.check_parameters_default_constructible,
        checks.check_no_attributes_set_in_init,
        checks.check_get_params_invariance,
        checks.check_set_params,
        checks.check_transformers_unfitted,
        checks.check_get_feature_names_out_error,
    ):
        check(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore:Only . of")
@pytest.mark.parametrize(
    "estimator", [skot.OTKMeans(n_init=1), skot.OTKMedoids(n_init=1)], ids=repr
)
def test_check_estimator_on_clusterers(estimator):
    checks.check_estimator(
        estimator, expected_failed_checks={"check_clustering": "its rows are negative"}
    )


class AdapterWithTarget(skot.OTDomainAdapter):
    """Makes up a target, so that the checks meet more than the identity."""

    def fit(self, X, y=None, sample_weight=None):
        def target():
            return np.random.default_rng(0).normal(3, 2, (25, self.n_features_in_))

        return super().fit(X, y, X_target=target, sample_weight=sample_weight)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "options",
    [{}, {"method": "transport", "reg": None}, {"method": "quantile"}, {"method": "unbalanced"}],
    ids=str,
)
def test_check_estimator_with_a_target(options):
    checks.check_estimator(AdapterWithTarget(**options))


def answer(model, X):
    result = model.predict(X) if hasattr(model, "predict") else model.transform(X)
    return result.toarray() if hasattr(result, "toarray") else result


@pytest.fixture(params=DISTANCE_ESTIMATORS, ids=repr)
def model(request):
    return clone(request.param).set_params(support=(8, 8))


def test_a_failed_fit_changes_nothing(model, digits):
    X, y = digits[0][:30], digits[1][:30]
    with pytest.raises(ValueError, match="support has shape"):
        model.fit(X[:, :60], y)
    with pytest.raises(NotFittedError):
        answer(model, X)
    expected = answer(model.fit(X, y), X)
    with pytest.raises(ValueError, match="support has shape"):
        model.fit(X[:, :60], y)
    assert_array_equal(answer(model, X), expected)


def test_one_estimator_serves_several_threads(model, digits):
    X, y = digits
    model.fit(X[:100], y[:100])
    shared, batches = pickle.loads(pickle.dumps(model)), np.split(X[100:180], 8)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda batch: answer(shared, batch), batches))
    assert_array_equal(np.concatenate(answers), answer(model, X[100:180]))


def test_memory_mapped_copies_work(model, digits, tmp_path):
    X, y = digits[0][:30], digits[1][:30]
    joblib.dump(model.fit(X, y), tmp_path / "model")
    assert_array_equal(answer(joblib.load(tmp_path / "model", mmap_mode="r"), X), answer(model, X))


def test_later_changes_to_the_callers_arrays_do_not_matter(model, digits):
    X, y = digits[0][:30].copy(), digits[1][:30].copy()
    X, points = np.pad(X, ((0, 0), (0, 2000))), np.random.default_rng(0).random((2064, 4))
    queries = X[:5].copy()
    expected = answer(model.set_params(support=points).fit(X, y), queries)
    X[:], y[:], points[:] = 1, 0, 0
    assert_array_equal(answer(model, queries), expected)


class Recorder(FitCallback):
    def __init__(self):
        self.events = []

    def setup(self, estimator, context):
        pass

    def teardown(self, estimator, context):
        self.events.append("done")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(context.task_name)

    def on_fit_task_end(self, estimator, context):
        self.events.append("end")


@pytest.mark.parametrize(
    ("estimator", "tasks"),
    [
        (skot.OTKNeighborsClassifier(), []),
        (skot.OTKMedoids(2), ["start"] * 3),
        (skot.OTNearestCentroid(), ["class"] * 2),
        (skot.GroundMetricLearner(max_rounds=2), ["round"] * 2),
        (skot.WassersteinDiscriminantAnalysis(), ["start"] * 2),
    ],
    ids=repr,
)
def test_callbacks_follow_a_fit(rng, estimator, tasks):
    estimator.set_callbacks(recorder := Recorder()).fit(rng.random((20, 2)), np.arange(20) % 2)
    assert recorder.events == ["fit", *(e for task in tasks for e in (task, "end")), "end", "done"]


def test_a_search_shows_a_progress_bar(digits, capsys):
    search = GridSearchCV(skot.OTKNeighborsClassifier(support=(8, 8)), {"reg": [1, 2]}, cv=2)
    search.set_callbacks(ProgressBar(None)).fit(digits[0][:40], digits[1][:40])
    assert "OTKNeighborsClassifier" in capsys.readouterr().out


def test_everything_that_compares_samples_lists_and_documents_the_same_parameters():
    shared = inspect.signature(JobParameters).parameters
    for own in (getattr(skot, name) for name in skot.__all__):
        if "n_projections" in (listed := inspect.signature(own).parameters):
            assert shared.keys() <= listed.keys()
            assert all(f"\n{name} : " in inspect.getdoc(own) for name in shared)
    with pytest.raises(TypeError, match="regg"):
        skot.pairwise_distances([[1, 2]], support="line", regg=1)


def test_a_metric_is_refused_for_all_that_it_does_not_offer(monkeypatch):
    class Bare(Metric):
        name = "bare"

        def costs(self, X, Y, i, j):
            return new_results(len(i))._replace(
                values=abs(X.measures.sizes[i] - Y.measures.sizes[j]) * 1.0
            )

    monkeypatch.setitem(METRICS, "sliced", Bare)
    X, options = np.tri(12), {"support": (3, 4), "metric": "sliced"}
    assert skot.OTKNeighborsRegressor(1, **options).fit(X, range(12)).predict(X[5:6]) == 5
    for call in (
        lambda: skot.barycenter(X, **options),
        lambda: skot.transport_plan(X[0], X[1], **options),
        lambda: skot.OTKMeans(2, **options).fit(X),
        lambda: skot.LinearOTEmbedding(**options).fit(X),
        lambda: skot.GroundMetricLearner(**options).fit(X, np.arange(12) % 2),
    ):
        with pytest.raises(ValueError, match="'bare' has no"):
            call()


def test_graphs_follow_the_sparse_interface():
    model = skot.OTKNeighborsTransformer(1, support="line")
    for interface, kind in (("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)):
        with config_context(sparse_interface=interface):
            assert type(model.fit_transform(np.eye(3))) is kind
