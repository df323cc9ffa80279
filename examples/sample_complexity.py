"""
Sample complexity
=================

Two samples of ``n`` points from the unit cube have a debiased objective that falls as
``A * n**t``. Regularisation makes it fall faster than exact transport's ``t = -2/3``.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.distance import cdist

import skot

rng = np.random.default_rng(0)
sizes = np.array([10, 20, 40, 80, 160])
samples = [rng.random((1600 // n, 2, n, 3)) for n in sizes]


def debiased(x, y, reg, q):
    def objective(u, v):
        masses = np.full(len(u), 1 / len(u))
        cost = cdist(u, v, "sqeuclidean")
        return skot.solve(masses, masses, cost, reg, regularizer=skot.Tsallis(q)).objective

    return objective(x, y) - objective(x, x) / 2 - objective(y, y) / 2


_, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
for ax, q in zip(axes, [1.01, 2], strict=True):
    for reg in [0.001, 0.01, 0.1, 1]:
        means = [np.mean([debiased(x, y, reg, q) for x, y in pairs]) for pairs in samples]
        t, log_a = np.polyfit(np.log(sizes), np.log(means), 1)
        print(f"q = {q}, reg = {reg}: A = {np.exp(log_a):.2f}, t = {t:.2f}")
        ax.loglog(sizes, means, "o-", label=f"reg = {reg}: t = {t:.2f}")
    ax.set(title=f"q = {q}", xlabel="n")
    ax.legend()
axes[0].set_ylabel("debiased objective")
plt.show()
