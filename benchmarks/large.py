"""Time exact transport between large images and clouds, on one thread."""

import argparse
import itertools
import multiprocessing
import resource
import subprocess
from functools import partial

import numpy as np
from datasets import Data
from harness import duration, header, timed
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import skot

TOTAL = 10**9  # GridOT takes whole masses with this sum


def image_pairs(data, side):
    """All pairs within each class of DOTmark; from 256 x 256 on, only consecutive ones."""
    for images in data.load("dotmark512").values():
        cells = images.reshape(-1, side, 512 // side, side, 512 // side).sum(axis=(2, 4))
        whole = (cells / cells.sum(axis=(1, 2), keepdims=True) * TOTAL).astype(np.int64)
        for image in whole:
            image.flat[image.argmax()] += TOTAL - image.sum()
        yield from itertools.pairwise(whole) if side >= 256 else itertools.combinations(whole, 2)


def cloud_pair(n, dim):
    x, y = np.random.default_rng(0).normal(size=(2, n, dim))
    return x, y * np.linspace(0.8, 1.2, dim) + 0.3


def distance(x, y, **options):
    return skot.pairwise_distances([x], [y], **options)[0, 0]


def gridot(program, a, b):
    text = " ".join(map(str, [len(a), *a.ravel(), *-b.ravel()]))
    done = subprocess.run([program], input=text, text=True, capture_output=True, check=True)
    cost, seconds = done.stdout.split()
    return float(seconds), (int(cost) / TOTAL) ** 0.5


def pot_images(cost, a, b):
    """Cancel shared mass first, which POT leaves to its users."""
    import ot

    net = (a - b) / TOTAL
    matrix = partial(cdist, np.argwhere(net > 0), np.argwhere(net < 0), cost)
    return timed(lambda: ot.emd2(net[net > 0], -net[net < 0], matrix(), numItermax=10**10))


def pot_clouds(x, y):
    import ot  # it imports PyTorch, whose memory would hide skot's

    return timed(lambda: ot.emd2([], [], ot.dist(x, y), numItermax=10**10) ** 0.5)


def measure(make_pairs, peer, options):
    """Return skot's mean time, the MiB it adds to the peak, and the peer's mean time."""
    pairs = list(make_pairs())
    with threadpool_limits(1):
        for side in (8, 48):  # to load the kernels
            images = np.random.default_rng(0).random((2, side, side))
            distance(*images, **options | {"support": "grid"})
        distance(*cloud_pair(2000, 8), support="clouds")
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        ours = [timed(partial(distance, *pair, **options)) for pair in pairs]
        peak = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
        theirs = [peer(*pair) for pair in pairs] if peer else None
    if theirs:
        np.testing.assert_allclose(np.array(ours)[:, 1], np.array(theirs)[:, 1], rtol=1e-9)
    return np.mean(ours, axis=0)[0], peak, theirs and np.mean(theirs, axis=0)[0]


def jobs(data, program):
    for side in (32, 64, 128, 256, 512):
        peer = partial(gridot, program) if program and side < 512 else None
        pairs, options = partial(image_pairs, data, side), {"support": "grid", "p": 2}
        yield f"W2, {side} x {side} images", "GridOT", pairs, peer, options
    for cost, side in itertools.product(("euclidean", "cityblock"), (64, 256)):
        peer = partial(pot_images, cost) if side == 64 else None
        pairs, options = partial(image_pairs, data, side), {"support": "grid", "cost": cost}
        yield f"W1, {cost}, {side} x {side} images", "`ot.emd2`", pairs, peer, options
    for n, dim in ((2000, 2), (8000, 2), (32_000, 2), (100_000, 2), (8000, 3), (4000, 32)):
        pairs, options = partial(map, cloud_pair, [n], [dim]), {"support": "clouds", "p": 2}
        peer = pot_clouds if n <= 8000 else None
        yield f"W2, {n:,} points in {dim} dimensions", "`ot.emd2`", pairs, peer, options


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="the folder that holds dotmark512.npz")
    parser.add_argument("--gridot", help="the path of a GridOT program")
    parser.add_argument("--only", default="", help="run only the rows whose name holds this text")
    arguments = parser.parse_args()
    header("work", "skot", "added memory", "baseline", "its time", "ratio")
    for work, baseline, *job in jobs(Data(arguments.data), arguments.gridot):
        if arguments.only in work:
            with multiprocessing.get_context("spawn").Pool(1) as pool:  # for its own peak
                ours, peak, theirs = pool.apply(measure, job)
            versus = f"{baseline} | {duration(theirs)} | {theirs / ours:.1f}x" if theirs else "| |"
            print(f"| {work} | {duration(ours)} | {peak:.0f} MiB | {versus} |", flush=True)
