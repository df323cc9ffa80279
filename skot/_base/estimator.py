"""What skot's estimators share: all-or-nothing fits, and a stable stored form."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from skot._base.parameters import Parameters
from skot._base.space import FAR_FROM_ALL, Space
from skot._bounds import make_index
from skot._bounds.base import Index
from skot._core.arrays import Ints
from skot._core.devices import find_device
from skot._core.measures import Measures
from skot._engine.tasks import Runner
from skot._inputs.checks import warn
from skot._inputs.labels import columns_of, require_same
from skot._inputs.rows import is_named
from skot._metrics import Prepared, Tally

FORMAT = 4


class Estimator(BaseEstimator):
    """Pickles as plain values and arrays, with a format version."""

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Start from an unfitted estimator, and put the old one back if the fit fails."""
        before = vars(self).copy()
        for name in before:
            if name == "_fitted" or (name.endswith("_") and not name.startswith("__")):
                delattr(self, name)
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _check_columns(self, X: Any, reset: bool) -> None:
        """Keep the column labels, or compare with them. scikit-learn does so only for strings."""
        if reset:
            self._columns_ = columns_of(X)
        else:
            require_same(self._columns_, columns_of(X))

    def __getstate__(self) -> dict[str, Any]:
        state = {**super().__getstate__(), "_format": FORMAT}
        if state.get("_fitted") is not None:
            state["_fitted"] = state["_fitted"].to_plain()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (found := state.pop("_format")) > FORMAT:
            raise ValueError(
                f"This estimator was stored in format {found}, but this version of skot reads "
                f"formats up to {FORMAT}. Upgrade skot."
            )
        self._upgrade(state, found)
        if state.get("_fitted") is not None:
            state["_fitted"] = self._restore(state["_fitted"])
        super().__setstate__(state)

    def _upgrade(self, state: dict[str, Any], stored_format: int) -> None:
        """Convert a state of an earlier format, in place."""
        if stored_format == 1 and "n_iter_" in state:  # it kept no labels but scikit-learn's
            state["_columns_"] = None

    _restore: Callable[[dict[str, Any]], Any]


@dataclass
class TrainingRows:
    """Rows in their space. What can be derived from them is made when first needed."""

    space: Space
    measures: Measures

    @cached_property
    def prepared(self) -> Prepared:
        """The rows, ready for the metric."""
        return self.space.metric.prepare(self.measures)

    @cached_property
    def index(self) -> Index | None:
        """Lower bounds on the distances to these rows, if there are any."""
        return make_index(self.space.metric, self.prepared)

    def take(self, rows: Ints) -> TrainingRows:
        """Keep only some of the rows."""
        return TrainingRows(self.space, self.measures.take(rows))

    def sample_work(self) -> Tally:
        """Solve the first non-empty row against the last, and count all work so far."""
        filled = np.flatnonzero(self.measures.sizes)
        rows, metric = self.prepared, self.space.metric
        return (
            rows.tally + metric.distances(rows, rows, filled[:1], filled[-1:])[1]
            if filled.size
            else rows.tally
        )

    def to_plain(self) -> dict[str, Any]:
        """Return the stored form."""
        rows = self.measures
        arrays = {
            "indptr": rows.indptr,
            "bins": rows.bins,
            "weights": rows.weights,
            "points": rows.points,
        }
        return {
            "parameters": vars(self.space.settled_parameters),
            "rows": arrays,
            "columns": self.space.columns,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> TrainingRows:
        """Invert `to_plain`. Arrays are copied, since they may be read-only."""
        rows = plain["rows"]
        points = None if rows["points"] is None else np.array(rows["points"])
        measures = Measures(
            np.array(rows["indptr"]), np.array(rows["bins"]), np.array(rows["weights"]), points
        )
        parameters = Parameters(**plain["parameters"])
        try:
            find_device(parameters.device)
        except (ImportError, ValueError) as error:
            warn(f"{error} This stored estimator will run on the processor.")
            parameters = replace(parameters, device="cpu")
        return cls(Space(parameters, measures, plain.get("columns")), measures)


class DistanceEstimator(Estimator):
    """An estimator that compares new rows with training rows."""

    support: Any
    cost: Any
    n_jobs: int | None
    verbose: int
    memory: Any
    _fitted: TrainingRows
    _empty_rows_are = FAR_FROM_ALL
    _restore = staticmethod(TrainingRows.from_plain)

    def _upgrade(self, state: dict[str, Any], stored_format: int) -> None:
        super()._upgrade(state, stored_format)
        if stored_format < 4:
            state.update(max_cost=None, unbalanced=None, normalize=True)

    @property
    def support_(self) -> Any:
        """Where the bins are, in a form that ``support`` takes; None beside a cost matrix."""
        parameters = self._fitted.space.parameters
        if isinstance(parameters.cost, np.ndarray):
            return None
        support = parameters.support
        return "line" if isinstance(support, tuple) and len(support) == 1 else support

    def _read_training_rows(self, X: Any, weights: Any = None) -> TrainingRows:
        space, measures = Space.from_data(
            Parameters.of(vars(self)),
            X,
            partial(validate_data, self),
            may_learn=True,
            weights=weights,
        )
        space.warn_of_empty_rows(self._empty_rows_are, X=measures)
        return TrainingRows(space, measures)

    def _keep(self, rows: TrainingRows) -> None:
        Runner.checked(self.n_jobs, self.verbose, self.memory)
        self._fitted = rows
        self.reg_ = rows.space.metric.reg
        self.effective_metric_ = rows.space.parameters.metric
        self.n_iter_ = max(1, rows.sample_work().n_iter)

    def _read_rows(self, X: Any) -> Measures:
        measures = self._fitted.space.read(X, partial(validate_data, self, reset=False))
        self._fitted.space.warn_of_empty_rows(self._empty_rows_are, X=measures)
        return measures

    def _read_queries(self, X: Any) -> Prepared:
        return self._fitted.space.metric.prepare(self._read_rows(X))

    def _runner(self, X: Prepared, Y: Prepared) -> Runner:
        runner = Runner.checked(self.n_jobs, self.verbose, self.memory)
        return runner.keyed(partial(self._fitted.space.fingerprint, X.measures, Y.measures))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        clouds = is_named(self.support, "clouds")
        tags.input_tags.sparse = tags.input_tags.positive_only = not clouds
        tags.input_tags.three_d_array = (
            clouds or is_named(self.support, "grid") or isinstance(self.support, tuple)
        )
        return tags


class CloudMaker(TransformerMixin, Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer whose output is clouds. Subclasses also pass ``auto_wrap_output_keys``."""

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing: clouds are not a table, but a Pipeline passes this call to every step."""
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array, tags.transformer_tags.preserves_dtype = True, []
        return tags
