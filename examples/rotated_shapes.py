"""
Shapes in any pose
==================

Gromov-Wasserstein compares the distances within two shapes, so their place and pose do not count.
It sorts turned spirals, crosses and rings, and its plan matches their parts.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import adjusted_rand_score

import skot

rng, kinds = np.random.default_rng(0), np.arange(30) % 3
t = np.sort(rng.random((30, 60)))
outlines = t * np.exp(9j * t), (4 * t % 1) * 1j ** np.floor(4 * t), 0.7 * np.exp(2j * np.pi * t)
turned = np.choose(kinds[:, None], outlines) * np.exp(2j * np.pi * rng.random((30, 1)))
shapes = np.stack([turned.real, turned.imag], axis=2) + rng.normal(size=(30, 1, 2))

for metric in ("emd", "gromov"):
    labels = skot.OTKMedoids(3, support="clouds", metric=metric).fit_predict(shapes)
    print(f"{metric}: adjusted Rand index {adjusted_rand_score(kinds, labels):.2f}")

x, y = shapes[0] - shapes[0].mean(axis=0), shapes[3] - shapes[3].mean(axis=0) + [2.5, 0]
plan = skot.transport_plan(x, y, support="clouds", metric="gromov").tocoo()
_, ax = plt.subplots(figsize=(8, 3.5), layout="constrained")
ax.plot(*np.stack([x[plan.row], y[plan.col]]).transpose(2, 0, 1), color="0.85", zorder=0)
ax.scatter(*x[plan.row].T, c=plan.row)
ax.scatter(*y[plan.col].T, c=plan.row)
ax.set(aspect="equal", xticks=[], yticks=[])
plt.show()
