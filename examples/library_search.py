"""
Searching a library of peak lists
=================================

Each compound has a few exact fragment masses. A query has some of them, a little off, beside peaks
of noise. Plain transport must carry the noise somewhere. With ``max_cost`` at the instrument's
tolerance, only peaks that agree are matched.
"""

import matplotlib.pyplot as plt
import numpy as np

import skot

rng = np.random.default_rng(0)
masses, heights = rng.uniform(50, 400, (2000, 12)), rng.exponential(size=(2000, 12))
library = [skot.Cloud(mz, np.sqrt(height)) for mz, height in zip(masses, heights, strict=True)]

seen = np.hstack([rng.normal(masses[:200, :8], 0.003), rng.uniform(50, 400, (200, 6))])
queries = [skot.Cloud(mz, np.sqrt(rng.exponential(size=14))) for mz in seen]

for max_cost in (None, 0.02):
    model = skot.OTKNeighborsTransformer(1, max_cost=max_cost).fit(library)
    hits = model.kneighbors(queries, return_distance=False)[:, 0]
    print(f"max_cost={max_cost}: {np.mean(hits == np.arange(200)):.0%} of the compounds found")

query, hit = queries[0], library[hits[0]]
is_matched = skot.transport_plan(query, hit, max_cost=0.02).sum(axis=1) > 0
_, ax = plt.subplots(figsize=(8, 3), layout="constrained")
ax.vlines(query.points, 0, query.weights, np.where(is_matched, "tab:blue", "silver"))
ax.vlines(hit.points, 0, -hit.weights, "tab:orange")
ax.set(xlabel="m/z", yticks=[], title="a query's matched peaks, above its top hit")
plt.show()
