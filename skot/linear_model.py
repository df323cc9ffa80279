"""A linear classifier trained on the cost of transporting its prediction to the label."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from skot._base.estimator import Estimator, declared, fitting
from skot._core.arrays import Floats, check_non_negative
from skot._inputs.checks import check_count, check_number, warn
from skot._inputs.declared import parameter
from skot._inputs.labels import header_of, index_of, matching_order
from skot._inputs.rows import check_cost, for_columns
from skot._inputs.tables import readable
from skot._metrics.loss import TransportLoss


@declared
class WassersteinLossClassifier(ClassifierMixin, Estimator):
    """A softmax model whose loss knows which mistakes are near (Frogner et al. 2015).

    For predictions ``h`` and labels ``y``, it minimises the sum over rows of
    ``O(h, y) + kl_weight * KL(y | h)``, plus ``|coef|^2 / (2 C)``. ``O`` is the entropic
    transport objective; for a single label, it is the expected cost of the prediction.

    Parameters
    ----------
    cost : array-like of shape (n_classes, n_classes), default=None
        ``cost[i, j]`` is the cost of predicting class ``i`` when the label is ``j``. It is
        divided by its mean, so its unit does not matter. None makes all mistakes equal.
        A DataFrame's rows and columns are matched to the classes by their labels.
    classes : array-like of shape (n_classes,), default=None
        The class of each row of ``cost``. None means its column names if it has any, else
        the sorted labels in ``y``. Give it if a training split may lack a class.
    kl_weight : float, default=0.1
        The weight of the KL term, which keeps gradients alive where the model is wrong.
    reg : float, default=0.05
        The entropic regularisation for label distributions, as a share of the mean cost.
    C : float, default=10.0
        The inverse strength of the L2 penalty. This loss is flatter than the logistic one,
        so it needs a larger ``C``.
    max_iter : int, default=1000
        The most L-BFGS iterations.
    tol : float, default=1e-5
        The size of the gradient at which to stop.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (n_classes, n_features)
        The weights.
    intercept_ : ndarray of shape (n_classes,)
        The offsets.
    n_iter_ : int
        The iterations done.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if ``X`` had any.

    Examples
    --------
    >>> from skot import WassersteinLossClassifier
    >>> cost = [[0, 1, 2], [1, 0, 1], [2, 1, 0]]
    >>> model = WassersteinLossClassifier(cost, classes=["low", "mid", "top"], C=100)
    >>> model.fit([[0], [5], [10]], ["low", "mid", "top"]).predict([[4]]).tolist()
    ['mid']
    """

    cost: Any = None
    _: KW_ONLY
    classes: Any = None
    kl_weight: float = parameter(0.1, check_number, zero=True)
    reg: float = parameter(0.05, check_number)
    C: float = parameter(10.0, check_number)
    max_iter: int = parameter(1000, check_count)
    tol: float = parameter(1e-5, check_number, zero=True)

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Fit to labels, or to label distributions of shape (n_samples, n_classes)."""
        columns = _names(header_of(y))
        self._check_columns(X, reset=True)
        X, y = validate_data(
            self, readable(X), y, accept_sparse="csr", dtype=np.float64, multi_output=True
        )
        classes, targets = self._read_targets(y, columns)
        # scikit-learn's scorers expect sorted classes.
        order = classes.argsort()
        self.classes_, targets = classes[order], targets[:, order]
        cost = self._scaled_cost(classes)[np.ix_(order, order)]
        risk = _Risk(
            X,
            targets,
            TransportLoss(targets, cost, self.reg),
            self.kl_weight,
            self.C,
        )
        options = {"maxiter": self.max_iter, "gtol": self.tol, "ftol": 1e-12, "maxls": 50}
        found = minimize(
            risk,
            np.zeros((X.shape[1] + 1) * targets.shape[1]),
            jac=True,
            method="L-BFGS-B",
            options=options,
        )
        if found.status == 1:
            warn(f"L-BFGS stopped at max_iter={self.max_iter}, short of tol.", ConvergenceWarning)
        weights, self.intercept_ = risk.model(found.x)
        self.coef_, self.n_iter_ = weights.T, max(1, found.nit)
        return self

    def _read_targets(self, y: Any, columns: Any) -> tuple[Any, Floats]:
        """Return the classes in the order of the cost's rows, and the labels' distributions."""
        classes = _names(header_of(self.cost))
        if self.classes is not None:
            classes = np.array(self.classes)
        if y.ndim == 2 and y.shape[1] > 1:
            y = np.asarray(y.toarray() if sparse.issparse(y) else y, np.float64)
            check_non_negative(y, "y")
            if not y.any(axis=1).all():
                raise ValueError(
                    f"Row {y.any(axis=1).argmin()} of y is all zero, so it names no class."
                )
            if classes is None:
                classes = np.arange(y.shape[1]) if columns is None else columns
            if classes.shape != y.shape[1:] or (
                columns is not None and list(columns) != list(classes)
            ):
                raise ValueError(
                    f"The columns of y must be the classes, in order: {classes.tolist()}."
                )
            return classes, normalize(y, "l1")
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        classes = np.unique(y) if classes is None else classes
        matches = y[:, None].astype(object) == classes.astype(object)
        if (strays := matches.sum(axis=1) != 1).any():
            raise ValueError(
                f"classes must hold each label once, but not so {y[strays].tolist()[0]!r}."
            )
        return classes, matches.astype(np.float64)

    def _scaled_cost(self, classes: Any) -> Floats:
        n = len(classes)
        given = for_columns(classes.tolist(), None, self.cost)[1]
        cost = 1 - np.eye(n) if given is None else check_cost(given)
        if np.shape(cost) != (n, n):
            raise ValueError(
                f"cost must be a matrix of shape {(n, n)}. If y lacks some classes, give classes."
            )
        # A table's labels, where they are more than positions, say which class is which.
        for own in (index_of(given), header_of(given)):
            if isinstance(own, list):
                cost = cost[matching_order(own, classes.tolist(), "cost and classes")]
            cost = cost.T
        cost = cost / (check_non_negative(cost, "cost") or 1.0)
        return cost / (cost.mean() or 1.0)

    def predict_proba(self, X: Any) -> Floats:
        """Return the predicted distribution over ``classes_``."""
        check_is_fitted(self)
        rows = validate_data(self, readable(X), reset=False, accept_sparse="csr", dtype=np.float64)
        self._check_columns(X, reset=False)
        return softmax(rows @ self.coef_.T + self.intercept_, axis=1)

    def predict(self, X: Any) -> Any:
        """Return the most probable class."""
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _names(labels: Any) -> Any:
    """Return a table's labels, unless they are only positions."""
    return np.array(labels) if isinstance(labels, list) else None


class _Risk:
    """The mean loss and its gradient, in standardised features, where L-BFGS is fastest."""

    def __init__(
        self, X: Any, targets: Floats, loss: TransportLoss, kl_weight: float, C: float
    ) -> None:
        self.X, self.targets, self.loss, self.kl_weight = X, targets, loss, kl_weight
        self.ridge, moments = 1 / (C * len(targets)), StandardScaler(with_mean=False).fit(X)
        self.mean, self.scale = moments.mean_, np.sqrt(moments.var_ + 10 * self.ridge)[:, None]

    def model(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Return the weights and the intercept, in the features' own units."""
        table = parameters.reshape(len(self.scale) + 1, -1)
        weights = table[:-1] / self.scale
        return weights, table[-1] - self.mean @ weights

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        weights, intercept = self.model(parameters)
        log_h = log_softmax(self.X @ weights + intercept, axis=1)
        h, n = np.exp(log_h), len(log_h)
        losses, slopes = self.loss(h)
        value = (losses.sum() - self.kl_weight * np.vdot(self.targets, log_h)) / n
        by_logit = h * (slopes - np.einsum("ik,ik->i", h, slopes)[:, None])
        by_logit = (by_logit + self.kl_weight * (h - self.targets)) / n
        by_intercept = by_logit.sum(axis=0)
        by_weight = self.X.T @ by_logit - np.outer(self.mean, by_intercept) + self.ridge * weights
        value += self.ridge / 2 * np.vdot(weights, weights)
        return float(value), np.vstack([by_weight / self.scale, by_intercept]).ravel()
