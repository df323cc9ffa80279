"""Time skot on a PyTorch device, beside its peers there and beside one processor core."""

import argparse
from functools import partial

import numpy as np
import ot
import torch
from datasets import Data, Missing
from harness import Race, header, roughly, run
from matrices import image_job
from problems import domains
from sklearn.preprocessing import normalize

import skot
from skot._solvers.entropic.settings import Method

SAMPLED = 4  # rows that a slow baseline does


def sinkhorn(name):
    n = arguments.rows
    X, Y, cost, on_processor = image_job(data, name, n, n, reg=1.0)

    def pot():
        others, options = put(normalize(Y, "l1").T + 1e-17), {"stopThr": 1e-6, "numItermax": 10**7}
        return [
            ot.sinkhorn2(put(a[a > 0]), others, put(cost[a > 0]), 1.0, **options).cpu().numpy()
            for a in normalize(X[:SAMPLED], "l1")
        ]

    options = {**on_processor.keywords, "device": arguments.device}
    rows = skot.SinkhornDistanceTransformer(**options).fit(X)._fitted
    found = rows.space.metric.costs(rows.prepared, rows.prepared, np.arange(n - 1), np.arange(1, n))
    work = f"Sinkhorn, {name}, reg 1; {np.mean(found.method == Method.PRODUCTS):.0%} on the device"
    ours = partial(on_processor, device=arguments.device)
    return Race(work, "POT on PyTorch", ours, pot, n * n, "pair", SAMPLED / n, roughly)


def exact(name):
    n = arguments.rows // (1 if name == "digits" else 8)
    one_core = image_job(data, name, n, n)[-1]
    ours = partial(one_core, device=arguments.device)
    work = f"EMD, {name}; 0% on the device"  # exact pairs have no kernel there
    return Race(work, "skot, one core", ours, one_core, n * n)


def adapter():
    """Each solves until its marginals are within 1e-3. The peer's sweeps are found beforehand."""
    try:
        from flash_sinkhorn import SamplesLoss
    except ImportError as error:
        raise Missing("flash-sinkhorn") from error
    X, _, target = domains(arguments.points, 64)
    reg, x, y = 20.0, put(X).float(), put(target).float()
    options = {"reg": reg, "tol": 1e-3, "debias": False, "scale_cost": False}
    model = skot.OTDomainAdapter("transport", device=arguments.device, **options)

    def peer(sweeps):
        fixed = {
            "backend": "alternating",
            "use_epsilon_scaling": False,
            "eps": reg,
            "n_iters": sweeps,
        }
        potentials = SamplesLoss(potentials=True, **fixed)(x, y)
        return [potential.cpu().double().ravel() for potential in potentials]

    def error(f, g):
        f, g, rows, cols = put(f), put(g), [], 0
        for part, own in zip(x.double().split(1024), f.split(1024), strict=True):
            plan = torch.exp((own[:, None] + g - torch.cdist(part, y.double()) ** 2) / reg)
            rows, cols = [*rows, plan.mean(1)], cols + plan.sum(0) / len(x)
        return float((torch.cat(rows) - 1).abs().mean() + (cols - 1).abs().mean())

    sweeps = next(k for k in range(2, 1000, 2) if error(*peer(k)) < 1e-3)
    ours, work = partial(model.fit, X, X_target=target), f"adapter, {len(X):,} rows of 64 features"
    return Race(
        work, "`flash-sinkhorn`", ours, partial(peer, sweeps), 1, "fit", agree=lambda *_: None
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", help="the folder that holds mnist5k.npz")
parser.add_argument("--device", default="cuda")
parser.add_argument("--rows", type=int, default=800, help="of each side of a matrix")
parser.add_argument("--points", type=int, default=100_000, help="of each of the adapter's domains")
arguments = parser.parse_args()
data, put = Data(arguments.data), partial(torch.as_tensor, device=arguments.device)

header("work", "baseline", "per", "skot", "its time", "ratio")
for make_race in (
    *(partial(f, name) for f in (sinkhorn, exact) for name in ("digits", "MNIST")),
    adapter,
):
    try:
        print(run(make_race()), flush=True)
    except Missing as error:
        print(f"Skipped a row that needs {error}.")
