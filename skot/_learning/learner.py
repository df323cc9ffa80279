"""Learn where points should lie, so that a sample's nearest neighbours share its class."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse
from scipy.special import softmax

from skot._core.arrays import Floats, Ints
from skot._core.measures import Measures
from skot._engine.collectors import Nearest
from skot._engine.search import Search, find_neighbors
from skot._engine.tasks import Runner
from skot._metrics import require_gradient, require_plans
from skot._metrics.gradient import CostGradient
from skot._space.parameters import Parameters
from skot._space.space import Space
from skot._space.training import TrainingRows

_CANDIDATES, _FRIENDS, _RIVALS = 24, 5, 8  # nearest rows searched; those of the class, and others
_ANCHORS, _BATCH, _STEPS = 512, 64, 16  # in a round, in a step, and steps in a round
_MOST_HELD_OUT, _PATIENCE, _ROUNDS_PER_SEARCH = 500, 4, 4
_SHARPNESS = 10.0  # a neighbour that is nearer by a tenth counts e times as much
_SMOOTHING = 0.05  # keeps a hopeless anchor from dominating the loss
_VOTE_DECAY = 0.6  # each held-out row's neighbour counts this share of the one before
_DECAYS = 0.9, 0.99  # Adam's


class Placement(NamedTuple):
    """Entry ``t`` of the rows lies at ``base[bins[t]] @ matrix``, or at ``matrix[bins[t]]``."""

    rows: Measures
    base: Floats | None

    def clouds(self, matrix: Floats, some: Ints) -> tuple[Measures, Ints, Ints]:
        """Return these rows as clouds, the distinct bins in them, and each entry's place there."""
        indptr, entries = self.rows.entries(some)
        bins, slots = np.unique(self.rows.bins[entries], return_inverse=True)
        points = (matrix[bins] if self.base is None else self.base[bins] @ matrix)[slots]
        # Points on a line must be sorted.
        owners = np.repeat(np.arange(len(some)), np.diff(indptr))
        order: Any = np.lexsort((points[:, 0], owners)) if points.shape[1] == 1 else slice(None)
        own, weights = np.arange(len(entries), dtype=np.uint32), self.rows.weights[entries[order]]
        return Measures(indptr, own, weights, points[order]), bins.astype(np.int64), slots[order]


def agreement(distances: Floats, is_friend: Any) -> tuple[float, Floats]:
    """Return the neighbourhood-components loss (Goldberger et al. 2004), and its gradient.

    Each row lists one anchor's neighbours. Only ratios count, so scaling the points is no gain.
    """
    scale = distances.mean(axis=1, keepdims=True) + 1e-300
    votes = softmax(-_SHARPNESS * distances / scale, axis=1)
    right = (votes * is_friend).sum(axis=1, keepdims=True)
    by_ratio = _SHARPNESS * votes * (is_friend - right) / (right + _SMOOTHING) / len(votes)
    through_scale = (by_ratio * distances / scale).mean(axis=1, keepdims=True)
    return float(-np.log(right + _SMOOTHING).mean()), (by_ratio - through_scale) / scale


def is_clear_gain(gains: Floats, codes: Ints) -> bool:
    """Whether rows gain by more than a standard error, leaving out any class that has most of them.

    Drawing all rows toward such a class lowers the mean error, and makes no better neighbours.
    """
    others = gains[np.bincount(codes)[codes] * 2 <= len(codes)]
    return bool(others.size and others.mean() > others.std() / np.sqrt(len(others)))


class Learner:
    """Runs Adam on ``matrix``. ``parameters`` define a distance between the placed points."""

    def __init__(
        self, placement: Placement, codes: Ints, parameters: Parameters, runner: Runner
    ) -> None:
        self.placement, self.codes, self.runner = placement, codes, runner
        metric = "sinkhorn" if parameters.unbalanced else parameters.metric
        self.parameters = replace(parameters, support="clouds", device="cpu", metric=metric)

    def _space(self, clouds: Measures) -> Space:
        """Return the exact space, which is the fastest to search."""
        own = self.parameters
        max_cost = (2 * own.unbalanced) ** (1 / own.p) if own.unbalanced else own.max_cost
        return Space(replace(own, metric="emd", max_cost=max_cost, unbalanced=None), clouds)

    def _pairs(
        self, matrix: Floats, anchors: Ints, neighbours: Ints
    ) -> tuple[Measures, Ints, Ints, tuple[Ints, Ints]]:
        """Return `Placement.clouds` for these rows, and the pairs of an anchor and a neighbour."""
        some, slots = np.unique(np.column_stack([anchors, neighbours]), return_inverse=True)
        slots = slots.reshape(len(anchors), -1)
        pairs = np.repeat(slots[:, 0], neighbours.shape[1]), slots[:, 1:].ravel()
        return *self.placement.clouds(matrix, some), pairs

    def loss(self, matrix: Floats, anchors: Ints, neighbours: Ints) -> tuple[float, Floats]:
        """Return the loss of these anchors, and its gradient in ``matrix``."""
        clouds, bins, places, pairs = self._pairs(matrix, anchors, neighbours)
        metric, p = Space(self.parameters, clouds).metric, self.parameters.p
        # An unbalanced objective can be negative, and has the same plans as the value.
        metric = require_plans(metric) if self.parameters.unbalanced else require_gradient(metric)
        results, plans = metric.plans(clouds, clouds, *pairs)
        costs = np.maximum(results.values, 0)
        distances = costs ** (1 / p)
        value, slopes = agreement(
            distances.reshape(neighbours.shape), self.codes[neighbours] == self.codes[anchors, None]
        )
        by_cost = slopes.ravel() * np.divide(
            distances, p * costs, out=np.zeros_like(costs), where=costs > 0
        )
        assert clouds.points is not None
        power, points = cast(Any, metric.geometry).power, np.empty((len(bins), matrix.shape[1]))
        points[places] = clouds.points
        arcs = sparse.csr_array(
            (by_cost[plans.pair] * plans.mass, (places[plans.left], places[plans.right])),
            (len(bins),) * 2,
        )
        pulls = CostGradient(arcs, points, points, power)
        by_point = pulls.by_x + pulls.by_y
        if self.placement.base is not None:
            return value, self.placement.base[bins].T @ by_point
        gradient = np.zeros_like(matrix)
        gradient[bins] = by_point
        return value, gradient

    def _search(self, matrix: Floats, train: Ints, queries: Ints) -> Ints:
        """Return each query's nearest training rows but itself."""
        clouds, others = (self.placement.clouds(matrix, some)[0] for some in (train, queries))
        rows = TrainingRows.in_space(self._space(clouds), clouds)
        k = min(_CANDIDATES + 1, len(train))
        metric = rows.space.metric
        found = find_neighbors(
            Search(metric, rows.index, metric.prepare(others), rows.prepared, partial(Nearest, k)),
            self.runner,
        )[0]
        nearest = train[found.indices].reshape(-1, k)
        kept = (nearest == queries[:, None]).argsort(axis=1, kind="stable")[:, :-1]
        return np.take_along_axis(nearest, kept, 1)

    def _errors(self, matrix: Floats, held_out: Ints, nearest: Ints) -> Floats:
        """Return the share of each held-out row's votes that go to another class."""
        clouds, _, _, pairs = self._pairs(matrix, held_out, nearest)
        metric = self._space(clouds).metric
        rows = metric.prepare(clouds)
        distances = metric.distances(rows, rows, *pairs)[0]
        # Votes go by rank, or a space with greater contrasts would win without being more right.
        ranked = np.take_along_axis(nearest, distances.reshape(nearest.shape).argsort(axis=1), 1)
        votes = _VOTE_DECAY ** np.arange(nearest.shape[1])
        return (self.codes[ranked] != self.codes[held_out, None]) @ votes / votes.sum()

    def _contested(self, anchors: Ints, nearest: Ints) -> tuple[Ints, Ints]:
        """Keep the anchors that have both friends and rivals near, with the nearest of each."""
        is_friend = self.codes[nearest] == self.codes[anchors, None]
        is_spare = np.where(
            is_friend, is_friend.cumsum(axis=1) > _FRIENDS, (~is_friend).cumsum(axis=1) > _RIVALS
        )
        kept = is_spare.argsort(axis=1, kind="stable")[:, : _FRIENDS + _RIVALS]
        contested = is_friend.any(axis=1) & ~is_friend.all(axis=1)
        return anchors[contested], np.take_along_axis(nearest, kept, 1)[contested]

    def fit(
        self,
        starts: list[Floats],
        train: Ints,
        held_out: Ints,
        rate: float,
        rounds: Iterable[int],
        seed: Any,
    ) -> tuple[Floats, list[float]]:
        """Learn from the best start. Return the matrix to keep, and the held-out losses.

        That is the first start, which changes no distance, unless the best matrix clearly gains.
        """
        held_out = held_out[:_MOST_HELD_OUT]
        searched = [(start, self._search(start, train, held_out)) for start in starts]
        at_starts = [self._errors(start, held_out, around) for start, around in searched]
        first = np.argmin(np.mean(at_starts, axis=1))
        (matrix, around), least = searched[first], at_starts[first]
        best, losses = matrix, [float(least.mean())]
        step, (mean, variance) = 0, np.zeros((2, *matrix.shape))
        for n_rounds in rounds:
            # A search takes longer than the steps, and neighbours change slowly.
            if n_rounds % _ROUNDS_PER_SEARCH == 1:
                anchors = seed.permutation(train)[:_ANCHORS]
                anchors, nearest = self._contested(anchors, self._search(matrix, train, anchors))
            for _ in range(_STEPS if anchors.size else 0):
                batch, step = seed.permutation(len(anchors))[:_BATCH], step + 1
                gradient = self.loss(matrix, anchors[batch], nearest[batch])[1]
                mean += (1 - _DECAYS[0]) * (gradient - mean)
                # Each bin keeps its own pace. A map has one, which favours no axis.
                squares = np.mean(
                    gradient**2, axis=1 if self.placement.base is None else None, keepdims=True
                )
                variance += (1 - _DECAYS[1]) * (squares - variance)
                size = np.sqrt(variance / (1 - _DECAYS[1] ** step)) * (1 - _DECAYS[0] ** step)
                matrix = matrix - rate * mean / (size + 1e-3 * size.max() + 1e-300)
            if n_rounds % _ROUNDS_PER_SEARCH == 0:
                around = self._search(matrix, train, held_out)
            errors = self._errors(matrix, held_out, around)
            losses.append(float(errors.mean()))
            if np.argmin(losses) == n_rounds:
                best, least = matrix, errors
            if n_rounds - np.argmin(losses) == _PATIENCE:
                break
        is_clear = is_clear_gain(at_starts[0] - least, self.codes[held_out])
        return best if is_clear else starts[0], losses
