"""
Distances between digits
========================

Three digits, the cost of moving ink between their pixels, and Sinkhorn's value as it
approaches the earth mover's distance.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import skot
from skot import plot

X = load_digits().data
pixels = np.indices((8, 8)).reshape(2, -1).T
exact = skot.pairwise_distances(X[:1], X[1:3], support=(8, 8))[0]
regs = np.logspace(-3, 1, 20)
values = np.vstack([skot.pairwise_distances(X[:1], X[1:3], support=(8, 8), reg=r) for r in regs])

_, axes = plt.subplots(1, 3, figsize=(12, 3.2), layout="constrained")
plot.neighbors(X[0], X[1:3], exact, shape=(8, 8), ax=axes[0])
plot.cost_matrix(cdist(pixels, pixels), ax=axes[1])
axes[2].semilogx(regs, values, label=["0 to 1", "0 to 2"])
axes[2].hlines(exact, regs[0], regs[-1], "grey", "dotted", label="EMD")
axes[2].set(xlabel="reg", ylabel="Sinkhorn's value")
axes[2].legend()

# %%
# A query beside its nearest neighbours.

distances, indices = skot.OTKNeighborsTransformer(support=(8, 8)).fit(X[100:]).kneighbors(X[[3]])
_, ax = plt.subplots(figsize=(8, 1.8), layout="constrained")
plot.neighbors(X[3], X[100:][indices[0]], distances[0], shape=(8, 8), ax=ax)
plt.show()
