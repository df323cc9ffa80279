"""Plain models that vote on the target, to score predictions there without its labels."""

import warnings
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import mutual_info_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from skot._adaptation.domains import for_neighbours
from skot._core.arrays import Floats, Ints

_MOST_ROWS, _NEIGHBOURS, _RANGES = 2000, 10, 5
_COHERENCE_POWER, _COHERENCE_FLOOR = 0.15, 0.01  # more would reward smooth but wrong predictions
_MOST_KEPT = 32
_KEPT: dict[str, Votes] = {}  # a search asks again for each setting in each fold


class Votes(NamedTuple):
    """Each model's vote on the target's ``rows``, and those rows' neighbours among themselves."""

    rows: Ints
    votes: Any  # by model, row and output
    neighbours: Ints
    labels: Any  # the source's, by row and output
    by_class: bool

    def score(self, predicted: Any) -> float:
        """Return the mean over the outputs of agreement with the votes, and between neighbours."""
        predicted, scores = predicted.reshape(len(self.rows), -1), []
        for own, votes, labels in zip(predicted.T, self.votes.T, self.labels.T, strict=True):
            if self.by_class:
                agreement = np.mean(votes == own[:, None])
                codes = np.unique(own, return_inverse=True)[1]
                n_codes = len(np.unique(labels))
            else:
                error = np.mean((votes.mean(axis=1) - own) ** 2) / (labels.var() or 1.0)
                agreement = np.exp(-2 * error)
                codes = np.quantile(labels, np.arange(1, _RANGES) / _RANGES).searchsorted(own)
                n_codes = _RANGES
            pairs = np.repeat(codes, self.neighbours.shape[1]), codes[self.neighbours].ravel()
            coherence = mutual_info_score(*pairs) / np.log(max(n_codes, 2))
            scores.append(agreement * min(1.0, coherence + _COHERENCE_FLOOR) ** _COHERENCE_POWER)
        return float(np.mean(scores))


def collect_votes(adapter: Any, target: Floats, known: dict[str, Any]) -> Votes:
    """Return the votes of models that learn from the source as ``adapter`` moves it."""
    key = "".join(joblib.hash(part) for part in (adapter, target, *known.values()))
    if (votes := _KEPT.get(key)) is None:
        if len(_KEPT) >= _MOST_KEPT:
            _KEPT.clear()
        votes = _KEPT[key] = _new_votes(adapter, target, known)
    return votes


def _new_votes(adapter: Any, target: Floats, known: dict[str, Any]) -> Votes:
    moved = adapter.set_output(transform="default").fit_transform(X_target=target, **known)
    by_class, y = adapter.target_type == "classification", np.asarray(known["y"])
    y = (np.array(y.tolist()) if by_class else y.astype(float)).reshape(len(y), -1)
    some, rows = (
        np.sort(np.random.RandomState(0).permutation(len(x))[:_MOST_ROWS]) for x in (y, target)
    )
    scaler = StandardScaler().set_output(transform="default").fit(moved)
    X, others, k = scaler.transform(moved[some]), scaler.transform(target[rows]), min(5, len(some))
    models = (
        [LogisticRegression(), SVC(), KNeighborsClassifier(k)]
        if by_class
        else [
            RidgeCV(np.logspace(-2, 4, 7)),
            TransformedTargetRegressor(SVR(), transformer=StandardScaler()),
            KNeighborsRegressor(k),
        ]
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a rough vote will do
        votes = [[_vote(model, X, column, others) for column in y[some].T] for model in models]
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, max(1, len(rows) // 10)))
    search.fit(for_neighbours(others - others.mean(axis=0)))
    return Votes(
        rows,
        np.array(votes).transpose(0, 2, 1),
        search.kneighbors(return_distance=False),
        y[some],
        by_class,
    )


def _vote(model: Any, X: Floats, y: Any, others: Floats) -> Any:
    return model.fit(X, y).predict(others) if (y != y[0]).any() else np.repeat(y[:1], len(others))
