"""
What the regulariser does to a plan
===================================

Plans between two Gaussians on a line and between two clouds, from exact to blurred.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

import skot
from skot import plot

t = np.linspace(0, 1, 80)
a, b = softmax(-((t - 0.3) ** 2) / 0.01), softmax(-((t - 0.6) ** 2) / 0.04)
line_cost = np.subtract.outer(t, t) ** 2

rng = np.random.default_rng(0)
x, y = rng.normal(0, 0.1, (20, 2)), rng.normal(0.5, 0.1, (24, 2))
clouds = np.full(20, 1 / 20), np.full(24, 1 / 24), cdist(x, y, "sqeuclidean")

_, axes = plt.subplots(2, 5, figsize=(13, 5.4), layout="constrained")
for (top, bottom), reg in zip(axes.T, [None, 1e-5, 1e-3, 1e-2, 1], strict=True):
    plot.plan(skot.solve(a, b, line_cost, reg), ax=top)
    plot.arrows(x, y, skot.solve(*clouds, reg), ax=bottom)
    top.set_title("exact" if reg is None else f"reg = {reg:g}")
    bottom.set(xticks=[], yticks=[])

# %%
# The dual objective rises with each sweep. A cloud's entropic plan with itself is not the
# identity, which is why Sinkhorn's value from a sample to itself is not zero.

_, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
plot.convergence(skot.solve(a, b, line_cost, 0.003, max_iter=60, tol=0, history=True), ax=axes[0])
plot.plan(skot.solve(clouds[0], clouds[0], cdist(x, x, "sqeuclidean"), 0.005), ax=axes[1])
axes[1].set_title("a cloud against itself")

# %%
# Above ``q = 1``, Tsallis plans have exact zeros.

_, axes = plt.subplots(1, 3, figsize=(9, 3.2), layout="constrained")
for ax, q in zip(axes, [1.1, 2, 3], strict=True):
    result = skot.solve(a, b, line_cost, 0.003, regularizer=skot.Tsallis(q))
    plot.plan(result, ax=ax)
    ax.set_title(f"q = {q}: {np.mean(result.plan == 0):.0%} zeros")
plt.show()
