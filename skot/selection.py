"""Pipelines and a scorer for tuning an adaptation without target labels."""

import warnings
from functools import partial
from inspect import Parameter, signature
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from skot._adaptation.votes import collect_votes
from skot._inputs.rows import is_named
from skot._inputs.targets import TARGET_PARAMETERS, PipelineTarget, unwrapped
from skot.adaptation import OTDomainAdapter


def _is_skipped(step: Any) -> bool:
    return step is None or is_named(step, "passthrough")


def _takes_weights(step: Any, is_last: bool) -> bool:
    """A last step that wraps a model, such as a search, passes its ``**params`` on."""
    kinds = [parameter.kind for parameter in signature(step.fit).parameters.values()]
    return has_fit_parameter(step, "sample_weight") or (is_last and Parameter.VAR_KEYWORD in kinds)


def _adapter_position(pipeline: Any, or_passthrough: bool = False) -> int:
    steps = pipeline.steps if isinstance(pipeline, Pipeline) else []
    found = [k for k, (_, step) in enumerate(steps) if isinstance(step, OTDomainAdapter)]
    if not found and or_passthrough and getattr(pipeline, "_domains_", None):
        skipped = [k for k, (_, step) in enumerate(steps) if _is_skipped(step)]
        found = [k for k in skipped if steps[k][0] == "otdomainadapter"] or skipped[:1]
    if len(found) != 1:
        raise ValueError(
            f"A Pipeline with exactly one OTDomainAdapter is needed, not {pipeline!r}."
        )
    return found[0]


def _through_steps(pipeline: Pipeline, n_steps: int, X: Any) -> Any:
    for _, step in pipeline.steps[:n_steps]:
        X = X if _is_skipped(step) else step.transform(X)
    return X


class AdaptationPipeline(Pipeline):
    """A Pipeline that sends the target through the steps before its adapter.

    See `make_adaptation_pipeline`.
    """

    def _with_target(self, X: Any, y: Any, params: dict[str, Any]) -> dict[str, Any]:
        is_routed, params = get_config()["enable_metadata_routing"], dict(params)
        own = {
            name: params.pop(name)
            for name in (*TARGET_PARAMETERS, "sample_domain")
            if name in params
        }
        if not is_routed and "sample_weight" in params:
            weights = params.pop("sample_weight")
            for name, step in self.steps:
                if not _is_skipped(step) and _takes_weights(
                    step, is_last=step is self.steps[-1][1]
                ):
                    params.setdefault(f"{name}__sample_weight", weights)
        self.__dict__.pop("_domains_", None)
        if not any(isinstance(step, OTDomainAdapter) for _, step in self.steps):
            # A search has put "passthrough" in its place, and the scorer will need the domains.
            if own.get("X_target") is not None:
                self._domains_ = X, y, unwrapped(own["X_target"])
            return params
        position, last = _adapter_position(self), self.steps[-1][1]
        prefix = "" if is_routed else f"{self.steps[position][0]}__"
        params |= {prefix + name: value for name, value in own.items()}
        if (target := params.get(prefix + "X_target")) is not None:
            role = get_tags(last).estimator_type if hasattr(last, "__sklearn_tags__") else None
            params[prefix + "X_target"] = PipelineTarget(
                partial(_through_steps, self, position, unwrapped(target)),
                {"classifier": "classification", "regressor": "regression"}.get(role or "", "auto"),
            )
        return params

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit on the source ``X``, given ``X_target=``."""
        return super().fit(X, y, **self._with_target(X, y, params))

    @available_if(lambda self: hasattr(Pipeline(self.steps), "fit_transform"))
    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit, and return the transformed source."""
        return super().fit_transform(X, y, **self._with_target(X, y, params))

    @available_if(lambda self: hasattr(Pipeline(self.steps), "fit_predict"))
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit, and return the predictions for the moved source."""
        return super().fit_predict(X, y, **self._with_target(X, y, params))


def make_adaptation_pipeline(
    *steps: Any, memory: Any = None, transform_input: Any = ("X_val",), verbose: bool = False
) -> Pipeline:
    """Make a Pipeline whose ``fit`` takes ``X_target=``, with metadata routing on or off.

    The steps before the adapter are fitted on the source, and then also transform the
    target. ``y_target=``, ``target_weight=`` and ``sample_domain=`` go to the adapter too. With
    routing off, ``sample_weight=`` goes to every step that takes it. A classifier or a regressor
    as the last step decides the adapter's ``target_type``, if that is ``"auto"``.

    Parameters
    ----------
    *steps : estimators
        One of them is an `OTDomainAdapter`. They are named as by ``make_pipeline``.
    memory, transform_input, verbose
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
    # The target is transformed anyway, and must not be twice.
    others = tuple(name for name in transform_input or () if name != "X_target")
    pipeline = AdaptationPipeline(
        make_pipeline(*steps).steps, memory=memory, transform_input=others, verbose=verbose
    )
    _adapter_position(pipeline)
    return pipeline


def adaptation_scorer(estimator: Pipeline, X: Any, y: Any) -> float:
    """Score a fitted adaptation pipeline without target labels. Pass it as ``scoring=``.

    Three plain models are trained on the source as the default adapter moves it, and vote on
    each target row. The score is the pipeline's agreement with those votes, times a small
    reward for predictions that agree between neighbouring target rows. So a search leaves the
    default only for a setting that fits the target's clusters clearly better.

    The score cannot see a mistake that the default makes too. The votes are taken in the
    adapter's input, so compare only pipelines with the same earlier steps.

    Parameters
    ----------
    estimator : Pipeline
        Fitted, with an `OTDomainAdapter` and then a model. In a pipeline from
        `make_adaptation_pipeline`, ``"passthrough"`` may have replaced the adapter.
    X : array-like
        Held-out source rows. Used only if the adapter kept no labels.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Their labels.

    Returns
    -------
    score : float
        From 0 to 1; higher is better.
    """
    position = _adapter_position(estimator, or_passthrough=True)
    adapter, model = estimator[position], estimator[position + 1 :]
    by_class = hasattr(model, "classes_")
    if not isinstance(adapter, OTDomainAdapter):
        adapter = _stand_in(estimator, position, by_class)
    if adapter.X_target_ is None or len(adapter.X_target_) < 2:
        raise ValueError("adaptation_scorer needs a pipeline that was fitted with X_target.")
    fitted = adapter._fitted
    assert fitted is not None
    if adapter._labels_ is None:
        known = {"X": adapter._read(_through_steps(estimator, position, X)), "y": y}
    else:
        known = {"X": fitted.source, "sample_domain": fitted.owner, **adapter._labels_}
    reference = OTDomainAdapter(
        target_proportions=adapter.target_proportions,
        target_type="classification" if by_class else "regression",
    )
    votes = collect_votes(reference, fitted.target, known)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        if isinstance(estimator[position], OTDomainAdapter):
            target = adapter.transform(adapter.X_target_)
        else:
            target = _through_steps(estimator, position, estimator._domains_[2])
        predicted = np.asarray(model.predict(_safe_indexing(target, votes.rows)))
    return votes.score(predicted)


def _stand_in(pipeline: Any, position: int, by_class: bool) -> OTDomainAdapter:
    """Return an adapter that has read the domains of a pipeline that has none."""
    X, y, target = pipeline._domains_
    X, target = (_through_steps(pipeline, position, rows) for rows in (X, target))
    kind = "classification" if by_class else "regression"
    return OTDomainAdapter("moments", reweight=False, target_type=kind).fit(X, y, X_target=target)
