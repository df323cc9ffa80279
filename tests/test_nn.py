"""The PyTorch loss, against finite differences and POT."""

import pickle

import networkx as nx
import numpy as np
import ot
import pytest
from numpy.testing import assert_allclose

import skot

torch = pytest.importorskip("torch")
TransportLoss = skot.nn.TransportLoss

SMOOTH = {"metric": "sinkhorn_divergence", "reg": 0.3, "tol": 1e-12}
OPTIONS = [
    {},
    {"p": 2},
    {"cost": "sqeuclidean", "p": 1.5},
    {"max_cost": 0.6},
    {"max_cost": 0.6, "p": 2, "normalize": False},
    SMOOTH,
    SMOOTH | {"p": 2},
    SMOOTH | {"unbalanced": 0.7},
    SMOOTH | {"unbalanced": 0.7, "p": 2, "normalize": False},
    {"metric": "sliced", "n_projections": 3, "p": 2},
]


def tensor(values):
    return torch.tensor(values, requires_grad=True)


@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_clouds_pass_gradcheck_and_match_the_distance(rng, options, dim):
    arrays = [rng.random(shape) + 0.1 for shape in ((2, 4, dim), (2, 5, dim), (2, 4), (2, 5))]
    loss, inputs = TransportLoss("none", **options), tuple(map(tensor, arrays))
    X, Y = (list(map(skot.Cloud, arrays[k], arrays[k + 2], strict=True)) for k in (0, 1))
    expected = skot.pairwise_distances(X, Y, **options).diagonal() ** options.get("p", 1)
    assert_allclose(loss(*inputs).detach(), expected, rtol=1e-8)
    assert torch.autograd.gradcheck(loss, inputs, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        *({"support": [0.5, 0.0, 1.3, 0.9, 0.2, 1.6]} | own for own in OPTIONS),
        {"support": (2, 3), "p": 2},
        {"cost": np.random.default_rng(0).random((6, 6))},
        {"support": skot.Geodesic(nx.star_graph(5))},
    ],
    ids=lambda options: str(options)[-50:],
)
def test_rows_have_one_sided_slopes_at_empty_bins(rng, options):
    rows, loss = rng.uniform(0.1, 1, (2, 2, 6)), TransportLoss("sum", **options)
    rows[0, :, [1, 4]] = rows[1, :, [1, 3]] = 0
    loss(*(both := tensor(rows))).backward()
    for place in np.ndindex(rows.shape):
        moved = rows.copy()
        moved[place] += 1e-7
        slope = (loss(*torch.tensor(moved)) - loss(*torch.tensor(rows))) / 1e-7
        assert both.grad[place].item() == pytest.approx(slope.item(), abs=2e-4)


def test_values_and_gradients_match_pot(rng):
    x, y, a = tensor(rng.random((30, 3))), tensor(rng.random((20, 3))), tensor(rng.random(30))
    theirs = ot.emd2(a / a.sum(), torch.full((20,), 0.05, dtype=torch.float64), ot.dist(x, y))
    ours = TransportLoss(p=2)(x[None], y[None], a[None])
    assert ours.item() == pytest.approx(theirs.item())
    torch.testing.assert_close(*(torch.autograd.grad(value, (x, y, a)) for value in (ours, theirs)))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_padding_equals_lists_and_coincident_points_stay_finite(rng, options):
    x, mask = tensor(rng.random((3, 6, 2))), torch.arange(6) < torch.tensor([[6], [1], [4]])
    y = x.detach().clone()
    y[2] += 0.1
    padded = TransportLoss(**options)(x, y, mask)
    listed = TransportLoss(n_jobs=2, **options)([x[0], x[1, :1], x[2, :4]], list(y))
    gradients = [torch.autograd.grad(value, x)[0] for value in (padded, listed)]
    torch.testing.assert_close((padded, gradients[0]), (listed, gradients[1]))
    assert gradients[0].isfinite().all() and gradients[0][0].abs().max() < 1e-6


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_the_result_has_the_inputs_type(dtype):
    x = torch.tensor([[[0], [4]]], dtype=dtype, requires_grad=True)
    loss = pickle.loads(pickle.dumps(TransportLoss(p=2)))(x, np.ones((1, 2, 1), int))
    loss.backward()
    assert (loss.dtype, loss.item(), x.grad.dtype, x.grad.tolist()) == (
        dtype,
        5,
        dtype,
        [[[-1], [3]]],
    )


def test_a_second_derivative_raises_even_beside_other_terms():
    x = torch.rand(1, 3, 2, requires_grad=True)
    (gradient,) = torch.autograd.grad(
        TransportLoss(p=2)(x**2, torch.rand(1, 3, 2)), x, create_graph=True
    )
    with pytest.raises(RuntimeError, match="no second derivative"):
        gradient.square().sum().backward()


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({"reg": 1}, [[[0.0]]], "sinkhorn_divergence"),
        (SMOOTH | {"max_iter": 3}, [[[0.0]]], "converged"),
        ({"cost": "cityblock"}, [[[0.0]]], "gradient in the points"),
        ({}, [[[np.nan]]], "NaN"),
        ({}, [[0.0, 1.0]], r"x\[None\]"),
        ({"support": "line"}, [[np.nan, 1.0]], "NaN"),
        ({"support": "line"}, [[-1.0, 2.0]], "negative"),
        ({"support": "line"}, [[0.0, 0.0]], "no mass"),
    ],
)
def test_bad_input_names_its_cause(options, x, message):
    with pytest.raises(ValueError, match=message):
        TransportLoss(**options)(tensor(x), torch.ones(np.shape(x)))
