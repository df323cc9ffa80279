"""Gromov-Wasserstein beside POT. Each row's name gives skot's mean objective over POT's."""

from functools import partial
from itertools import product

import numpy as np
import ot
from harness import Race
from scipy.spatial.distance import cdist

import skot


def pot_loop(X, Y, weight):
    """The structures are made beforehand."""
    shapes = [
        [
            (x.points, cdist(x.points, x.points) if x.structure is None else x.structure)
            for x in side
        ]
        for side in (X, Y)
    ]

    def solve(first, second):
        (x, A), (y, B) = first, second
        if not weight:
            return ot.gromov.gromov_wasserstein2(A, B, symmetric=True)
        M = cdist(x, y, "sqeuclidean")
        return ot.gromov.fused_gromov_wasserstein2(M, A, B, alpha=1 - weight, symmetric=True)

    return lambda: [solve(*pair) for pair in product(*shapes)]


def race(name, X, Y, weight=0, n_rows=None):
    ours = partial(skot.pairwise_distances, X, Y, metric="gromov", feature_weight=weight)
    peer = pot_loop(X[:n_rows], Y, weight)
    theirs = peer()
    ratio = np.mean(ours()[:n_rows] ** 2) / np.mean(theirs)
    work = f"{name}{', fused' * bool(weight)}: objective {ratio:.3f}"
    share = len(theirs) / (len(X) * len(Y))
    return Race(
        work, "POT loop", ours, peer, len(X) * len(Y), "pair", share, lambda *_: None, False
    )


def molecules(name, weight, data):
    clouds = skot.GraphClouds().fit_transform(data.graphs(name)[0])
    order = np.random.default_rng(0).permutation(len(clouds))
    return race(name, clouds[order[:80]], clouds[order[80:160]], weight, 10)


def shapes(n_points, n_clouds, data):
    rng = np.random.default_rng(0)
    sizes = (
        rng.integers(0.9 * n_points, 1.1 * n_points, 2 * n_clouds)
        if n_clouds > 1
        else [n_points] * 2
    )
    clouds = [skot.Cloud(rng.normal(size=(n, 3)) * rng.uniform(0.5, 2, 3)) for n in sizes]
    return race(f"clouds of {n_points:,} points", clouds[:n_clouds], clouds[n_clouds:])


def search(data):
    clouds = skot.GraphClouds().fit_transform(data.graphs("BZR")[0])
    is_query = np.arange(len(clouds)) % 5 == 0

    def find(algorithm):
        model = skot.OTKNeighborsTransformer(5, metric="gromov", algorithm=algorithm)
        return model.fit(clouds[~is_query]).kneighbors(clouds[is_query])

    sides = partial(find, "auto"), partial(find, "brute")
    return Race("5-NN, BZR", "skot's brute force", *sides, is_query.sum(), "query")


RACES = [
    *(partial(molecules, name, weight) for weight in (0, 0.5) for name in ("MUTAG", "BZR")),
    partial(shapes, 100, 10),
    search,
    partial(shapes, 2000, 1),
]
