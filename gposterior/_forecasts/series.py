"""The series of a table, and the order of time within each.

A table may interleave several series, such as one for each shop. Each is played apart, with its
rows in the order in which they stand, so dates out of order would let later outcomes leak in.
"""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.types import Array

ISO_DATE = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?"
_NO_DATE = np.iinfo(np.int64).min


class Grouping(NamedTuple):
    """Series s is the rows `order[edges[s]:edges[s + 1]]`."""

    order: Array
    edges: Array

    @classmethod
    def of(cls, keys: list[Array], size: int) -> "Grouping":
        """Rows are of one series if they have the same integer code in every key."""
        if not keys:
            return cls(np.arange(size), np.array([0, size]))
        codes = keys[0]
        for key in keys[1:]:
            codes = pd.factorize(codes * size + key)[0]
        counts = np.bincount(codes)
        narrow = codes.astype(np.min_scalar_type(len(counts)))  # NumPy sorts these in linear time.
        return cls(np.argsort(narrow, kind="stable"), np.append(0, np.cumsum(counts)))

    @property
    def first_series(self) -> Array:
        return self.order[: self.edges[1]]


def _times_of(labels: pd.Index) -> Array | None:
    """Numbers in the order of the labels, if these are dates."""
    if labels.dtype.kind == "O" and not isinstance(labels, pd.PeriodIndex):
        first = labels[:1]
        is_text = first.inferred_type == "string" and first.str.fullmatch(ISO_DATE).all()
        if not (is_text or first.inferred_type in ("date", "datetime")):
            return None
        labels = pd.to_datetime(labels, errors="coerce", format="ISO8601", utc=True)
    if not isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex):
        return None
    return np.where(labels.isna(), _NO_DATE, labels.asi8)


def require_time_order(rows: pd.Index, grouping: Grouping, key_names: list[Hashable]) -> None:
    """Refuse dates that repeat or fall within a series. Levels in `key_names` are not times."""
    levels = [rows.get_level_values(j) for j in range(rows.nlevels)]
    levels = [x for x in levels if x.name is None or x.name not in key_names]
    dated_levels = [times for times in map(_times_of, levels) if times is not None]
    if not dated_levels:
        return
    order = grouping.order
    times = dated_levels[0][order]
    is_undated = times == _NO_DATE
    if is_undated.any():
        raise ValueError(f"Row {order[is_undated.argmax()]} of forecasts has no valid date.")

    # With a second level, such as the hour, a date may repeat.
    has_numeric_level = any(x.dtype.kind in "ium" for x in levels)
    may_repeat = len(dated_levels) > 1 or (has_numeric_level and rows.is_unique)
    is_wrong = times[1:] < times[:-1] if may_repeat else times[1:] <= times[:-1]
    is_wrong[grouping.edges[1:-1] - 1] = False  # Time starts again with each series.
    if not is_wrong.any():
        return

    step = int(is_wrong.argmax())
    before, row = order[step : step + 2]
    advice = "" if key_names else " If the table holds several series, name them with by=."
    if times[step] == times[step + 1]:
        raise ValueError(
            f"Rows {before} and {row} have the same date, {rows[row]}, so it would count twice. "
            f"Remove one, or drop the index to take the rows as they stand.{advice}"
        )
    raise ValueError(
        f"The dates run backwards: row {row}, {rows[row]}, follows {rows[before]}. Put the rows "
        f"in order of time, as with sort_index().{advice}"
    )
