"""
Series whose events come at any time
====================================

Each series has one narrow peak or one square pulse, at a random time. The Euclidean distance
compares equal times, and so mostly sees where the event is. Described points are matched by
the shape around them.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import skot

rng, y = np.random.default_rng(0), np.arange(100) % 2
times = np.linspace(0, 1, 120) - rng.uniform(0.1, 0.9, (100, 1))
X = np.where(y[:, None], np.exp(-((times / 0.03) ** 2)), abs(times) < 0.03)
X += rng.normal(0, 0.01, X.shape)

described = make_pipeline(skot.SeriesClouds(), skot.OTKNeighborsClassifier(1, p=2))
for name, model in {"Euclidean": KNeighborsClassifier(1), "described": described}.items():
    print(f"{name}: accuracy {model.fit(X[:10], y[:10]).score(X[10:], y[10:]):.2f}")

# %%
# The plan between two peaks joins their slopes, though they come at different times.

plan = skot.transport_plan(*described[0].transform(X[[1, 3]]), p=2).tocoo()
_, ax = plt.subplots(layout="constrained")
ax.plot([plan.row, plan.col], [X[1, plan.row] + 1.5, X[3, plan.col]], color="0.8", linewidth=0.5)
ax.plot(np.column_stack([X[1] + 1.5, X[3]]))
ax.set(xlabel="step", yticks=[])
plt.show()
