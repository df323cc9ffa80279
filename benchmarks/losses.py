"""The PyTorch loss, forward and backward, beside POT and GeomLoss."""

from functools import partial

import numpy as np
import ot
from datasets import grid_points
from harness import Race, first_values_agree

import skot

DIVERGENCE_TOL = 1e-3  # relative; the peers get the least work that reaches it


def batches(name, data):
    """Return the points and masses of two sides. The first side's points or masses are trained."""
    import torch

    torch.set_num_threads(1)
    if name == "digits":
        rows = torch.tensor(data.images("digits")[0][:512])
        points = torch.tensor(grid_points((8, 8))).repeat(256, 1, 1)
        return points, points, (rows[:256] + 0).requires_grad_(), rows[256:]
    x, y = torch.tensor(np.random.default_rng(0).normal(size=(2, 32, 1024, 3)))
    return (
        x.clone().requires_grad_(),
        y * torch.tensor([1.5, 1, 0.5]),
        *torch.ones(2, 32, 1024).double(),
    )


def with_backward(loss, *arguments):
    values = loss(*arguments)
    values.sum().backward()
    return values.detach().numpy()


def ours(name, sides, **options):
    if name == "digits":
        return partial(
            with_backward, skot.nn.TransportLoss("none", support=(8, 8), **options), *sides[2:]
        )
    return partial(with_backward, skot.nn.TransportLoss("none", **options), *sides[:2])


def shares(masses):
    return masses / masses.sum(dim=-1, keepdim=True)


def exact(name, data):
    import torch

    sides = batches(name, data)
    n = 256 if name == "digits" else 4

    def loop(x, y, a, b):
        shared = ot.dist(x[0], y[0])
        costs = (shared if name == "digits" or not k else ot.dist(x[k], y[k]) for k in range(n))
        return torch.stack(
            list(
                map(
                    partial(ot.emd2, numItermax=10**7),
                    shares(a[:n]),
                    shares(b[:n]),
                    costs,
                    strict=True,
                )
            )
        )

    work, peer = f"exact loss, `p=2`, {name}", partial(with_backward, loop, *sides)
    return Race(
        work,
        "`ot.emd2` on tensors",
        ours(name, sides, p=2),
        peer,
        len(sides[0]),
        "pair",
        n / len(sides[0]),
    )


def by_geomloss(reg, effort, x, y, a, b):
    from geomloss import SamplesLoss

    # Its cost is half the squared distance.
    loss = SamplesLoss(blur=(reg / 2) ** 0.5, scaling=1 - 0.5 ** (effort / 2), backend="tensorized")
    return 2 * loss(shares(a), x, shares(b), y)


def by_pot(reg, effort, x, y, a, b):
    def objective(x, y, a, b):
        cost = ot.dist_batch(x, y).detach()
        found = ot.solve_batch(
            cost, reg, a.detach(), b.detach(), max_iter=2**effort, tol=0, method="sinkhorn"
        )
        # Each potential is relative to the masses, and the plan carries the points' gradient.
        f, g = (reg * (u / m.detach()).log() for u, m in zip(found.potentials, (a, b), strict=True))
        moved = (
            (found.plan * (ot.dist_batch(x, y) - cost)).sum(dim=(1, 2)) if x.requires_grad else 0
        )
        return (f * a).sum(dim=1) + (g * b).sum(dim=1) + moved

    a, b = shares(a + 1e-17), shares(b + 1e-17)
    return objective(x, y, a, b) - (objective(x, x, a, a) + objective(y, y, b, b)) / 2


def divergence(name, reg, baseline, data):
    sides, n = batches(name, data), 256 if name == "digits" else 2
    options = {"metric": "sinkhorn_divergence", "reg": reg, "p": 2}
    converged, solve = (
        ours(name, sides, **options)()[:n],
        {"GeomLoss": by_geomloss, "POT batch": by_pot}[baseline],
    )
    some = [side[:n].detach().float().requires_grad_(side.requires_grad) for side in sides]
    for effort in range(2, 13):
        peer = partial(with_backward, solve, reg, effort, *some)
        if (error := abs(peer() / converged - 1).max()) < DIVERGENCE_TOL:
            break
    first_values_agree(
        ours(name, sides, tol=DIVERGENCE_TOL, **options)(), converged, DIVERGENCE_TOL
    )
    work, size = f"divergence at reg {reg}, {name}", len(sides[0])
    agree = partial(first_values_agree, rtol=DIVERGENCE_TOL + 2 * error)
    baseline += f", off by {error:.0e}"
    return Race(
        work,
        baseline,
        ours(name, sides, tol=DIVERGENCE_TOL, **options),
        peer,
        size,
        "pair",
        n / size,
        agree,
    )


RACES = [
    *(partial(exact, name) for name in ("1,024 points", "digits")),
    *(
        partial(divergence, name, reg, baseline)
        for name, reg in (("1,024 points", 0.5), ("digits", 1))
        for baseline in ("GeomLoss", "POT batch")
    ),
]
