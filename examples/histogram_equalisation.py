"""
Histogram equalisation
======================

Equalising is transport onto a flat histogram. The picture is scikit-learn's sample, which it
credits to danielbuechele (CC BY 2.0).
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image

import skot

grey = load_sample_image("flower.jpg").mean(axis=2) / 255
pipeline = skot.make_adaptation_pipeline(skot.OTDomainAdapter("quantile"))
flat = pipeline.fit_transform(grey.reshape(-1, 1), X_target=np.linspace(0, 1, 1024)[:, None])

_, axes = plt.subplots(2, 2, figsize=(8, 4.4), height_ratios=[3, 1], layout="constrained")
for (top, bottom), picture in zip(axes.T, [grey, flat.reshape(grey.shape)], strict=True):
    top.imshow(picture, cmap="gray", vmin=0, vmax=1)
    top.set_axis_off()
    bottom.hist(picture.ravel(), bins=24, range=(0, 1))
    bottom.set_yticks([])
plt.show()
