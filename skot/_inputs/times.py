"""Series whose index says when each value was taken."""

import datetime
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from skot._inputs.tables import frame_of, native_index


def _times(index: Any) -> Any:
    """Return the last level of a pandas index as whole numbers, if it holds dates or durations."""
    if index is None or not len(index):
        return None
    index = index.get_level_values(-1)
    if index.dtype == object and isinstance(index[0], datetime.date):
        index = index.astype("datetime64[us]")
    if not hasattr(index, "asi8"):
        return None
    if index.hasnans:
        raise ValueError("A time in the index is missing. Drop that row.")
    return index.asi8


def by_its_times(values: Any, index: Any, name: str) -> Any:
    """Return values at even steps from the earliest time to the latest, along their first axis."""
    if (times := _times(index)) is None or len(times) < 2:
        return values
    values, times = values[times.argsort()], np.sort(times) - times.min()
    if not (steps := np.diff(times)).all():
        raise ValueError(f"{name} has several values at one time. Average them, or drop some.")
    if (steps == steps[0]).all() or not np.isfinite(values).all():
        return values
    return make_interp_spline(times / times[-1], values, k=1)(np.linspace(0, 1, len(times)))


def column_times(X: Any) -> Any:
    """Return the header of a table with a series in each row. Refuse series that run down it."""
    if frame_of(X) is None or (index := native_index(X)) is None:
        return None
    if _times(X.columns) is not None:
        return X.columns
    if index.nlevels > 1 and index.droplevel(-1).has_duplicates:
        reading = "by (case, time), pass [part for _, part in X.groupby(level=0)]"
    elif _times(index) is not None:
        reading = "by time, pass X.T for a series in each column, or [X] for one with channels"
    else:
        return None
    raise ValueError(
        f"The index of X makes its layout unclear. If it is indexed {reading}. If each row is a "
        "whole series, pass X.reset_index(drop=True)."
    )
