"""Read clouds as users hold them, with few Python steps for each."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skot._core.arrays import Floats, Ints
from skot._core.measures import row_reduce
from skot._inputs.checks import as_floats, check_masses
from skot._inputs.labels import Labels, as_labels, header_of, index_of, matching_order, require_same
from skot._inputs.tables import as_samples, frame_of, is_list, require_array_like
from skot.cloud import Cloud, Clouds, given_structure


def holds_clouds(X: Any) -> bool:
    """Whether the samples say for themselves that they are clouds."""
    if isinstance(X, Cloud | Clouds):
        return True
    return is_list(X := as_samples(X)) and any(isinstance(sample, Cloud) for sample in X)


def read_clouds(X: Any, may_be_empty: bool = False, any_coordinates: bool = False) -> Clouds:
    """Check a sequence of clouds. The result may share their arrays.

    With ``any_coordinates``, their names are dropped, and zeros make up their number. That is at
    least two, since points on a line would be sorted, but not in a batch that has wider clouds.
    """
    if not isinstance(X, Clouds):
        X = as_samples(X)
    if sparse.issparse(X) or isinstance(X, Cloud | dict) or not hasattr(X, "__len__") or not len(X):
        raise ValueError("X must be a non-empty sequence of clouds.")
    require_array_like(type(X), "X")
    X = _as_arrays(X) if isinstance(X, Clouds) else _join(X, any_coordinates)
    if any_coordinates:
        X = replace(X, points=_widened(X.points, 2), columns=None)
    _check_values(X, may_be_empty)
    return X


def require_like(clouds: Clouds, columns: Labels | None, dim: int) -> Clouds:
    """Refuse clouds whose coordinates are not those of the others."""
    require_same(columns, clouds.columns)
    if (found := clouds.points.shape[1]) != dim and len(clouds.points):
        raise ValueError(f"These clouds have {found} dimensions, but the others have {dim}.")
    return clouds


def _as_arrays(clouds: Clouds) -> Clouds:
    points, weights = as_floats(clouds.points, "points"), as_floats(clouds.weights, "weights")
    indptr = np.asarray(clouds.indptr, np.int64)
    fits = points.ndim == 2 and weights.shape == points.shape[:1] == (indptr[-1],)
    if not (fits and indptr[0] == 0 and (np.diff(indptr) >= 0).all()):
        raise ValueError(
            "Clouds need a row of points for each weight, and an indptr that spans them."
        )
    return replace(clouds, points=points, weights=weights, indptr=indptr)


def _widened(points: Floats, dim: int) -> Floats:
    return np.pad(points, ((0, 0), (0, dim - points.shape[1]))) if points.shape[1] < dim else points


def _join(X: Any, any_coordinates: bool) -> Clouds:
    is_array = getattr(X, "dtype", object) != np.dtype(object)
    if frame_of(X) is not None or (is_array and X.ndim == 2):
        raise ValueError(
            "X is one table, but a sequence of clouds is needed. Pass [frame] for one cloud, "
            "clouds_from_frame(frame, by=...) for one in each group, or list(np.asarray(frame)) "
            "if each row is a sample of numbers."
        )
    if is_array and X.ndim == 3 and X.size:
        points = as_floats(X, "X").reshape(X.shape[0] * X.shape[1], -1)
        return Clouds(points, np.ones(len(points)), np.arange(len(X) + 1) * X.shape[1])
    samples = list(X)
    tables = [sample.points if isinstance(sample, Cloud) else sample for sample in samples]
    points, indptr = _join_points(tables, any_coordinates)
    structures = [_ordered_structure(x, k) for k, x in enumerate(samples)]
    return Clouds(
        *(points, _join_weights(samples, indptr), indptr),
        columns=None if any_coordinates else shared_columns(samples, "Cloud"),
        structures=np.fromiter(structures, object)
        if any(x is not None for x in structures)
        else None,
    )


def _ordered_structure(sample: Any, k: int) -> Any:
    """Return a cloud's structure, matched to its points if both are labelled."""
    structure = given_structure(sample) if isinstance(sample, Cloud) else None
    if (columns := header_of(structure)) is None:
        return structure
    who, rows = f"Cloud {k}'s structure and points", index_of(structure) or columns
    wanted = index_of(sample.points) or rows
    matrix = as_floats(structure, f"Cloud {k}'s structure")
    return matrix[matching_order(rows, wanted, who)][:, matching_order(columns, wanted, who)]


def _join_points(tables: list[Any], widens: bool) -> tuple[Floats, Ints]:
    arrays = [
        table
        if type(table) is np.ndarray and table.dtype.kind in "fiu"
        else as_floats(table, f"Cloud {k}")
        for k, table in enumerate(tables)
    ]
    arrays = [points[:, None] if points.ndim == 1 else points for points in arrays]
    if widens and all(points.ndim == 2 for points in arrays):
        widest = max(points.shape[1] for points in arrays)
        arrays = [_widened(points, widest) for points in arrays]
    dim = next((points for points in arrays if points.size), arrays[0]).shape[1:]
    for k, points in enumerate(arrays):
        if points.ndim != 2:
            raise ValueError(f"Cloud {k} must have shape (n_points, dim), not {points.shape}.")
        if points.size == 0:
            arrays[k] = np.empty((0, max(1, dim[0])))
        elif points.shape[1:] != dim:
            raise ValueError(
                f"Cloud {k} has {points.shape[1]} dimensions, but an earlier one has {dim[0]}."
            )
    return np.concatenate(arrays, dtype=np.float64), np.cumsum([0, *map(len, arrays)])


def _join_weights(samples: list[Any], indptr: Ints) -> Floats:
    weights, ends = np.ones(indptr[-1]), indptr.tolist()
    for k, cloud in enumerate(samples):
        if isinstance(cloud, Cloud) and cloud.weights is not None:
            name, size = f"cloud {k}'s weights", ends[k + 1] - ends[k]
            own = as_floats(cloud.weights, name)
            if own.shape != (size,):
                check_masses(own, name, size)
            if (labels := index_of(cloud.weights)) is not None:
                who = f"Cloud {k}'s points and weights"
                own = own[matching_order(labels, index_of(cloud.points), who)]
            weights[ends[k] : ends[k + 1]] = own
    return weights


def shared_columns(samples: Any, kind: str) -> Labels | None:
    """Return the column labels of those samples that have any, which must agree."""
    shared = None
    for k, sample in enumerate(samples):
        columns = header_of(sample.points if isinstance(sample, Cloud) else sample)
        if columns is None and isinstance(sample, Cloud):
            columns = sample.columns
        if columns is not None and columns is not shared:
            own = as_labels(columns)
            require_same(shared, own, f"{kind} {k} has columns unlike the earlier ones")
            shared = shared if isinstance(shared, list) else own
    return shared


def _check_values(clouds: Clouds, may_be_empty: bool) -> None:
    """Check all clouds at once, and name the first that is at fault."""
    if not ((sizes := clouds.sizes).all() or may_be_empty):
        raise ValueError(f"Cloud {sizes.argmin()} is empty, which only max_cost allows.")
    if not np.isfinite([clouds.points.min(initial=0), clouds.points.max(initial=0)]).all():
        point = np.isfinite(clouds.points).all(axis=1).argmin()
        fault = "NaN" if np.isnan(clouds.points[point]).any() else "infinity"
        raise ValueError(
            f"Cloud {clouds.indptr.searchsorted(point, 'right') - 1} contains {fault}."
        )
    least, most = (row_reduce(f, clouds.weights, clouds.indptr) for f in (np.minimum, np.maximum))
    if not (sound := (least >= 0) & ((most > 0) | may_be_empty) & (most < np.inf)).all():
        check_masses(clouds[sound.argmin()].weights, f"cloud {sound.argmin()}'s weights")
