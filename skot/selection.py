"""Pipelines and a scorer for tuning an adaptation without target labels."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import rel_entr
from sklearn import get_config
from sklearn.metrics import mutual_info_score
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.metaestimators import available_if

from skot.adaptation import OTDomainAdapter, unwrapped

_NEIGHBOURS, _MOST_ROWS, _BINS = 10, 5000, 5


def _adapter_position(pipeline: Any) -> int:
    steps = pipeline.steps if isinstance(pipeline, Pipeline) else []
    found = [k for k, (_, step) in enumerate(steps) if isinstance(step, OTDomainAdapter)]
    if len(found) != 1:
        raise ValueError(
            f"A Pipeline with exactly one OTDomainAdapter is needed, not {pipeline!r}."
        )
    return found[0]


def _through_steps(pipeline: Pipeline, n_steps: int, X: Any) -> Any:
    for _, step in pipeline.steps[:n_steps]:
        X = X if step is None or step == "passthrough" else step.transform(X)
    return X


class AdaptationPipeline(Pipeline):
    """A Pipeline that sends the target through the steps before its adapter.

    See `make_adaptation_pipeline`.
    """

    def _with_target(self, params: dict[str, Any]) -> dict[str, Any]:
        names = "X_target", "y_target", "target_weight"
        others = {key: value for key, value in params.items() if key not in names}
        if not any(isinstance(step, OTDomainAdapter) for _, step in self.steps):
            return others  # a search has put "passthrough" in its place
        position = _adapter_position(self)
        prefix = "" if get_config()["enable_metadata_routing"] else f"{self.steps[position][0]}__"
        params = others | {prefix + name: params[name] for name in names if name in params}
        if (target := params.get(prefix + "X_target")) is not None:
            # The adapter calls this once the steps before it are fitted.
            params[prefix + "X_target"] = partial(_through_steps, self, position, unwrapped(target))
        return params

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit on the source ``X``, given ``X_target=``."""
        return super().fit(X, y, **self._with_target(params))

    @available_if(lambda self: hasattr(Pipeline(self.steps), "fit_transform"))
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit, and return the transformed source."""
        return super().fit_transform(X, y, **self._with_target(params))

    @available_if(lambda self: hasattr(Pipeline(self.steps), "fit_predict"))
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit, and return the predictions for the moved source."""
        return super().fit_predict(X, y, **self._with_target(params))


def make_adaptation_pipeline(*steps: Any, memory: Any = None, verbose: bool = False) -> Pipeline:
    """Make a Pipeline whose ``fit`` takes ``X_target=``, with metadata routing on or off.

    The steps before the adapter are fitted on the source, and then also transform the
    target. ``y_target=`` and ``target_weight=`` go to the adapter too.

    Parameters
    ----------
    *steps : estimators
        One of them is an `OTDomainAdapter`. They are named as by ``make_pipeline``.
    memory, verbose
        As for scikit-learn's ``Pipeline``.

    Returns
    -------
    pipeline : Pipeline

    Examples
    --------
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn.svm import SVC
    >>> from skot import OTDomainAdapter, make_adaptation_pipeline
    >>> model = make_adaptation_pipeline(StandardScaler(), OTDomainAdapter(), SVC())
    >>> X, y, X_target = [[0], [1], [2], [3]], [0, 0, 1, 1], [[40], [41], [42], [43]]
    >>> model.fit(X, y, X_target=X_target).predict(X_target).tolist()
    [0, 0, 1, 1]
    """
    pipeline = AdaptationPipeline(make_pipeline(*steps).steps, memory=memory, verbose=verbose)
    _adapter_position(pipeline)
    return pipeline


def adaptation_scorer(estimator: Pipeline, X: Any, y: Any) -> float:
    """Score a fitted adaptation pipeline without target labels. Pass it as ``scoring=``.

    Good predictions on the target agree between neighbouring rows, and use the classes in
    their expected proportions. The score is the mutual information between the predictions
    of a row and of its 10 nearest rows, as a share of the most possible, discounted for wrong
    proportions. Real predictions are first cut at the quintiles of ``y``.

    The score cannot see classes that are swapped whole. Neighbours are found in the
    adapter's input, so compare only pipelines with the same earlier steps.

    Parameters
    ----------
    estimator : Pipeline
        Fitted, with an `OTDomainAdapter` and then a model.
    X : array-like
        Held-out source rows. Not used.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Their labels.

    Returns
    -------
    score : float
        From 0 to 1; higher is better.
    """
    position = _adapter_position(estimator)
    adapter, model = estimator[position], estimator[position + 1 :]
    if adapter.X_target_ is None or len(adapter.X_target_) < 2:
        raise ValueError("adaptation_scorer needs a pipeline that was fitted with X_target.")
    target = np.random.default_rng(0).permutation(adapter.X_target_)[:_MOST_ROWS]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        predicted = np.asarray(model.predict(adapter.transform(target))).reshape(len(target), -1)
    k = min(_NEIGHBOURS, max(1, len(target) // 10))
    neighbours = NearestNeighbors(n_neighbors=k).fit(target).kneighbors(return_distance=False)
    if hasattr(model, "classes_") and adapter.class_proportions_:
        codes = {label: code for code, label in enumerate(adapter.class_proportions_)}
        shares = np.array(list(adapter.class_proportions_.values()))
        return _coherence(
            np.array([codes[label] for label in predicted[:, 0].tolist()]), shares, neighbours
        )
    scores = []
    for column, known in zip(predicted.T, np.asarray(y, float).reshape(len(y), -1).T, strict=True):
        edges = np.unique(np.quantile(known, np.arange(1, _BINS) / _BINS))
        shares = np.bincount(np.searchsorted(edges, known), minlength=len(edges) + 1) / len(known)
        scores.append(_coherence(np.searchsorted(edges, column), shares, neighbours))
    return float(np.mean(scores))


def _coherence(codes: np.ndarray, expected: np.ndarray, neighbours: np.ndarray) -> float:
    most = np.log(max(len(expected), 2))
    information = mutual_info_score(
        np.repeat(codes, neighbours.shape[1]), codes[neighbours].ravel()
    )
    surprise = rel_entr(
        np.bincount(codes, minlength=len(expected)) / len(codes), np.maximum(expected, 1e-3)
    ).sum()
    return float(information / most * np.clip(1 - surprise / most, 0.0, 1.0) ** 3)
