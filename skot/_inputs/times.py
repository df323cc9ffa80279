"""Series whose index says when each value was taken."""

import re
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline

from skot._inputs.tables import frame_of, native_index

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:[\d:.+Z-]*)?")  # as a CSV file's index has them


def _times(index: Any) -> Any:
    """Return the last level of a pandas index as numbers, if it holds dates or durations."""
    if index is None or not len(index):
        return None
    index = index.get_level_values(-1)
    is_text = isinstance(index[0], str) and all(_ISO_DATE.fullmatch(str(x)) for x in index)
    if not (is_text or hasattr(index, "asi8") or isinstance(index[0], date | timedelta)):
        return None
    if index.hasnans:
        raise ValueError("A time in the index is missing. Drop that row.")
    if hasattr(index, "asi8"):
        return index.asi8
    times = list(map(datetime.fromisoformat, index) if is_text else index)
    return np.array([(time - times[0]) // timedelta(microseconds=1) for time in times])


def require_times_in_rows(sample: Any, name: str) -> None:
    """Refuse one series' table whose times are its header."""
    if (
        frame_of(sample) is not None
        and native_index(sample) is not None
        and _times(sample.columns) is not None
    ):
        raise ValueError(f"{name} has its times as columns. Pass its transpose.")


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
