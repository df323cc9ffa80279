"""The benchmarks' data. All but scikit-learn's digits come from a folder of .npz files."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.utils import shuffle

GRAPH_SETS = "MUTAG", "PTC_MR", "BZR", "COX2", "PROTEINS"


class Missing(Exception):
    """A data set is not in the folder."""


class Data:
    def __init__(self, folder):
        self.folder = folder

    def load(self, name):
        if self.folder is None or not (path := Path(self.folder, f"{name}.npz")).exists():
            raise Missing(f"{name}.npz")
        return np.load(path)

    def images(self, name):
        """Return shuffled flat images, their labels and their shape."""
        if name == "digits":
            X, y = load_digits(return_X_y=True)
        else:
            archive = self.load({"MNIST": "mnist5k", "MNIST test": "mnist_test10k"}[name])
            X, y = archive["X"], archive["y"]
        return *shuffle(X.astype(float), y, random_state=0), (round(X.shape[1] ** 0.5),) * 2

    def series(self, name):
        """Return training series and labels, then test series and labels."""
        archive = self.load("ucr")
        return [archive[f"{part}_{name}"] for part in ("X_train", "y_train", "X_test", "y_test")]

    def archive_of_series(self):
        """Return those four for each of 32 sets, by name."""
        archive, parts = self.load("ucr32"), ("X_train", "y_train", "X_test", "y_test")
        names = sorted(key.removeprefix("X_test_") for key in archive if key.startswith("X_test"))
        return {
            name: [
                1.0 * archive[f"{part}_{name}"] if part[0] == "X" else archive[f"{part}_{name}"]
                for part in parts
            ]
            for name in names
        }

    def graphs(self, name):
        """Return pairs of an adjacency matrix and the nodes' labels as text, and the classes."""
        archive = self.load(f"graph_{name.lower()}")
        edges, labels = archive["edges"], archive["node_label"].astype(str)
        whole = sparse.csr_array((np.ones(len(edges)), edges.T), (len(labels),) * 2)
        whole, ends = whole + whole.T, np.cumsum([0, *np.bincount(archive["graph"])])
        return [(whole[a:b, a:b], labels[a:b]) for a, b in pairwise(ends)], archive["y"]

    def peak_lists(self):
        """Return MassBank's spectra as positions and heights, and which are the library's."""
        archive = self.load("massbank")
        peaks = np.column_stack([archive["mz"], archive["intensity"]]).astype(float)
        return np.split(peaks, archive["offsets"][1:-1]), archive["lab"] == "Eawag", archive

    def documents(self, name):
        """Return training counts, test counts and the archive that holds the rest."""
        archive = self.load({"Twitter": "wmd_twitter", "BBC Sport": "wmd_bbcsport"}[name])
        X = sparse.csr_array(
            (archive["data"], archive["indices"], archive["indptr"]), archive["shape"]
        )
        return X[archive["is_train"]], X[~archive["is_train"]], archive


def grid_points(shape):
    return np.indices(shape, dtype=float).reshape(len(shape), -1).T
