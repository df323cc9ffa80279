"""The entropic objective as a loss, with its gradient."""

import numpy as np

from skot._core.arrays import Floats
from skot._core.measures import pack_rows
from skot._geometry import MatrixGeometry
from skot._metrics.base import Options
from skot._metrics.sinkhorn import Objective

_MOST_REG = 1e6  # of the mean cost; a larger one changes no plan, and costs the objective digits
_TOL = 1e-10  # L-BFGS needs gradients far more accurate than its own tolerance
_LEAST_PREDICTION = 1e-40  # every class needs some mass to get a potential


class TransportLoss:
    """Compares each predicted distribution with its own row of ``targets``."""

    def __init__(self, targets: Floats, cost: Floats, reg: float) -> None:
        self.soft = np.flatnonzero(np.count_nonzero(targets, axis=1) > 1)
        # Against a single class the plan is forced, and the loss is linear.
        self.slopes, self.targets = targets @ cost.T, pack_rows(targets[self.soft])
        options = Options(reg=min(reg, _MOST_REG), tol=_TOL)
        self.metric = Objective(MatrixGeometry(cost, 1.0), options)

    def __call__(self, predictions: Floats) -> tuple[Floats, Floats]:
        """Return each row's loss, and its gradient up to a constant."""
        losses, slopes = np.einsum("ik,ik->i", predictions, self.slopes), self.slopes.copy()
        if self.soft.size and self.metric.settings.objective:
            rows = np.arange(len(self.soft))
            own = pack_rows(np.maximum(predictions[self.soft], _LEAST_PREDICTION))
            found = self.metric.solve(own, self.targets, rows, rows, potentials=True)
            losses[self.soft], slopes[self.soft] = found.values, found.left_potential
        return losses, slopes
