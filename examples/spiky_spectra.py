"""
Spectra with shifted peaks and spikes
=====================================

Peaks drift by a few bins, which misleads the Euclidean and Manhattan distances. Spikes land
anywhere, which misleads plain transport. ``max_cost`` moves the first and drops the second, and
a grid search finds how far is worth moving.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsClassifier

from skot import OTKNeighborsClassifier

rng, bins = np.random.default_rng(0), np.arange(600)
y = np.arange(400) % 8
centres = rng.uniform(30, 570, (8, 6))[y] + rng.normal(0, 7, (400, 6))
X = np.exp(-((bins - centres[..., None]) ** 2) / 4).sum(axis=1)
for _ in range(3):
    X[np.arange(400), rng.integers(600, size=400)] += rng.exponential(8, 400)
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=48, stratify=y, random_state=0)

partial = OTKNeighborsClassifier(1, support="line", normalize=False)
search = GridSearchCV(partial, {"max_cost": [1, 3, 10, 30, 100, 300, 1000]}, cv=3)
models = {
    "Euclidean": KNeighborsClassifier(1),
    "Manhattan": KNeighborsClassifier(1, metric="manhattan"),
    "transport": OTKNeighborsClassifier(1, support="line"),
    "partial transport": search,
}
for name, model in models.items():
    print(f"{name}: {model.fit(X_train, y_train).score(X_test, y_test):.1%}")
print(search.best_params_)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 2.8), layout="constrained")
left.plot(X[[0, 8]].T)
left.set(title="Two spectra of one class", xlabel="bin", ylim=(0, 3))
right.semilogx(search.param_grid["max_cost"], search.cv_results_["mean_test_score"], "o-")
right.set(title="Cross-validated accuracy", xlabel="max_cost")
plt.show()
