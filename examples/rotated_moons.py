"""
Adapting to rotated moons
=========================

A grid search tunes the adapter without the target's labels, which only score the result.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

import skot
from skot import plot

X, y = make_moons(300, noise=0.08, random_state=0)
X_target, y_target = make_moons(300, noise=0.08, random_state=1)
c, s = np.cos(np.radians(30)), np.sin(np.radians(30))
X_target = X_target @ [[c, s], [-s, c]] + [3, 0]

pipeline = skot.make_adaptation_pipeline(
    StandardScaler(), skot.OTDomainAdapter("transport", tol=0), KNeighborsClassifier(1)
)
grid = {
    "otdomainadapter__reg": [0.1, 0.3, 1.0],
    "otdomainadapter__max_iter": [3, None],
    "otdomainadapter__debias": [True, False],
}
search = GridSearchCV(pipeline, grid, scoring=skot.adaptation_scorer, cv=3)
best = search.fit(X, y, X_target=(X_target,)).best_estimator_

print(f"Not adapted: {KNeighborsClassifier(1).fit(X, y).score(X_target, y_target):.3f}")
print(f"Defaults:    {pipeline.fit(X, y, X_target=X_target).score(X_target, y_target):.3f}")
print(f"Searched:    {best.score(X_target, y_target):.3f} with {search.best_params_}")

_, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
for ax, title, model in zip(axes, ["defaults", "searched"], [pipeline, best], strict=True):
    scaler, adapter = model[0], model[1]
    plot.adaptation(
        X, X_target, scaler.inverse_transform(adapter.transport(scaler.transform(X))), y, ax=ax
    )
    ax.set(title=title, xticks=[], yticks=[])
plt.show()
