"""
Colour transfer
===============

A map is fitted on 2,000 pixels of each photograph, and then moves all of them. The pictures
are scikit-learn's samples, which it credits to danielbuechele (CC BY 2.0).
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_images

import skot

china, flower = (image[::2, ::2] / 255 for image in load_sample_images().images)
pixels, other = china.reshape(-1, 3), flower.reshape(-1, 3)
rng = np.random.default_rng(0)

pipeline = skot.make_adaptation_pipeline(skot.OTDomainAdapter("transport", reg=0.1))
adapter = pipeline.fit(rng.choice(pixels, 2000), X_target=rng.choice(other, 2000))[-1]
pictures = {
    "source": china,
    "target": flower,
    "source in the target's colours": adapter.transport(pixels).reshape(china.shape),
    "target in the source's colours": adapter.inverse_transport(other).reshape(flower.shape),
}

_, axes = plt.subplots(2, 2, figsize=(8, 5.8), layout="constrained")
for ax, (title, picture) in zip(axes.flat, pictures.items(), strict=True):
    ax.imshow(picture.clip(0, 1))
    ax.set(title=title, xticks=[], yticks=[])
plt.show()
