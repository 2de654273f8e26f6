"""The order of time in a file. Rows out of order would let later outcomes leak in."""

import datetime as dt
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.types import Array
from gposterior._forecasts.command.cells import folded
from gposterior._forecasts.command.columns import Columns
from gposterior._forecasts.command.counters import CALENDAR, TIMES, is_time_name

_KEEP = "To play the rows as they stand, give --keep-order."


class TimeOrder(NamedTuple):
    rows: Array
    """The positions of the rows, in the order in which they are played."""
    columns: list[str]
    """Those that tell the time, coarsest first."""
    notes: list[str]


def of_time(table: Columns, keep_order: bool) -> TimeOrder:
    """Rows are played as they stand, or from the last if time runs backwards throughout."""
    rows = np.arange(len(table.labels))
    if keep_order:
        return TimeOrder(rows, columns=[], notes=[])
    time = _time_columns(table.times)
    if not time:
        _require_no_hidden_time(table)
        note = "No column tells the time, so the first row is taken to be the earliest."
        return TimeOrder(rows, columns=[], notes=[note])

    places = ranks(table, time)
    earlier, later = _successive_rows(table.series)
    steps = places[later] - places[earlier]
    if (steps > 0).all():
        return TimeOrder(rows, columns=time, notes=[])
    # Row numbers that fall may be those of a file that has already been turned round.
    is_surely_time = table.times[time[0]].dtype.kind == "M" or is_time_name(time[0])
    if (steps < 0).all() and is_surely_time:
        note = f"The file runs backwards in {_listed(time)}, so it was played from its last row."
        return TimeOrder(rows[::-1], columns=time, notes=[note])

    _require_no_repeat(table, time, places)
    fall = np.argmax(steps < 0)
    raise ValueError(
        f"The {_listed(time)} runs backwards: {_place(table, time, later[fall])}, follows "
        f"{_place(table, time, earlier[fall])}. Sort the file by time. {_advice(table)}"
    )


def _time_columns(times: dict[str, pd.Series]) -> list[str]:
    """Those that tell the time, coarsest first."""
    calendar = [name for word in CALENDAR for name in times if folded(name) == word]
    clock = [name for name, x in times.items() if isinstance(x.iloc[0], dt.time)]
    dated = [name for name, x in times.items() if x.dtype.kind == "M"]
    named = [name for name in times if folded(name) in TIMES and name not in clock + dated]
    if dated:
        # Of an issue date and a target date, the one that tells more rows apart
        date = max(dated, key=lambda name: times[name].nunique())
        within_day = [name for name in calendar if folded(name) in ("hour", "minute")]
        return [date, *within_day, *clock, *named]
    if calendar or clock or named:
        return [*calendar, *clock, *named]
    # Any counter will do, and one with a name is better than an index that was written out.
    return sorted(times, key=lambda name: name == "")[:1]


def ranks(table: Columns, time: list[str]) -> Array:
    """Each row's place among the file's distinct times."""
    keys = pd.DataFrame({name: table.times[name] for name in time})
    is_empty = keys.isna().any(axis=1)
    if is_empty.any():
        raise ValueError(f"Line {is_empty.idxmax()} has no {_listed(time)}.")
    return keys.groupby(time).ngroup().to_numpy()


def _successive_rows(series: Array) -> tuple[Array, Array]:
    """The rows that have a next one in their series, and those next ones."""
    order = np.argsort(series, kind="stable")
    pairs = np.flatnonzero(np.diff(series[order]) == 0)
    return order[pairs], order[pairs + 1]


def _require_no_repeat(table: Columns, time: list[str], places: Array) -> None:
    is_repeat = pd.DataFrame({"series": table.series, "place": places}).duplicated().to_numpy()
    if is_repeat.any():
        row = int(is_repeat.argmax())
        first = np.flatnonzero((places == places[row]) & (table.series == table.series[row]))[0]
        raise ValueError(
            f"The {_listed(time)} of {_place(table, time, row)}, repeats that of line "
            f"{table.labels.index[first]}, so it would count twice. {_advice(table)}"
        )


def _require_no_hidden_time(table: Columns) -> None:
    """Labels that could not be read as times may still show that the rows are out of order."""
    labels = table.labels
    if labels.shape[1] > len(table.by) and labels.duplicated().any():
        line = labels.duplicated().idxmax()
        raise ValueError(
            f"The label of line {line}, {' '.join(labels.loc[line])!r}, "
            f"repeats. If the file holds several series, name their column in --by. {_KEEP}"
        )
    for name, cells in labels.drop(columns=table.by).items():
        year_first = [tuple(map(int, re.findall(r"\d+", cell))) for cell in cells]
        if not all(year_first):
            continue
        year_last = [x[::-1] for x in year_first]
        if not (_rise(year_first, table.series) or _rise(year_last, table.series)):
            raise ValueError(
                f"Column {name!r} may tell the time, as in {cells.iloc[0]!r}, but it cannot be "
                f"read as dates and its numbers do not rise. Write dates as 2024-01-31. {_KEEP}"
            )


def _rise(keys: list[tuple[int, ...]], series: Array) -> bool:
    groups = pd.Series(keys).groupby(series)
    return all(x.is_monotonic_increasing and x.is_unique for _, x in groups)


def _listed(names: list[str]) -> str:
    return " and ".join(repr(name) if name else "first column" for name in names)


def _place(table: Columns, time: list[str], row: int) -> str:
    """A row's line and its time, for a message."""
    parts = table.labels[time].astype(object).iloc[row]
    words = " ".join(str(x).removesuffix(" 00:00:00") for x in parts)
    return f"line {table.labels.index[row]}, {words}"


def _advice(table: Columns) -> str:
    any_order = f"Rows may share a time and stand in any order if it is named in --time. {_KEEP}"
    if table.by:
        return any_order
    return f"If the file holds several series, name their column in --by. {any_order}"
