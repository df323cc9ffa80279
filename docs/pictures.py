"""Draw the pictures of the manual's first page."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import skot
from skot import plot

HERE, bins = Path(__file__).parent, np.arange(40)


def peak(centre):
    masses = np.maximum(3 - abs(bins - centre), 0)
    return masses / masses.sum()


figure, (left, right) = plt.subplots(1, 2, figsize=(8, 2.4), layout="constrained")
for name, centre in (("a", 5), ("b", 12), ("c", 32)):
    left.bar(bins, peak(centre))
    left.annotate(name, (centre, 0.35), ha="center")
left.set(title="Three rows", xlabel="bin", ylabel="mass", ylim=(0, 0.42))
shifts = np.arange(28)
moved = np.array([peak(5 + shift) for shift in shifts])
for name, distances in {
    "Euclidean": np.linalg.norm(moved - moved[0], axis=1),
    "transport": skot.pairwise_distances(moved, moved[:1], support="line")[:, 0],
}.items():
    right.plot(shifts, distances / distances.max(), label=name)
right.set(title="Distance from a, scaled to 1", xlabel="how far the peak has moved")
right.legend()
figure.savefig(HERE / "peaks.png", dpi=90)

X = load_digits().data
distances, (nearest,) = skot.OTKNeighborsTransformer(support=(8, 8)).fit(X[4:]).kneighbors(X[[3]])
figure, ax = plt.subplots(figsize=(8, 1.7), layout="constrained")
plot.neighbors(X[3].reshape(8, 8), X[4:][nearest].reshape(-1, 8, 8), distances[0], ax=ax)
figure.savefig(HERE / "neighbours.png", dpi=90)
