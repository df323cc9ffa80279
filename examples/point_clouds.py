"""
Point clouds
============

Rings and discs with different numbers of points. They have equal means and covariances, so
the Gaussian metric cannot tell them apart.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import cross_val_score

import skot

rng = np.random.default_rng(0)


def shape(is_ring):
    n = rng.integers(100, 200)
    radii = rng.normal(0.707, 0.03, n) if is_ring else np.sqrt(rng.random(n))
    angles = rng.uniform(0, 2 * np.pi, n)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


y = np.arange(80) % 2
X = [shape(label) for label in y]
for metric in ["emd", "sliced", "gaussian"]:
    model = skot.OTKNeighborsClassifier(support="clouds", metric=metric)
    print(f"{metric}: accuracy {cross_val_score(model, X, y).mean():.2f}")

_, axes = plt.subplots(1, 4, figsize=(9, 2.4), sharex=True, sharey=True, layout="constrained")
for ax, cloud in zip(axes, X, strict=False):
    ax.scatter(*cloud.T, s=8)
    ax.set_aspect("equal")
plt.show()
