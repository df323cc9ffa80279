"""A supervised linear projection that separates classes under optimal transport."""

from dataclasses import KW_ONLY
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.extmath import svd_flip
from sklearn.utils.validation import check_is_fitted, validate_data

from skot._adaptation.domains import Domain
from skot._base.estimator import Estimator, declared, fitting
from skot._core.arrays import Floats
from skot._geometry.euclidean import euclidean_distances
from skot._inputs.checks import check_count, check_number, warn
from skot._inputs.columns import numbers
from skot._inputs.declared import parameter
from skot._inputs.tables import readable
from skot._inputs.targets import read_classes
from skot._metrics.gradient import CostGradient
from skot._solvers.entropic.unrolled import swept_cost

_MOST_ROWS, _LEAST_PER_CLASS = 2000, 20
_MOST_SWEEPS = 50  # beyond it, the scalings could overflow
_DEFAULT_REG = 0.25  # of the mean squared distance between rows, in a typical projection
_COLLAPSED = 1e-12
_RIDGE = 0.01  # of the mean variance, for the first start


@declared
class WassersteinDiscriminantAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Project rows so that each class is cheap to transport onto itself, and dear onto others.

    Over matrices with orthonormal columns, it minimises the sum of the entropic transport costs
    within classes, divided by that between them (Flamary, Cuturi, Courty and Rakotomamonjy
    2018). Transport looks at near rows, so unlike linear discriminant analysis it finds classes
    that share a mean, such as rings. Standardise the features first.

    Parameters
    ----------
    n_components : int, default=2
        The dimension of the projection, or the number of features if that is smaller.
    reg : float, default=None
        The entropic regularisation, in squared distances. A large one weighs all pairs alike,
        and a small one only neighbours. None takes it from the data's variance.
    n_sweeps : int, default=10
        The Sinkhorn sweeps in each cost, up to 50.
    n_init : int, default=2
        The starts to try. The first is where the classes' means and spreads differ most, and
        the others are random.
    max_iter : int, default=200
        The most L-BFGS iterations from each start.
    tol : float, default=1e-5
        The gradient of the objective's logarithm at which to stop.
    random_state : int, RandomState instance or None, default=0
        Fixes the random starts.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The orthonormal directions, in order of falling variance.
    mean_ : ndarray of shape (n_features,)
        The mean row, which is subtracted first.
    objective_ : float
        The ratio of costs. Of more than 2,000 rows, it uses an equal sample of each class.
    reg_ : float
        The regularisation in use.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_iter_ : int
        The iterations of the best start.
    n_features_in_ : int
        The number of features.

    Examples
    --------
    >>> from skot import WassersteinDiscriminantAnalysis
    >>> X, y = [[0, 0], [0, 9], [1, 0], [1, 9]], [0, 0, 1, 1]
    >>> abs(WassersteinDiscriminantAnalysis(1).fit(X, y).components_).round(3)
    array([[1., 0.]])
    """

    n_components: int = parameter(2, check_count)
    reg: float | None = parameter(None, check_number, optional=True)
    _: KW_ONLY
    n_sweeps: int = parameter(10, check_count)
    n_init: int = parameter(2, check_count)
    max_iter: int = parameter(200, check_count)
    tol: float = parameter(1e-5, check_number, zero=True)
    random_state: Any = 0

    @property
    def _most_tasks(self) -> int:
        return int(self.n_init)

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Find the projection for rows ``X`` with class labels ``y``."""
        if self.n_sweeps > _MOST_SWEEPS:
            raise ValueError(f"n_sweeps must be at most {_MOST_SWEEPS}, not {self.n_sweeps}.")
        rows = self._read(X, reset=True)
        self.classes_, codes = read_classes(y, len(rows), self)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, so there is nothing to separate.")
        whole = Domain.uniform(rows)
        self.mean_, unit = whole.centre, whole.radius or 1.0
        each = (
            len(rows)
            if len(rows) <= _MOST_ROWS
            else max(_LEAST_PER_CLASS, _MOST_ROWS // len(self.classes_))
        )
        parts = [
            (whole.take(codes == k).sample(each).points - self.mean_) / unit
            for k in range(len(self.classes_))
        ]
        width = min(self.n_components, rows.shape[1])
        reg = (
            _DEFAULT_REG * 2 * width / rows.shape[1] if self.reg is None else self.reg / unit / unit
        )
        self.reg_ = self.reg or reg * unit * unit
        self._optimise(_Ratio(parts, reg, self.n_sweeps), width)
        return self

    def _optimise(self, ratio: _Ratio, width: int) -> None:
        seed, dim = check_random_state(self.random_state), len(self.mean_)
        starts = [
            _moment_axes(ratio.parts, width, seed),
            *seed.standard_normal((self.n_init - 1, dim, width)),
        ]
        options = {"maxiter": self.max_iter, "gtol": self.tol, "ftol": 1e-9}
        tries = (
            minimize(
                ratio, np.linalg.qr(x)[0].ravel(), jac=True, method="L-BFGS-B", options=options
            )
            for x in self._tasks("start", starts)
        )
        best = min(tries, key=lambda found: round(found.fun, 6))
        if best.status == 1:
            warn(f"L-BFGS stopped at max_iter={self.max_iter}, short of tol.", ConvergenceWarning)
        axes = np.linalg.qr(best.x.reshape(dim, width))[0]
        projected = np.vstack(ratio.parts) @ axes
        axes = (axes @ np.linalg.eigh(projected.T @ projected)[1][:, ::-1]).T
        self.components_ = svd_flip(None, axes.copy(), u_based_decision=False)[1]
        self.objective_, self.n_iter_ = float(np.exp(best.fun)), max(1, best.nit)

    def transform(self, X: Any) -> Floats:
        """Return the projected rows."""
        check_is_fitted(self)
        return (self._read(X, reset=False) - self.mean_) @ self.components_.T

    def _read(self, X: Any, reset: bool) -> Floats:
        rows = validate_data(self, readable(X), reset=reset, accept_sparse="csr", dtype=np.float64)
        self._check_columns(X, reset)
        return numbers(rows, None, "X")

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags


def _moment_axes(parts: list[Floats], width: int, seed: Any) -> Floats:
    """Return the directions in which the classes' means and covariances differ most."""
    pooled = np.vstack(parts)
    _, sizes, axes = np.linalg.svd(pooled / np.sqrt(len(pooled)), full_matrices=False)
    whiten = axes.T / np.sqrt(sizes**2 + _RIDGE / pooled.shape[1])
    overall = np.diag(sizes**2 / (sizes**2 + _RIDGE / pooled.shape[1]))
    contrast = np.zeros((len(sizes),) * 2)
    for z in (part @ whiten for part in parts):
        mean = z.mean(axis=0)
        excess = (z - mean).T @ (z - mean) / len(z) - overall
        # Covariances of few rows in many dimensions are mostly noise.
        contrast += np.outer(mean, mean) + excess @ excess * min(
            1.0, (len(z) / (4 * len(mean))) ** 2
        )
    found = (whiten @ np.linalg.eigh(contrast)[1][:, ::-1])[:, :width]
    return np.hstack([found, seed.standard_normal((len(found), width - found.shape[1]))])


class _Ratio:
    """The objective's logarithm and its gradient, for any matrix that spans the projection."""

    def __init__(self, parts: list[Floats], reg: float, n_sweeps: int) -> None:
        self.parts, self.reg, self.n_sweeps = parts, reg, n_sweeps

    def __call__(self, flat: Floats) -> tuple[float, Floats]:
        axes, triangle = np.linalg.qr(flat.reshape(self.parts[0].shape[1], -1))
        projected = [part @ axes for part in self.parts]
        totals, pulls = np.full(2, 1e-300), [np.zeros((2, *z.shape)) for z in projected]
        for c, d in combinations_with_replacement(range(len(projected)), 2):
            x, y, kind = projected[c], projected[d], int(c != d)
            value, slopes = swept_cost(euclidean_distances(x, y, True), self.reg, self.n_sweeps)
            totals[kind] += value
            pull = CostGradient(slopes, x, y, 2)
            pulls[c][kind] += pull.by_x
            pulls[d][kind] += pull.by_y
        totals[0] += _COLLAPSED * totals[1]  # classes that collapse to points would end at log(0)
        gradient = np.sum(
            [
                part.T @ ((pull[0] + _COLLAPSED * pull[1]) / totals[0] - pull[1] / totals[1])
                for part, pull in zip(self.parts, pulls, strict=True)
            ],
            axis=0,
        )
        gradient -= axes @ (axes.T @ gradient)
        return float(np.log(totals[0] / totals[1])), np.linalg.solve(triangle, gradient.T).T.ravel()
