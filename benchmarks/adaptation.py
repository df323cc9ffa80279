"""Print the accuracy of domain adaptation, beside no adaptation and SKADA. Needs ``skada``."""

import warnings

import numpy as np
import shifts
from harness import header, print_tables, row
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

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


def misjudged(task):
    """Count batches of new target rows, and those that are moved or refused."""
    (X, y, target, y_target), rng = task, np.random.default_rng(0)
    seen = rng.random(len(target)) < 0.6
    adapter, new, labels = (
        skot.OTDomainAdapter("moments").fit(X, y, X_target=target[seen]),
        target[~seen],
        y_target[~seen],
    )
    batches = [rng.permutation(new)[:size] for size in (1, 2, 5, 8, 10, 20, 50, 100, 1000) * 2]
    batches += [new[labels == label][:size] for label in np.unique(labels) for size in (10, 1000)]
    batches += [new[new[:, 0].argsort()[::step][:size]] for step in (1, -1) for size in (10, 40)]
    moved = refused = 0
    for batch in batches:
        try:
            moved += not np.array_equal(adapter.transform(batch), batch)
        except ValueError:
            refused += 1
    return len(batches), moved, refused


def batches(data):
    header("new target batches", "moved", "refused")
    tasks = [task for part in sets(data).values() for task in part]
    print(
        "| {:,} | {} | {} |".format(*np.sum(Parallel(-1)(map(delayed(misjudged), tasks)), axis=0))
    )


if __name__ == "__main__":
    print_tables(__doc__, methods, simulated, scorer, batches)
