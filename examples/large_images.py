"""
Large images
============

With ``p=2`` the cost is a sum over the axes, so 128x128 images need no 16,384-squared
matrix. For a shifted shape, the Sinkhorn divergence is the length of the shift.
"""

import matplotlib.pyplot as plt
import numpy as np

import skot
from skot import plot

rows, cols = np.indices((128, 128))
images = np.array([np.exp(-((rows - 64) ** 2 + (cols - x) ** 2) / 100) for x in [34, 39, 54, 94]])
distances = skot.pairwise_distances(
    images[:1], images[1:], support="grid", p=2, metric="sinkhorn_divergence"
)
print("Shifts of 5, 20 and 60 pixels:", distances[0].round(3))

_, ax = plt.subplots(figsize=(8, 2.4), layout="constrained")
plot.neighbors(images[0], images[1:], distances[0], ax=ax)
plt.show()
