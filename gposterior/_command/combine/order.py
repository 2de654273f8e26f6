"""The order of time in a file. Rows out of order would let later outcomes leak in."""

import datetime as dt
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._command.combine.cells import folded
from gposterior._command.combine.columns import CALENDAR, TIMES, Columns
from gposterior._core.types import Array

_KEEP = "To play the rows as they stand, give --keep-order."


class Order(NamedTuple):
    rows: Array
    time: list[str]
    """The columns that tell the time, coarsest first."""
    notes: list[str]


def _time_columns(times: dict[str, pd.Series]) -> list[str]:
    calendar = [name for word in CALENDAR for name in times if folded(name) == word]
    clock = [name for name, x in times.items() if isinstance(x.iloc[0], dt.time)]
    dated = [name for name, x in times.items() if x.dtype.kind == "M"]
    named = [name for name in times if folded(name) in TIMES and name not in clock + dated]
    if dated:
        # Of an issue date and a target date, the one that tells more rows apart
        date = max(dated, key=lambda name: times[name].nunique())
        return [date, *(x for x in calendar if folded(x) in ("hour", "minute")), *clock, *named]
    return [*calendar, *clock, *named] or sorted(times, key=lambda name: name == "")[:1]


def of_time(columns: Columns, given: list[str], keep: bool) -> Order:
    rows, labels = np.arange(len(columns.labels)), columns.labels
    if keep:
        return Order(rows, [], [])
    if unread := [name for name in given if name not in columns.times]:
        raise ValueError(f"--time {unread[0]!r} holds neither dates nor numbers. {_KEEP}")
    if not (time := given or _time_columns(columns.times)):
        return Order(rows, [], _unordered(columns))
    keys = pd.DataFrame({name: columns.times[name] for name in time})
    if (empty := keys.isna().any(axis=1)).any():
        raise ValueError(f"Line {empty.idxmax()} has no {_listed(time)}.")
    ranks = keys.groupby(time).ngroup().to_numpy()
    order = np.argsort(columns.series, kind="stable")
    pairs = np.flatnonzero(np.diff(columns.series[order]) == 0)
    steps = np.diff(ranks[order])[pairs]
    if (steps > 0).all():
        return Order(rows, time, [])
    # Row numbers that fall may be those of a file that has already been turned round.
    first = keys[time[0]]
    is_time = given or first.dtype.kind == "M" or folded(time[0]) in {*CALENDAR, *TIMES}
    if (steps < 0).all() and is_time:
        note = f"The file runs backwards in {_listed(time)}, so it was played from its last row."
        return Order(rows[::-1], time, [note])

    def place(row: int) -> str:
        words = (str(x).removesuffix(" 00:00:00") for x in labels[time].astype(object).iloc[row])
        return f"line {labels.index[row]}, {' '.join(words)}"

    several = "" if columns.by else " If the file holds several series, name their column in --by."
    again = pd.DataFrame({"series": columns.series, "rank": ranks}).duplicated().to_numpy()
    if again.any():
        row = int(again.argmax())
        earlier = np.flatnonzero((ranks == ranks[row]) & (columns.series == columns.series[row]))[0]
        raise ValueError(
            f"The {_listed(time)} of {place(row)}, repeats that of line {labels.index[earlier]}, "
            f"so it would count twice.{several} {_KEEP}"
        )
    at = pairs[np.argmax(steps < 0)]
    raise ValueError(
        f"The {_listed(time)} runs backwards: {place(order[at + 1])}, follows {place(order[at])}. "
        f"Sort the file by time.{several} {_KEEP}"
    )


def _listed(names: list[str]) -> str:
    return " and ".join(repr(name) if name else "first column" for name in names)


def _unordered(columns: Columns) -> list[str]:
    labels = columns.labels
    if labels.shape[1] > len(columns.by) and (again := labels.duplicated()).any():
        raise ValueError(
            f"The label of line {again.idxmax()}, {' '.join(labels.loc[again.idxmax()])!r}, "
            f"repeats. If the file holds several series, name their column in --by. {_KEEP}"
        )
    for name, cells in labels.drop(columns=columns.by).items():
        digits = [tuple(map(int, re.findall(r"\d+", cell))) for cell in cells]
        if all(digits) and not any(
            _rise([x[::step] for x in digits], columns.series) for step in (1, -1)
        ):
            raise ValueError(
                f"Column {name!r} may tell the time, as in {cells.iloc[0]!r}, but it cannot be "
                f"read as dates and its numbers do not rise. Write dates as 2024-01-31. {_KEEP}"
            )
    return ["No column tells the time, so the first row is taken to be the earliest."]


def _rise(keys: list[tuple[int, ...]], series: Array) -> bool:
    groups = pd.Series(keys).groupby(series)
    return all(x.is_monotonic_increasing and x.is_unique for _, x in groups)
