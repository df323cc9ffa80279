"""The one place that turns users' flat parameters into a geometry and a metric."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skot._core.arrays import Indices
from skot._core.devices import find_device
from skot._core.measures import Measures, pack_clouds, pack_rows
from skot._geometry import CloudGeometry, Geometry, GraphGeometry, MatrixGeometry, PointGeometry
from skot._inputs.checks import warn
from skot._inputs.clouds import holds_clouds, read_clouds, require_like
from skot._inputs.labels import Labels, columns_of, index_of, require_same
from skot._inputs.rows import (
    Validator,
    array_validator,
    check_labels_agree,
    for_columns,
    is_named,
    read_matrix,
)
from skot._inputs.structures import read_structure
from skot._metrics import METRICS, Options, Tally
from skot._metrics.gromov import require_few_points
from skot._solvers.convex.regularizers import find_regularizer
from skot._space.parameters import DistanceParameters, Parameters
from skot.cloud import Clouds
from skot.geodesic import Geodesic

FAR_FROM_ALL = "are at 0 from each other, and as far as possible from the rest"


class Space:
    """A metric on a geometry, and the way to read rows into it.

    ``parameters`` are checked and decided. Clouds need ``examples`` to set their scale.
    ``columns`` label the bins, or the clouds' coordinates.
    """

    def __init__(
        self,
        parameters: Parameters,
        examples: Measures | None = None,
        columns: Labels | None = None,
    ) -> None:
        self.parameters, self.columns = parameters, columns
        self._column_order = None
        self._example: Measures | None = None
        support, cost, p = parameters.support, parameters.cost, parameters.p
        self.geometry: Geometry
        if isinstance(cost, np.ndarray):
            self.geometry = MatrixGeometry(cost, p)
        elif is_named(support, "clouds"):
            assert examples is not None and examples.points is not None
            self.geometry = CloudGeometry(
                examples.points
                if len(examples.points)
                else np.zeros((1, examples.points.shape[1])),
                cost,
                p,
            )
        elif isinstance(support, Geodesic):
            # An entropic plan leaks along every route that is not far longer than the others.
            self.geometry = GraphGeometry(
                *(support.ends, support.lengths, support.n_nodes, support.places, p),
                max_cost=parameters.max_cost,
                remoteness=1.0 if parameters.metric == "emd" else 1000 ** (1 / p),
            )
        elif isinstance(support, tuple):
            points = np.indices(support, dtype=np.float64).reshape(len(support), -1).T
            self.geometry = PointGeometry(np.ascontiguousarray(points), cost, p, shape=support)
        else:
            if support.shape[1] == 1 and (np.diff(support[:, 0]) < 0).any():
                self._column_order = support[:, 0].argsort(kind="stable")
                support = support[self._column_order]
            self.geometry = PointGeometry(support, cost, p)
        self.options = Options._make(
            getattr(parameters, name) for name in Options._fields
        )._replace(
            regularizer=find_regularizer(parameters.regularizer),
            device=find_device(parameters.device),
        )
        self.metric = METRICS[parameters.metric](self.geometry, self.options)
        if examples is not None:
            self._reachable(examples)

    def _reachable(self, rows: Measures) -> Measures:
        """Compare rows on a graph with the first that had mass."""
        if isinstance(self.geometry, GraphGeometry) and rows.sizes.any():
            self._example = self._example or rows.take(np.flatnonzero(rows.sizes)[:1])
            self.geometry.require_reachable(rows, self._example)
        return rows

    @classmethod
    def from_data(
        cls,
        parameters: DistanceParameters,
        X: Any,
        validate: Validator,
        may_learn: bool,
        weights: Any = None,
    ) -> tuple[Space, Measures]:
        """Build the space for ``X``, and read it. Only training rows may place the bins."""
        if is_named(parameters.support, "clouds") or holds_clouds(X):
            checked = Parameters.of(parameters).for_clouds()
            clouds = read_clouds(X, checked.allows_empty_clouds, checked.ignores_coordinates)
            measures = _packed(clouds, checked)
            return cls(checked, measures, clouds.columns), measures
        matrix, shape = read_matrix(X, validate)
        columns = columns_of(X)
        support, cost = for_columns(columns, parameters.support, parameters.cost)
        if isinstance(support, Geodesic):
            support = support.for_columns(columns, matrix.shape[1])
        checked = Parameters.of(parameters, support=support, cost=cost)
        check_labels_agree(columns, support, cost)
        checked = checked.for_rows(matrix, shape, may_learn, weights)
        checked.check_shape(shape)
        labels = columns, index_of(support), index_of(cost)
        space = cls(checked, columns=next((x for x in labels if x is not None), None))
        return space, space._reachable(space.pack(matrix, checked.normalize))

    @classmethod
    def for_training(
        cls, parameters: DistanceParameters, X: Any, validate: Validator, weights: Any = None
    ) -> tuple[Space, Measures]:
        """Build an estimator's space."""
        space, rows = cls.from_data(parameters, X, validate, may_learn=True, weights=weights)
        if space.geometry.shares_bins and space.geometry.n_bins == 1 and parameters.normalize:
            raise ValueError(
                "X has one bin (n_features = 1), so all rows are equal once they are scaled to sum "
                "1. To compare single numbers, pass support='clouds' with list(X)."
            )
        return space, rows

    @classmethod
    def without_training(
        cls, parameters: DistanceParameters, X: Any, name: str
    ) -> tuple[Space, Measures]:
        """Build a function's space, in which nothing may depend on the other rows."""
        space, rows = cls.from_data(parameters, X, array_validator(name), may_learn=False)
        if not space.geometry.shares_bins and parameters.reg is None and space.metric.reg:
            raise ValueError(
                "Give reg with clouds: a default taken from these clouds would make each "
                "distance depend on the others. Try a twentieth of a typical cost."
            )
        return space, rows

    def for_user(self, rows: Measures) -> Any:
        """Return packed rows as `Clouds`, or as a dense matrix in the user's order of columns."""
        if rows.points is not None:
            return Clouds(
                rows.points.copy(),
                rows.weights.copy(),
                rows.indptr,
                columns=self.columns,
                structures=deepcopy(rows.structures),
            )
        return (
            replace(rows, bins=self.columns_at(rows.bins)).to_sparse(self.geometry.n_bins).toarray()
        )

    def pack(self, matrix: Any, normalize: bool) -> Measures:
        """Pack rows on the bins that are checked already."""
        return pack_rows(matrix, self._column_order, normalize)

    def columns_at(self, bins: Indices) -> Any:
        """Return the user's columns for some bins, which on a line are held sorted."""
        return bins if self._column_order is None else self._column_order[bins]

    @property
    def settled_parameters(self) -> Parameters:
        """The parameters, with the default ``reg`` written out if a float can hold it."""
        reg = self.metric.reg
        return (
            replace(self.parameters, reg=reg) if reg and 1e-300 < reg < 1e300 else self.parameters
        )

    def read(self, X: Any, validate: Validator) -> Measures:
        """Check and pack more data."""
        parameters, normalize = self.parameters, self.parameters.normalize
        if isinstance(self.geometry, CloudGeometry):
            clouds = read_clouds(X, parameters.allows_empty_clouds, parameters.ignores_coordinates)
            if not parameters.ignores_coordinates:
                require_like(clouds, self.columns, dim := self.geometry.points.shape[1])
                clouds = replace(clouds, points=clouds.points.reshape(-1, dim))
            self.geometry.ground.check(clouds.points)
            return _packed(clouds, parameters)
        matrix, shape = read_matrix(X, validate)
        require_same(self.columns, columns_of(X))
        self.parameters.check_shape(shape)
        return self._reachable(self.pack(matrix, normalize))

    def warn_if_stopped(self, tally: Tally) -> None:
        """Count the pairs that ``max_iter`` cut short, unless ``tol=0`` asked for that."""
        if tally.stopped and self.parameters.tol > 0:
            warn(
                f"{tally.stopped} of {tally.solved} pairs stopped at "
                f"max_iter={self.parameters.max_iter}, short of tol={self.parameters.tol:g}. "
                "Use max_iter=None to converge, or tol=0 to ask for exactly that many sweeps.",
                ConvergenceWarning,
            )

    def warn_of_empty_rows(self, consequence: str = FAR_FROM_ALL, **named: Measures) -> None:
        """Name the all-zero rows of each input, in one warning, unless they are ordinary."""
        parts = []
        for name, measures in named.items():
            if (empty := np.flatnonzero(measures.sizes == 0)).size:
                more = f" and {len(empty) - 10} more" if len(empty) > 10 else ""
                listed = f"{name} has all-zero rows: {', '.join(map(str, empty[:10]))}{more}"
                parts.append(listed if len(empty) > 1 else f"row {empty[0]} of {name} is all zero")
        if parts and self.parameters.normalize:
            warn(
                f"Some samples have no mass: {', and '.join(parts)}. Such all-zero rows "
                f"{consequence}."
            )


def _packed(clouds: Clouds, parameters: Parameters) -> Measures:
    structures = None
    if parameters.metric == "gromov" and clouds.structures is not None:
        require_few_points(clouds.sizes)
        structures = [
            x if x is None else read_structure(x, size, f"Cloud {k}'s structure")
            for k, (x, size) in enumerate(
                zip(clouds.structures, clouds.sizes.tolist(), strict=True)
            )
        ]
    return pack_clouds(
        clouds.points, clouds.weights, clouds.indptr, parameters.normalize, structures
    )
