"""
Classify handwritten digits
===========================

Five nearest neighbours under three distances, with 10% of the digits held out.
"""

from time import perf_counter

from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, ShuffleSplit, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from skot import OTKNeighborsClassifier

X, y = load_digits(return_X_y=True)
X = normalize(X, "l1")  # skot does this itself; now the Euclidean model sees the same rows
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.1, random_state=0)

search = GridSearchCV(
    OTKNeighborsClassifier(support=(8, 8), tol=0, n_jobs=-1),
    {"reg": [1.0, 0.3, 0.1], "max_iter": [1, 3]},
    cv=ShuffleSplit(n_splits=1, test_size=0.25, random_state=0),
)
models = {
    "Euclidean": KNeighborsClassifier(),
    "EMD": OTKNeighborsClassifier(support=(8, 8)),
    "Sinkhorn": search,
}

print(f"5-NN, {len(X_train)} training and {len(X_test)} test digits. A first run also compiles.")
scores = {}
for name, model in models.items():
    start = perf_counter()
    scores[name] = model.fit(X_train, y_train).score(X_test, y_test)
    print(f"{name:<10} accuracy {scores[name]:.3f}   {perf_counter() - start:5.2f} s")
print(f"The grid search on the training part chose {search.best_params_}.")
print("Most accurate:", ", ".join(name for name in scores if scores[name] == max(scores.values())))
