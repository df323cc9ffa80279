"""Time a Sinkhorn matrix on a PyTorch device, beside POT on it and one processor core."""

import argparse
from functools import partial

import ot
import torch
from datasets import Data
from harness import Race, roughly, run
from matrices import image_job
from sklearn.preprocessing import normalize

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", help="the folder that holds mnist5k.npz; without it, 8x8 digits")
parser.add_argument("--device", default="cuda")
parser.add_argument("--rows", type=int, default=800)
arguments = parser.parse_args()

name, n, sampled = "MNIST" if arguments.data else "digits", arguments.rows, 4
X, Y, cost, on_processor = image_job(Data(arguments.data), name, n, n, reg=1.0)
ours = partial(on_processor, device=arguments.device)


def pot():
    put = partial(torch.as_tensor, device=arguments.device)
    others, options = put(normalize(Y, "l1").T + 1e-17), {"stopThr": 1e-6, "numItermax": 10**7}
    queries = normalize(X[:sampled], "l1")
    return [
        ot.sinkhorn2(put(a[a > 0]), others, put(cost[a > 0]), 1.0, **options).cpu().numpy()
        for a in queries
    ]


one_core = partial(on_processor.func, X[:sampled], Y, **on_processor.keywords)
for baseline, peer, target in (("POT on PyTorch", pot, 5), ("skot, one core", one_core, 50)):
    print(
        run(
            Race(
                f"Sinkhorn, {name}, reg 1",
                baseline,
                target,
                ours,
                peer,
                n * n,
                "pair",
                sampled / n,
                roughly,
            )
        )
    )
