"""Exact values by formula on a circle, and for partial transport on a line."""

import numpy as np

from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures
from skot._geometry import PointGeometry
from skot._geometry.ground import check_powers
from skot._metrics.base import Prepared
from skot._metrics.emd import EMD
from skot._metrics.projections import quantiles
from skot._solvers.circle import circle_costs
from skot._solvers.peaks import separate_peaks
from skot._solvers.problem import Results, new_results
from skot._solvers.signed import SortedRows, circle_areas, new_difference, partial_areas

_ROUNDING = 2.0**-49  # of a total


class OneAxis(EMD):
    """Values come from sorted rows where they can, and plans from the simplex."""

    geometry: PointGeometry
    values_need_simplex = False

    def bounds(self, sizes: Ints) -> str | None:
        # Where there is a formula, a value takes no longer than a bound from duality.
        if self.geometry.circumference:
            return None
        return "reach" if self.geometry.power == 1 else super().bounds(sizes)

    def prepare(self, measures: Measures) -> Prepared:
        position, mass = self.geometry.coordinates(measures, measures.bins)[:, 0], measures.weights
        if self.geometry.circumference:  # rows were sorted before they were wrapped
            order = np.lexsort((position, np.repeat(np.arange(len(measures)), measures.sizes)))
            position, mass = position[order], mass[order]
        if self.geometry.circumference and self.geometry.p != 1:
            return Prepared(measures, quantiles(measures, position[None], mass[None]))
        return Prepared(measures, SortedRows(measures.indptr, position.copy(), mass))

    def effort(self, m: float, n: float) -> float:
        if self.is_partial and self.geometry.power != 1:
            return super().effort(m, n)
        return 50 + (m + n) * (100 if self.geometry.circumference and self.geometry.p != 1 else 8)

    def costs(self, X: Prepared, Y: Prepared, i: Ints, j: Ints) -> Results:
        out, swapped = new_results(len(i)), self.swaps(X.measures, Y.measures, i, j)
        for some, sides, rows in ((~swapped, (X, Y), (i, j)), (swapped, (Y, X), (j, i))):
            if some.any():
                out.values[some] = self._values(*sides, rows[0][some], rows[1][some])
        if (rest := np.flatnonzero(np.isnan(out.values))).size:
            out.put(rest, super().costs(X, Y, i[rest], j[rest]))
        self.even_out_ties(check_powers(out.values, self.geometry.p))
        return out

    def _values(self, X: Prepared, Y: Prepared, i: Ints, j: Ints) -> Floats:
        period, p, out = self.geometry.circumference, self.geometry.p, np.empty(len(i))
        if period and p != 1:
            circle_costs(X.summary, Y.summary, i, j, period, p, out)
            return out
        if not period and self.geometry.power != 1:
            separate_peaks(
                X.summary, Y.summary, i, j, float(self.geometry.power), self.loss_cost, out
            )
            return out
        net = new_difference(int((X.measures.sizes[i] + Y.measures.sizes[j]).max()))
        if period:
            circle_areas(X.summary, Y.summary, i, j, period, net, out)
            return out
        a, b = X.measures.totals[i], Y.measures.totals[j]
        surplus = abs(a - b) * (abs(a - b) > _ROUNDING * a) * self.keeps_totals
        partial_areas(X.summary, Y.summary, i, j, self.loss_cost, surplus, net, out)
        return out
