"""
Which points drove a prediction
===============================

Each sample is a set of cells, and the ill ones have a few cells of an extra kind. A linear model
sees only each set's label. ``point_scores`` splits its score over the cells, and finds that kind.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import RidgeClassifier

import skot

rng = np.random.default_rng(0)
is_ill = np.arange(200) % 2
samples = rng.normal(size=(200, 500, 2)) + rng.choice([-2, 2], (200, 500, 1)) * [1, 0]
samples[is_ill == 1, :30] = rng.normal([0.5, 2], 0.3, (100, 30, 2))

embedding = skot.SlicedOTEmbedding(support="clouds").fit(samples[:150])
model = RidgeClassifier().fit(embedding.transform(samples[:150]), is_ill[:150])
print(f"accuracy {model.score(embedding.transform(samples[150:]), is_ill[150:]):.2f}")

scores = embedding.point_scores(samples[-2:], model.coef_)
limit = abs(scores[1]).max()
figure, axes = plt.subplots(1, 2, figsize=(9, 3.5), sharex=True, sharey=True, layout="constrained")
for ax, cells, parts, name in zip(axes, samples[-2:], scores, ("well", "ill"), strict=True):
    dots = ax.scatter(*cells.T, c=parts, s=14, cmap="coolwarm", vmin=-limit, vmax=limit)
    ax.set_title(f"{name}: the parts sum to {parts.sum():+.2f}")
figure.colorbar(dots, ax=axes, label="a cell's part of the score")
plt.show()
