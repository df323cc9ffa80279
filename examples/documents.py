"""
Documents: the word mover's distance
====================================

Texts that share no word can still be near. ``vocabulary=words`` lines the vectoriser's
columns up with the embeddings' rows in every fold. The vectors here are made up; real ones
come from GloVe or, with gensim, from ``model.index_to_key`` and ``model.vectors``.
"""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from skot import OTKNeighborsClassifier, transport_plan

words = ["cat", "dog", "kitten", "puppy", "fur", "paw", "tail", "vet"]
words += ["bank", "loan", "tax", "debt", "rate", "coin", "bond", "fund"]
embeddings = np.repeat(np.eye(2, 10), 8, axis=0) + np.random.default_rng(0).normal(0, 0.1, (16, 10))

texts = ["The cat has fur", "A dog at the vet", "My kitten's paw", "The puppy's tail"]
texts += ["A bank loan", "Tax on debt", "The rate of a bond", "A coin fund"]
topics = ["pets"] * 4 + ["money"] * 4

for name, model in {
    "bag of words": KNeighborsClassifier(1),
    "word mover's distance": OTKNeighborsClassifier(1, support=embeddings),
}.items():
    pipeline = make_pipeline(CountVectorizer(vocabulary=words), model)
    print(f"{name}: accuracy {cross_val_score(pipeline, texts, topics, cv=4).mean():.2f}")

# %%
# The plan explains a prediction: it shows which word of the nearest text each word went to.

vectoriser = CountVectorizer(vocabulary=words)
X, query = vectoriser.transform(texts), vectoriser.transform(["A puppy with fur at the vet"])
model = OTKNeighborsClassifier(1, support=embeddings).fit(X, topics)
nearest = model.kneighbors(query, return_distance=False)[0, 0]
print(f"{model.predict(query)[0]}, because the nearest text is {texts[nearest]!r}:")

plan = transport_plan(query, X[nearest], support=embeddings).tocoo()
for i, j, share in zip(plan.row, plan.col, plan.data, strict=True):
    cost = np.linalg.norm(embeddings[i] - embeddings[j])
    print(f"{words[i]:>8} -> {words[j]:<8} {share:4.0%} of the text, at a cost of {cost:.2f}")
