"""
What changed?
=============

One of the wines' thirteen measurements has drifted. The test finds which, and by how much.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

import skot
from skot import plot

wines = load_wine().data
before, after = wines[::2], wines[1::2].copy()
after[:, 4] += 12

result = skot.two_sample_test(before, after)
print(result)
plot.changed_features(result, before, after)
plt.show()
