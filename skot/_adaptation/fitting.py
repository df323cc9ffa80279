"""From the adapter's settings to a fitted map."""

import numpy as np

from skot._adaptation.automatic import (
    checked_by_classes,
    fit_for_regression,
    fit_least_change,
    is_told_apart,
)
from skot._adaptation.closed_form import GaussianMap, QuantileMap
from skot._adaptation.domains import Alignment, Domain
from skot._adaptation.maps import Fitted, Recipe
from skot._adaptation.plans import PlanFitter
from skot._adaptation.proportions import changed_proportions, is_artefact, with_trace
from skot._adaptation.two_sample import centres_differ, spreads_differ
from skot._core.arrays import Floats
from skot._geometry.kernels import Workspace

CLASS_METHODS = ("lpl1", "group_lasso", "propagation")
_PLAN_METHODS = ("transport", *CLASS_METHODS, "laplace", "unbalanced")
METHODS = (*_PLAN_METHODS, "moments", "gaussian", "quantile")
STEPS = ("proportions", "centres", "spreads", "covariances", "quantiles", "plan", "level")
_MOSTLY_LABELLED = 0.9  # of the target: its labels then give the proportions
_CLEAR_MARGIN = 1.5  # a plan enforces proportions exactly, so it needs clearer evidence
_SMALL_CHANGE = 0.12  # of the mass; an estimate that moves more is too rough for a plan
_TARGET_RANGES = 4  # a real target is cut into this many, which stand in for classes


def fit_map(
    source: Domain, target: Domain, recipe: Recipe, proportions: Floats | None, workspace: Workspace
) -> tuple[Fitted, Domain]:
    """Learn to move ``source`` onto ``target``. Also return the source as it was weighted."""
    # Ties in a plan or a graph must not be broken by the order of the rows.
    source, target = (domain.take(domain.canonical_order()) for domain in (source, target))
    if recipe.method in ("auto", "moments"):
        source, target = source.without_wild_cells(), target.without_wild_cells()
    elif recipe.debias and recipe.method in _PLAN_METHODS:
        source, target = source.without_outliers(), target.without_outliers()
    if recipe.method != "auto" or not target.has_classes:
        return _fit_weighted(source, target, recipe, proportions, workspace)
    unlabelled = target._replace(labels=None)
    counted = (
        proportions if proportions is not None or not recipe.reweight else _counted(source, target)
    )
    fits = [_fit_weighted(source, unlabelled, recipe, counted, workspace)]
    if counted is not proportions:
        fits.append(_fit_weighted(source, unlabelled, recipe, None, workspace))
    return checked_by_classes([*fits, (Fitted([]), source)], target, recipe, workspace)


def _counted(source: Domain, target: Domain) -> Floats | None:
    """Return the proportions of the target's classes, if nearly all of them are known."""
    if (
        not target.has_classes
        or target.weights[known := target.labels >= 0].sum() < _MOSTLY_LABELLED
    ):
        return None
    shares = np.bincount(target.labels[known], target.weights[known], source.labels.max() + 1)
    return with_trace(shares.astype(float))


def _fit_weighted(
    given: Domain, target: Domain, recipe: Recipe, proportions: Floats | None, workspace: Workspace
) -> tuple[Fitted, Domain]:
    source = given
    weights, is_estimated = _new_weights(source, target, recipe, proportions)
    moved_mass = 0.0 if weights is None else abs(weights - source.weights).sum() / 2
    if weights is not None:
        source = source._replace(weights=weights)
    if recipe.method == "auto" and source.labels is not None and not source.has_classes:
        fitted = fit_for_regression(given, source, target)
    elif recipe.method == "auto":
        fitted = fit_least_change(
            source, target, recipe, is_estimated and moved_mass > _SMALL_CHANGE, workspace
        )
    elif (
        is_estimated
        and recipe.debias
        and recipe.method != "moments"
        and (simple := _aligned_alone(source, target))
    ):
        fitted = simple
    else:
        fitted = _fit_method(source, target, recipe, workspace)
    fitted.steps = ("proportions",) * (weights is not None) + fitted.steps
    return fitted, source


def _new_weights(
    source: Domain, target: Domain, recipe: Recipe, proportions: Floats | None
) -> tuple[Floats | None, bool]:
    """Return the source's weights under the target's proportions, and if those are estimates."""
    if proportions is not None:
        return source.with_proportions(np.maximum(proportions, 1e-9)).weights, False
    if not recipe.reweight or source.labels is None:
        return None, False
    labels = source.labels
    if not source.has_classes:
        if recipe.method != "auto" or labels.shape[1] > 1:
            return None, False
        edges = np.quantile(labels, np.arange(1, _TARGET_RANGES) / _TARGET_RANGES, method="lower")
        labels = edges.searchsorted(labels[:, 0])
    elif (counted := _counted(source, target)) is not None:
        return source.with_proportions(counted).weights, False
    if not (centres_differ(source, target) or spreads_differ(source, target)):
        return None, False
    coded = source._replace(labels=np.unique(labels, return_inverse=True)[1])
    found = changed_proportions(
        coded, target, _CLEAR_MARGIN * (recipe.method not in ("auto", "moments"))
    )
    if found is None or (source.has_classes and is_artefact(found, coded, target)):
        return None, False
    return coded.with_proportions(found).weights, True


def _aligned_alone(source: Domain, target: Domain) -> Fitted | None:
    """Match the centres and radii, if that leaves the domains alike."""
    alignment = Alignment.between(source, target)
    if target.labels is not None or is_told_apart(source.aligned(alignment), target):
        return None
    return Fitted(
        [GaussianMap.of_alignment(alignment, source.points.shape[1])], ("centres", "spreads")
    )


def _fit_method(source: Domain, target: Domain, recipe: Recipe, workspace: Workspace) -> Fitted:
    if recipe.method == "moments":
        alignment = Alignment.by_feature(source, target)
        return Fitted(
            [GaussianMap.of_alignment(alignment, source.points.shape[1])], ("centres", "spreads")
        )
    if recipe.method == "gaussian":
        return Fitted([GaussianMap.fit(source, target)], ("centres", "covariances"))
    if recipe.method == "quantile":
        return Fitted([QuantileMap.fit(source, target)], ("quantiles",))
    return PlanFitter(source, target, recipe, workspace).fit()
