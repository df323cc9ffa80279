"""
Classify handwritten digits
===========================

Transport between described pixels, beside the Euclidean distance and transport between bare
pixels. 10% of the digits are held out, and the neighbours are five.
"""

from time import perf_counter

from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, ShuffleSplit, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from skot import ImageClouds, LinearOTEmbedding, OTKNeighborsClassifier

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
    "Described": make_pipeline(ImageClouds((8, 8)), OTKNeighborsClassifier(p=2)),
    "Plain SVC": SVC(C=10),
    "Embedded": make_pipeline(ImageClouds((8, 8)), LinearOTEmbedding(), SVC(C=10)),
}

print(f"{len(X_train)} training and {len(X_test)} test digits. A first run also compiles.")
scores = {}
for name, model in models.items():
    start = perf_counter()
    scores[name] = model.fit(X_train, y_train).score(X_test, y_test)
    print(f"{name:<10} accuracy {scores[name]:.3f}   {perf_counter() - start:5.2f} s")
print(f"The grid search on the training part chose {search.best_params_}.")
print("Most accurate:", ", ".join(name for name in scores if scores[name] == max(scores.values())))
