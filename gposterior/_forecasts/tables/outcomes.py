"""Outcomes in a table of their own, matched to the forecasts by series and time."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core import labelled
from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.types import Array
from gposterior._forecasts.tables import frames, layout, times
from gposterior._forecasts.tables.table import label_text

_USUAL_NAMES = ("observation", "oracle_value", "y", "value")


def as_table(outcomes: Any, rows: pd.Index, time: Hashable) -> pd.DataFrame | None:
    """The outcomes with their keys as columns, or None if there is simply one for each row."""
    given = labelled.native(outcomes)
    if isinstance(given, dict) and time in given:
        given = pd.DataFrame(given)
    given = labelled.as_series(given)
    if not isinstance(given, labelled.PANDAS):
        return None
    table = pd.DataFrame(given)
    levels = [table.index.get_level_values(j) for j in range(table.index.nlevels)]
    is_indexed_by_time = any(x.name == time or times.are_dates(x) for x in levels)
    if table.shape[1] == 1 and (table.index.equals(rows) or not is_indexed_by_time):
        return None
    unnamed_dates = [x.name is None and times.are_dates(x) for x in levels]
    for level, is_time in zip(levels, unnamed_dates, strict=True):
        name = time if is_time else level.name
        if name is not None and name not in table.columns:
            table = table.assign(**{str(name): level})
    return table.reset_index(drop=True)


def _time_column(table: pd.DataFrame, time: Hashable) -> Hashable:
    if time in table.columns:
        return time
    dated = [name for name, column in table.items() if times.are_dates(column)]
    if len(dated) != 1:
        raise ValueError(
            f"The table of outcomes needs a column {time!r}, or just one column of dates. It has "
            f"{layout.listed(table.columns.tolist(), 10)}."
        )
    return dated[0]


def _outcome_column(table: pd.DataFrame, keys: list[Hashable]) -> Hashable:
    others = [name for name in table.columns if name not in keys]
    numeric = [name for name in others if table[name].dtype.kind in "fiub"]
    usual = [name for name in others if name in _USUAL_NAMES]
    for candidates in (others, usual, numeric):
        if len(candidates) == 1:
            return candidates[0]
    raise ValueError(
        f"The table of outcomes has {layout.listed(others) or 'nothing'} beside its series and "
        "times. Keep just one column of outcomes."
    )


def _shared_keys(table: pd.DataFrame, series: pd.DataFrame) -> list[Hashable]:
    """The outcomes may lack a key of the series only if the other keys settle it."""
    shared = [name for name in series.columns if name in table.columns]
    distinct = len(series[shared].drop_duplicates()) if shared else 1
    if distinct < len(series):
        lacking = [name for name in series.columns if name not in shared]
        raise ValueError(
            f"The table of outcomes lacks {layout.listed(lacking)}, so it is not clear which "
            "series each outcome belongs to."
        )
    return shared


def _series_of(table: pd.DataFrame, series: pd.DataFrame, shared: list[Hashable]) -> Array:
    """The code of each outcome's series, or -1 if that is not forecast."""
    if not shared:
        return np.zeros(len(table), int)
    wanted = pd.MultiIndex.from_frame(series[shared].astype(object))
    return wanted.get_indexer(pd.MultiIndex.from_frame(table[shared].astype(object)))


def matched(
    table: pd.DataFrame, series: pd.DataFrame, series_of_row: Array, row_times: times.Times
) -> tuple[pd.Series, list[Diagnostic]]:
    """An outcome or NaN for each row. `series` has the keys of each series, in order of code."""
    time = _time_column(table, row_times.values.name)
    shared = _shared_keys(table, series)
    name = _outcome_column(table, [time, *shared])
    values = frames.numbers(table[name], f"Column {name!r} of outcomes")
    table = table[~np.isnan(values)]
    values = values[~np.isnan(values)]
    if table.empty:
        return pd.Series(np.full(len(series_of_row), np.nan), name=name), []

    own_times = times.read(pd.Index(table[time]))
    times.require_alike(row_times.values, own_times.values, f"{time!r} of outcomes")
    time_codes = row_times.values.get_indexer(own_times.values)[own_times.codes]
    series_codes = _series_of(table, series, shared)
    is_wanted = (time_codes >= 0) & (series_codes >= 0)
    span = len(row_times.values)
    pairs = pd.DataFrame({"key": series_codes * span + time_codes, "outcome": values})[is_wanted]
    pairs = pairs.drop_duplicates()
    is_conflict = pairs["key"].duplicated()
    if is_conflict.any():
        label = tuple(table[[*shared, time]].iloc[is_conflict.idxmax()])
        raise ValueError(
            f"The table of outcomes has several values for ({label_text(label)}). Keep one for "
            "each series and time, such as the latest revision."
        )
    outcomes = pairs.set_index("key")["outcome"].reindex(series_of_row * span + row_times.codes)

    # Outcomes that all came before the first time are no sign of a fault.
    is_in_range = np.asarray(own_times.values >= row_times.values[0])[own_times.codes]
    if is_in_range.any() and not is_wanted.any():
        first = tuple(table[[*shared, time]].iloc[is_in_range.argmax()].tolist())
        wanted = (*series[shared].iloc[0].tolist(), row_times.labels[0]) if shared else None
        raise ValueError(
            f"No outcome has the series and time of any forecast. One is for {first!r}, and a "
            f"forecast is for {wanted or row_times.labels[0]!r}. Check their dates and dtypes."
        )
    return outcomes.rename(name), _unmatched(series, series_codes[is_wanted], is_wanted.any())


def _unmatched(series: pd.DataFrame, matched_series: Array, has_any: bool) -> list[Diagnostic]:
    lacking = np.setdiff1d(np.arange(len(series)), matched_series)
    if not (has_any and lacking.size):
        return []
    example = label_text(tuple(series.iloc[lacking[0]]))
    return [diagnostic("unmatched_series", count=len(lacking), example=example)]
