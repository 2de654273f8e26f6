"""Times in any dtype: NumPy's, Arrow's, Python's, periods, categories, ISO text, and numbers."""

import datetime as dt
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.types import Array
from gposterior._forecasts.tables.frames import savable

ISO_DATE = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?"
_ZONE = r":\d\d(\.\d+)? ?(Z|[+-]\d\d(:?\d\d)?)$"


class Times(NamedTuple):
    """A column of times, as codes into its distinct values, which are in order."""

    codes: Array
    values: pd.Index
    """Dates, periods, durations or numbers."""
    labels: pd.Index
    """The same, as the user wrote them."""


def are_dates(column: pd.Index | pd.Series) -> bool:
    if column.dtype.kind in "fiubcmM":
        return column.dtype.kind == "M"
    first = next((x for x in column.array[:100] if pd.notna(x) is True), None)
    if isinstance(first, str):
        return bool(re.fullmatch(ISO_DATE, first))
    return isinstance(first, dt.date | np.datetime64 | pd.Period)


def comparable(labels: pd.Index) -> pd.Index:
    """Values that sort in the order of time. What is no time becomes NaT."""
    if isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex):
        return labels
    values = pd.Index(labels.tolist(), tupleize_cols=False)
    if values.dtype.kind in "fiumM" or isinstance(values, pd.PeriodIndex):
        return values
    dates = pd.to_datetime(values, errors="coerce", format="ISO8601", utc=True)
    return dates if re.search(_ZONE, str(values[0])) else dates.tz_localize(None)


def read(column: pd.Index) -> Times:
    name = column.name
    codes, labels = column.factorize()
    if codes.min() < 0:
        raise ValueError(f"Row {codes.argmin()} has no {name!r}. Every row needs one.")
    values = comparable(labels)
    if values.hasnans:
        raise ValueError(
            f"Column {name!r} must hold dates or numbers, and has "
            f"{labels[values.isna().argmax()]!r}. Convert it, as with pandas.to_datetime."
        )
    ranks, distinct = values.factorize(sort=True)
    first_spellings = np.unique(ranks, return_index=True)[1]
    labels = savable(labels[first_spellings])
    return Times(
        codes=ranks.astype(np.int32)[codes],
        values=distinct.rename(name),
        labels=labels.rename(name),
    )


def _kind(values: pd.Index) -> str:
    if isinstance(values, pd.PeriodIndex):
        return f"periods of {values.freqstr}"
    if isinstance(values, pd.DatetimeIndex):
        return "dates with a time zone" if values.tz else "dates"
    return "durations" if values.dtype.kind == "m" else "numbers"


def require_alike(first: pd.Index, second: pd.Index, second_name: str) -> None:
    if _kind(first) != _kind(second):
        raise ValueError(
            f"{first.name!r} holds {_kind(first)}, and {second_name} holds {_kind(second)}, so "
            "they cannot be compared. Convert one of them."
        )


def due(times: Times, issues: Times, is_strict: bool) -> Array:
    """For each issue, how many of the times are no later than it, or strictly earlier."""
    require_alike(times.values, issues.values, repr(issues.values.name))
    zone = getattr(times.values, "tz", None)
    issue_values = issues.values.tz_convert(zone) if zone else issues.values
    ranks, _ = times.values.append(issue_values).factorize(sort=True)
    time_ranks, issue_ranks = np.split(ranks, [len(times.values)])
    return time_ranks.searchsorted(np.asarray(issue_ranks), side="left" if is_strict else "right")
