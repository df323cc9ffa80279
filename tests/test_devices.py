import numpy as np
import pytest
from numpy.testing import assert_allclose

import skot
from skot._core.devices import TorchDevice
from skot._geometry import GroundCost
from skot._solvers.entropic.settings import Method


def distances(X, **options):
    return skot.pairwise_distances(X, support=(8, 8), **options)


@pytest.fixture(params=["cpu:0", "cuda"])
def device(request):
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return request.param


@pytest.mark.parametrize(
    "options",
    [
        {"reg": 1.0},
        {"reg": 0.05},
        {"reg": 1e-3},
        {"reg": 0.3, "max_iter": 3, "tol": 0},
        {"reg": 1e-3, "max_iter": 3, "tol": 0},
        {"metric": "sinkhorn_divergence"},
        {"metric": "sinkhorn", "p": 2},
        {"reg": 0.2, "cost": np.random.default_rng(0).random((64, 64))},
    ],
    ids=lambda options: str(options)[:50],
)
def test_pytorch_keeps_the_accuracy(digits, device, options):
    X = digits[0][:15]
    found = distances(X, device=device, **options)
    assert type(found) is np.ndarray
    assert_allclose(found, distances(X, **options), rtol=1e-5)


@pytest.mark.parametrize(
    "cost", ["sqeuclidean", "euclidean", "cityblock", "chebyshev", "cosine", "canberra"]
)
def test_pytorch_runs_the_adapter(rng, device, cost):
    X, target = rng.normal(size=(2, 60, 3))
    found, expected = (
        skot.OTDomainAdapter("transport", cost=cost, device=name).fit_transform(X, X_target=target)
        for name in (device, "cpu")
    )
    assert_allclose(found, expected, atol=1e-5)


def test_a_missing_gpu_is_a_clear_error(digits):
    with pytest.raises(
        (ImportError, ValueError), match=r"device='cuda:99' (needs PyTorch|is not available)"
    ):
        distances(digits[0][:2], reg=1.0, device="cuda:99")


def solve_pairs(X, **options):
    """Return the results of each row against the next."""
    rows = skot.OTKNeighborsTransformer(support=(8, 8), algorithm="brute", **options).fit(X)._fitted
    return rows.space.metric.costs(
        rows.prepared, rows.prepared, np.arange(len(X) - 1), np.arange(1, len(X))
    )


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({"reg": 1.0}, Method.PRODUCTS),
        ({"reg": 0.2}, Method.PRODUCTS),
        ({"reg": 3.0, "p": 2}, Method.PRODUCTS),
        ({"reg": 0.3, "max_iter": 3, "tol": 0}, Method.PRODUCTS),
        ({"reg": 0.5, "metric": "sinkhorn_divergence"}, Method.PRODUCTS),
        ({"reg": 1e-3}, Method.NEWTON),
        ({"reg": 1e-3, "max_iter": 3, "tol": 0}, Method.OWN_KERNEL),
    ],
    ids=str,
)
def test_each_pair_takes_the_route_meant_for_it(digits, device, options, method):
    assert (solve_pairs(digits[0][:20], device=device, **options).method == method).all()
    assert Method.PRODUCTS not in solve_pairs(digits[0][:20], **options).method


def test_pairs_that_the_device_fails_are_marked_and_solved_again(digits, device, monkeypatch):
    X, get = digits[0][:9], TorchDevice.get
    monkeypatch.setattr(TorchDevice, "get", lambda *call: get(*call) * np.nan)
    found = solve_pairs(X, reg=1.0, device=device)
    assert (found.method == Method.SHARED_KERNEL).all()
    assert_allclose(found.values, solve_pairs(X, reg=1.0).values)


def record(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)

    def recorded(self, array, *others):
        calls.append(np.prod(array.shape))
        return original(self, array, *others)

    monkeypatch.setattr(owner, name, recorded)
    return calls


def test_the_host_waits_once_in_eight_sweeps(digits, device, monkeypatch):
    waits, uploads = (record(monkeypatch, TorchDevice, name) for name in ("get", "put"))
    distances(digits[0][:5], reg=1.0, max_iter=80, tol=0, device=device)
    assert len(waits) == 80 // 8 + 1
    assert len(uploads) < 10


@pytest.mark.parametrize("cost", ["euclidean", "cityblock", "cosine"])
def test_the_adapters_costs_are_made_on_the_device(rng, device, monkeypatch, cost):
    X, target = rng.normal(size=(2, 200, 3))
    uploads = record(monkeypatch, TorchDevice, "put")
    model = skot.OTDomainAdapter("transport", cost=cost, device=device).fit(X, X_target=target)
    monkeypatch.setattr(GroundCost, "between", None)
    model.transport(X)
    assert 0 < max(uploads) <= 200 * 4
