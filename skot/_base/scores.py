"""What the embeddings' ``point_scores`` share."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from skot._core.arrays import Floats
from skot._core.measures import Measures
from skot._inputs.checks import as_floats
from skot._inputs.labels import index_of, matching_order
from skot._space.space import Space


def check_coef(coef: Any, names: Any) -> Floats:
    """Return one coefficient for each of an embedding's columns, matched by name if labelled."""
    values = as_floats(coef, "coef")
    if values.shape not in ((len(names),), (1, len(names))):
        raise ValueError(
            f"coef has shape {values.shape}, but needs one entry for each of the embedding's "
            f"{len(names)} columns. With several classes, pass one row of coef_."
        )
    if not np.isfinite(values).all():
        raise ValueError("coef contains NaN or infinity.")
    labels = index_of(coef) if values.ndim == 1 else None
    return values.ravel()[matching_order(labels, names.tolist(), "coef and the embedding")]


def scores_by_bin(scores: Floats, rows: Measures, space: Space, X: Any) -> Any:
    """Put a score for each of the rows' entries in the user's columns."""
    placed = replace(rows, bins=space.columns_at(rows.bins), weights=scores)
    matrix = placed.to_sparse(space.geometry.n_bins)
    return matrix if sparse.issparse(X) else matrix.toarray()
