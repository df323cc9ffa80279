"""
Communities on a tree
=====================

Each sample holds a few of 256 species, drawn mostly from its habitat's branch of their tree. Two
samples seldom share a species, but transport along the tree, which is weighted UniFrac, sees that
theirs are related.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

import skot

children = np.arange(1, 511)
tree = sparse.coo_array((np.ones(510), ((children - 1) // 2, children)), (511, 511))
species = skot.Geodesic(tree, bins=range(255, 511))

rng, habitats = np.random.default_rng(0), np.arange(60) // 15
is_at_home = np.arange(256) // 64 == habitats[:, None]
counts = rng.poisson(np.where(is_at_home, 0.1, 0.01))

matrices = {
    "Bray-Curtis": cdist(counts, counts, "braycurtis"),
    "weighted UniFrac": skot.pairwise_distances(counts, support=species),
}
_, axes = plt.subplots(1, 2, figsize=(8, 4), layout="constrained")
for ax, (name, distances) in zip(axes, matrices.items(), strict=True):
    nearest = (distances + np.diag(np.full(60, np.inf))).argmin(axis=1)
    ax.imshow(distances)
    ax.set_title(f"{name}: 1-NN accuracy {np.mean(habitats[nearest] == habitats):.2f}")
plt.show()
