"""Print time and peak memory at a usual size and at ten times it, and Dask's speed-up."""

import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import joblib
import numpy as np
from harness import duration, timed
from scipy import ndimage, sparse
from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import skot

rng = np.random.default_rng(0)


def digits(n):
    """The 8x8 digits, drawn again with noise on their ink."""
    return rng.choice(load_digits().data, n) * rng.uniform(0.5, 1.5, (n, 64))


def search_rows(n):
    train, queries = digits(n), digits(300)
    return lambda: skot.OTKNeighborsTransformer(support=(8, 8)).fit(train).kneighbors(queries)


def described_rows(n):
    """Enlarged digits fill most of their 28 x 28 pixels, as photos of objects do."""
    images = ndimage.zoom(digits(n + 20).reshape(-1, 8, 8), (1, 3.5, 3.5), np.uint8, order=1)
    model = make_pipeline(skot.ImageClouds(), skot.OTKNeighborsTransformer(3, p=2))
    return lambda: model.fit(images[20:]).transform(images[:20])


def matrix_rows(n):
    X, Y = digits(n), digits(300)
    return lambda: skot.pairwise_distances(X, Y, support=(8, 8))


def image_bins(n, **options):
    X = rng.random((6, round(n**0.5), round(n**0.5)))
    return lambda: skot.pairwise_distances(X[:3], X[3:], support="grid", **options)


def separable_bins(n):
    return image_bins(n, p=2, metric="sinkhorn")


def vocabulary(n):
    embeddings = rng.standard_normal((n, 300), np.float32)
    words = (n * rng.random(2050 * 30) ** 3).astype(int)
    X = sparse.csr_array((np.ones(len(words)), (np.arange(len(words)) // 30, words)), (2050, n))
    return lambda: skot.OTKNeighborsTransformer(support=embeddings).fit(X[50:]).kneighbors(X[:50])


def tree_nodes(n):
    children = np.arange(1, n)
    parents = np.maximum(children - rng.integers(1, 30, n - 1), 0)
    tree = sparse.coo_array((rng.random(n - 1), (parents, children)), (n, n))
    X = sparse.csr_array(
        (np.ones(10**5), (np.arange(10**5) // 1000, rng.integers(n, size=10**5))), (100, n)
    )
    return lambda: skot.pairwise_distances(X, support=skot.Geodesic(tree))


def adapter_rows(n):
    X, target = rng.normal(size=(2, n, 7))
    return lambda: skot.OTDomainAdapter("transport").fit_transform(
        X, X[:, 0] > 0, X_target=2 * target + 1
    )


def measure(make, size):
    with threadpool_limits(1):
        make(max(size // 20, 150))()  # load the kernels
        seconds = timed(make(size))[0]
    kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{size:,}: {duration(seconds)}, {kibibytes / 1024:.0f} MiB"


def dask_speed_up():
    from distributed import Client

    X, times = digits(3200), []
    for n_workers in (1, 2):
        with (
            Client(
                n_workers=n_workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
            ),
            joblib.parallel_config("dask"),
        ):
            skot.pairwise_distances(X[:400], support=(8, 8))
            times.append(timed(lambda: skot.pairwise_distances(X, support=(8, 8)))[0])
    print(
        f"\nDask, {len(X) * (len(X) + 1) // 2:,} EMD pairs: one worker {times[0]:.1f} s, two "
        f"{times[1]:.1f} s"
    )


if __name__ == "__main__":
    print("| work | usual | ten times |\n|---|---|---|")
    for name, make, size in (
        ("5-NN of 300 digits, by training rows", search_rows, 1500),
        ("describing images, and 3-NN of 20, by training rows", described_rows, 6000),
        ("EMD to 300 digits, by rows", matrix_rows, 300),
        ("9 EMDs between noise images, by bins", image_bins, 256),
        ("9 separable Sinkhorn values, by bins", separable_bins, 4096),
        ("5-NN of 50 in 2,000 documents, by vocabulary", vocabulary, 20_000),
        ("100 rows of 1,000 taxa on a deep tree, by nodes", tree_nodes, 100_000),
        ('the adapter with `"transport"`, 7 features, by rows', adapter_rows, 3000),
    ):
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            cells = fresh.map(measure, [make] * 2, [size, 10 * size])
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    dask_speed_up()
