"""Domain adaptation: move a source data set onto a target."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from skot._adaptation.batches import is_unlike_target
from skot._adaptation.domains import Domain
from skot._adaptation.fitting import CLASS_METHODS, METHODS, Fitted, Recipe, fit_map
from skot._base.estimator import Estimator
from skot._core.arrays import Floats
from skot._core.devices import find_device
from skot._core.resources import require_memory
from skot._geometry.kernels import Workspace
from skot._inputs.checks import check_choice, check_count, check_masses, check_number, warn
from skot._inputs.labels import columns_of, require_same, require_same_rows
from skot._inputs.rows import check_cost, check_storage
from skot._inputs.targets import read_labels


class OTDomainAdapter(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Move source rows onto a target domain, so that a model fitted on them suits the target.

    ``fit_transform`` returns the moved source, and so does ``transform`` of that same array.
    Any other input to ``transform`` is target data and passes through, so a Pipeline
    predicts on the target as it is. Use `make_adaptation_pipeline` if steps come before.

    Parameters
    ----------
    method : str, default="transport"
        ``"transport"``: plain optimal transport. ``"propagation"``: neighbouring target
        rows receive the same class; the most accurate in skot's benchmarks. ``"lpl1"`` and
        ``"group_lasso"``: each target row receives few classes. Those three need class
        labels. ``"laplace"``: exact transport in which neighbours move alike.
        ``"unbalanced"``: the marginals are only penalised. ``"gaussian"``: the affine map
        that matches means and covariances. ``"quantile"``: matches each feature's histogram.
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
        Balanced transport assumes equal class proportions in both domains. If True, the
        source's classes are reweighted where the target clearly has others. If that leaves
        no difference but centre and radius, ``debias`` corrects only those. ``"auto"``
        follows ``debias``.
    max_iter : int, default=None
        None solves to ``tol``. An integer allows at most that many textbook sweeps.
    tol : float, default=1e-6
        The L1 error of the marginals at which Sinkhorn stops. With ``max_iter``, 0 asks for
        exactly that many sweeps, without a warning.
    device : str, default="cpu"
        Any other PyTorch device, such as ``"cuda"``, runs entropic ``"transport"`` there.

    Attributes
    ----------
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
    >>> OTDomainAdapter(reg=None).fit_transform([[0], [0], [2]], X_target=[[1], [2], [6]]).round(6)
    array([[1.5],
           [1.5],
           [6. ]])
    """

    __metadata_request__fit = {"X_target": True, "y_target": True, "target_weight": True}  # noqa: RUF012
    _fitted: Fitted | None
    class_proportions_: dict[Any, float] | None
    _restore = staticmethod(Fitted.from_plain)

    def __init__(
        self,
        method: str = "transport",
        *,
        reg: float | None = 1.0,
        penalty: float = 1.0,
        cost: Any = "sqeuclidean",
        scale_cost: bool = True,
        debias: bool = True,
        reweight: bool | str = "auto",
        max_iter: int | None = None,
        tol: float = 1e-6,
        device: str = "cpu",
    ) -> None:
        self.method = method
        self.reg = reg
        self.penalty = penalty
        self.cost = cost
        self.scale_cost = scale_cost
        self.debias = debias
        self.reweight = reweight
        self.max_iter = max_iter
        self.tol = tol
        self.device = device

    def fit(
        self,
        X: Any,
        y: Any = None,
        X_target: Any = None,
        y_target: Any = None,
        sample_weight: Any = None,
        target_weight: Any = None,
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
            The target's labels, with None or NaN for the unknown ones. The ``"gaussian"``
            and ``"quantile"`` methods do not use them.
        sample_weight, target_weight : array-like, default=None
            Each source row's mass, and each target row's.

        Returns
        -------
        self : OTDomainAdapter
        """
        with self._fitting():
            recipe, workspace = self._recipe(), self._workspace()
            rows = self._read(X, reset=True)
            self._source_, self._fitted = rows, None
            self.X_target_, self.class_proportions_, self.n_iter_ = None, None, 1
            weights = _weights(sample_weight, "sample_weight", len(rows))
            if X_target is None:
                warn("No X_target was given, so OTDomainAdapter leaves the data as they are.")
                return self
            X_target = unwrapped(X_target() if callable(X_target) else X_target)
            y_target, target_weight = unwrapped(y_target), unwrapped(target_weight)
            require_same_rows(X, y=y, sample_weight=sample_weight)
            require_same_rows(X_target, y_target=y_target, target_weight=target_weight)
            self.X_target_ = self._read_target(X_target)
            n_target = len(self.X_target_)
            classes, labels, target_labels = read_labels(y, len(rows), y_target, n_target)
            if self.method in CLASS_METHODS and classes is None:
                raise ValueError(f"method={self.method!r} needs class labels in y.")
            target_weights = _weights(target_weight, "target_weight", n_target)
            source = Domain(rows, weights, labels).take(weights > 0)
            target = Domain(self.X_target_, target_weights, target_labels).take(target_weights > 0)
            self._fitted, source = fit_map(source, target, recipe, workspace)
            self._source_radius_ = source.radius
            if classes is not None:
                shares = np.bincount(source.labels, source.weights, len(classes))
                self.class_proportions_ = dict(zip(classes, shares.tolist(), strict=True))
            self.n_iter_ = self._fitted.n_iter
            if not self._fitted.converged and self.tol > 0:
                warn(
                    f"Sinkhorn stopped at max_iter={self.max_iter}, short of tol={self.tol:g}.",
                    ConvergenceWarning,
                )
        return self

    def transform(self, X: Any) -> Floats:
        """Move the fitted source, and pass any other rows through as target data."""
        check_is_fitted(self)
        rows = self._read(X)
        if self._fitted is not None and self._is_source(rows):
            return self._fitted.map.forward(rows, self._workspace())
        if self.X_target_ is not None and is_unlike_target(
            rows, self.X_target_, self._source_radius_
        ):
            warn(
                "These rows do not look like the fitted target, yet they pass through unmoved. "
                "Either the target skipped an earlier step (use make_adaptation_pipeline), or a "
                "search is scoring on source rows (use scoring=adaptation_scorer). To move "
                "source rows, call transport."
            )
        return rows

    def transport(self, X: Any) -> Floats:
        """Move any source rows, each on its own. Returns an array of the same shape."""
        check_is_fitted(self)
        rows = self._read(X)
        return rows if self._fitted is None else self._fitted.map.forward(rows, self._workspace())

    def inverse_transport(self, X: Any) -> Floats:
        """Move any target rows back to the source. Returns an array of the same shape."""
        check_is_fitted(self)
        rows = self._read(X)
        return rows if self._fitted is None else self._fitted.map.backward(rows, self._workspace())

    def _recipe(self) -> Recipe:
        check_choice(self.method, "method", METHODS)
        check_number(self.reg, "reg", optional=self.method not in ("group_lasso", "unbalanced"))
        check_number(self.penalty, "penalty", zero=self.method != "unbalanced")
        if not (isinstance(self.cost, str) or callable(self.cost)):
            raise ValueError(f"cost must be a name or a callable, not {type(self.cost).__name__}.")
        check_choice(self.scale_cost, "scale_cost", (True, False))
        check_choice(self.debias, "debias", (True, False))
        check_choice(self.reweight, "reweight", ("auto", True, False))
        check_count(self.max_iter, "max_iter", optional=True)
        check_number(self.tol, "tol", zero=True)
        reg, max_iter = self.reg and float(self.reg), self.max_iter and int(self.max_iter)
        return Recipe(
            self.method,
            reg,
            float(self.penalty),
            check_cost(self.cost),
            bool(self.scale_cost),
            bool(self.debias),
            bool(self.debias if self.reweight == "auto" else self.reweight),
            max_iter,
            float(self.tol),
        )

    def _workspace(self) -> Workspace:
        return Workspace(find_device(self.device), int(get_config()["working_memory"] * 2**17))

    def _read(self, X: Any, reset: bool = False) -> Floats:
        check_storage(X)
        rows = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float64)
        self._check_columns(X, reset)
        return _dense_copy(rows)

    def _read_target(self, X: Any) -> Floats:
        check_storage(X)
        rows = check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X_target")
        if rows.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X_target has {rows.shape[1]} features, but X has {self.n_features_in_}."
            )
        require_same(self._columns_, columns_of(X), "X_target must have the columns of X, in order")
        return _dense_copy(rows)

    def _is_source(self, rows: Floats) -> bool:
        # An earlier step's transform may round otherwise than its fit_transform did.
        if rows.shape != self._source_.shape:
            return False
        ranges = np.ptp(self._source_, axis=0)
        return bool((abs(rows - self._source_) <= 1e-5 * ranges + 1e-12 * ranges.max()).all())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def unwrapped(value: Any) -> Any:
    """Take a fit parameter out of the tuple that hides it from cross-validation."""
    wrapped = (
        isinstance(value, tuple)
        and len(value) == 1
        and (hasattr(value[0], "shape") or isinstance(value[0], list | tuple))
    )
    return value[0] if wrapped else value


def _weights(weights: Any, name: str, size: int) -> Floats:
    masses = np.ones(size) if weights is None else check_masses(weights, name, size)
    return masses / masses.max()


def _dense_copy(rows: Any) -> Floats:
    if not sparse.issparse(rows):
        return np.array(rows, order="C")
    require_memory(
        4.0 * rows.shape[0] * rows.shape[1],
        "Making this sparse matrix dense",
        "Reduce it first, as with TruncatedSVD.",
    )
    return rows.toarray(order="C")
