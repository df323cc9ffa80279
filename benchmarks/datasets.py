"""The benchmarks' data. All but scikit-learn's digits come from a folder of .npz files."""

from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.utils import shuffle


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

    def documents(self, name):
        """Return training counts, test counts and the archive that holds the rest."""
        archive = self.load({"Twitter": "wmd_twitter", "BBC Sport": "wmd_bbcsport"}[name])
        X = sparse.csr_array(
            (archive["data"], archive["indices"], archive["indptr"]), archive["shape"]
        )
        return X[archive["is_train"]], X[~archive["is_train"]], archive


def grid_points(shape):
    return np.indices(shape, dtype=float).reshape(len(shape), -1).T
