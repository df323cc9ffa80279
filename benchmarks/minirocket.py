"""Print MiniRocket's accuracy and seconds on one archive's sets. aeon needs its own environment."""

import json
import sys

import numpy as np
from aeon.transformations.collection.convolution_based import MiniRocket
from datasets import Data
from harness import features_and_time
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

results = {}
for name, (X, y, test, y_test) in Data(sys.argv[1]).archive_of_series().items():
    seconds, (X, test) = features_and_time(MiniRocket(random_state=0), X[:, None], test[:, None])
    model = make_pipeline(
        StandardScaler(with_mean=False), RidgeClassifierCV(np.logspace(-3, 3, 10))
    )
    results[name] = 100 * model.fit(X, y).score(test, y_test), seconds
print(json.dumps(results))
