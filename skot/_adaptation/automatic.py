"""The default: correct the centres, the spreads and the shape, each only if the target needs it."""

import math

import numpy as np
from sklearn.preprocessing import normalize

from skot._adaptation.barycentric import TableMap, merge_duplicates
from skot._adaptation.closed_form import GaussianMap
from skot._adaptation.domains import (
    SAMPLE_ROWS,
    Alignment,
    Domain,
    has_few_features,
    has_many_features,
)
from skot._adaptation.known_labels import (
    is_clearly_better,
    is_known,
    right_classes,
    settled_by_values,
)
from skot._adaptation.maps import Fitted, Recipe
from skot._adaptation.nearness import ScaledRows
from skot._adaptation.plans import PlanFitter
from skot._adaptation.populations import without_population_shift
from skot._adaptation.two_sample import (
    centres_differ,
    energy_misfit,
    is_selection,
    spreads_differ,
)
from skot._core.arrays import Flags, Ints
from skot._geometry.euclidean import nearest_points
from skot._geometry.kernels import Workspace

_PLAN_ROWS = 3000
_FEW_TARGET_ROWS, _SHRUNKEN = 20, 0.1
_LEAST_PLAN_ROWS = 150  # of the target, whose clusters must show more than the source does
_OFTEN_ZERO = 0.2
_ROWS_PER_FEATURE = 1.5  # a source with fewer rows is too thin to learn from
_MISFIT = 2.0  # `energy_misfit` seldom exceeds this by chance, once the moments match
_NEIGHBOUR_SKILL = 4.0  # standard errors above chance


def is_told_apart(source: Domain, target: Domain) -> bool:
    """Whether two aligned domains still differ in shape."""
    scaling = Alignment(target.centre, 1 / (target.radius or 1.0))
    return (
        energy_misfit(*(d.sample(SAMPLE_ROWS).aligned(scaling) for d in (source, target))) > _MISFIT
    )


def least_alignment(source: Domain, target: Domain) -> tuple[Alignment, tuple[str, ...]]:
    """Return the simplest alignment that the evidence calls for, and what it corrects."""
    if spreads_differ(source, target):
        alignment = Alignment.by_feature(source, target)
        return _keeping_zeros(alignment, source, target), ("centres", "spreads")
    if centres_differ(source, target):
        alignment = Alignment(source.centre, 1.0, target.centre)
        return _keeping_zeros(alignment, source, target), ("centres",)
    return Alignment(), ()


def _aligning(alignment: Alignment, steps: tuple[str, ...], dim: int) -> Fitted:
    return Fitted([GaussianMap.of_alignment(alignment, dim)] if steps else [], steps)


def fit_for_regression(source: Domain, weighted: Domain, target: Domain) -> Fitted:
    """Align with caution. ``weighted`` is the source with the target's estimated labels."""
    whole, steps = (
        (Alignment(), ()) if _is_part_of(weighted, target) else least_alignment(weighted, target)
    )
    found = without_population_shift(whole, source, target) if steps else whole
    if target.labels is not None:
        found, is_levelled = settled_by_values(found, whole, source, target)
        steps += ("level",) * is_levelled
    if np.all(found.ratio == 1):
        steps = tuple(step for step in steps if step != "spreads")
    return _aligning(found, steps, source.points.shape[1])


def checked_by_classes(
    fits: list[tuple[Fitted, Domain]], target: Domain, recipe: Recipe, workspace: Workspace
) -> tuple[Fitted, Domain]:
    """Keep the first map, unless known labels clearly prefer another, or a plan that they guide.

    Each map comes with the source as it was weighted.
    """
    known, source = np.flatnonzero(is_known(target)), fits[-1][1]
    some = source.sample(_PLAN_ROWS)

    def right(fitted: Fitted, rows: Ints) -> Flags:
        moved = some._replace(points=fitted.forward(some.points, workspace))
        return right_classes(moved, target.take(rows))

    best, marks = fits[0], right(fits[0][0], known)
    for other in fits[1:]:
        if is_clearly_better(found := right(other[0], known), marks):
            best, marks = other, found
    # A plan fits the labels that guide it, so the other half must show its gain.
    if is_clearly_better(np.ones_like(marks[::2]), marks[::2]):
        half = target.take(np.delete(np.arange(len(target.points)), known[::2]))
        trial = fit_least_change(fits[0][1], half, recipe, False, workspace)
        if is_clearly_better(right(trial, known[::2]), marks[::2]):
            return fit_least_change(fits[0][1], target, recipe, False, workspace), fits[0][1]
    return best


def fit_least_change(
    source: Domain, target: Domain, recipe: Recipe, is_doubtful: bool, workspace: Workspace
) -> Fitted:
    """Fit the simplest map that the evidence calls for. Any target labels guide a plan.

    A plan enforces the class proportions exactly, so ``is_doubtful`` ones rule it out.
    """
    dim = source.points.shape[1]
    if target.labels is None and _is_part_of(source, target):
        return Fitted([])
    fitted = _aligning(*least_alignment(source, target), dim)
    source = source._replace(points=fitted.forward(source.points, workspace))
    spreads = target.spreads
    standard = Alignment(target.centre, 1 / np.where(spreads > 0, spreads, np.inf))
    x, y = source.aligned(standard), target.aligned(standard)
    plan = None
    if target.labels is not None or (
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
    rows = np.unique(source.sample(SAMPLE_ROWS).points, axis=0)
    if len(rows) < _FEW_TARGET_ROWS:
        return False
    # A target in a much smaller unit can fit between the source's rows.
    is_shrunken = len(target.points) > 2 and target.radius < _SHRUNKEN * source.radius
    return (
        not is_shrunken
        and ScaledRows(rows, source.spreads).remoteness(target.sample(SAMPLE_ROWS).points) < 1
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
        target = target.take(order[(~is_known(target)[order]).argsort(kind="stable")[:_PLAN_ROWS]])
    source, target = source.sample(_PLAN_ROWS), target.sample(_PLAN_ROWS)
    return PlanFitter(source, target, recipe._replace(method="transport"), workspace).fit()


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
    tested = x.sample(SAMPLE_ROWS)
    chance = np.square(np.bincount(tested.labels) / len(tested.labels)).sum()
    hits = np.mean(tested.labels[nearest_points(tested.points).indices] == tested.labels)
    if hits <= chance + _NEIGHBOUR_SKILL * math.sqrt(chance * (1 - chance) / len(tested.labels)):
        return None
    fitted = PlanFitter(x, y, recipe._replace(method="propagation"), workspace).fit()
    images = _directions(x._replace(points=fitted.forward(x.points, workspace))).points
    images = images * target.radius + target.centre
    there = merge_duplicates(source, images)
    back = merge_duplicates(source._replace(points=images), source.points)
    fitted.maps = [TableMap(Alignment(), there, back)]
    return fitted
