"""
Barycentres, and clusters around them
=====================================

The plain mean overlays two shapes. The barycentre moves one into the other.
"""

import matplotlib.pyplot as plt
import numpy as np

import skot

rows, columns = np.indices((24, 24))
ring = abs(np.hypot(rows - 7, columns - 7) - 4) < 1.2
cross = (np.minimum(abs(rows - 16), abs(columns - 16)) < 2) & (
    np.hypot(rows - 16, columns - 16) < 7
)

_, axes = plt.subplots(
    2, 5, figsize=(8, 3.4), layout="constrained", subplot_kw={"xticks": [], "yticks": []}
)
for (plain, moved), t in zip(axes.T, np.linspace(0, 1, 5), strict=True):
    plain.imshow((1 - t) * ring / ring.sum() + t * cross / cross.sum(), cmap="Greys")
    moved.imshow(
        skot.barycenter([ring, cross], [1 - t, t], support="grid").reshape(24, 24), cmap="Greys"
    )
axes[0, 0].set_ylabel("mean")
axes[1, 0].set_ylabel("barycentre")

# %%
# Narrow and wide peaks, each a little out of place. The centres keep their shapes.

rng, y = np.random.default_rng(0), np.arange(60) % 2
X = np.exp(-(((np.arange(100) - rng.normal(50, 2.5, (60, 1))) / (2 + 12 * y[:, None])) ** 2))
centres = {
    "OTKMeans": skot.OTKMeans(2, support="line").fit(X).cluster_centers_,
    "OTKMedoids": skot.OTKMedoids(2, support="line").fit(X).cluster_centers_,
    "OTNearestCentroid": skot.OTNearestCentroid(support="line").fit(X, y).centroids_,
}
_, axes = plt.subplots(1, 3, figsize=(9, 2.6), sharey=True, layout="constrained")
for ax, (name, found) in zip(axes, centres.items(), strict=True):
    ax.plot(X.T / X.sum(axis=1), color="0.9")
    ax.plot(found.T)
    ax.set_title(name)
plt.show()
