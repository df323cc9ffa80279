"""Pictures of plans, costs, neighbours, drift and adaptations. Needs skot's ``plot`` extra.

Each function draws on ``ax``, or on a new figure, and returns the artists that it drew.
"""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.utils import check_array

from skot._core.arrays import Floats
from skot._core.resources import require_memory
from skot._inputs.checks import check_count
from skot._inputs.pooled import read_pooled
from skot.transport import TransportResult
from skot.two_sample import TwoSampleResult

__all__ = [
    "adaptation",
    "arrows",
    "changed_features",
    "convergence",
    "cost_matrix",
    "neighbors",
    "plan",
]

_SOURCE, _TARGET = "tab:blue", "tab:orange"
_MOST_LINES, _MOST_BARS = 5000, 20


def _axes(ax: Any) -> Any:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _plan_of(result: Any) -> Floats:
    plan: Any = result.plan if isinstance(result, TransportResult) else result
    if sparse.issparse(plan):
        require_memory(3 * plan.shape[0] * plan.shape[1], "Drawing this plan", "Draw a part of it.")
    return check_array(plan.toarray() if sparse.issparse(plan) else plan, input_name="plan")


def _in_plane(*clouds: Any) -> list[Floats]:
    """Return clouds in two dimensions: their first two principal axes, if they have more."""
    arrays = [check_array(np.reshape(x, (-1, 1)) if np.ndim(x) == 1 else x) for x in clouds]
    if len({x.shape[1] for x in arrays}) > 1:
        raise ValueError(f"The clouds differ in dimension: {[x.shape[1] for x in arrays]}.")
    if arrays[0].shape[1] == 1:
        return [np.column_stack([x, np.full(len(x), min(k, 1))]) for k, x in enumerate(arrays)]
    if arrays[0].shape[1] == 2:
        return arrays
    axes = PCA(2, random_state=0).fit(np.vstack(arrays))
    return [axes.transform(x) for x in arrays]


def plan(result: Any, *, ax: Any = None) -> tuple[Any, Any, Any]:
    """Draw a plan, with its row sums on the left and its column sums above.

    Parameters
    ----------
    result : TransportResult or array-like of shape (m, n)
        The plan.
    ax : matplotlib Axes, default=None
        The space that all three parts share.

    Returns
    -------
    image, source, target : AxesImage and two StepPatch
    """
    matrix, ax = _plan_of(result), _axes(ax)
    ax.set_axis_off()
    main = ax.inset_axes((0.2, 0, 0.8, 0.8), xticks=[], yticks=[])
    image = main.imshow(matrix, cmap="Greys", vmin=0, aspect="auto", interpolation="nearest")
    left = ax.inset_axes((0, 0, 0.19, 0.8), sharey=main)
    top = ax.inset_axes((0.2, 0.81, 0.8, 0.19), sharex=main)
    row_edges, column_edges = (np.arange(n + 1) - 0.5 for n in matrix.shape)
    source = left.stairs(
        matrix.sum(axis=1), row_edges, orientation="horizontal", fill=True, color=_SOURCE
    )
    target = top.stairs(matrix.sum(axis=0), column_edges, fill=True, color=_TARGET)
    left.invert_xaxis()
    left.set_axis_off()
    top.set_axis_off()
    return image, source, target


def arrows(source: Any, target: Any, result: Any, *, ax: Any = None) -> tuple[Any, Any, Any]:
    """Draw two clouds and a plan's arrows between them, darker for more mass.

    Parameters
    ----------
    source, target : array-like of shapes (m, dim) and (n, dim)
        The points. More than two dimensions are shown on their principal axes.
    result : TransportResult or array-like of shape (m, n)
        The plan. Its 5,000 largest entries are drawn, if above 1% of the largest.
    ax : matplotlib Axes, default=None

    Returns
    -------
    arrows, source, target : Quiver and two PathCollection
    """
    matrix, (x, y) = _plan_of(result), _in_plane(source, target)
    if matrix.shape != (len(x), len(y)):
        raise ValueError(
            f"The plan has shape {matrix.shape}, but the clouds need {(len(x), len(y))}."
        )
    ax, heaviest = _axes(ax), matrix.argsort(axis=None)[-_MOST_LINES:]
    i, j = np.unravel_index(heaviest[matrix.flat[heaviest] > 0.01 * matrix.max()], matrix.shape)
    colours = np.zeros((len(i), 4))
    colours[:, 3] = (
        0.8 * matrix[i, j] / np.minimum(matrix.sum(axis=1).max(), matrix.sum(axis=0).max())
    )
    drawn = ax.quiver(
        *x[i].T,
        *(y[j] - x[i]).T,
        color=colours,
        angles="xy",
        scale_units="xy",
        scale=1,
        width=0.004,
    )
    return (
        drawn,
        ax.scatter(*x.T, s=16, c=_SOURCE, label="source"),
        ax.scatter(*y.T, s=16, c=_TARGET, label="target"),
    )


def cost_matrix(cost: Any, *, ax: Any = None) -> Any:
    """Draw a cost matrix with a colour bar.

    Parameters
    ----------
    cost : array-like of shape (m, n)
    ax : matplotlib Axes, default=None

    Returns
    -------
    image : AxesImage
    """
    cost, ax = check_array(cost, input_name="cost"), _axes(ax)
    image = ax.imshow(cost, interpolation="nearest")
    ax.set(xlabel="target bin", ylabel="source bin")
    ax.figure.colorbar(image, ax=ax, label="cost")
    return image


def convergence(result: TransportResult, *, ax: Any = None) -> tuple[Any, Any]:
    """Draw the dual objective and, on a second axis, the marginals' error.

    Parameters
    ----------
    result : TransportResult
        From ``solve(..., history=True)``.
    ax : matplotlib Axes, default=None

    Returns
    -------
    objective, error : two Line2D
    """
    if result.history is None:
        raise ValueError("The result has no history. Solve with history=True.")
    ax, steps = _axes(ax), np.arange(len(result.history.dual_objective)) + 1
    (objective,) = ax.plot(steps, result.history.dual_objective, color=_SOURCE)
    twin = ax.twinx()
    (error,) = twin.semilogy(steps, np.maximum(result.history.marginal_error, 1e-17), color=_TARGET)
    ax.set_xlabel("iteration")
    ax.set_ylabel("dual objective", color=_SOURCE)
    twin.set_ylabel("marginal error", color=_TARGET)
    return objective, error


def neighbors(
    query: Any, found: Any, distances: Any = None, *, shape: Any = None, ax: Any = None
) -> list[Any]:
    """Draw a query beside its neighbours.

    Parameters
    ----------
    query : array-like
        One image or histogram.
    found : array-like of shape (n_neighbors, ...)
        The neighbours, such as ``X_train[indices[0]]``.
    distances : array-like of shape (n_neighbors,), default=None
        Written above the neighbours.
    shape : tuple, default=None
        The shape of an image, if the rows are flat.
    ax : matplotlib Axes, default=None
        The space that all panels share.

    Returns
    -------
    artists : list of AxesImage or StepPatch
        The query's first.
    """
    samples = [np.reshape(row, shape or np.shape(query)) for row in (query, *np.asarray(found))]
    titles = [
        "query",
        *([""] * len(found) if distances is None else [f"{d:.3g}" for d in distances]),
    ]
    if samples[0].ndim > 2 or len(titles) != len(samples):
        raise ValueError(
            "neighbors needs images or histograms, and one distance for each neighbour."
        )
    ax, width, artists = _axes(ax), 1 / len(samples), []
    ax.set_axis_off()
    for k, (sample, title) in enumerate(zip(samples, titles, strict=True)):
        panel = ax.inset_axes((k * width, 0, 0.9 * width, 0.85), xticks=[], yticks=[], title=title)
        if sample.ndim == 2:
            artists.append(panel.imshow(sample, cmap="Greys" if k else "Blues"))
        else:
            artists.append(panel.stairs(sample, fill=True, color="grey" if k else _SOURCE))
    return artists


def changed_features(
    result: TwoSampleResult, X: Any, Y: Any, n_features: int = 3, *, ax: Any = None
) -> list[Any]:
    """Draw both samples' histograms of the features that changed most.

    Parameters
    ----------
    result : TwoSampleResult
        From `skot.two_sample_test`.
    X, Y : tables
        The samples that were tested. ``X`` is drawn filled, and ``Y`` as an outline.
    n_features : int, default=3
        How many to draw.
    ax : matplotlib Axes, default=None
        The space that all panels share.

    Returns
    -------
    artists : list of pairs of StepPatch
    """
    (features, n_first, _), artists = read_pooled(X, Y, None), []
    names = result.ranking[: check_count(n_features, "n_features")]
    by_name, ax, width = {feature.name: feature for feature in features}, _axes(ax), 1 / len(names)
    ax.set_axis_off()
    for k, name in enumerate(names):
        feature, at = by_name[name], result.features.index(name)
        panel = ax.inset_axes(((k + 0.05) * width, 0.15, 0.9 * width, 0.7), yticks=[])
        title = f"{name}\n{result.changes[at]}, p = {result.pvalues[at]:.2g}"
        if gap := result.missing_changes[at]:
            title += f"\nmissing {gap:+.0%}"
        panel.set_title(title, parse_math=False)
        places = feature.levels
        if feature.is_categorical:
            places = np.argsort(-feature.counts()[1:], kind="stable").argsort()
            edges = np.arange(min(len(places), _MOST_BARS) + 1) - 0.5
            shown = feature.levels[places.argsort()[:_MOST_BARS]]
            panel.set_xticks(edges[1:] - 0.5, list(map(str, shown)), rotation=45, parse_math=False)
        else:
            edges = np.histogram_bin_edges(places, _MOST_BARS)
        first, second = (
            np.histogram(places, edges, weights=counts[1:] / counts.sum())[0]
            for counts in map(feature.counts, (slice(n_first), slice(n_first, None)))
        )
        filled = panel.stairs(first, edges, fill=True, color=_SOURCE, alpha=0.5)
        artists.append((filled, panel.stairs(second, edges, color=_TARGET, linewidth=2)))
    return artists


def adaptation(
    source: Any, target: Any, moved: Any, y: Any = None, *, ax: Any = None
) -> tuple[Any, Any, Any, Any]:
    """Draw the source before (rings) and after (dots) its move onto the target (crosses).

    Parameters
    ----------
    source, target, moved : array-like of shapes (m, dim), (n, dim) and (m, dim)
        More than two dimensions are shown on their principal axes.
    y : array-like of shape (m,), default=None
        The source's classes, shown by colour.
    ax : matplotlib Axes, default=None

    Returns
    -------
    before, target, after, paths : three PathCollection and a LineCollection
    """
    x, other, image = _in_plane(source, target, moved)
    if len(x) != len(image):
        raise ValueError(f"source has {len(x)} rows, but moved has {len(image)}.")
    codes = np.zeros(len(x), int) if y is None else np.unique(y, return_inverse=True)[1]
    ax, colours = _axes(ax), plt.get_cmap("tab10")(codes % 10)
    paths = LineCollection(
        list(np.stack([x, image], axis=1)[:_MOST_LINES]), colors="0.85", linewidths=0.5, zorder=0
    )
    ax.add_collection(paths)
    before = ax.scatter(
        *x.T, s=14, facecolors="none", edgecolors=colours, alpha=0.4, label="source"
    )
    crosses = ax.scatter(*other.T, s=16, c="0.3", marker="+", linewidths=0.7, label="target")
    after = ax.scatter(*image.T, s=14, c=colours, label="moved source")
    ax.legend(fontsize="small")
    return before, crosses, after, paths
