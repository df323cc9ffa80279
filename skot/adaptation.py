"""Domain adaptation: move a source data set onto a target."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils._set_output import _get_output_config
from sklearn.utils.validation import check_is_fitted, validate_data

from skot._adaptation.domains import Domain
from skot._adaptation.fitting import CLASS_METHODS, METHODS, STEPS, fit_map
from skot._adaptation.maps import Fitted, Recipe
from skot._adaptation.sources import Sources
from skot._base.estimator import Estimator, declared, fitting
from skot._core.arrays import Floats, Ints
from skot._core.devices import find_device
from skot._engine.tasks import Runner
from skot._geometry.kernels import Workspace
from skot._inputs.checks import check_choice, check_count, check_number, check_weights, warn
from skot._inputs.columns import as_table, choose_columns, numbers, with_numbers
from skot._inputs.declared import parameter
from skot._inputs.identity import require_same_rows
from skot._inputs.labels import columns_of, require_same
from skot._inputs.rows import check_cost
from skot._inputs.tables import readable
from skot._inputs.targets import (
    TARGET_PARAMETERS,
    PipelineTarget,
    read_domains,
    read_labels,
    read_proportions,
    unwrapped,
)


@declared
class OTDomainAdapter(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Move source rows onto a target domain, so that a model fitted on them suits the target.

    It looks for a map under which the source's rows are distributed as the target's, and move as
    little as they can (Courty, Flamary, Tuia and Rakotomamonjy 2017).

    ``fit_transform`` returns the moved source. ``transform`` moves each row that is plainly the
    source's, and passes the others through as target data. It raises for a batch that is plainly
    from neither domain. So a Pipeline predicts on the target as it is, and cross-validates on the
    source. Use `make_adaptation_pipeline` if steps come before.

    Parameters
    ----------
    method : str, default="auto"
        ``"auto"``: the least change that explains the target. It corrects class proportions,
        then each feature's centre and spread, then the shape by a plan, each only where the
        evidence calls for it. In regression it makes no plan, and leaves alone what another
        population would explain. ``reg``, ``max_iter``, ``debias`` and ``scale_cost`` only set its
        plan, if it makes one.

        ``"moments"``: matches each feature's mean and standard deviation. ``"quantile"``: its
        histogram. ``"gaussian"``: the affine map that matches means and covariances.
        ``"transport"``: plain optimal transport. ``"laplace"``: exact transport in which
        neighbours move alike. ``"unbalanced"``: the marginals are only penalised.

        ``"propagation"``: neighbouring target rows receive the same class. ``"lpl1"`` and
        ``"group_lasso"``: each target row receives few classes. These three need class labels.
    reg : float or None, default=1.0
        The entropic regularisation. None is exact transport.
    penalty : float, default=1.0
        The weight of the method's own term, in the same unit as ``reg``.
    cost : str or callable, default="sqeuclidean"
        The cost between rows, as for SciPy's ``cdist``.
    scale_cost : bool, default=True
        Measure ``reg`` and ``penalty`` in the cost's spread: its standard deviation once row
        and column means are removed. If False, they are in the cost's own unit, as in POT.
    debias : bool, default=True
        Give the source the target's centre and radius, then move ``x`` to
        ``x + T_target(x) - T_source(x)``, where ``T`` is the barycentric map. This undoes
        the shrinkage that ``reg`` causes. A few rows far beyond all others get no mass.
        If False, ``x`` goes to ``T_target(x)``.
    reweight : bool or "auto", default="auto"
        If True, the source's classes are reweighted to the target's estimated proportions.
        The named methods but ``"moments"`` need clear evidence, and if no difference but centre
        and radius is then left, ``debias`` corrects only those. ``"auto"`` is True under
        ``method="auto"``, and else follows ``debias``.
    target_proportions : dict, Series or array-like, default=None
        The target's class proportions, if known: by label, or in the labels' sorted order.
    target_type : {"auto", "classification", "regression"}, default="auto"
        What ``y`` holds. ``"auto"`` follows the last step of `make_adaptation_pipeline`, and
        otherwise takes whole numbers for classes.
    columns : names, positions or a mask, default=None
        The columns to adapt. The others are left as they are. None takes all but a DataFrame's
        categorical, text and date columns, and its boolean ones if it has numbers too.
    max_iter : int, default=None
        None solves to ``tol``. An integer allows at most that many textbook sweeps.
    tol : float, default=1e-6
        The L1 error of the marginals at which Sinkhorn stops. With ``max_iter``, 0 asks for
        exactly that many sweeps, without a warning.
    device : str, default="cpu"
        Any other PyTorch device, such as ``"cuda"``, runs entropic ``"transport"`` there.
    n_jobs : int, default=None
        The number of threads, for a plan that is solved in tiles.
    verbose : int, default=0
        If not 0, count those tiles on a progress bar.

    Attributes
    ----------
    steps_ : tuple of str
        What was corrected, in order: some of ``"proportions"``, ``"centres"``, ``"spreads"``,
        ``"covariances"``, ``"quantiles"``, ``"plan"`` and ``"level"``. With several sources, for
        any of them.
    shift_left_ : float
        The share of the gap between the domains' means that was left alone, from 0 to 1, with each
        feature measured in its own spread.
    X_target_ : ndarray of shape (n_target, n_features) or None
        The target's rows, as the adapter received them.
    class_proportions_ : dict or None
        For each class, the share of the target that it was given.
    n_iter_ : int
        The most sweeps or pivots in any solve.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if ``X`` had any.

    Examples
    --------
    >>> from skot import OTDomainAdapter
    >>> adapter = OTDomainAdapter("transport", reg=None)
    >>> adapter.fit_transform([[0], [0], [2]], X_target=[[1], [2], [6]]).round(6)
    array([[1.5],
           [1.5],
           [6. ]])
    """

    __metadata_request__fit = dict.fromkeys(
        (*TARGET_PARAMETERS, "sample_weight", "sample_domain"), True
    )

    method: str = parameter("auto", check_choice, choices=("auto", *METHODS))
    _: KW_ONLY
    reg: float | None = parameter(1.0, check_number, optional=True)
    penalty: float = parameter(1.0, check_number, zero=True)
    cost: Any = "sqeuclidean"
    scale_cost: bool = parameter(True, check_choice)
    debias: bool = parameter(True, check_choice)
    reweight: bool | str = parameter("auto", check_choice, choices=("auto", True, False))
    target_proportions: Any = None
    target_type: str = parameter(
        "auto", check_choice, choices=("auto", "classification", "regression")
    )
    columns: Any = None
    max_iter: int | None = parameter(None, check_count, optional=True)
    tol: float = parameter(1e-6, check_number, zero=True)
    device: str = "cpu"
    n_jobs: int | None = None
    verbose: int = 0

    @fitting
    def fit(
        self,
        X: Any,
        y: Any = None,
        X_target: Any = None,
        y_target: Any = None,
        sample_weight: Any = None,
        target_weight: Any = None,
        sample_domain: Any = None,
    ) -> Self:
        """Learn to move ``X`` onto ``X_target``.

        Cross-validation slices a fit parameter that has as many rows as ``X``. To keep the
        target's whole, wrap each in a tuple: ``X_target=(Xt,)``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The source. Sparse input is made dense, as moved rows are.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            The source's classes or real targets.
        X_target : array-like or sparse matrix of shape (n_target, n_features), default=None
            The target. Without one, the adapter is the identity, and warns.
        y_target : array-like of shape (n_target,) or (n_target, n_outputs), default=None
            The target's labels, with None or NaN for the unknown ones. The default checks its
            map against them. Other methods without a plan use them only for class proportions.
        sample_weight, target_weight : array-like, default=None
            Each source row's mass, and each target row's.
        sample_domain : array-like of shape (n_samples,), default=None
            Which source each row comes from. Each source is moved onto the target on its own.

        Returns
        -------
        self : OTDomainAdapter
        """
        recipe = self._recipe()
        self._chosen_ = choose_columns(X, self.columns)
        rows = self._read(X, reset=True)
        self._fitted: Sources | None = None
        self._labels_: dict[str, Any] | None = None
        self.class_proportions_: dict[Any, float] | None = None
        self.steps_: tuple[str, ...] = ()
        self.X_target_, self.n_iter_ = None, 1
        weights = _weights(sample_weight, "sample_weight", len(rows))
        names, owner = read_domains(sample_domain, len(rows))
        if X_target is None:
            warn("No X_target was given, so OTDomainAdapter leaves the data as they are.")
            return self
        kind = self.target_type
        if isinstance(X_target, PipelineTarget) and kind == "auto":
            kind = X_target.target_type
        X_target = unwrapped(X_target() if callable(X_target) else X_target)
        y_target, target_weight = unwrapped(y_target), unwrapped(target_weight)
        require_same_rows(X_target, y_target=y_target, target_weight=target_weight)
        others = self._read_target(X_target)
        classes, labels, target_labels = read_labels(y, len(rows), y_target, len(others), kind)
        if self.method in CLASS_METHODS and classes is None:
            raise ValueError(f"method={self.method!r} needs class labels in y.")
        target_weights = _weights(target_weight, "target_weight", len(others))
        target = Domain(others, target_weights, target_labels).take(target_weights > 0)
        maps = self._fit_sources(Domain(rows, weights, labels), owner, target, classes, recipe)
        self._fitted = Sources(maps, names, owner, rows, others, weights)
        if y is not None:  # for `adaptation_scorer`
            self._labels_ = {"y": np.array(y), "y_target": copy(y_target)}
        return self

    def _fit_sources(
        self, pooled: Domain, owner: Ints, target: Domain, classes: list[Any] | None, recipe: Recipe
    ) -> list[Fitted]:
        proportions, maps, shares = read_proportions(self.target_proportions, classes), [], []
        with self._workspace() as workspace:
            for k in range(owner.max() + 1):
                if not (kept := (owner == k) & (pooled.weights > 0)).any():
                    raise ValueError("sample_weight is all zero in one of the sources.")
                fitted, source = fit_map(pooled.take(kept), target, recipe, proportions, workspace)
                maps.append(fitted)
                if classes is not None:
                    shares.append(np.bincount(source.labels, source.weights, len(classes)))
        if classes is not None:
            self.class_proportions_ = dict(
                zip(classes, np.mean(shares, axis=0).tolist(), strict=True)
            )
        self.steps_ = tuple(step for step in STEPS if any(step in fitted.steps for fitted in maps))
        self.n_iter_ = max(fitted.n_iter for fitted in maps)
        if self.tol > 0 and not all(fitted.converged for fitted in maps):
            warn(
                f"Sinkhorn stopped at max_iter={self.max_iter}, short of tol={self.tol:g}.",
                ConvergenceWarning,
            )
        return maps

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and return the moved source. Takes the parameters of `fit`."""
        fitted = self.fit(X, y, **fit_params)._fitted
        rows = self._read(X) if fitted is None else self._move(fitted.source.copy(), fitted.owner)
        return self._output(X, rows)

    def transform(self, X: Any) -> Any:
        """Move each row that is plainly the source's, and pass the others through."""
        check_is_fitted(self)
        rows = self._read(X)
        if self._fitted is None:
            return self._output(X, rows)
        is_source = self._fitted.origins.is_source(rows)
        if not is_source.any() and self._fitted.origins.is_from_neither(rows):
            raise ValueError(
                "These rows are unlike both the fitted source and the fitted target. If a step "
                "comes before the adapter, X_target may have skipped it: use "
                "make_adaptation_pipeline. If they are from a new domain, fit again with them as "
                "X_target. To move them as source rows, call transport."
            )
        if is_source.any():
            rows[is_source] = self._move(rows[is_source], None)
        return self._output(X, rows)

    @property
    def shift_left_(self) -> float:
        """The share of the gap between the domains' means that was left alone."""
        check_is_fitted(self)
        with self._workspace() as workspace:
            return 1.0 if self._fitted is None else self._fitted.shift_left(workspace)

    def transport(self, X: Any, sample_domain: Any = None) -> Any:
        """Move any source rows, each on its own. Returns an array of the same shape.

        With several sources, ``sample_domain`` names the rows' source, or each row's. None takes
        that of the nearest fitted row.
        """
        check_is_fitted(self)
        require_same_rows(X, sample_domain=sample_domain)
        rows = self._read(X)
        if self._fitted is not None:
            known = (
                None
                if sample_domain is None
                else read_domains(sample_domain, len(rows), self._fitted.names)[1]
            )
            rows = self._move(rows, known)
        return with_numbers(X, self._chosen_, rows)

    def inverse_transport(self, X: Any, sample_domain: Any = None) -> Any:
        """Move any target rows back, to the source that ``sample_domain`` names, if several."""
        check_is_fitted(self)
        require_same_rows(X, sample_domain=sample_domain)
        rows = self._read(X)
        if (fitted := self._fitted) is not None:
            if sample_domain is None and len(fitted.maps) > 1:
                raise ValueError(
                    f"Give sample_domain: the sources are {reprlib.repr(fitted.names)}."
                )
            owner = read_domains(sample_domain, len(rows), fitted.names)[1]
            with self._workspace() as workspace:
                for k in np.unique(owner):
                    rows[owner == k] = fitted.maps[k].backward(rows[owner == k], workspace)
        return with_numbers(X, self._chosen_, rows)

    def _move(self, rows: Floats, owner: Ints | None) -> Floats:
        assert self._fitted is not None
        with self._workspace() as workspace:
            return self._fitted.forward(rows, owner, workspace)

    def _output(self, X: Any, rows: Floats) -> Any:
        # In a DataFrame that scikit-learn made from an array, categories would lose their type.
        return with_numbers(X, self._chosen_, rows, _get_output_config("transform", self)["dense"])

    def _recipe(self) -> Recipe:
        check_number(self.reg, "reg", optional=self.method not in ("group_lasso", "unbalanced"))
        check_number(self.penalty, "penalty", zero=self.method != "unbalanced")
        if not (isinstance(self.cost, str) or callable(self.cost)):
            raise ValueError(f"cost must be a name or a callable, not {type(self.cost).__name__}.")
        if check_cost(self.cost) == "haversine":
            raise ValueError(
                "The adapter averages rows, which is wrong for longitudes. Give points on the "
                "globe as three coordinates, with a Euclidean cost."
            )
        reg, max_iter = self.reg and float(self.reg), self.max_iter and int(self.max_iter)
        return Recipe(
            self.method,
            reg,
            float(self.penalty),
            check_cost(self.cost),
            bool(self.scale_cost),
            bool(self.debias),
            bool(
                self.debias or self.method == "auto" if self.reweight == "auto" else self.reweight
            ),
            max_iter,
            float(self.tol),
        )

    @contextmanager
    def _workspace(self) -> Iterator[Workspace]:
        device, most_floats = find_device(self.device), int(get_config()["working_memory"] * 2**17)
        with Runner.of(self).threads() as run:
            yield Workspace(device, most_floats, run)

    def _read(self, X: Any, reset: bool = False) -> Floats:
        if self._chosen_ is None:
            rows = validate_data(
                self, readable(X), reset=reset, accept_sparse="csr", dtype=np.float64
            )
        else:
            rows = validate_data(self, as_table(X), reset=reset, skip_check_array=True)
        self._check_columns(X, reset)
        return numbers(rows, self._chosen_, "X")

    def _read_target(self, X: Any) -> Floats:
        X = as_table(X)
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X_target has {X.shape[1]} features, but X has {self.n_features_in_}."
            )
        require_same(self._columns_, columns_of(X), "X_target must have the columns of X, in order")
        rows = numbers(X, self._chosen_, "X_target")
        self.X_target_ = with_numbers(X, self._chosen_, rows)
        return rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _weights(weights: Any, name: str, size: int) -> Floats:
    masses = check_weights(weights, name, size)
    return masses / masses.max()
