"""Maps that come from one or two transport plans."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from skot._adaptation import regularised
from skot._adaptation.barycentric import SmoothMap, TableMap, merge_duplicates
from skot._adaptation.domains import Alignment, Domain
from skot._adaptation.entropic import Potentials, entropic_potentials, spread_between
from skot._adaptation.maps import Fitted, Recipe
from skot._core.arrays import Floats
from skot._core.measures import Measures
from skot._core.resources import require_memory
from skot._geometry import CloudGeometry, GroundCost
from skot._geometry.kernels import MatrixKernel, Workspace
from skot._metrics import Options
from skot._metrics.emd import EMD
from skot._solvers.entropic.settings import Settings
from skot._solvers.single import Solution, solve_entropic, solve_exact
from skot._solvers.unbalanced.operators import unbalanced_potentials

_COPIES = 6  # of the cost matrix, in a method that needs it whole


class PlanFitter:
    """Aligns the domains, scales the cost, and solves the one or two plans of a map."""

    def __init__(
        self, source: Domain, target: Domain, recipe: Recipe, workspace: Workspace
    ) -> None:
        self.target, self.recipe, self.workspace = target, recipe, workspace
        self.ground = GroundCost(recipe.cost, target.points)
        self.smooth = (
            recipe.method in ("transport", "unbalanced")
            and recipe.reg is not None
            and target.labels is None
        )
        self.is_plain_exact = (
            recipe.method == "transport"
            and recipe.reg is None
            and target.labels is None
            and (self.ground.is_euclidean or self.ground.name == "cityblock")
        )
        if not (self.smooth or self.is_plain_exact) or recipe.method == "unbalanced":
            width = max(
                len(source.points) * (recipe.debias and recipe.reg is not None), len(target.points)
            )
            require_memory(
                _COPIES * len(source.points) * width,
                f"method={recipe.method!r} with reg={recipe.reg} holds whole cost matrices, and",
                "Use method='transport' with no y_target, 'gaussian' or 'quantile'.",
            )
        self.alignment = Alignment()
        # A shift does not change the plan of a squared cost, and a far target costs digits.
        if recipe.debias or (self.ground.name == "sqeuclidean" and recipe.method != "unbalanced"):
            self.alignment = Alignment.between(source, target, resize=recipe.debias)
        self.source = source.aligned(self.alignment)
        self.ground.check(self.source.points)
        spread = spread_between(self.source, target, self.ground, workspace)
        self.unit = (
            spread if recipe.scale_cost and spread else self.ground.length_unit**-self.ground.degree
        )
        reg = (recipe.reg or 0.0) * self.unit
        self.settings = Settings(reg, recipe.tol, recipe.max_iter, spread=spread)
        self.solves: list[tuple[int, bool]] = []

    def fit(self) -> Fitted:
        found = self._smooth_map() if self.smooth else self._table_map()
        n_iter, converged = zip(*self.solves, (1, True), strict=True)
        return Fitted([found], ("plan",), max(n_iter), all(converged))

    def _cost(self, target: Domain) -> Floats:
        return self.ground.between(
            self.ground.embed(self.source.points), self.ground.embed(target.points)
        )

    def _unbalanced(self, target: Domain, cost: Floats) -> Potentials:
        s, penalty = self.settings, self.recipe.penalty * self.unit
        return Potentials(
            *unbalanced_potentials(
                self.source.weights,
                target.weights,
                MatrixKernel([cost], s.reg),
                penalty,
                s.max_iter,
                s.tol,
            )
        )

    def _potentials(self, target: Domain) -> Potentials:
        if self.recipe.method == "unbalanced":
            found = self._unbalanced(target, self._cost(target))
        else:
            found = entropic_potentials(
                self.source, target, self.ground, self.settings, self.workspace
            )
        self.solves.append((found.n_iter, found.converged))
        return found

    def _smooth_map(self) -> SmoothMap:
        f, g, _, _ = self._potentials(self.target)
        own_g = self._potentials(self.source).g if self.recipe.debias else None
        domains = Domain(*self.source[:2]), Domain(*self.target[:2])
        return SmoothMap(self.alignment, *domains, self.recipe.cost, self.settings, f, g, own_g)

    def _solve(self, target: Domain, cost: Floats) -> Solution:
        a, b, s = self.source.weights, target.weights, self.settings
        found = (
            solve_entropic(a, b, cost, s.reg, s.max_iter, s.tol)
            if s.reg
            else solve_exact(a, b, cost)
        )
        self.solves.append((found.n_iter, found.converged))
        return found

    def _plan(self, target: Domain) -> Floats:
        source, method, cost = self.source, self.recipe.method, self._cost(target)
        solve, strength = partial(self._solve, target), self.recipe.penalty * self.unit
        if target.labels is not None:
            cost += regularised.label_cost(source, target, cost, max(self.unit, self.settings.reg))
        if method == "lpl1":
            mass_unit = target.weights if self.recipe.scale_cost else 1.0
            return regularised.lpl1(solve, cost, source, strength, mass_unit).plan
        if method == "group_lasso":
            return regularised.group_lasso(solve, cost, source, strength, self.settings.reg).plan
        if method == "propagation":
            return regularised.propagation(solve, cost, source, target, strength).plan
        if method == "laplace" and min(cost.shape) > 1:
            return regularised.laplace(cost, source, target, strength)
        if method == "unbalanced":
            _, g, n_iter, converged = self._unbalanced(target, cost)
            self.solves.append((n_iter, converged))
            rows = softmax(np.log(target.weights) + (g - cost) / self.settings.reg, axis=1)
            return rows * source.weights[:, None]
        return solve(cost).plan

    def _sparse_plan(self) -> Any:
        """Solve exactly, without the whole cost matrix if that is large."""
        source, target = (
            Measures.of_one_cloud(self.ground.embed(x.points), x.weights)
            for x in (self.source, self.target)
        )
        assert target.points is not None
        metric = EMD(CloudGeometry(target.points, self.recipe.cost, 1.0), Options())
        metric.keeps_order, first = True, np.zeros(1, np.int64)
        results, plans = metric.plans(source, target, first, first)
        self.solves.append((int(results.n_iter[0]), True))
        shape = len(source.bins), len(target.bins)
        return sparse.csr_array((plans.mass, (plans.left, plans.right)), shape)

    def _table_map(self) -> TableMap:
        source, target = self.source, self.target
        plan = self._sparse_plan() if self.is_plain_exact else self._plan(target)
        there, back = _mean_images(plan, source, target), _mean_images(plan.T, target, source)
        if self.recipe.debias and self.recipe.reg is not None and self.recipe.method != "laplace":
            there += source.points - _mean_images(
                self._plan(source._replace(labels=None)), source, source
            )
        return TableMap(
            self.alignment, merge_duplicates(source, there), merge_duplicates(target, back)
        )


def _mean_images(plan: Any, rows: Domain, columns: Domain) -> Floats:
    """Return the barycentres of a plan's rows. A row that sends nothing stays where it is."""
    masses = plan.sum(axis=1)[:, None]
    if not sparse.issparse(plan) and np.count_nonzero(plan[0]) < 0.02 * plan.shape[1]:
        plan = sparse.csr_array(plan)
    offsets = np.divide(
        plan @ (columns.points - columns.centre),
        masses,
        out=rows.points - columns.centre,
        where=masses > 0,
    )
    return columns.centre + offsets
