"""Distance matrices, through `skot.pairwise_distances`."""

from functools import partial

import numpy as np
import ot
import peers
from datasets import grid_points
from harness import Race, roughly
from scipy.ndimage import zoom
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance

import skot


def image_job(data, name, n_rows, n_cols, **options):
    X, _, shape = data.images(name)
    X, Y = X[:n_rows], X[n_rows : n_rows + n_cols]
    cost = cdist(*[grid_points(shape)] * 2, options.get("cost", "euclidean"))
    return X, Y, cost, partial(skot.pairwise_distances, X, Y, support=shape, **options)


def emd(data, name, baseline, cost="euclidean"):
    size, sampled = (300, 10) if name == "digits" else (70, 5)
    X, Y, matrix, ours = image_job(data, name, size, size, cost=cost)
    if baseline == "POT core":
        peer = peers.pot_core(X[:sampled], Y, matrix)
    else:
        peer = partial(peers.pot_loop, X[:sampled], Y, matrix)
    work = f"EMD, {name}" + ", squared cost" * (cost != "euclidean")
    return Race(work, baseline, ours, peer, size**2, peer_share=sampled / size)


def sinkhorn(data, name, reg):
    n_rows, sampled = (150, 10) if name == "digits" else (30, 4)
    X, Y, cost, ours = image_job(data, name, n_rows, 200, reg=reg)
    peer = partial(peers.pot_batch, X[:sampled], Y, cost, reg)
    work = f"Sinkhorn, {name}, reg {reg}"
    return Race(work, "POT batch", ours, peer, n_rows * 200, "pair", sampled / n_rows, roughly)


def three_sweeps(data):
    X, Y, cost, ours = image_job(data, "digits", 300, 300, reg=0.3, max_iter=3, tol=0)
    a, b = X[0] / X[0].sum() + 1e-17, Y[0] / Y[0].sum() + 1e-17
    expected = ot.sinkhorn2(a, b, cost, 0.3, numItermax=3, warn=False)
    exact = image_job(data, "digits", 300, 300)[-1]
    work = "Sinkhorn, digits, `max_iter=3`"
    return Race(
        work, "skot's EMD", ours, exact, 300**2, agree=lambda found, _: roughly(found, expected)
    )


def two_threads(data):
    one = image_job(data, "digits", 600, 600)[-1]
    work = "EMD, digits, `n_jobs=2`"
    return Race(
        work, "`n_jobs=1`", partial(one, n_jobs=2), one, 600**2, agree=np.testing.assert_array_equal
    )


def spectra(data):
    X, bins = np.random.default_rng(0).random((2, 1000, 256)), np.arange(256)

    def peer():
        return [[wasserstein_distance(bins, bins, a, b) for b in X[1]] for a in X[0, :3]]

    ours = partial(skot.pairwise_distances, *X, support="line")
    return Race("W1, 256 bins on a line", "SciPy loop", ours, peer, 10**6, peer_share=0.003)


def large_images(data):
    X = np.array(
        [
            zoom(image.reshape(8, 8), 8, order=1).ravel() + 0.1
            for image in data.images("digits")[0][:50]
        ]
    )
    cost = cdist(*[grid_points((64, 64))] * 2, "sqeuclidean")
    reg = 0.05 * cost.mean()
    ours = partial(
        skot.pairwise_distances, X[:10], X[10:], support=(64, 64), cost="sqeuclidean", reg=reg
    )
    peer = partial(peers.pot_batch, X[:1], X[10:], cost, reg)
    return Race(
        "Sinkhorn, 64x64 images, squared cost", "POT batch", ours, peer, 400, "pair", 0.1, roughly
    )


def sliced(data):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 500, 3)) * rng.uniform(0.5, 2, (200, 1, 3))

    def peer():
        return [ot.sliced_wasserstein_distance(X[0], y, seed=0) for y in X]

    ours = partial(skot.pairwise_distances, X, X.copy(), support="clouds", metric="sliced", p=2)
    return Race(
        "sliced, 200 clouds of 500 points", "POT loop", ours, peer, 200**2, peer_share=1 / 200
    )


RACES = [
    partial(emd, name="digits", baseline="POT loop"),
    partial(emd, name="digits", baseline="POT core"),
    partial(emd, name="digits", baseline="POT loop", cost="sqeuclidean"),
    partial(emd, name="MNIST", baseline="POT loop"),
    partial(emd, name="MNIST", baseline="POT core"),
    partial(sinkhorn, name="digits", reg=1),
    partial(sinkhorn, name="digits", reg=0.1),
    partial(sinkhorn, name="MNIST", reg=1),
    three_sweeps,
    two_threads,
    spectra,
    large_images,
    sliced,
]
