"""Exact 5-NN searches, fit included."""

from functools import partial

import numpy as np
import ot
import peers
from datasets import grid_points
from harness import Race, first_values_agree, roughly
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import normalize

import skot


def nearest(train, queries, **options):
    return skot.OTKNeighborsTransformer(**options).fit(train).kneighbors(queries)[0]


def five_least(distances):
    return np.sort(distances)[:, :5]


def split_images(data, name):
    X, _, shape = data.images(name)
    if name == "digits":
        return X[300:], X[:300], shape
    return X, data.images("MNIST test")[0][:100], shape


def images(data, name, p=1, reg=None):
    train, queries, shape = split_images(data, name)
    cost, sampled = cdist(*[grid_points(shape)] * 2) ** p, 3 if name == "digits" and not reg else 1
    solve = partial(peers.pot_batch, reg=reg) if reg else peers.pot_loop
    work = f"5-NN, {f'Sinkhorn at reg {reg}' if reg else 'EMD'}, {name}" + f", `p={p}`" * (p != 1)
    return Race(
        work,
        "POT batch" if reg else "POT loop",
        partial(nearest, train, queries, support=shape, p=p, reg=reg),
        lambda: five_least(solve(queries[:sampled], train, cost)) ** (1 / p),
        len(queries),
        "query",
        sampled / len(queries),
        roughly if reg else None,
    )


def against_brute_force(work, train, queries, **options):
    ours = partial(nearest, train, queries, **options)
    return Race(
        work, "skot's brute force", ours, partial(ours, algorithm="brute"), len(queries), "query"
    )


def digit_options(data, work, **options):
    train, queries, shape = split_images(data, "digits")
    return against_brute_force(work, train, queries[:100], support=shape, **options)


def noise(data):
    X = np.random.default_rng(0).random((1100, 64))
    return against_brute_force("5-NN, EMD, uniform noise", X[100:], X[:100], support=(8, 8))


def grid_search(data):
    X, y, shape = data.images("digits")
    grid, cost = {"reg": [1, 0.3, 0.1], "max_iter": [3, None]}, cdist(*[grid_points(shape)] * 2)
    search = GridSearchCV(skot.OTKNeighborsClassifier(support=shape, tol=1e-6), grid, refit=False)
    settings = [(reg, max_iter) for reg in grid["reg"] for max_iter in grid["max_iter"]]
    rows = normalize(X[:101], "l1") + 1e-17

    def peer():
        options = {"stopThr": 1e-6, "warn": False}
        return [
            ot.sinkhorn2(rows[k], rows[k + 1], cost, reg, numItermax=max_iter or 10**7, **options)
            for reg, max_iter in settings
            for k in range(100)
        ]

    def agree(_, theirs):
        ours = [
            skot.pairwise_distances(
                X[:100], X[1:101], support=shape, reg=reg, max_iter=k
            ).diagonal()
            for reg, k in settings
        ]
        roughly(ours, theirs)

    pairs = round(len(settings) * len(X) ** 2 * 4 / 5)
    return Race(
        "GridSearchCV, all digits",
        "`ot.sinkhorn2` loop",
        partial(search.fit, X, y),
        peer,
        1,
        "search",
        600 / pairs,
        agree,
        compiles=False,
    )


def documents(data, name, embeddings):
    train, test, archive = data.documents(name)
    vectors = archive[embeddings].astype(float)

    def as_clouds(X):
        return [
            (vectors[row.indices], row.data.astype(float))
            for row in (X[[k]] for k in range(X.shape[0]))
        ]

    queries, others = as_clouds(test[:3]), as_clouds(train)
    return Race(
        f"5-NN, {name}, {vectors.shape[1]} dimensions",
        "POT loop",
        partial(nearest, train, test, support=vectors),
        lambda: five_least(peers.pot_clouds(queries, others)),
        test.shape[0],
        "query",
        3 / test.shape[0],
        partial(first_values_agree, rtol=1e-5),  # ot.dist loses digits between equal words
    )


def clouds(data):
    train, queries, shape = split_images(data, "MNIST")
    train, queries = (
        [(grid_points(shape)[x > 0], x[x > 0]) for x in X] for X in (train, queries[:30])
    )
    ours = partial(
        nearest, *([skot.Cloud(*cloud) for cloud in X] for X in (train, queries)), support="clouds"
    )
    return Race(
        "5-NN, MNIST as weighted clouds",
        "POT loop",
        ours,
        lambda: five_least(peers.pot_clouds(queries[:1], train)),
        30,
        "query",
        1 / 30,
    )


RACES = [
    partial(images, name="digits"),
    partial(images, name="MNIST"),
    partial(images, name="digits", p=2),
    partial(images, name="digits", reg=0.1),
    partial(
        digit_options,
        work="5-NN, divergence at reg 0.3, digits",
        metric="sinkhorn_divergence",
        reg=0.3,
    ),
    partial(digit_options, work="50-NN, EMD, digits", n_neighbors=50),
    partial(digit_options, work="5-NN, Sinkhorn at reg 3 (weak bounds)", reg=3),
    noise,
    grid_search,
    partial(documents, name="Twitter", embeddings="embeddings"),
    partial(documents, name="BBC Sport", embeddings="embeddings"),
    partial(documents, name="Twitter", embeddings="embeddings_minilm"),
    partial(documents, name="BBC Sport", embeddings="embeddings_minilm"),
    clouds,
]
