"""The parameters of a distance: their one declaration, and how they are checked and decided."""

import math
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skot._core.measures import pack_rows
from skot._geometry.ground import FITTED_COSTS
from skot._inputs.checks import check_choice, check_count, check_masses, check_number
from skot._inputs.declared import checked_values, parameter
from skot._inputs.rows import SUPPORT_CHOICES, check_cost, check_support, is_named
from skot._metrics import METRICS
from skot._space.placement import place_bins
from skot.geodesic import Geodesic
from skot.regularizers import check_regularizer

_CHANNEL_COUNTS = (3, 4)  # colour, without and with transparency


@dataclass(kw_only=True, eq=False, repr=False)
class DistanceParameters:
    """All that a distance depends on. `skot._base.docstrings` describes each.

    Estimators and functions take their signatures from here, and the cache its keys. Stored
    estimators and cached tiles rely on these defaults, so none may change.
    """

    support: Any = parameter(None, lambda support, _: check_support(support))
    cost: Any = parameter("euclidean", lambda cost, _: check_cost(cost))
    p: float = parameter(1, check_number)
    metric: str = parameter("auto", check_choice, choices=("auto", *METRICS))
    reg: float | None = parameter(None, check_number, optional=True)
    regularizer: Any = parameter("entropy", lambda phi, _: check_regularizer(phi))
    max_iter: int | None = parameter(None, check_count, optional=True)
    tol: float = parameter(1e-6, check_number, zero=True)
    max_cost: float | None = parameter(None, check_number, optional=True)
    unbalanced: float | None = parameter(None, check_number, optional=True)
    normalize: bool = parameter(True, check_choice)
    feature_weight: float = parameter(0, check_number, zero=True)
    n_projections: int = parameter(50, check_count)
    random_state: Any = 0
    device: str = "cpu"

    @property
    def ignores_coordinates(self) -> bool:
        """Whether only the distances within each sample count."""
        return is_named(self.metric, "gromov") and self.feature_weight == 0


@dataclass(kw_only=True, eq=False, repr=False)
class JobParameters(DistanceParameters):
    """Those, and how to run the work, which `Runner.of` checks."""

    memory: Any = None
    n_jobs: int | None = None
    verbose: int = 0


class Parameters(DistanceParameters):
    """A distance's parameters in plain values."""

    @classmethod
    def of(cls, given: DistanceParameters, **changes: Any) -> Parameters:
        """Check an estimator's or a call's parameters, and decide ``"auto"`` and the seed."""
        own = cls(**{field.name: getattr(given, field.name) for field in fields(cls)} | changes)
        own = replace(own, **checked_values(own, fields(cls)))
        own.random_state = 0
        if own.metric == "auto":
            own.metric = "emd" if own.reg is None and own.unbalanced is None else "sinkhorn"
        if own.metric == "sliced":
            generator, seed = check_random_state(given.random_state), given.random_state
            own.random_state = int(
                seed if isinstance(seed, Integral) else generator.randint(2**31 - 1)
            )
        own._check_unequal_mass()
        if own.feature_weight > 1 or (own.feature_weight and own.metric != "gromov"):
            raise ValueError("feature_weight is for metric='gromov', and lies from 0 to 1.")
        if own.metric == "gromov" and own.reg:
            raise ValueError("metric='gromov' takes exact steps. Leave reg out.")
        return own

    @property
    def allows_empty_clouds(self) -> bool:
        """Whether a cloud without mass has a distance that depends on no other."""
        return bool(self.max_cost) or not self.normalize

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
        if isinstance(support, Geodesic) and not is_named(self.cost, "euclidean"):
            raise ValueError("With a Geodesic, the cost is the shortest path. Leave cost out.")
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
        elif isinstance(support, Geodesic):
            if (n_places := np.size(support.places)) != n_bins:
                raise ValueError(f"support has {n_places} bins, but the samples have {n_bins}.")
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
