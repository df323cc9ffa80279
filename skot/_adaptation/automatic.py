"""The default: correct the centres, the spreads and the shape, each only if the target needs it."""

import math

import numpy as np
from sklearn.preprocessing import normalize

from skot._adaptation.barycentric import TableMap, merge_duplicates
from skot._adaptation.closed_form import GaussianMap
from skot._adaptation.domains import Alignment, Domain, has_few_features, has_many_features
from skot._adaptation.maps import Fitted, Recipe
from skot._adaptation.nearness import ScaledRows
from skot._adaptation.plans import PlanFitter
from skot._adaptation.two_sample import (
    centres_differ,
    energy_misfit,
    is_selection,
    spreads_differ,
)
from skot._core.arrays import Flags, Floats
from skot._geometry.euclidean import nearest_points
from skot._geometry.kernels import Workspace

_PLAN_ROWS, _TEST_ROWS = 3000, 1000
_FEW_TARGET_ROWS, _SHRUNKEN = 20, 0.1
_LEAST_PLAN_ROWS = 150  # of the target, whose clusters must show more than the source does
_OFTEN_ZERO = 0.2
_ROWS_PER_FEATURE = 1.5  # a source with fewer rows is too thin to learn from
_MISFIT = 2.0  # `energy_misfit` seldom exceeds this by chance, once the moments match
_NEIGHBOUR_SKILL = 4.0  # standard errors above chance
_LEAST_DIRECTIONS = 9  # effective ones; with fewer, the source covers its space well enough
_CONTRADICTION = 0.3  # of the error of guessing, added to the error within the source


def is_told_apart(source: Domain, target: Domain) -> bool:
    """Whether two aligned domains still differ in shape."""
    scaling = Alignment(target.centre, 1 / (target.radius or 1.0))
    return (
        energy_misfit(*(d.sample(_TEST_ROWS).aligned(scaling) for d in (source, target))) > _MISFIT
    )


def fit_least_change(
    source: Domain, target: Domain, recipe: Recipe, is_doubtful: bool, workspace: Workspace
) -> Fitted:
    """Fit the simplest map that the evidence calls for.

    A plan enforces the class proportions exactly, so ``is_doubtful`` ones rule it out.
    """
    fitted, dim = Fitted([]), source.points.shape[1]
    if target.labels is None and _is_part_of(source, target):
        return fitted
    if spreads_differ(source, target):
        alignment = _keeping_zeros(Alignment.by_feature(source, target), source, target)
        fitted = Fitted([GaussianMap.of_alignment(alignment, dim)], ("centres", "spreads"))
    elif centres_differ(source, target):
        alignment = _keeping_zeros(Alignment(source.centre, 1.0, target.centre), source, target)
        fitted = Fitted([GaussianMap.of_alignment(alignment, dim)], ("centres",))
    source = source._replace(points=fitted.forward(source.points, workspace))
    spreads = target.spreads
    standard = Alignment(target.centre, 1 / np.where(spreads > 0, spreads, np.inf))
    x, y = source.aligned(standard), target.aligned(standard)
    plan = None
    if (target.labels is not None and _labels_contradict(x, y)) or (
        has_few_features(x.points) and not is_doubtful and is_told_apart(x, y)
    ):
        plan = _plain_plan(source, target, recipe, workspace)
    elif (
        has_many_features(x.points)
        and len(x.points) < _ROWS_PER_FEATURE * dim
        and source.has_classes
        and not is_doubtful
    ):
        plan = _plan_by_neighbours(source, target, recipe, workspace)
    if plan is None:
        return fitted
    # Averaging over a plan shrinks the rows, so give each feature the target's spread again.
    moved = source._replace(points=plan.forward(source.points, workspace))
    maps = [
        *fitted.maps,
        *plan.maps,
        GaussianMap.of_alignment(Alignment.by_feature(moved, target), dim),
    ]
    return Fitted(maps, ("centres", "spreads", "plan"), plan.n_iter, plan.converged)


def _is_part_of(source: Domain, target: Domain) -> bool:
    """Whether the target lies among the source's rows, and is tiny or a selection from them."""
    if not (len(target.points) < _FEW_TARGET_ROWS or is_selection(source, target)):
        return False
    rows = np.unique(source.sample(_TEST_ROWS).points, axis=0)
    if len(rows) < _FEW_TARGET_ROWS:
        return False
    # A target in a much smaller unit can fit between the source's rows.
    is_shrunken = len(target.points) > 2 and target.radius < _SHRUNKEN * source.radius
    return (
        not is_shrunken
        and ScaledRows(rows, source.spreads).remoteness(target.sample(_TEST_ROWS).points) < 1
    )


def _keeping_zeros(alignment: Alignment, source: Domain, target: Domain) -> Alignment:
    """Only scale the features that are often zero in both domains: there zero means absent."""
    own, other = (d.weights @ (d.points == 0) > _OFTEN_ZERO for d in (source, target))
    origin, destination = (
        np.where(own & other, 0.0, x) for x in (alignment.origin, alignment.destination)
    )
    return Alignment(origin, alignment.ratio, destination)


def _plain_plan(source: Domain, target: Domain, recipe: Recipe, workspace: Workspace) -> Fitted:
    if target.labels is not None and len(target.points) > _PLAN_ROWS:
        # Labelled rows are few, and are the reason for the plan, so keep them first.
        order = np.random.RandomState(0).permutation(len(target.points))
        target = target.take(order[(~_is_known(target)[order]).argsort(kind="stable")[:_PLAN_ROWS]])
    source, target = source.sample(_PLAN_ROWS), target.sample(_PLAN_ROWS)
    return PlanFitter(source, target, recipe._replace(method="transport"), workspace).fit()


def _is_known(target: Domain) -> Flags:
    return target.labels >= 0 if target.has_classes else ~np.isnan(target.labels).all(axis=1)


def _labels_contradict(source: Domain, target: Domain) -> bool:
    """Whether the nearest source rows predict known target labels much worse than their own."""
    known = _is_known(target)
    if not known.any():
        return False
    source, target = source.sample(_TEST_ROWS), target.take(known).sample(_TEST_ROWS)

    def error(predicted: Floats, labels: Floats) -> float:
        return float(
            np.mean(predicted != labels)
            if source.has_classes
            else np.nanmean((predicted - labels) ** 2)
        )

    nearest = nearest_points(target.points, source.points).indices
    within = error(source.labels[nearest_points(source.points).indices], source.labels)
    guessing = error(np.random.RandomState(0).permutation(source.labels), source.labels)
    return error(source.labels[nearest], target.labels) > min(
        within + _CONTRADICTION * guessing, 0.9 * guessing
    )


def _directions(domain: Domain) -> Domain:
    return domain._replace(
        points=normalize((domain.points - domain.centre) / (domain.radius or 1.0))
    )


def _plan_by_neighbours(
    source: Domain, target: Domain, recipe: Recipe, workspace: Workspace
) -> Fitted | None:
    """Lay a thin source on the target's clusters, if neighbours tend to share a class.

    Only directions from the centre are matched, since there are many features.
    """
    if len(target.points) < max(_LEAST_PLAN_ROWS, len(source.points) / 2):
        return None
    x, y = _directions(source), _directions(target.sample(_PLAN_ROWS))
    tested = x.sample(_TEST_ROWS)
    chance = np.square(np.bincount(tested.labels) / len(tested.labels)).sum()
    hits = np.mean(tested.labels[nearest_points(tested.points).indices] == tested.labels)
    noise = math.sqrt(chance * (1 - chance) / len(tested.labels))
    n_directions = len(tested.points) ** 2 / (
        np.square(tested.points @ tested.points.T).sum() or np.inf
    )
    if hits <= chance + _NEIGHBOUR_SKILL * noise or n_directions < _LEAST_DIRECTIONS:
        return None
    fitted = PlanFitter(x, y, recipe._replace(method="propagation"), workspace).fit()
    images = _directions(x._replace(points=fitted.forward(x.points, workspace))).points
    images = images * target.radius + target.centre
    there = merge_duplicates(source, images)
    back = merge_duplicates(source._replace(points=images), source.points)
    fitted.maps = [TableMap(Alignment(), there, back)]
    return fitted
