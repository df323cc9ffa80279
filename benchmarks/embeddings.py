"""Print the embeddings' accuracy on series, graphs and sets, beside each field's own tool."""

import json
import subprocess
import tracemalloc
from pathlib import Path

import networkx as nx
import numpy as np
import ot
import pandas as pd
from datasets import GRAPH_SETS
from harness import duration, features_and_time, header, print_tables, row, timed
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.model_selection import GroupKFold, RepeatedStratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import skot

FOLDS = RepeatedStratifiedKFold(n_splits=10, n_repeats=3, random_state=1)


def cross_validated(X, y, *steps):
    return 100 * cross_val_score(make_pipeline(*steps), X, y, cv=FOLDS).mean()


def series(data):
    peer = Path(__file__).with_name("minirocket.py")
    command = ["uv", "run", "--isolated", "--no-project", "--with", "aeon", peer, data.folder]
    theirs, table = json.loads(subprocess.check_output(command)), []
    for name, (X, y, test, y_test) in data.archive_of_series().items():
        plain = KNeighborsClassifier(1).fit(X, y).score(test, y_test)
        embed = make_pipeline(skot.SeriesClouds(n_scales=8), skot.SlicedOTEmbedding())
        with threadpool_limits(1):
            seconds, (X, test) = features_and_time(embed, X, test)
        model = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(0, 5, 11))).fit(X, y)
        table.append([100 * plain, *theirs[name], 100 * model.score(test, y_test), seconds])
    header("UCR sets", "Euclidean 1-NN", "MiniRocket", "its seconds", "skot", "its seconds")
    table = np.array(table)
    for name, part in {"chosen on": table[::2], "the others": table[1::2], "all": table}.items():
        row(f"{len(part)}, {name}", np.where([0, 0, 1, 0, 1], part.sum(axis=0), part.mean(axis=0)))
    ratios = table[:, 2] / table[:, 4]
    print(
        f"\nTimes as fast: {ratios.min():.1f} to {ratios.max():.1f}, median {np.median(ratios):.1f}"
    )


def weisfeiler_lehman(graphs, n_hops=3):
    """Return the normalised subtree kernel (Shervashidze et al. 2011)."""
    codes, rows, columns = {}, [], []
    for k, (adjacency, labels) in enumerate(graphs):
        around = np.split(adjacency.indices, adjacency.indptr[1:-1])
        for hop in range(n_hops + 1):
            labels = np.array([codes.setdefault((hop, x), len(codes)) for x in labels])
            rows, columns = rows + [k] * len(labels), columns + labels.tolist()
            labels = [(x, *sorted(labels[own])) for x, own in zip(labels, around, strict=True)]
    counts = normalize(sparse.csr_array((np.ones(len(rows)), (rows, columns))))
    return (counts @ counts.T).toarray()


def graphs(data):
    header(
        "SVC", "Weisfeiler-Lehman kernel", "linear embedding", "sliced embedding", "fused Gromov"
    )
    table = []
    for name in GRAPH_SETS:
        graphs, y = data.graphs(name)
        table.append(
            [cross_validated(weisfeiler_lehman(graphs), y, SVC(C=10, kernel="precomputed"))]
        )
        for embedding in (skot.LinearOTEmbedding(), skot.SlicedOTEmbedding()):
            table[-1].append(cross_validated(graphs, y, skot.GraphClouds(), embedding, SVC(C=10)))
        clouds = skot.GraphClouds().fit_transform(graphs)
        distances = skot.pairwise_distances(clouds, metric="gromov", feature_weight=0.5, n_jobs=-1)
        kernel = np.exp(-distances / distances.mean())
        table[-1].append(cross_validated(kernel, y, SVC(C=10, kernel="precomputed")))
        row(name, table[-1])
    row("mean", np.mean(table, axis=0))


def copies(data):
    """Count the samples that Gromov-Wasserstein finds at 0 from a reordered copy."""
    rng, shapes = np.random.default_rng(0), {}
    for name in ("MUTAG", "BZR"):
        shapes[name] = [
            x.structure for x in skot.GraphClouds().fit_transform(data.graphs(name)[0][:60])
        ]
    trees = [nx.random_labeled_tree(100, seed=k) for k in range(30)]
    shapes["trees of 100 nodes"] = list(map(nx.floyd_warshall_numpy, trees))
    shapes["clouds"] = [cdist(x, x) for x in rng.normal(size=(30, 100, 3))]
    header("found at 0, %", "POT", "skot")
    for name, matrices in shapes.items():
        found = []
        for A in matrices:
            B = A[np.ix_(order := rng.permutation(len(A)), order)]
            pair = [skot.Cloud(np.zeros(len(A)), structure=x) for x in (A, B)]
            ours = skot.pairwise_distances(pair, metric="gromov")[0, 1] ** 2
            found.append([ot.gromov.gromov_wasserstein2(A, B), ours])
        row(name, 100 * np.mean(np.less(found, 1e-9), axis=0))


def sets(data):
    header("ten folds", "pooled values, SVC", "clouds, 1-NN", "linear, SVC", "sliced, SVC")
    for name, file, key in (("ENZYMES", "enzymes", "cloud"), ("Musk 1", "mil_musk1", "bag")):
        archive = data.load(file)
        table, y = pd.DataFrame(archive["points"]).assign(key=archive[key]), archive["y"]
        clouds, scaler = (
            skot.clouds_from_frame(table, "key"),
            skot.CloudTransformer(StandardScaler()),
        )
        pooled = table.groupby("key").agg(["mean", "min", "max"]).to_numpy()
        routes = [
            (pooled, y, StandardScaler(), SVC(C=10)),
            (clouds, y, scaler, skot.OTKNeighborsClassifier(1, p=2)),
            (clouds, y, scaler, skot.LinearOTEmbedding(), SVC(C=10)),
            (clouds, y, skot.SlicedOTEmbedding(), SVC(C=10)),
        ]
        row(name, [cross_validated(*route) for route in routes])


def cytometry(data):
    """Predict a gate's share in runs of 500 cells, with whole tubes held out."""
    archive, errors = data.load("cytometry_hipc"), []
    runs = StandardScaler().fit_transform(archive["cells"][:, :3000].reshape(-1, 7))
    runs, tubes = runs.reshape(-1, 500, 7), np.arange(90) // 6
    y = 100 * (archive["gate"][:, :3000] == 1).reshape(-1, 500).mean(axis=1)
    for train, test in GroupKFold(5).split(runs, y, tubes):
        clusters = KMeans(30, random_state=0).fit(runs[train].reshape(-1, 7))
        features = [np.array([np.bincount(clusters.predict(x), minlength=30) for x in runs]) / 500]
        for kind in (skot.LinearOTEmbedding, skot.SlicedOTEmbedding):
            features.append(kind(support="clouds").fit(runs[train]).transform(runs))
        models = [RidgeCV(np.logspace(-4, 3, 15)).fit(X[train], y[train]) for X in features]
        pairs = zip(models, features, strict=True)
        errors.append([abs(model.predict(X[test]) - y[test]).mean() for model, X in pairs])
    header("error in points", "shares of 30 clusters", "linear embedding", "sliced embedding")
    print("| a cell type's share | {:.2f} | {:.2f} | {:.2f} |".format(*np.mean(errors, axis=0)))


def growth(data):
    header("points in 10 dimensions", "time", "memory added to `Clouds`", "to a list of arrays")
    skot.SlicedOTEmbedding(support="clouds").fit(np.ones((2, 3, 10)))
    for n_clouds in (100, 1000):
        stack, peaks = np.random.default_rng(0).normal(size=(n_clouds, 10_000, 10)), []
        points = stack.reshape(-1, 10)
        clouds = skot.Clouds(points, np.ones(len(points)), np.arange(n_clouds + 1) * 10_000)
        embed = skot.SlicedOTEmbedding(support="clouds").fit_transform
        seconds = timed(lambda embed=embed, clouds=clouds: embed(clouds))[0]
        for X in (clouds, list(stack)):
            tracemalloc.start()
            embed(X)
            peaks.append(f"{tracemalloc.get_traced_memory()[1] / 2**20:.0f} MiB")
            tracemalloc.stop()
        print(f"| {len(points):,} | {duration(seconds)} | {' | '.join(peaks)} |")


if __name__ == "__main__":
    print_tables(__doc__, series, graphs, copies, sets, cytometry, growth)
