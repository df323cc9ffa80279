"""
A loss that knows which mistakes are near
=========================================

The classes lie on a grid in the plane, and half of the training labels are swapped for a
neighbour's. Both models have the same L2 penalty. They pick the right class about equally
often, but the Wasserstein loss keeps its wrong probability nearer to the truth.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

from skot import WassersteinLossClassifier

rng = np.random.default_rng(0)
centres = np.indices((5, 5)).reshape(2, -1).T
cost, truth = cdist(centres, centres), rng.integers(25, size=4000)
X = centres[truth] + rng.normal(0, 0.25, (4000, 2))
y = [rng.choice(np.flatnonzero(cost[c] == 1)) if rng.random() < 0.5 else c for c in truth[:1000]]

models = {
    "logistic regression": LogisticRegression(C=100, max_iter=1000),
    "Wasserstein loss": WassersteinLossClassifier(cost, C=100),
}
_, axes = plt.subplots(1, 2, figsize=(8, 3.6), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    shares, away = model.fit(X[:1000], y).predict_proba(X[1000:]), cost[truth[1000:]]
    expected, wrong = (shares * away).sum(axis=1).mean(), (shares * (away > 0)).sum(axis=1).mean()
    print(f"{name}: accuracy {model.score(X[1000:], truth[1000:]):.3f}, expected distance", end=" ")
    print(f"{expected:.3f}, distance of a mistake {expected / wrong:.3f}")
    image = ax.imshow(shares[truth[1000:] == 12].mean(axis=0).reshape(5, 5), vmin=0, vmax=0.7)
    ax.set(title=f"{name}\nexpected distance {expected:.2f}", xticks=[], yticks=[])
plt.colorbar(image, ax=axes, label="mean prediction for the centre class")
plt.show()
