"""Print accuracies beside plain baselines, for domain adaptation."""

from itertools import permutations

import numpy as np
from harness import print_tables, row
from joblib import Parallel, delayed
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize, scale
from sklearn.svm import SVC

import skot


def protocol(data, name, draws):
    """Twenty source rows a class (8 for dslr), for each ordered pair of domains."""
    if name == "moons":
        for angle in np.radians([20, 30, 40, 50, 60, 70]):
            turn = [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
            for seed in draws:
                target, y_target = make_moons(300, noise=0.1, random_state=seed + 1000)
                yield *make_moons(300, noise=0.1, random_state=seed), target @ turn, y_target
        return
    archive = data.load("office_caltech_surf" if name == "SURF" else "usps_mnist16")
    prepare = (lambda X: scale(normalize(X, "l1"))) if name == "SURF" else normalize
    domains = {
        key[2:]: (prepare(archive[key].astype(float)), archive[f"y{key[1:]}"])
        for key in archive
        if key[0] == "X"
    }
    for source, target in permutations(domains, 2):
        (X, y), each = domains[source], 8 if source == "dslr" else 20
        for rng in map(np.random.default_rng, draws):
            rows = np.concatenate(
                [rng.choice(np.flatnonzero(y == c), each, False) for c in np.unique(y)]
            )
            yield X[rows], y[rows], *domains[target]


def adapted(task, options, model=None):
    (X, y, target, y_target), model = task, KNeighborsClassifier(1) if model is None else model
    if options is None:
        return model.fit(X, y).score(target, y_target)
    pipeline = skot.make_adaptation_pipeline(skot.OTDomainAdapter(**options), model)
    return pipeline.fit(X, y, X_target=target).score(target, y_target)


def mean_percent(function, tasks, *arguments):
    return 100 * np.mean(
        Parallel(-1)(delayed(function)(task, *arguments) for task in tasks), axis=0
    )


def methods(data):
    print("| 1-NN accuracy, 10 draws | SURF | digits | moons |\n|---|---|---|---|")
    tasks = [list(protocol(data, name, range(10))) for name in ("SURF", "digits", "moons")]
    for options in (
        None,
        {},
        {"method": "propagation"},
        {"method": "lpl1"},
        {"method": "group_lasso"},
        {"method": "unbalanced"},
        {"reg": None},
    ):
        row(
            "not adapted" if options is None else options or "defaults",
            [mean_percent(adapted, part, options) for part in tasks],
        )


def searched(task):
    X, y, target, y_target = task
    pipeline = skot.make_adaptation_pipeline(skot.OTDomainAdapter(tol=0), KNeighborsClassifier(1))
    grid = {"otdomainadapter__reg": [1, 0.1, 0.3, 3], "otdomainadapter__max_iter": [None, 3]}
    search = GridSearchCV(pipeline, grid, scoring=skot.adaptation_scorer, cv=3, refit=False)
    settings = search.fit(X, y, X_target=(target,)).cv_results_["params"]
    scores = [
        pipeline.set_params(**params).fit(X, y, X_target=target).score(target, y_target)
        for params in settings
    ]
    return scores[search.best_index_], *scores


def scorer(data):
    print("| 1-NN accuracy | scorer's choice | defaults | best setting |\n|---|---|---|---|")
    for name, draws in (("SURF", 2), ("digits", 6), ("moons", 8)):
        chosen, *settings = mean_percent(searched, protocol(data, name, range(100, 100 + draws)))
        row(f"{name}, {draws} draws", [chosen, settings[0], max(settings)])


def harm(data):
    models = [
        KNeighborsClassifier(1),
        LogisticRegression(max_iter=5000),
        SVC(),
        ExtraTreesClassifier(random_state=0),
    ]
    print("| 5 draws | 1-NN | logistic | SVM | trees |\n|---|---|---|---|---|")
    splits = [
        train_test_split(*load_digits(return_X_y=True), test_size=0.5, random_state=k)
        for k in range(5)
    ]
    blobs = [
        (
            *make_blobs([200, 200], centers=[[0, 0], [8, 0]], random_state=k),
            *make_blobs([360, 40], centers=[[0, 0], [8, 0]], random_state=k + 9),
        )
        for k in range(5)
    ]

    def halves(factor=1, offset=0):
        return [
            (X / 16, y, target / 16 * factor + offset, y_target)
            for X, target, y, y_target in splits
        ]

    for name, tasks, options in (
        ("8x8 digits, no shift, not adapted", halves(), None),
        ("no shift, defaults", halves(), {}),
        ("offset, defaults", halves(offset=5), {}),
        ("units times 16, defaults", halves(factor=16), {}),
        ("blobs, 50/50 to 90/10, not adapted", blobs, None),
        ("defaults", blobs, {}),
        ("`reweight=False`", blobs, {"reweight": False}),
    ):
        row(name, [mean_percent(adapted, tasks, options, model) for model in models])


if __name__ == "__main__":
    print_tables(__doc__, methods, scorer, harm)
