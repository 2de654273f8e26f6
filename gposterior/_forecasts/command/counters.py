"""Rules of thumb for numbers that are no forecasts: years, row numbers and codes.

A counter is a column of numbers that labels the rows. Taken for an expert, it would spoil the
combination in silence, so a doubtful column is refused.
"""

import numpy as np
import pandas as pd

from gposterior._core.types import Array
from gposterior._forecasts.command.cells import folded

CALENDAR = ("year", "quarter", "month", "week", "day", "hour", "minute")
TIMES = {"date", "datetime", "time", "timestamp", "period", "ds", "t"}
_COUNTS = {"", "#", "id", "index", "row", "n", "no", "nr", "number", "obs", "round", "step"}

_EVEN_SHARE = 0.6
"""A counter may skip, but at least this share of its steps are the usual one."""
_DISTINCT_SHARE = 0.9
"""Shuffled row numbers are nearly all different."""
_LEAST_TIMESTAMP = 1e5
"""Ordered numbers past this may be times, such as 20240131, whose steps are uneven."""
_FAR_COUNTER = 3
_FAR_CODE = 10
"""Multiples of the other experts' median error."""
_FEWEST_VALUES = 5


def is_time_name(name: str) -> bool:
    word = folded(name)
    return word in CALENDAR or word in TIMES


def is_named_counter(column: pd.Series) -> bool:
    """Whether its name is that of a time or a count, and its values bear that out."""
    word = folded(column.name).rstrip(".")
    if word in TIMES or word == "year":
        is_ordered = column.is_monotonic_increasing or column.is_monotonic_decreasing
        if is_ordered and column.nunique() > 1:
            return True
    is_known = word in {*CALENDAR, *TIMES, *_COUNTS} or word.startswith("unnamed:")
    return is_known and _are_whole(column) and column.notna().any()


def runs_like_counter(values: Array, series: Array) -> bool:
    """Whether these are whole numbers that go up or down in even steps, or are all different."""
    is_known = np.isfinite(values)
    values = values[is_known]
    series = series[is_known]
    levels = np.unique(values)
    if len(values) < 3 or len(levels) < 2 or (values != values.round()).any():
        return False
    gaps = np.diff(levels)
    step = np.median(gaps)
    is_even = (gaps == step).mean() >= _EVEN_SHARE
    if not _is_monotone(values, series):
        distinct = len(set(zip(series, values, strict=True)))
        return is_even and step == 1 and distinct > _DISTINCT_SHARE * len(values)
    if len(levels) == 2:  # Too few to show a pattern, unless they are years
        return 1800 < levels[0] < 2200 and step == 1
    return is_even or levels[0] > _LEAST_TIMESTAMP


def is_label(column: pd.Series, others: pd.DataFrame, outcomes: pd.Series, is_first: bool) -> bool:
    """Of a column that runs like a counter, among `others` that may be experts.

    It is a label if it comes first and is far from the outcomes. It is an expert if it is near
    them and does not step by 1. Otherwise the user must say.
    """
    errors = _mean_errors(pd.concat([column, others], axis=1), outcomes)
    is_far = errors[column.name] > _FAR_COUNTER * errors.drop(column.name).median()
    if is_far and is_first:
        return True
    if not is_far and np.median(np.diff(np.unique(column.dropna()))) != 1:
        return False
    raise _like_years(column)


def require_forecasts(
    experts: pd.DataFrame, outcomes: pd.Series, series: Array, has_time: bool
) -> None:
    """Years at uneven steps, and codes such as a shop's number, must not pass for experts."""
    errors = _mean_errors(experts, outcomes)
    outcomes_have_order = _is_monotone(outcomes.dropna().to_numpy(), series[outcomes.notna()])
    for name, column in experts.items():
        if not (has_time or outcomes_have_order) and _are_years(column, series):
            raise _like_years(column)
        is_apart = column.max() < outcomes.min() or column.min() > outcomes.max()
        is_far = is_apart and errors[name] > _FAR_CODE * errors.drop(name).median()
        if is_far and outcomes.count() >= _FEWEST_VALUES and _are_whole(column):
            raise ValueError(
                f"Column {name!r} runs {_start(column)}, … far from every outcome, like a code. "
                "Name the forecasts in --experts, or this column in --by if it tells series apart."
            )


def _mean_errors(forecasts: pd.DataFrame, outcomes: pd.Series) -> pd.Series:
    return forecasts.sub(outcomes, axis=0).abs().mean()


def _are_whole(column: pd.Series) -> bool:
    return bool((column.dropna() % 1 == 0).all())


def _are_years(column: pd.Series, series: Array) -> bool:
    is_in_range = column.between(1500, 2200).all() and column.nunique() >= _FEWEST_VALUES
    return bool(is_in_range) and _is_monotone(column.to_numpy(), series)


def _is_monotone(values: Array, series: Array) -> bool:
    order = np.argsort(series, kind="stable")
    is_within_series = np.diff(series[order]) == 0
    steps = np.diff(values[order])[is_within_series]
    return bool((steps >= 0).all() or (steps <= 0).all())


def _start(column: pd.Series) -> str:
    return ", ".join(f"{x:.10g}" for x in column.dropna().iloc[:3])


def _like_years(column: pd.Series) -> ValueError:
    return ValueError(
        f"Column {column.name!r} runs {_start(column)}, … like years or row numbers. If it labels "
        f"the rows, give --time {column.name!r}; otherwise name the forecasts in --experts."
    )
