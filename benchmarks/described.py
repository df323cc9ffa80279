"""Described images and series: their embedding, and exact searches among them."""

from functools import partial

import numpy as np
import ot
from harness import Race
from searches import five_least, nearest
from sklearn.pipeline import make_pipeline

import skot


def described(data, name):
    """Return training and test clouds."""
    if name == "MNIST":
        train, test = data.images("MNIST")[0], data.images("MNIST test")[0][:200]
        model = skot.ImageClouds().fit(train)
    else:
        train, _, test, _ = data.series(name)
        model = skot.SeriesClouds().fit(train)
    return model.transform(train), model.transform(test)


def pot_embedding(reference, clouds):
    a, r = reference.weights, reference.points
    plans = (
        (ot.emd(a, x.weights / x.weights.sum(), ot.dist(r, x.points)), x.points) for x in clouds
    )
    return [((plan @ x / a[:, None] - r) * np.sqrt(a)[:, None]).ravel() for plan, x in plans]


def embedding(data, name):
    clouds = described(data, name)[0]
    model, some = skot.LinearOTEmbedding().fit(clouds), list(clouds[:500])

    def agree(ours, theirs):
        np.testing.assert_allclose(ours[: len(some)], theirs, atol=1e-6)

    return Race(
        f"embedding, {name}",
        "`ot.emd` loop",
        partial(model.transform, clouds),
        partial(pot_embedding, model.reference_, some),
        len(clouds),
        "cloud",
        len(some) / len(clouds),
        agree,
    )


def whole_route(data):
    X = data.images("MNIST")[0]
    model = make_pipeline(skot.ImageClouds(), skot.LinearOTEmbedding()).fit(X)
    some = list(model[0].transform(X[:500]))
    return Race(
        "fitting, describing and embedding, MNIST",
        "`ot.emd` loop alone",
        partial(model.fit_transform, X),
        partial(pot_embedding, model[1].reference_, some),
        len(X),
        "image",
        500 / len(X),
        lambda ours, theirs: np.testing.assert_allclose(ours[:500], theirs, atol=1e-6),
    )


def search(data, name):
    train, test = described(data, name)
    query, others = test[0], list(train)

    def peer():
        a = query.weights / query.weights.sum()
        costs = [
            ot.emd2(a, x.weights / x.weights.sum(), ot.dist(query.points, x.points)) for x in others
        ]
        return five_least(np.sqrt([costs]))

    return Race(
        f"5-NN, described {name}",
        "POT loop",
        partial(nearest, train, test, p=2),
        peer,
        len(test),
        "query",
        1 / len(test),
    )


RACES = [
    whole_route,
    *(partial(race, name=name) for race in (embedding, search) for name in ("MNIST", "PigCVP")),
]
