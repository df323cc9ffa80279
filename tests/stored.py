"""Store one small estimator of each kind, with its answers, for later releases to load."""

import pickle
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import skot
from skot._stored import cache
from skot._stored.migrations import FORMAT

FOLDER = Path(__file__).parent / "stored"


def answers(model, X):
    methods = ("predict_proba", "predict", "transform", "transport", "inverse_transport")
    if len(getattr(getattr(model, "_fitted", None), "names", ())) > 1:
        methods = methods[:-1]  # it must be told which source to go back to
    found = {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}
    found = {name: getattr(x, "points", x) for name, x in found.items()}
    return {name: x.toarray() if hasattr(x, "toarray") else x for name, x in found.items()}


def fitted():
    rng = np.random.default_rng(0)
    (X, new), y = rng.random((2, 12, 4)), np.arange(12) % 2
    clouds = list(rng.random((12, 3, 2)))
    yield "classifier", skot.OTKNeighborsClassifier(support=(2, 2)).fit(X, y), new
    yield (
        "precomputed",
        skot.OTKNeighborsClassifier(metric="precomputed").fit(X @ X.T, y),
        new @ X.T,
    )
    yield (
        "regressor",
        skot.OTKNeighborsRegressor(support="clouds", metric="sliced").fit(clouds, X),
        clouds,
    )
    yield (
        "graph",
        skot.OTKNeighborsTransformer(cost=X[:4], reg=0.1, regularizer=skot.Tsallis(2)).fit(X),
        new,
    )
    yield (
        "kernel",
        skot.SinkhornDistanceTransformer(support=[3, 0, 1, 7], output="kernel").fit(X),
        new,
    )
    yield (
        "partial",
        skot.OTKNeighborsRegressor(
            support="line", cost=skot.Periodic(4), max_cost=1.5, normalize=False
        ).fit(X, y),
        new,
    )
    ring = skot.Geodesic(np.roll(np.eye(5), 1, axis=0), [4, 0, 1, 3])
    yield "geodesic", skot.OTKNeighborsRegressor(support=ring).fit(X, y), new
    shapes = [skot.Cloud(x, structure=abs(x[:, :1] - x[:, 0])) for x in clouds]
    yield "gromov", skot.OTKMedoids(2, metric="gromov", feature_weight=0.1).fit(shapes), shapes
    yield "unbalanced", skot.SinkhornDistanceTransformer(support=(2, 2), unbalanced=1).fit(X), new
    images = rng.random((6, 4, 4, 3))
    yield "images", skot.ImageClouds(center=True).fit(images), images
    yield "series", skot.SeriesClouds().fit(X), new
    yield "series_at_scales", skot.SeriesClouds(n_scales=2).fit(X), new
    graphs = [
        (1 - np.eye(4), [(size, "ab"[k]) for size in row]) for row, k in zip(X, y, strict=True)
    ]
    yield "graphs", skot.GraphClouds(1).fit(graphs), graphs
    yield "sliced", skot.SlicedOTEmbedding(3, support="clouds").fit(clouds), clouds
    yield "sliced_of_bins", skot.SlicedOTEmbedding(3, support=[3, 0, 1, 7]).fit(X), new
    yield "cloud_transformer", skot.CloudTransformer(center=True).fit(clouds), clouds
    yield "embedding", skot.LinearOTEmbedding(3, support="clouds", reg=0.1).fit(clouds), clouds
    yield "embedding_of_bins", skot.LinearOTEmbedding(3, cost=X[:4]).fit(X), new
    yield (
        "embedding_on_the_globe",
        skot.LinearOTEmbedding(3, support="clouds", cost="haversine").fit(clouds),
        clouds,
    )
    yield "kmeans", skot.OTKMeans(2, support="clouds").fit(clouds), clouds
    yield "kmedoids", skot.OTKMedoids(2, support=(2, 2)).fit(X), new
    yield "centroid", skot.OTNearestCentroid(support=[3, 0, 1, 7]).fit(X, y), new
    yield "learner", skot.GroundMetricLearner(support="clouds", max_rounds=1).fit(clouds, y), clouds
    yield "discriminant", skot.WassersteinDiscriminantAnalysis().fit(X, y), new
    yield "loss", skot.WassersteinLossClassifier().fit(X, y), new
    for method in ("auto", "moments", "transport", "lpl1", "gaussian", "quantile"):
        yield f"adapter_{method}", skot.OTDomainAdapter(method).fit(X, y, X_target=new), new
    several = skot.OTDomainAdapter("moments", columns=[0, 2])
    yield "adapter_sources", several.fit(X, y, X_target=new, sample_domain=np.arange(12) // 6), X
    pipeline = skot.make_adaptation_pipeline(
        skot.OTDomainAdapter(), skot.WassersteinLossClassifier()
    )
    yield "pipeline", pipeline.fit(X, y, X_target=new), new


def cached_jobs(memory):
    """Run each kind of job that has tiles."""
    X, options = np.arange(24).reshape(6, 4) % 7, {"support": (2, 2), "memory": memory}
    yield skot.pairwise_distances(X, **options)
    yield skot.pairwise_distances(X, X[:2], max_cost=1.2, normalize=False, **options)
    yield skot.pairwise_distances(X, cost=X[:4], reg=0.5, memory=memory)
    yield skot.OTKNeighborsTransformer(2, **options).fit_transform(X).toarray()
    yield skot.OTKNeighborsTransformer(radius=0.3, **options).fit_transform(X).toarray()
    yield skot.LinearOTEmbedding(reference=[[0, 0], [0.3, 1]], **options).fit_transform(X)


if __name__ == "__main__":
    folder = FOLDER / f"format_{FORMAT}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, model, X in fitted():
        if not (path := folder / f"{name}.pkl").exists():  # a stored one never changes
            path.write_bytes(pickle.dumps((model, X, answers(model, X)), protocol=4))
    if not (archive := FOLDER / f"cache_{cache.FORMAT}.zip").exists():
        with TemporaryDirectory() as memory:
            list(cached_jobs(memory))
            shutil.make_archive(archive.with_suffix(""), "zip", memory)
