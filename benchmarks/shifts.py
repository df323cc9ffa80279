"""Pairs of a source and a target, each as ``X, y, X_target, y_target``."""

import json
from itertools import permutations, product
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits, make_moons
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler, normalize, scale

REAL = {
    "hipc": [("stanford", lab) for lab in ("yale", "yale7", "miami", "nhlbi", "ucla")]
    + [("miami", "stanford")],
    "amazon": [("books", "dvd"), ("dvd", "elec"), ("elec", "kitchen"), ("kitchen", "books")],
    "mushrooms": [("enlarging", "tapering"), ("tapering", "enlarging")],
    "gas": [("b1", f"b{k}") for k in (2, 3, 4, 5, 6, 8, 9)],
    "heart": [("cleveland", place) for place in ("hungary", "swiss", "va")]
    + [("hungary", "cleveland")],
}
FEW_ROWS = "SURF", "digits", "moons"
SKADA = "covariate_shift", "target_shift", "conditional_shift", "subspace"


def drawn(archive, pair, rng):
    """Eight hundred random rows of each domain."""
    rows = [rng.permutation(len(archive[f"y_{domain}"]))[:800] for domain in pair]
    (X, y), (target, y_target) = (
        (archive[f"X_{d}"][k].astype(float), archive[f"y_{d}"][k])
        for d, k in zip(pair, rows, strict=True)
    )
    return X, y, target, y_target


def real(data, name, draws):
    archive = dict(data.load(f"shift_{name}"))
    for rng in map(np.random.default_rng, draws):
        for pair in REAL[name]:
            X, y, target, y_target = drawn(archive, pair, rng)
            if name in ("gas", "heart"):
                X, target = map(StandardScaler().fit(X).transform, (X, target))
            yield X, y, target, y_target


def few_rows(data, name, draws):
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


def gaussians(shift, draws):
    """Two classes 2 apart go from 50/50 to 10/90, and a noise feature shifts."""
    y, y_target = np.arange(500) % 2, (np.arange(500) % 10 > 0) * 1
    for rng in map(np.random.default_rng, draws):
        X, target = (rng.normal(size=(500, 2)) + np.outer(c, [2, 0]) for c in (y, y_target))
        yield X, y, target + np.array([0, shift]), y_target


def halves(draws, factor=1, offset=0, only=None):
    for seed in draws:
        X, target, y, y_target = train_test_split(
            *load_digits(return_X_y=True), test_size=0.5, random_state=seed
        )
        kept = slice(None) if only is None else y_target == only
        yield X, y, target[kept] * factor + offset, y_target[kept]


def simulated_by_skada(name, draws):
    from skada.datasets import make_shifted_datasets

    for seed in draws:
        X, y, domain = make_shifted_datasets(50, 50, shift=name, noise=0.2, random_state=seed)
        yield X[domain > 0], y[domain > 0], X[domain < 0], y[domain < 0]


def survey(data, task, draws, other_pairs=False):
    """Yield a set's name and kind, and a pair of its domains, from the folder ``shifts``."""
    sets = json.loads(Path(data.folder, "shifts", "sets.json").read_text("utf-8"))
    for name, about in sets.items():
        if about["task"] != task:
            continue
        archive, pairs = dict(data.load(f"shifts/{name}")), about["pairs"]
        if other_pairs:
            every = permutations([key[2:] for key in archive if key[0] == "X"], 2)
            # Where a name ends in a or b, that half of the specimens must not be on both sides.
            pairs = [
                [s, t]
                for s, t in every
                if [s, t] not in pairs and not {s[-1] + t[-1]} & {"aa", "bb"}
            ]
        for rng, pair in product(map(np.random.default_rng, draws), pairs):
            if len(np.unique(archive[f"y_{pair[0]}"])) > 1:
                yield name, about["kind"], drawn(archive, pair, rng)
