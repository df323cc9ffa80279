"""A transport loss for PyTorch, which skot's ``gpu`` extra installs."""

from functools import reduce
from typing import Any

import numpy as np
import torch

from skot._base.docstrings import with_job_parameters, with_shared_sections
from skot._core.arrays import check_non_negative
from skot._core.measures import row_reduce
from skot._engine.tasks import Runner
from skot._inputs.checks import check_choice
from skot._inputs.rows import array_validator, is_named
from skot._learning.slopes import Batch, costs_and_slopes
from skot._space.parameters import JobParameters, Parameters
from skot._space.space import Space
from skot.cloud import Clouds

__all__ = ["TransportLoss"]


@with_shared_sections
class TransportLoss(torch.nn.Module):
    """The transport cost between paired samples, as a differentiable loss.

    It is ``distance**p``, with no root, under ``"emd"``, ``"sinkhorn_divergence"`` or ``"sliced"``.
    Gradients reach both sides' points and masses, through the scaling to sum 1. Those of the exact
    cost are subgradients, and one-sided where a mass is 0. There is no second derivative.

    Pairs are solved on the processor in double precision. The result has the inputs' type and
    device.

    Parameters
    ----------
    reduction : {"mean", "sum", "none"}, default="mean"
        What to make of the pairs' costs.
    {distance_parameters}

    Examples
    --------
    >>> import torch
    >>> from skot.nn import TransportLoss
    >>> x = torch.tensor([[[0.0], [4.0]]], requires_grad=True)
    >>> loss = TransportLoss(p=2)(x, torch.tensor([[[1.0], [1.0]]]))
    >>> loss.backward()
    >>> loss.item(), x.grad.tolist()
    (5.0, [[[-1.0], [3.0]]])
    """

    @with_job_parameters
    def __init__(self, reduction: str = "mean", **parameters: Any) -> None:
        super().__init__()
        self.reduction = check_choice(reduction, "reduction", ("mean", "sum", "none"))
        for name, value in parameters.items():
            if isinstance(value, torch.Tensor) and value.requires_grad:
                raise ValueError(
                    f"No gradient reaches {name}. To move points, pass them as clouds."
                )
            parameters[name] = _to_numpy(value)[()] if isinstance(value, torch.Tensor) else value
        self.distance = JobParameters(**parameters)
        _check_gradient_follows(Parameters.of(self.distance))
        Runner.of(self.distance)
        self._spaces: dict[tuple[int, ...], Space] = {}

    def forward(self, x: Any, y: Any, x_weights: Any = None, y_weights: Any = None) -> torch.Tensor:
        """Compare each sample of ``x`` with the same one of ``y``.

        Parameters
        ----------
        x, y : tensor or list of tensors
            Clouds, as a batch of shape (n_pairs, n_points, dim) or a list. With a ``support`` or a
            cost matrix, rows of mass, of shape (n_pairs, n_bins) or that of a stack of images.
        x_weights, y_weights : tensor of shape (n_pairs, n_points) or list of tensors, default=None
            The masses of the clouds' points. Give padding the mass 0. None makes them equal.

        Returns
        -------
        loss : tensor of shape () or (n_pairs,)
        """
        x, y, x_weights, y_weights = map(_as_tensors, (x, y, x_weights, y_weights))
        support, cost = self.distance.support, self.distance.cost
        has_bins = np.ndim(cost) == 2 or not (support is None or is_named(support, "clouds"))
        if len(x) != len(y) or not len(x):
            raise ValueError(f"x and y must hold as many samples, but have {len(x)} and {len(y)}.")
        if has_bins and not (x_weights is None and y_weights is None):
            raise ValueError("On a support, x and y are the masses. Leave the weights out.")
        if has_bins:
            x, y = (
                torch.stack(list(rows)) if isinstance(rows, list | tuple) else rows
                for rows in (x, y)
            )
            space, sides = self._space_of_rows(x, y), [_as_rows(x), _as_rows(y)]
        else:
            sides = [_as_clouds(x, x_weights, "x"), _as_clouds(y, y_weights, "y")]
            space = self._space_of_clouds(*sides)
        (*first, x_indptr), (*second, y_indptr) = sides
        tensors = [
            t if t is None or torch.is_grad_enabled() else t.detach() for t in first + second
        ]
        values = _Costs.apply(space, Runner.of(self.distance), x_indptr, y_indptr, *tensors)
        return values if self.reduction == "none" else getattr(values, self.reduction)()

    def _space_of_rows(self, x: torch.Tensor, y: torch.Tensor) -> Space:
        if x.ndim < 2 or x.shape != y.shape:
            raise ValueError(
                f"x and y must be batches of rows of one shape, not {tuple(x.shape)} and "
                f"{tuple(y.shape)}. Pass x[None] for one row."
            )
        if (shape := tuple(x.shape[1:])) not in self._spaces:
            self._spaces[shape] = Space.without_training(self.distance, np.zeros((1, *shape)), "x")[
                0
            ]
        return self._spaces[shape]

    def _space_of_clouds(self, *sides: tuple[Any, Any, Any]) -> Space:
        x, y = (
            Clouds(_to_numpy(points), _to_numpy(weights), indptr)
            for points, weights, indptr in sides
        )
        space = Space.without_training(self.distance, x, "x")[0]
        space.read(y, array_validator("y"))
        needs_points = torch.is_grad_enabled() and any(side[0].requires_grad for side in sides)
        if needs_points and not space.geometry.is_euclidean:
            raise ValueError("A gradient in the points needs cost='euclidean' or 'sqeuclidean'.")
        return space

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"distance": vars(self.distance), "_spaces": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"distance": JobParameters(**state["distance"])})


def _check_gradient_follows(parameters: Parameters) -> None:
    if parameters.metric not in ("emd", "sinkhorn_divergence", "sliced"):
        raise ValueError(
            f"The gradient of metric={parameters.metric!r} does not follow from a plan. Use "
            "metric='sinkhorn_divergence', 'emd' or 'sliced'."
        )
    is_plain = parameters.max_iter is None and parameters.regularizer == "entropy"
    if parameters.metric == "sinkhorn_divergence" and not is_plain:
        raise ValueError(
            "The gradient needs a converged, entropic plan. Leave max_iter and regularizer out, "
            "and raise tol to save time."
        )


def _as_tensors(values: Any) -> Any:
    if isinstance(values, list | tuple):
        return [_as_tensors(own if torch.is_tensor(own) else np.asarray(own)) for own in values]
    return values if values is None or torch.is_tensor(values) else torch.tensor(np.array(values))


def _to_numpy(tensor: torch.Tensor) -> Any:
    if tensor.is_complex():
        raise ValueError("The tensors must hold real numbers.")
    return tensor.detach().cpu().double().numpy(force=True)


def _as_rows(rows: torch.Tensor) -> tuple[None, torch.Tensor, Any]:
    return None, rows.reshape(-1), np.arange(len(rows) + 1) * rows[0].numel()


def _as_clouds(clouds: Any, weights: Any, name: str) -> tuple[torch.Tensor, torch.Tensor, Any]:
    """Return all points, their masses, and where each cloud starts."""
    is_list = isinstance(clouds, list | tuple)
    shapes = (
        [tuple(cloud.shape) for cloud in clouds]
        if is_list
        else [tuple(clouds.shape[1:])] * len(clouds)
    )
    if {shape[1:] for shape in shapes} != {shapes[0][1:]} or len(shapes[0]) != 2:
        raise ValueError(
            f"{name} must hold clouds of shape (n_points, dim), with one dim. Pass {name}[None] "
            "for one cloud, or give a support for rows of mass."
        )
    points = torch.cat(list(clouds)) if is_list else clouds.flatten(0, 1)
    indptr = np.cumsum([0, *(shape[0] for shape in shapes)])
    if weights is None:
        return points, points.new_ones(len(points)), indptr
    if [tuple(own.shape) for own in weights] != [shape[:1] for shape in shapes]:
        raise ValueError(f"{name}_weights must have one entry for each point of each cloud.")
    return (
        points,
        torch.cat(list(weights)) if isinstance(weights, list | tuple) else weights.flatten(),
        indptr,
    )


def _checked(name: str, indptr: Any, points: Any, weights: Any) -> Batch:
    batch = Batch(None if points is None else _to_numpy(points), _to_numpy(weights), indptr)
    check_non_negative(batch.weights, f"The mass in {name}")
    if not (totals := row_reduce(np.add, batch.weights, indptr)).all():
        raise ValueError(f"Sample {totals.argmin()} of {name} has no mass.")
    return batch


class _Costs(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, space: Space, runner: Runner, x_indptr: Any, y_indptr: Any, *tensors: Any
    ) -> Any:
        x, y = _checked("x", x_indptr, *tensors[:2]), _checked("y", y_indptr, *tensors[2:])
        values, *ctx.slopes = costs_and_slopes(space, x, y, ctx.needs_input_grad[4:], runner)
        ctx.sizes = [np.diff(side.indptr) for side in (x, x, y, y)]
        ctx.save_for_backward(*tensors)
        # Weights may be counts or a mask, so the points decide the type.
        samples = [tensors[k + 1] if tensors[k] is None else tensors[k] for k in (0, 2)]
        dtype = reduce(torch.promote_types, (sample.dtype for sample in samples))
        dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
        return torch.from_numpy(values).to(samples[0].device, dtype)

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[Any, ...]:
        factors, gradients = _to_numpy(upstream), []
        for tensor, slopes, sizes in zip(
            tensors := ctx.saved_tensors, ctx.slopes, ctx.sizes, strict=True
        ):
            if slopes is not None:
                slopes = torch.from_numpy((slopes.T * factors.repeat(sizes)).T).to(tensor)
                slopes = _NoSecondDerivative.apply(slopes, upstream, *tensors)
            gradients.append(slopes)
        return None, None, None, None, *gradients


class _NoSecondDerivative(torch.autograd.Function):
    """Ties a gradient to the inputs. ``once_differentiable`` would let it pass for a constant."""

    @staticmethod
    def forward(ctx: Any, gradient: torch.Tensor, *inputs: Any) -> torch.Tensor:
        return gradient.clone()

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> None:
        raise RuntimeError("TransportLoss has no second derivative.")
