"""Users' flat parameters, checked and decided."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skot._base.placement import place_bins
from skot._core.measures import pack_rows
from skot._geometry.ground import FITTED_COSTS
from skot._inputs.checks import check_choice, check_count, check_masses, check_number
from skot._inputs.rows import SUPPORT_CHOICES, check_cost, check_support, is_named
from skot._metrics import METRICS
from skot.regularizers import check_regularizer

_CHANNEL_COUNTS = (3, 4)  # colour, without and with transparency


@dataclass(frozen=True)
class Parameters:
    """The parameters that define a distance. See `skot.pairwise_distances`."""

    # Each field has a default, so that estimators stored before it existed still load.
    support: Any = None
    cost: Any = "euclidean"
    p: float = 1.0
    metric: str = "auto"
    reg: float | None = None
    max_iter: int | None = None
    tol: float = 1e-6
    n_projections: int = 50
    random_state: Any = 0
    regularizer: Any = "entropy"
    device: str = "cpu"
    max_cost: float | None = None
    unbalanced: float | None = None
    normalize: bool = True

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Parameters:
        """Pick the parameters from an estimator's attributes, or a function's arguments."""
        return cls(**{f.name: values[f.name] for f in fields(cls) if f.name in values})

    def checked(self) -> Parameters:
        """Return the parameters as plain values, with ``"auto"`` and the seed decided."""
        check_choice(self.metric, "metric", ("auto", *METRICS))
        check_number(self.p, "p")
        check_number(self.reg, "reg", optional=True)
        check_count(self.max_iter, "max_iter", optional=True)
        check_number(self.tol, "tol", zero=True)
        check_count(self.n_projections, "n_projections")
        check_number(self.max_cost, "max_cost", optional=True)
        check_number(self.unbalanced, "unbalanced", optional=True)
        check_choice(self.normalize, "normalize", (True, False))
        automatic = "emd" if self.reg is None and self.unbalanced is None else "sinkhorn"
        seed = 0
        if self.metric == "sliced":
            generator = check_random_state(self.random_state)
            seed = int(
                self.random_state
                if isinstance(self.random_state, Integral)
                else generator.randint(2**31 - 1)
            )
        checked = Parameters(
            support=check_support(self.support),
            cost=check_cost(self.cost),
            p=float(self.p),
            metric=automatic if self.metric == "auto" else self.metric,
            reg=None if self.reg is None else float(self.reg),
            max_iter=None if self.max_iter is None else int(self.max_iter),
            tol=float(self.tol),
            n_projections=int(self.n_projections),
            random_state=seed,
            regularizer=check_regularizer(self.regularizer),
            device=self.device,
            max_cost=None if self.max_cost is None else float(self.max_cost),
            unbalanced=None if self.unbalanced is None else float(self.unbalanced),
            normalize=bool(self.normalize),
        )
        checked._check_unequal_mass()
        return checked

    def _check_unequal_mass(self) -> None:
        if self.max_cost and self.unbalanced:
            raise ValueError(
                "max_cost and unbalanced are two ways to create and destroy mass. Give only one."
            )
        if not (self.normalize or self.max_cost or self.unbalanced):
            raise ValueError(
                "normalize=False needs max_cost or unbalanced, to say what a difference between "
                "two rows' totals costs."
            )
        if self.max_cost and self.metric != "emd":
            raise ValueError(
                f"max_cost is for exact transport, but the metric is {self.metric!r}. Use "
                "metric='emd', or unbalanced with a Sinkhorn metric."
            )
        if self.unbalanced and not self.metric.startswith("sinkhorn"):
            raise ValueError(
                f"unbalanced is for the Sinkhorn metrics, not {self.metric!r}. Exact transport "
                "takes max_cost."
            )
        if self.unbalanced and (self.regularizer != "entropy" or self.device != "cpu"):
            raise ValueError("unbalanced needs regularizer='entropy' and device='cpu'.")

    def for_clouds(self) -> Parameters:
        """Decide the parameters for samples that have their own points."""
        if not (self.support is None or is_named(self.support, "clouds")):
            raise ValueError("The samples are Cloud objects, which need no support. Leave it out.")
        if isinstance(self.cost, np.ndarray):
            raise ValueError("A cost matrix needs fixed bins, so it cannot be used with clouds.")
        if self.cost in FITTED_COSTS:
            raise ValueError(
                f"cost={self.cost!r} would make each distance depend on the other clouds. "
                "Standardise the points first."
            )
        return replace(self, support="clouds")

    def for_rows(self, X: Any, shape: tuple[int, ...], may_learn: bool, weights: Any) -> Parameters:
        """Decide ``support`` for flat rows ``X``, whose samples had this shape."""
        support = self.support
        if support is None and not isinstance(self.cost, np.ndarray):
            needs_places = not isinstance(self.cost, str) or self.cost == "haversine"
            if len(shape) > 1 or needs_places or not may_learn:
                raise ValueError(f"Say where the bins of X are. Use {SUPPORT_CHOICES}.")
            counted = (
                X if weights is None else X[check_masses(weights, "sample_weight", X.shape[0]) > 0]
            )
            support = place_bins(pack_rows(counted), shape[0])
        if is_named(support, "grid"):
            _check_grid(shape)
        if is_named(support, "line") and sum(side > 1 for side in shape) > 1:
            raise ValueError(f"support='line' needs flat rows, but the samples have shape {shape}.")
        return replace(
            self, support=shape if support is None or isinstance(support, str) else support
        )

    def check_shape(self, shape: tuple[int, ...]) -> None:
        """Refuse samples that do not fit the decided ``support``, or the cost."""
        support, cost, n_bins = self.support, self.cost, math.prod(shape)
        if isinstance(cost, np.ndarray) and len(cost) != n_bins:
            raise ValueError(
                f"The cost matrix has shape {cost.shape}, but the samples have {n_bins} bins."
            )
        if isinstance(support, tuple):
            same_sides = [n for n in shape if n > 1] == [n for n in support if n > 1]
            if math.prod(support) != n_bins or not (len(shape) == 1 or same_sides):
                raise ValueError(
                    f"support has shape {support}, but the samples have shape {shape}."
                )
        elif len(support) != n_bins:
            raise ValueError(
                f"support has {len(support)} points, but the samples have {n_bins} bins. "
                "A grid's shape must be a tuple. Embeddings need one row for each column of X, in "
                "the same order: fix the vectoriser's columns with vocabulary=words."
            )


def _check_grid(shape: tuple[int, ...]) -> None:
    if len(shape) == 1:
        raise ValueError(
            "support='grid' needs a stack of images or volumes, but the rows of X are flat. "
            "Give their shape instead, such as support=(8, 8)."
        )
    if len(shape) > 2 and (shape[0] in _CHANNEL_COUNTS or shape[-1] in _CHANNEL_COUNTS):
        raise ValueError(
            f"Samples of shape {shape} look like colour images, and a grid would put their "
            f"channels on a line. Use ImageClouds for colour, or support={shape} for a volume."
        )
