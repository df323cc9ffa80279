"""Partial and unbalanced transport, and circles. One row needs ``wnet``."""

import warnings
from functools import partial

import numpy as np
import ot
from datasets import Missing
from harness import Race, first_values_agree, roughly
from matrices import image_job
from problems import repeated
from scipy.special import kl_div
from searches import digit_options
from sklearn.preprocessing import normalize

import skot


def partial_digits(data):
    X, Y, cost, ours = image_job(data, "digits", 300, 300, max_cost=3, normalize=False)
    cost = np.pad(cost, (0, 1), constant_values=1.5)
    cost[-1, -1] = 0

    def peer():
        return [
            ot.emd2(np.append(a, b.sum()), np.append(b, a.sum()), cost) for a in X[:10] for b in Y
        ]

    return Race(
        "partial EMD, digits", "POT loop, with a spare bin", ours, peer, 300**2, peer_share=1 / 30
    )


def spectra(n, n_bins):
    """Whole counts, from 20 peaks on a floor of noise. All rows have the same total."""
    rng, bins = np.random.default_rng(0), np.arange(n_bins)
    centres = rng.uniform(0, n_bins, 20) + rng.normal(0, 5, (n, 20))
    shapes = 0.02 + np.exp(-((bins - centres[..., None]) ** 2) / 32).sum(axis=1)
    return rng.multinomial(10**6, normalize(shapes, "l1")).astype(float)


def partial_spectra(data, p):
    try:
        import wnet
    except ImportError as error:
        raise Missing("wnet") from error
    X = spectra(50 if p == 1 else 10, 2000)
    theirs = [wnet.Distribution_1D(np.arange(2000.0), x) for x in X]

    def peer():
        metric = wnet.distances.DistanceMetric.L1
        return [wnet.TruncatedWassersteinDistance(theirs[0], y, metric, 10, p=p) for y in theirs]

    ours = partial(
        skot.pairwise_distances, X, X.copy(), support="line", p=p, max_cost=10, normalize=False
    )
    work = "partial EMD, 2,000-bin spectra, `max_cost=10`" + f", `p={p}`" * (p != 1)
    return Race(work, "`wnet`", ours, peer, len(X) ** 2, peer_share=1 / len(X))


def unbalanced_value(a, b, cost):
    plan = ot.sinkhorn_unbalanced(a, b, cost, 0.3, 1.0, stopThr=1e-12)
    return np.vdot(plan, cost) + kl_div(plan.sum(1), a).sum() + kl_div(plan.sum(0), b).sum()


def unbalanced_digits(data):
    X, Y, cost, ours = image_job(data, "digits", 200, 200, reg=0.3, unbalanced=1)
    X, Y = normalize(X[:10], "l1"), normalize(Y, "l1") + 1e-17

    def peer():
        # With many targets POT's entropy is relative to ones, so this is only the same work.
        options = {"reg_type": "entropy", "stopThr": 1e-6}
        with warnings.catch_warnings(action="ignore"):
            return [
                ot.sinkhorn_unbalanced2(a[a > 0], Y.T.copy(), cost[a > 0], 0.3, 1.0, **options)
                for a in X
            ]

    def agree(found, _):
        roughly(found, [unbalanced_value(X[0] + 1e-17, b, cost) for b in Y[:20]])

    work = "unbalanced Sinkhorn, digits, reg 0.3, penalty 1"
    return Race(work, "POT batch", ours, peer, 200**2, peer_share=1 / 20, agree=agree)


def one_unbalanced(data):
    (a,), (b,), cost, _ = image_job(data, "digits", 1, 1)
    a, b = a / a.sum() + 1e-17, b / b.sum() + 1e-17
    ours = repeated(lambda: skot.solve(a, b, cost, 0.3, unbalanced=1).value, 100)
    peer = repeated(partial(ot.sinkhorn_unbalanced2, a, b, cost, 0.3, 1.0, stopThr=1e-6), 100)
    work = "`solve`, unbalanced, two digits"
    return Race(work, "`sinkhorn_unbalanced2`", ours, peer, 100, "call", agree=roughly)


def circle(data, p):
    X, bins = normalize(spectra(100, 1440), "l1"), np.arange(1440) / 1440
    ours = partial(skot.pairwise_distances, X, X.copy(), support=bins, cost=skot.Periodic(1), p=p)

    def peer():
        return [ot.wasserstein_circle(bins, bins, X[0], b, p=p)[0] ** (1 / p) for b in X[:20]]

    agree = (
        partial(first_values_agree, rtol=1e-9) if p == 1 else lambda x, y: roughly(x[0, 1:], y[1:])
    )
    work = f"W{p}, 1,440 bins on a circle"
    return Race(work, "`wasserstein_circle`", ours, peer, 100**2, peer_share=0.002, agree=agree)


RACES = [
    partial_digits,
    partial(partial_spectra, p=1),
    partial(partial_spectra, p=2),
    partial(digit_options, work="5-NN, partial EMD, digits", max_cost=3, normalize=False),
    unbalanced_digits,
    one_unbalanced,
    partial(circle, p=1),
    partial(circle, p=2),
]
