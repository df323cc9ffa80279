"""Print the accuracy of domain adaptation, beside no adaptation and SKADA. Needs ``skada``."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import shifts
from harness import header, print_tables, row
from joblib import Parallel, delayed
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, ShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import skot

DRAWS = range(10, 13)  # the defaults were chosen on draws 0 to 4
METHODS = (
    "auto",
    "moments",
    "quantile",
    "gaussian",
    "transport",
    "unbalanced",
    "lpl1",
    "propagation",
)
ROWS = {"not adapted": "passthrough", "defaults": "auto"} | {f'`"{m}"`': m for m in METHODS[1:]}
PEERS = {"SKADA's linear map": "LinearOTMappingAdapter", "SKADA's CORAL": "CORALAdapter"}
PEER_OPTIONS = {"LinearOTMappingAdapter": {"reg": 1e-3}}


def sets(data, draws=DRAWS):
    found = {name: list(shifts.real(data, name, draws)) for name in shifts.REAL}
    return found | {name: list(shifts.few_rows(data, name, draws)) for name in shifts.FEW_ROWS}


def pipelines(name, method):
    if name in shifts.FEW_ROWS:
        models = [[KNeighborsClassifier(1)]]
    else:
        models = [[StandardScaler(), model] for model in (LogisticRegression(max_iter=1000), SVC())]
    for steps in models:
        yield skot.make_adaptation_pipeline(skot.OTDomainAdapter(), *steps).set_params(
            otdomainadapter=step_for(method)
        )


def step_for(method):
    return method if method == "passthrough" else skot.OTDomainAdapter(method)


def by_skada(adapter, X, y, target):
    import skada

    domain = np.repeat([1, -2], [len(X), len(target)])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        both = getattr(skada, adapter)(**PEER_OPTIONS.get(adapter, {})).fit_transform(
            np.vstack([X, target]), sample_domain=domain
        )
    return both[: len(X)], both[len(X) :]


def accuracy(task, name, method):
    X, y, target, y_target = task
    if method in PEERS.values():
        (X, target), method = by_skada(method, X, y, target), "passthrough"
    return np.mean(
        [
            model.fit(X, y, X_target=target).score(target, y_target)
            for model in pipelines(name, method)
        ]
    )


def mean_percent(function, tasks, *arguments):
    return 100 * np.mean(
        Parallel(-1)(delayed(function)(task, *arguments) for task in tasks), axis=0
    )


def with_mean(values):
    return [*values[:5], np.mean(values[:5]), *values[5:]]


COLUMNS = *shifts.REAL, "mean of five", *shifts.FEW_ROWS


def methods(data):
    header("accuracy", *COLUMNS)
    tasks = sets(data)
    for label, method in (ROWS | PEERS).items():
        row(label, with_mean([mean_percent(accuracy, tasks[name], name, method) for name in tasks]))


def simulated(data):
    header("accuracy, 10 draws", "not adapted", "defaults", *PEERS)
    draws = range(10, 20)
    cases = {
        "digits, no shift": shifts.halves(draws),
        "digits, offset": shifts.halves(draws, offset=5),
        "digits, units times 16": shifts.halves(draws, factor=16),
        "digits, only the fours": shifts.halves(draws, only=4),
        **{
            f"Gaussians, 50/50 to 10/90, noise shifted by {s}": shifts.gaussians(s, draws)
            for s in (0.3, 1)
        },
        **{
            f"SKADA's {name.replace('_', ' ')}": shifts.simulated_by_skada(name, draws)
            for name in shifts.SKADA
        },
    }
    for name, tasks in cases.items():
        tasks = list(tasks)
        row(
            name,
            [
                mean_percent(accuracy, tasks, name, m)
                for m in ("passthrough", "auto", *PEERS.values())
            ],
        )


def searched(task, name):
    X, y, target, y_target = task
    grid, scores = {"otdomainadapter": [step_for(method) for method in ROWS.values()]}, []
    for model in pipelines(name, "auto"):
        folds = ShuffleSplit(1, test_size=0.2, random_state=0)
        search = GridSearchCV(
            model, grid, scoring=skot.adaptation_scorer, cv=folds, error_score="raise"
        )
        scores.append(search.fit(X, y, X_target=(target,)).best_estimator_.score(target, y_target))
    return np.mean(scores)


def scorer(data):
    header("accuracy", *COLUMNS)
    tasks = sets(data)
    row(
        "the scorer's choice",
        with_mean([mean_percent(searched, tasks[name], name) for name in tasks]),
    )


def points(X, y, target, y_target, task):
    """The mean of two models' accuracy, or of their R² cut off at -1."""
    if task == "classification":
        models = LogisticRegression(max_iter=1000), SVC()
    else:
        models = (
            TransformedTargetRegressor(m, transformer=StandardScaler()) for m in (Ridge(), SVR())
        )
    fitted = (make_pipeline(StandardScaler(), model).fit(X, y) for model in models)
    return 100 * np.mean([max(-1, model.score(target, y_target)) for model in fitted])


def gain(pair, task, n_known):
    X, y, target, y_target = pair
    is_known = (np.arange(len(target)) < n_known) & (np.isin(y_target, y) | (task == "regression"))
    known = np.where(is_known, y_target.astype(object), None)
    moved = skot.OTDomainAdapter(target_type=task).fit_transform(
        X, y, X_target=target, y_target=known
    )
    rest = target[n_known:], y_target[n_known:], task
    return points(moved, y, *rest) - points(X, y, *rest)


def gains(data, task, n_known, other_pairs=False):
    """Return a table with a row for each pair and draw."""
    names, kinds, pairs = zip(*shifts.survey(data, task, DRAWS, other_pairs), strict=True)
    found = Parallel(-1)(delayed(gain)(pair, task, n_known) for pair in pairs)
    return pd.DataFrame({"set": names, "kind": kinds, "gain": found})


def survey(data):
    header("gain in points", "drift sets", "population sets", "all", "pairs", "that lose over 2")
    for task, other_pairs, n_known in product(("classification", "regression"), (0, 1), (0, 10)):
        table = gains(data, task, n_known, other_pairs)
        means = table.groupby(["kind", "set"]).gain.mean()
        counts = np.array([len(table), (table.gain < -2).sum()]) / len(DRAWS)
        name = task + ", other pairs" * other_pairs + ", ten labels" * bool(n_known)
        row(name, [*means.groupby("kind").mean(), means.mean(), *counts])


def misplaced(task):
    """Count new target rows and those that are moved, then batches and those that are refused."""
    (X, _, target, y_target), rng = task, np.random.default_rng(0)
    seen = rng.random(len(target)) < 0.6
    adapter = skot.OTDomainAdapter("moments").fit(X, X_target=target[seen])
    new, labels, refused = target[~seen], y_target[~seen], 0
    batches = [rng.permutation(new)[:size] for size in (8, 10, 20, 50, 100, 1000)]
    batches += [new[labels == label] for label in np.unique(labels)[:10]]
    batches += [new[new[:, 0].argsort()[::step][:size]] for step in (1, -1) for size in (10, 40)]
    for batch in batches:
        try:
            adapter.transform(batch)
        except ValueError:
            refused += 1
    stacked = adapter.transform(np.vstack([new, X]))[: len(new)]
    return len(new), (stacked != new).any(axis=1).sum(), len(batches), refused


def origins(data):
    header("new target rows", "moved", "batches of them", "refused")
    found = sets(data)
    tasks = [task for part in found.values() for task in part]
    tasks += [
        t[2] for kind in ("classification", "regression") for t in shifts.survey(data, kind, DRAWS)
    ]
    counts = np.sum(Parallel(-1)(map(delayed(misplaced), tasks)), axis=0)
    print("| {:,} | {} | {:,} | {} |".format(*counts))
    scores = [
        cross_val_score(model, X, y, params={"X_target": (target,)}).mean()
        for X, y, target, _ in found["gas"]
        for model in pipelines("gas", "auto")
    ]
    print(f"\nCross-validation on the source rows of gas: {np.mean(scores):.2f}")


def defaults(data):
    header("accuracy", *COLUMNS)
    tasks = sets(data)
    row(
        "defaults", with_mean([mean_percent(accuracy, tasks[name], name, "auto") for name in tasks])
    )


if __name__ == "__main__":
    print_tables(__doc__, defaults, methods, simulated, scorer, survey, origins)
