"""
Spectra
=======

Where is a narrow peak? The Euclidean distance saturates once two peaks stop overlapping.
Transport keeps growing with the gap, and takes the uneven bins into account.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.neighbors import KNeighborsRegressor

from skot import OTKNeighborsRegressor, plot

rng = np.random.default_rng(0)
wavelengths = np.geomspace(400, 800, 500)
peaks = rng.uniform(420, 780, 240)
X = np.exp(-((wavelengths - peaks[:, None]) ** 2) / 8) + rng.uniform(0, 0.002, (240, 500))

transport = OTKNeighborsRegressor(2, support=wavelengths)
for name, model in {"Euclidean": KNeighborsRegressor(2), "transport": transport}.items():
    errors = model.fit(X[:40], peaks[:40]).predict(X[40:]) - peaks[40:]
    print(f"{name}: mean error {abs(errors).mean():.1f} nm")

distances, indices = transport.kneighbors(X[[40]], 4)
_, ax = plt.subplots(figsize=(9, 2), layout="constrained")
plot.neighbors(X[40], X[indices[0]], distances[0], ax=ax)
plt.show()
