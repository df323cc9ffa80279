"""
A transport kernel for an SVM
=============================

The transformer's kernel beside an RBF kernel, which is about as good on digits.
"""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skot import SinkhornDistanceTransformer

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

kernel = SinkhornDistanceTransformer(support=(8, 8), output="kernel", n_jobs=-1)
for name, model in {
    "RBF": SVC(C=10),
    "Sinkhorn": make_pipeline(kernel, SVC(C=10, kernel="precomputed")),
}.items():
    print(f"{name}: accuracy {model.fit(X_train, y_train).score(X_test, y_test):.3f}")
