"""The one place that turns users' flat parameters into a geometry and a metric."""

import math
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

import joblib
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from skot._core.devices import find_device
from skot._core.measures import Measures, pack_rows
from skot._geometry import CloudGeometry, Geometry, MatrixGeometry, PointGeometry
from skot._inputs.checks import check_choice, check_count, check_number, warn
from skot._inputs.rows import (
    SUPPORT_CHOICES,
    Validator,
    check_cost,
    check_labels_agree,
    check_support,
    is_named,
    read_clouds,
    read_matrix,
)
from skot._metrics import METRICS, Options, Tally
from skot._solvers.convex.regularizers import find_regularizer
from skot.regularizers import check_regularizer


@dataclass(frozen=True)
class Parameters:
    """The parameters that define a distance. See `skot.pairwise_distances`."""

    support: Any
    cost: Any
    p: float
    metric: str
    reg: float | None
    max_iter: int | None
    tol: float
    n_projections: int
    random_state: Any
    regularizer: Any
    device: str

    @classmethod
    def of(cls, estimator: Any) -> "Parameters":
        """Read an estimator's parameters."""
        return cls(**{field.name: getattr(estimator, field.name) for field in fields(cls)})

    def checked(self) -> "Parameters":
        """Return the parameters as plain values, with ``"auto"`` and the seed decided."""
        check_choice(self.metric, "metric", ("auto", *METRICS))
        check_number(self.p, "p")
        check_number(self.reg, "reg", optional=True)
        check_count(self.max_iter, "max_iter", optional=True)
        check_number(self.tol, "tol", zero=True)
        check_count(self.n_projections, "n_projections")
        automatic = "emd" if self.reg is None else "sinkhorn"
        seed = 0
        if self.metric == "sliced":
            generator = check_random_state(self.random_state)
            seed = int(
                self.random_state
                if isinstance(self.random_state, Integral)
                else generator.randint(2**31 - 1)
            )
        return Parameters(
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
        )

    def for_samples(self, shape: tuple[int, ...]) -> "Parameters":
        """Decide a ``support`` that depends on the shape of the samples."""
        support = self.support
        if support is None and not isinstance(self.cost, np.ndarray):
            if len(shape) > 1:
                raise ValueError(
                    f"X has {len(shape) + 1} dimensions, so say what its samples are. Use "
                    f"{SUPPORT_CHOICES}."
                )
            warn(
                "No support was given, so each row is read as bins on a line. Use "
                f"{SUPPORT_CHOICES}."
            )
        if is_named(support, "grid") and len(shape) == 1:
            raise ValueError(
                "support='grid' needs a stack of images or volumes, but the rows of X are flat. "
                "Give their shape instead, such as support=(8, 8)."
            )
        if is_named(support, "line") and sum(side > 1 for side in shape) > 1:
            raise ValueError(f"support='line' needs flat rows, but the samples have shape {shape}.")
        return replace(self, support=shape) if support is None or isinstance(support, str) else self


class Space:
    """A metric on a geometry, and the way to read rows into it.

    ``parameters`` are checked and decided. Clouds need ``examples`` to set their scale.
    """

    def __init__(self, parameters: Parameters, examples: Measures | None = None) -> None:
        self.parameters = parameters
        self._column_order = None
        support, cost, p = parameters.support, parameters.cost, parameters.p
        self.geometry: Geometry
        if isinstance(cost, np.ndarray):
            if is_named(support, "clouds"):
                raise ValueError(
                    "A cost matrix needs fixed bins, so it cannot be used with support='clouds'."
                )
            self.geometry = MatrixGeometry(cost, p)
        elif is_named(support, "clouds"):
            if cost in ("seuclidean", "mahalanobis"):
                raise ValueError(
                    f"cost={cost!r} would make each distance depend on the other clouds. "
                    "Standardise the points first."
                )
            assert examples is not None and examples.points is not None
            self.geometry = CloudGeometry(examples.points, cost, p)
        elif isinstance(support, tuple):
            points = np.indices(support, dtype=np.float64).reshape(len(support), -1).T
            self.geometry = PointGeometry(np.ascontiguousarray(points), cost, p, shape=support)
        else:
            if support.shape[1] == 1 and (np.diff(support[:, 0]) < 0).any():
                self._column_order = support[:, 0].argsort(kind="stable")
                support = support[self._column_order]
            self.geometry = PointGeometry(support, cost, p)
        options = Options(
            parameters.reg,
            parameters.max_iter,
            parameters.tol,
            parameters.n_projections,
            parameters.random_state,
            find_regularizer(parameters.regularizer),
            find_device(parameters.device),
        )
        self.metric = METRICS[parameters.metric](self.geometry, options)

    @classmethod
    def around(
        cls, parameters: Parameters, X: Any, validate: Validator
    ) -> tuple["Space", Measures]:
        """Build the space for the first data that it meets, and read them."""
        check_labels_agree(X, support=parameters.support, cost=parameters.cost)
        parameters = parameters.checked()
        if is_named(parameters.support, "clouds"):
            clouds = read_clouds(X)
            return cls(parameters, clouds), clouds
        matrix, shape = read_matrix(X, validate)
        parameters = parameters.for_samples(shape)
        _check_shape(parameters, shape)
        space = cls(parameters)
        return space, pack_rows(matrix, space._column_order)

    @property
    def settled_parameters(self) -> Parameters:
        """The parameters, with the default ``reg`` written out if a float can hold it."""
        reg = self.metric.reg
        return (
            replace(self.parameters, reg=reg) if reg and 1e-300 < reg < 1e300 else self.parameters
        )

    def fingerprint(self, *rows: Measures) -> str:
        """Return a digest of all that the distances between these rows depend on."""
        parameters = self.settled_parameters
        if callable(parameters.cost):
            if self.geometry.matrix is None:
                raise ValueError(
                    "memory cannot tell when a callable cost changes. Give the cost by name or as "
                    "a matrix."
                )
            parameters = replace(parameters, cost=self.geometry.matrix)
        # Hashed one by one, since joblib's hash of a whole sees which parts are one object.
        arrays = [array for m in rows for array in (m.indptr, m.bins, m.weights, m.points)]
        parts = *vars(parameters).values(), float(self.geometry.unit), *arrays
        return "".join(joblib.hash(part, "sha1", coerce_mmap=True) for part in parts)

    def read(self, X: Any, validate: Validator) -> Measures:
        """Check and pack more data."""
        if isinstance(self.geometry, CloudGeometry):
            clouds = read_clouds(X)
            assert clouds.points is not None
            found, needed = clouds.points.shape[1], self.geometry.points.shape[1]
            if found != needed:
                raise ValueError(
                    f"These clouds have {found} dimensions, but the others have {needed}."
                )
            self.geometry.ground.check(clouds.points)
            return clouds
        matrix, shape = read_matrix(X, validate)
        _check_shape(self.parameters, shape)
        return pack_rows(matrix, self._column_order)

    def warn_if_stopped(self, tally: Tally) -> None:
        """Count the pairs that ``max_iter`` cut short, unless ``tol=0`` asked for that."""
        if tally.stopped and self.parameters.tol > 0:
            warn(
                f"{tally.stopped} of {tally.solved} pairs stopped at "
                f"max_iter={self.parameters.max_iter}, short of tol={self.parameters.tol:g}. "
                "Use max_iter=None to converge, or tol=0 to ask for exactly that many sweeps.",
                ConvergenceWarning,
            )


def _check_shape(parameters: Parameters, shape: tuple[int, ...]) -> None:
    support, cost, n_bins = parameters.support, parameters.cost, math.prod(shape)
    if isinstance(cost, np.ndarray) and len(cost) != n_bins:
        raise ValueError(
            f"The cost matrix has shape {cost.shape}, but the samples have {n_bins} bins."
        )
    if isinstance(support, tuple):
        same_sides = [n for n in shape if n > 1] == [n for n in support if n > 1]
        if math.prod(support) != n_bins or not (len(shape) == 1 or same_sides):
            raise ValueError(f"support has shape {support}, but the samples have shape {shape}.")
    elif len(support) != n_bins:
        raise ValueError(
            f"support has {len(support)} points, but the samples have {n_bins} bins. "
            "A grid's shape must be a tuple. Embeddings need one row for each column of X, in "
            "the same order: fix the vectoriser's columns with vocabulary=words."
        )


def warn_of_empty_rows(**named: Measures) -> None:
    """Name the all-zero rows of each input, in one warning."""
    parts = []
    for name, measures in named.items():
        if (empty := np.flatnonzero(measures.sizes == 0)).size:
            more = f" and {len(empty) - 10} more" if len(empty) > 10 else ""
            parts.append(f"{name} has all-zero rows: {', '.join(map(str, empty[:10]))}{more}.")
    if parts:
        warn(
            " ".join(parts)
            + " They are at 0 from each other, and as far as possible from the rest."
        )
