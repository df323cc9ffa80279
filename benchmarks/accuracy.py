"""Print accuracies beside plain baselines, for images, spectra and documents."""

import fields
import numpy as np
import pandas as pd
from harness import header, print_tables, row, timed
from joblib import Parallel, delayed
from scipy import ndimage, sparse
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC
from sklearn.utils import shuffle

import skot


def score(split, *steps):
    X, y, test, y_test = split
    return 100 * make_pipeline(*steps).fit(X, y).score(test, y_test)


def nearest(k, **options):
    return skot.OTKNeighborsClassifier(k, n_jobs=-1, **options)


def split(X, y, n):
    return X[:n], y[:n], X[n:], y[n:]


def image_splits(data):
    (X, y, _), (test, y_test, _) = data.images("MNIST"), data.images("MNIST test")
    usps = data.load("usps_mnist16")
    return {
        "MNIST": (X, y, test, y_test),
        "USPS": split(*shuffle(usps["X_usps"], usps["y_usps"], random_state=0), 900),
        "digits": split(*data.images("digits")[:2], 900),
    }


def image_row(name, parts, center=False):
    side, describe = round(parts[0].shape[1] ** 0.5), skot.ImageClouds(center=center)
    row(
        name,
        [
            score(parts, KNeighborsClassifier(3)),
            score(parts, nearest(3, support=(side, side))),
            score(parts, describe, nearest(3, p=2)),
            score(parts, SVC(C=10)),
            score(parts, describe, skot.LinearOTEmbedding(n_jobs=-1), SVC(C=10)),
        ],
    )


IMAGE_COLUMNS = (
    "pixels, 3-NN",
    "EMD on pixels, 3-NN",
    "clouds, 3-NN",
    "pixels, SVC",
    "embedding, SVC",
)


def images(data):
    header("images", *IMAGE_COLUMNS)
    for name, parts in image_splits(data).items():
        image_row(name, parts)


def shifted(data):
    (X, y, _), rng = data.images("MNIST"), np.random.default_rng(0)
    padded = np.pad(X[:2000].reshape(-1, 28, 28), ((0, 0), (2, 2), (2, 2)))
    X = np.array([np.roll(image, rng.integers(-4, 5, 2), (0, 1)).ravel() for image in padded])
    header("shifted MNIST", *IMAGE_COLUMNS)
    for center in (False, True):
        image_row(f"`center={center}`", split(X, y[:2000], 1000), center)


def no_support(data):
    header("3-NN", "Euclidean", '`support="line"`', "no `support`")
    mnist, rng = data.images("MNIST"), np.random.default_rng(1)
    y = rng.integers(4, size=600)
    draws = rng.normal(0.5 * y[:, None], 1, (600, 40)).clip(-3, 5)
    peaks = rng.uniform(40, 260, (4, 3))[y] + rng.normal(0, 10, (600, 1))
    for name, parts in {
        "digits": split(*data.images("digits")[:2], 900),
        "MNIST, 1,000 rows": split(mnist[0][:2000], mnist[1][:2000], 1000),
        "simulated histograms": split(
            np.array([np.histogram(x, 100, (-3, 5))[0] for x in draws]), y, 100
        ),
        "simulated spectra": split(
            np.exp(-((np.arange(300) - peaks[..., None]) ** 2) / 2).sum(axis=1), y, 100
        ),
    }.items():
        row(
            name,
            [
                score(parts, model)
                for model in (KNeighborsClassifier(3), nearest(3, support="line"), nearest(3))
            ],
        )


def spectra(data):
    header("top hit", "cosine", "the field's tool", "plain EMD", "with `max_cost`", "and weights")
    peaks, is_library, archive = data.peak_lists()
    y, train, test = archive["compound"], np.flatnonzero(is_library), np.flatnonzero(~is_library)

    def top_hit(X, model):
        return score((X[train], y[train], X[test], y[test]), model)

    mz, heights = np.vstack(peaks).T
    binned = sparse.csr_array((np.sqrt(heights), (mz / 0.02).astype(int), archive["offsets"]))
    plain, weighted = (
        skot.Clouds(mz[:, None], w, archive["offsets"]) for w in (heights, mz * np.sqrt(heights))
    )
    flash = 100 * np.mean(y[train][fields.flash_search(peaks, is_library, archive)()] == y[test])
    cosine, near = KNeighborsClassifier(1, metric="cosine"), nearest(1, max_cost=0.02)
    found = [top_hit(binned, cosine), flash, top_hit(plain, nearest(1))]
    row("MassBank", [*found, top_hit(plain, near), top_hit(weighted, near)])

    archive = data.load("maldi_bacteria")
    roots, y, mz = np.sqrt(archive["intensity"]), archive["y"], archive["mz"]
    X = (roots - ndimage.median_filter(roots, (1, 51))).clip(0)
    train, test = archive["biorep"] == 1, archive["biorep"] != 1
    print()
    header("top hit", "cosine", "plain EMD", "`max_cost=10`")
    models = cosine, nearest(1, support=mz), nearest(1, support=mz, max_cost=10)
    row("MALDI", [top_hit(X, model) for model in models])


def documents(data):
    header(
        "documents",
        "words, 5-NN",
        "TF-IDF, 5-NN",
        "GloVe, 5-NN",
        "MiniLM, 5-NN",
        "TF-IDF, SVC",
        "GloVe embedding, SVC",
        "MiniLM embedding, SVC",
    )
    for name in ("Twitter", "BBC Sport"):
        train, test, archive = data.documents(name)
        parts = train, archive["y"][archive["is_train"]], test, archive["y"][~archive["is_train"]]
        vectors = archive["embeddings"], archive["embeddings_minilm"]
        routes = [
            *((step, KNeighborsClassifier()) for step in (Normalizer("l1"), TfidfTransformer())),
            *((nearest(5, support=support),) for support in vectors),
            (TfidfTransformer(), SVC(C=10)),
            *((skot.LinearOTEmbedding(16, support=support), SVC(C=10)) for support in vectors),
        ]
        row(name, [score(parts, *steps) for steps in routes])


def centres(data):
    (X, y, _), (test, y_test, _) = data.images("MNIST"), data.images("MNIST test")
    describe = skot.ImageClouds().fit(X)
    clouds, others = describe.transform(X), describe.transform(test)
    header("MNIST", "pixels", "clouds", "seconds, one thread")
    seconds, labels = timed(lambda: skot.OTKMeans(10).fit_predict(others[:2000]))
    plain = KMeans(10, n_init=3, random_state=0).fit_predict(test[:2000])
    row(
        "k-means on 2,000, adjusted Rand index",
        [*(100 * adjusted_rand_score(y_test[:2000], found) for found in (plain, labels)), seconds],
    )
    seconds, accuracy = timed(lambda: score((clouds, y, others, y_test), skot.OTNearestCentroid()))
    row(
        "nearest centroid, accuracy",
        [score((X, y, test, y_test), NearestCentroid()), accuracy, seconds],
    )


def learned_once(parts, k, support, seed=0):
    learner = skot.GroundMetricLearner(support=support, random_state=seed)
    seconds = timed(lambda: learner.fit(*parts[:2]))[0]
    moved = learner.transform(parts[0]), parts[1], learner.transform(parts[2]), parts[3]
    return (
        score(parts, skot.OTKNeighborsClassifier(k, support=support)),
        score(moved, skot.OTKNeighborsClassifier(k)),
        seconds,
    )


def learned(data):
    header("accuracy", "not learned", "learned", "seconds to fit")
    archive, (X, y, shape) = data.load("enzymes"), data.images("digits")
    table = pd.DataFrame(StandardScaler().fit_transform(archive["points"])).assign(
        graph=archive["cloud"]
    )
    clouds, labels = skot.clouds_from_frame(table, by="graph"), archive["y"]
    folds = StratifiedKFold(5, shuffle=True, random_state=1).split(clouds, labels)
    jobs = {
        "ENZYMES, 1-NN, five folds": [
            ((clouds[i], labels[i], clouds[j], labels[j]), 1, None) for i, j in folds
        ],
        "digits, 3-NN, 500 rows, four draws": [
            (split(*shuffle(X, y, random_state=k), 500), 3, shape) for k in range(4)
        ],
    }
    for name in ("Twitter", "BBC Sport"):
        train, test, archive = data.documents(name)
        parts = train, archive["y"][archive["is_train"]], test, archive["y"][~archive["is_train"]]
        jobs[f"{name}, 5-NN, GloVe, four seeds"] = [
            (parts, 5, archive["embeddings"], seed) for seed in range(4)
        ]
    found = iter(
        Parallel(-1)(delayed(learned_once)(*job) for part in jobs.values() for job in part)
    )
    for name, part in jobs.items():
        row(name, np.mean([next(found) for _ in part], axis=0))


if __name__ == "__main__":
    print_tables(__doc__, images, shifted, spectra, documents, no_support, centres, learned)
