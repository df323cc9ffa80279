"""What skot's estimators share: declared parameters, all-or-nothing fits, and a stored form."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, fields
from functools import partial, wraps
from typing import Any, Self, cast, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from skot._base.docstrings import with_shared_sections
from skot._core.measures import Measures
from skot._engine.tasks import Runner
from skot._inputs.declared import checked_values
from skot._inputs.identity import require_same_rows, with_identity
from skot._inputs.labels import columns_of, require_same
from skot._inputs.rows import is_named
from skot._inputs.tables import readable
from skot._metrics import Prepared
from skot._space.parameters import JobParameters
from skot._space.space import FAR_FROM_ALL, Space
from skot._space.training import TrainingRows
from skot._stored.cache import with_cache
from skot._stored.state import from_stored, to_stored

_PER_ROW = ("y", "sample_weight", "sample_domain")


@dataclass_transform(eq_default=False)
def declared[T](estimator: type[T]) -> type[T]:
    """Make a class's constructor from its fields, and let its rows keep their identity."""
    for name in vars(estimator).keys() & {"transform", "fit_transform", "inverse_transform"}:
        if callable(method := vars(estimator)[name]):
            setattr(estimator, name, keeping_identity(method))
    if (score := getattr(estimator, "score", None)) and not hasattr(score, "__wrapped__"):
        setattr(estimator, "score", _on_matching_rows(score))  # noqa: B010
    return with_shared_sections(dataclass(estimator, eq=False, repr=False))


def keeping_identity(transform: Callable[..., Any]) -> Callable[..., Any]:
    """Give a method's result the keys or the index of its samples."""

    @wraps(transform)
    def labelled(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        return with_identity(transform(self, X, *arguments, **keywords), X)

    return labelled


def _on_matching_rows(method: Callable[..., Any]) -> Callable[..., Any]:
    """Compare the labels and weights with the samples first. Later steps may see no keys."""
    signature = inspect.signature(method)

    @wraps(method)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        given = signature.bind(*arguments, **keywords).arguments
        per_row = {name: given[name] for name in _PER_ROW if name in given}
        require_same_rows(given["X"], **per_row)
        return method(**given | {name: readable(values) for name, values in per_row.items()})

    return checked


def fitting[F: Callable[..., Any]](fit: F) -> F:
    """Check the parameters, and fit from nothing. If that fails, put the old estimator back."""

    @with_callbacks
    def with_progress(self: Estimator, given: dict[str, Any]) -> Any:
        task = {"estimator": self, "X": given["X"], "y": given.get("y")}
        context = self._init_callback_context(max_subtasks=self._most_tasks)
        context.call_on_fit_task_begin(**task)
        result = fit(self, **given)
        context.call_on_fit_task_end(**task, reconstruction_attributes={})
        return result

    @_on_matching_rows
    @wraps(fit)
    def all_or_nothing(self: Any, **given: Any) -> Any:
        before = vars(self).copy()
        checked_values(self, (own for own in fields(self) if own.name not in self._checked_later))
        for name in before:
            if name == "_fitted" or (name.endswith("_") and not name.startswith("__")):
                delattr(self, name)
        try:
            return with_progress(self, given)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(F, all_or_nothing)


class Estimator(CallbackSupportMixin, BaseEstimator):
    """Reports to scikit-learn's callbacks, and pickles as plain values and arrays."""

    _checked_later: Collection[str] = ()

    @property
    def _most_tasks(self) -> int | None:
        """How many `_tasks` a fit has, or None if only the data tell."""
        return 0

    def _tasks[T](self, name: str, items: Iterable[T]) -> Iterator[T]:
        """Report each item as a part of the fit in progress."""
        for item in items:
            context = self._callback_fit_ctx.subcontext(name).call_on_fit_task_begin(estimator=self)
            try:
                yield item
            finally:  # also when the caller leaves its loop
                context.call_on_fit_task_end(estimator=self)

    def _check_columns(self, X: Any, reset: bool) -> None:
        """Keep the column labels, or compare with them. scikit-learn does so only for strings."""
        if reset:
            self._columns_ = columns_of(X)
        else:
            require_same(self._columns_, columns_of(X))

    def __getstate__(self) -> dict[str, Any]:
        return to_stored(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(from_stored(state))


class DistanceEstimator(JobParameters, Estimator):
    """An estimator that compares new rows with training rows."""

    _fitted: TrainingRows
    _empty_rows_are = FAR_FROM_ALL
    _checked_later = JobParameters.__dataclass_fields__.keys()  # as the rows are read

    @property
    def support_(self) -> Any:
        """Where the bins are, in a form that ``support`` takes; None beside a cost matrix."""
        parameters = self._fitted.space.parameters
        if isinstance(parameters.cost, np.ndarray):
            return None
        support = parameters.support
        return "line" if isinstance(support, tuple) and len(support) == 1 else support

    def _read_training_rows(self, X: Any, weights: Any = None) -> TrainingRows:
        Runner.of(self)
        space, measures = Space.for_training(self, X, partial(validate_data, self), weights)
        space.warn_of_empty_rows(self._empty_rows_are, X=measures)
        return TrainingRows.in_space(space, measures)

    def _keep(self, rows: TrainingRows) -> None:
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
        return with_cache(Runner.of(self), self._fitted.space, X.measures, Y.measures)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.support)


def with_input_tags(tags: Tags, support: Any) -> Tags:
    """Say which kinds of input a support allows."""
    clouds = is_named(support, "clouds")
    tags.input_tags.sparse = tags.input_tags.positive_only = not clouds
    tags.input_tags.three_d_array = (
        clouds or is_named(support, "grid") or isinstance(support, tuple)
    )
    return tags


class CloudMaker(TransformerMixin, Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A transformer whose output is clouds, which scikit-learn must not wrap in a table."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__(auto_wrap_output_keys=None)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing: clouds are not a table, but a Pipeline passes this call to every step."""
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array, tags.transformer_tags.preserves_dtype = True, []
        return tags
