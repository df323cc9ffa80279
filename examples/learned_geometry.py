"""
Learning the geometry from labels
=================================

The pixels of a digit move so that like digits are cheap to transport onto each other.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import skot

X, y = load_digits(return_X_y=True)
learner = skot.GroundMetricLearner(support=(8, 8)).fit(X[:400], y[:400])
for name, support in {"grid": (8, 8), "learned": learner.support_}.items():
    model = skot.OTKNeighborsClassifier(3, support=support).fit(X[:400], y[:400])
    print(f"{name}: accuracy {model.score(X[400:], y[400:]):.3f}")

grid = PCA(2).fit_transform(learner.support_).T.reshape(2, 8, 8)
_, ax = plt.subplots(layout="constrained")
ax.plot(*grid, *grid.mT, color="0.5", marker=".")
ax.set(title="the learned grid, on two of its 16 axes", aspect="equal")

# %%
# Three rings share one mean and hide among eight noise features, so only transport finds them.

rng, y = np.random.default_rng(0), np.arange(300) % 3
angles, X = rng.uniform(0, 2 * np.pi, 300), rng.normal(size=(300, 10))
X[:, :2] = 0.1 * X[:, :2] + (y + 1)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])

_, axes = plt.subplots(1, 2, figsize=(8, 3.6), layout="constrained")
for ax, model in zip(
    axes, (LinearDiscriminantAnalysis(), skot.WassersteinDiscriminantAnalysis()), strict=True
):
    ax.scatter(*model.fit_transform(X, y).T, c=y, s=10)
    ax.set_title(type(model).__name__)
plt.show()
