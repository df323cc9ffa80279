"""Barycentres, medoids and discriminant analysis.

Their peers need ``kmedoids``, ``pymanopt`` and ``autograd``.
"""

from contextlib import redirect_stdout
from functools import partial

import numpy as np
import ot
from datasets import Missing
from harness import Race

import skot


def threes(data):
    X, y, shape = data.images("MNIST")
    X = X[y == 3][:100] / X[y == 3][:100].sum(axis=1, keepdims=True)
    exact = skot.barycenter(X, support=shape, reg=1, tol=1e-10)

    def agree(ours, theirs):
        assert abs(ours - exact).sum() < abs(theirs.ravel() - exact).sum() < 0.05

    return Race(
        "barycentre, 100 MNIST threes, reg 1, `tol=1e-4`",
        "`convolutional_barycenter2d`",
        partial(skot.barycenter, X, support=shape, reg=1, tol=1e-4),
        partial(
            ot.bregman.convolutional_barycenter2d, X.reshape(-1, *shape), 1 / 27**2, stopThr=1e-6
        ),
        1,
        "call",
        agree=agree,
    )


def free_support(data):
    rng = np.random.default_rng(1)
    X = list(
        rng.normal(size=(100, 100, 2)) * rng.uniform(0.5, 2, (100, 1, 2))
        + rng.normal(size=(100, 1, 2))
    )

    def agree(*means):
        ours, theirs = np.mean(
            skot.pairwise_distances(X, means, p=2, support="clouds") ** 2, axis=0
        )
        assert ours <= theirs

    peer = partial(
        ot.lp.free_support_barycenter, X, [np.full(100, 0.01)] * 100, rng.normal(size=(100, 2))
    )
    return Race(
        "barycentre, 100 clouds of 100 points",
        "`free_support_barycenter`",
        partial(skot.barycenter, X, support="clouds"),
        peer,
        1,
        "call",
        agree=agree,
    )


def rings(data):
    try:
        from ot.dr import sinkhorn, wda
    except ImportError as error:
        raise Missing("pymanopt and autograd") from error
    rng, y = np.random.default_rng(0), np.arange(300) // 100
    angles, X = rng.uniform(0, 2 * np.pi, 300), rng.normal(size=(300, 10))
    X[:, :2] = 0.1 * X[:, :2] + (y + 1)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    start, masses = np.linalg.qr(rng.normal(size=(10, 2)))[0], np.full(100, 0.01)

    def ratio(axes):
        costs = [[ot.dist(X[y == c] @ axes, X[y == d] @ axes) for d in range(3)] for c in range(3)]
        table = np.array(
            [[np.vdot(sinkhorn(masses, masses, C, 1, 10), C) for C in row] for row in costs]
        )
        return np.trace(table) / np.triu(table, 1).sum()

    def agree(ours, theirs):
        assert ratio(ours.components_.T) <= ratio(theirs[0]) * (1 + 1e-6)

    def peer():
        with redirect_stdout(None):  # its optimiser prints every step
            return wda(X.copy(), y, P0=start)

    ours = partial(skot.WassersteinDiscriminantAnalysis(2, 1).fit, X, y)
    return Race(
        "discriminant analysis, three rings",
        "`ot.dr.wda`",
        ours,
        peer,
        1,
        "fit",
        agree=agree,
    )


def medoids(data, k):
    try:
        from kmedoids import fasterpam
    except ImportError as error:
        raise Missing("kmedoids") from error
    X = data.images("MNIST test")[0]
    X = X[:800].reshape(-1, 14, 2, 14, 2).sum(axis=(2, 4))

    def peer():
        return fasterpam(skot.pairwise_distances(X, support="grid"), k, random_state=0, n_cpu=1)

    def agree(ours, theirs):
        assert ours.inertia_ < 1.005 * theirs.loss

    ours = partial(skot.OTKMedoids(k, support="grid").fit, X)
    work = f"{k} medoids of 800 images of 14x14"
    return Race(work, "skot's matrix, then `fasterpam`", ours, peer, 1, "fit", agree=agree)


def centroids(data):
    X, y, shape = data.images("digits")
    classes = [X[:400][y[:400] == label] for label in range(10)]

    def agree(ours, theirs):
        for rows, *means in zip(classes, ours.centroids_, theirs, strict=True):
            found, least = np.sum(skot.pairwise_distances(rows, means, support=shape, p=2) ** 2, 0)
            assert found < 1.003 * least

    def exact():
        return [skot.barycenter(rows, support=shape, metric="emd") for rows in classes]

    ours = partial(skot.OTNearestCentroid(support=shape).fit, X[:400], y[:400])
    return Race(
        "centroids of 400 bare digits", "linear programs", ours, exact, 1, "fit", agree=agree
    )


RACES = [threes, free_support, centroids, *(partial(medoids, k=k) for k in (10, 50)), rings]
