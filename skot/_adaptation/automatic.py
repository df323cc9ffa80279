"""The default: correct the centres, the spreads and the shape, each only if the target needs it."""

import math

import numpy as np
from sklearn.preprocessing import normalize

from skot._adaptation.barycentric import TableMap, merge_duplicates
from skot._adaptation.closed_form import GaussianMap
from skot._adaptation.domains import Alignment, Domain
from skot._adaptation.maps import Fitted, Map, Recipe
from skot._adaptation.plans import PlanFitter
from skot._adaptation.two_sample import (
    centres_differ,
    energy_misfit,
    nearest_others,
    spreads_differ,
)
from skot._core.arrays import Floats
from skot._geometry.euclidean import euclidean_distances
from skot._geometry.kernels import Workspace

_PLAN_ROWS, _TEST_ROWS = 3000, 1000
_FEW_FEATURES = 3  # up to here, a plan is well determined by a few hundred rows
_MANY_FEATURES, _ROWS_PER_FEATURE = 20, 1.5  # a source with fewer rows is too thin to learn from
_MISFIT = 2.0  # `energy_misfit` seldom exceeds this by chance, once the moments match
_NEIGHBOUR_SKILL = 4.0  # standard errors above chance
_LEAST_DIRECTIONS = 9  # effective ones; with fewer, the source covers its space well enough
_CONTRADICTION = 0.3  # of the error of guessing, added to the error within the source


def is_told_apart(source: Domain, target: Domain) -> bool:
    """Whether two aligned domains still differ in shape."""
    scaling = Alignment(target.centre, 1 / (target.radius or 1.0))
    return (
        energy_misfit(*(_moved(d.sample(_TEST_ROWS), scaling) for d in (source, target))) > _MISFIT
    )


def fit_least_change(
    source: Domain, target: Domain, recipe: Recipe, is_doubtful: bool, workspace: Workspace
) -> Fitted:
    """Fit the simplest map that the evidence calls for.

    A plan enforces the class proportions exactly, so ``is_doubtful`` ones rule it out.
    """
    fitted, dim = Fitted([]), source.points.shape[1]
    if spreads_differ(source, target):
        fitted = Fitted(
            [_affine(Alignment.by_feature(source, target), dim)], ("centres", "spreads")
        )
    elif centres_differ(source, target):
        fitted = Fitted([_affine(Alignment(source.centre, 1.0, target.centre), dim)], ("centres",))
    source = source._replace(points=fitted.forward(source.points, workspace))
    spreads = target.spreads
    standard = Alignment(target.centre, 1 / np.where(spreads > 0, spreads, np.inf))
    x, y = _moved(source, standard), _moved(target, standard)
    plan = None
    if (target.labels is not None and _labels_contradict(x, y)) or (
        1 < dim <= _FEW_FEATURES and not is_doubtful and is_told_apart(x, y)
    ):
        plan = _plain_plan(source, target, recipe, workspace)
    elif (
        dim > _MANY_FEATURES
        and len(x.points) < _ROWS_PER_FEATURE * dim
        and source.has_classes
        and not is_doubtful
    ):
        plan = _plan_by_neighbours(source, target, recipe, workspace)
    if plan is None:
        return fitted
    # Averaging over a plan shrinks the rows, so give each feature the target's spread again.
    moved = source._replace(points=plan.forward(source.points, workspace))
    maps = [*fitted.maps, *plan.maps, _affine(Alignment.by_feature(moved, target), dim)]
    return Fitted(maps, ("centres", "spreads", "plan"), plan.n_iter, plan.converged)


def _affine(alignment: Alignment, dim: int) -> Map:
    return GaussianMap.of_alignment(alignment, dim)


def _moved(domain: Domain, alignment: Alignment) -> Domain:
    return domain._replace(points=alignment.forward(domain.points))


def _plain_plan(source: Domain, target: Domain, recipe: Recipe, workspace: Workspace) -> Fitted:
    if target.labels is None:  # the map is then smooth, and extends to the other rows
        source, target = source.sample(_PLAN_ROWS), target.sample(_PLAN_ROWS)
    return PlanFitter(source, target, recipe._replace(method="transport"), workspace).fit()


def _labels_contradict(source: Domain, target: Domain) -> bool:
    """Whether the nearest source rows predict known target labels much worse than their own."""
    known = target.labels >= 0 if source.has_classes else ~np.isnan(target.labels).all(axis=1)
    if not known.any():
        return False
    source, target = source.sample(_TEST_ROWS), target.take(known).sample(_TEST_ROWS)

    def error(predicted: Floats, labels: Floats) -> float:
        return float(
            np.mean(predicted != labels)
            if source.has_classes
            else np.nanmean((predicted - labels) ** 2)
        )

    nearest = euclidean_distances(target.points, source.points, True).argmin(axis=1)
    within = error(source.labels[nearest_others(source.points)[1]], source.labels)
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

    With many features, a row's length says little and makes short rows everyone's neighbour, so
    only directions from the centre are matched.
    """
    x, y = _directions(source), _directions(target.sample(_PLAN_ROWS))
    tested = x.sample(_TEST_ROWS)
    chance = np.square(np.bincount(tested.labels) / len(tested.labels)).sum()
    hits = np.mean(tested.labels[nearest_others(tested.points)[1]] == tested.labels)
    noise = math.sqrt(chance * (1 - chance) / len(tested.labels))
    n_directions = len(tested.points) ** 2 / (
        np.square(tested.points @ tested.points.T).sum() or np.inf
    )
    if hits <= chance + _NEIGHBOUR_SKILL * noise or n_directions < _LEAST_DIRECTIONS:
        return None
    fitted = PlanFitter(x, y, recipe._replace(method="propagation"), workspace).fit()
    images = _directions(x._replace(points=fitted.forward(x.points, workspace))).points
    images = images * target.radius + target.centre
    there, back = (
        merge_duplicates(source, images),
        merge_duplicates(source._replace(points=images), source.points),
    )
    fitted.maps = [TableMap(tuple(Alignment()), there, back)]
    return fitted
