"""Which columns of a file are experts, and which label the rows."""

import re
from argparse import Namespace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._command.combine import dates, numbers
from gposterior._command.combine.cells import column_named, folded, listed
from gposterior._core.types import Array

CALENDAR = ("year", "quarter", "month", "week", "day", "hour", "minute")
TIMES = {"date", "datetime", "time", "timestamp", "period", "ds", "t"}
_COUNTS = {"", "#", "id", "index", "row", "n", "no", "nr", "number", "obs", "round", "step"}
_EVENTS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?", re.I)


class Columns(NamedTuple):
    forecasts: pd.DataFrame
    outcomes: pd.Series
    labels: pd.DataFrame
    by: list[str]
    series: Array
    times: dict[str, pd.Series]
    """The labels that have an order: dates, times of day and numbers."""
    notes: list[str]


def read(table: pd.DataFrame, separator: str, options: Namespace) -> Columns:
    names = table.columns.tolist()
    outcome = column_named(options.outcome, names, "--outcome")
    by, time, chosen = (
        [column_named(name, names, f"--{option}") for name in getattr(options, option) or []]
        for option in ("by", "time", "experts")
    )
    if len({outcome, *by, *time, *chosen}) < len(given := [outcome, *by, *time, *chosen]):
        raise ValueError(f"The options name column {max(given, key=given.count)!r} twice.")
    table, notes = _without_footer(table)
    table[outcome] = table[outcome].map(lambda x: _EVENTS.get(x.lower(), x))
    series = _series(table[by])

    rest = [x for x in names if x not in by]
    wanted = {outcome, *chosen}
    read_dates = {
        name: dates.read(table[name], options.dates)
        for name in rest
        if name not in wanted and dates.are_dates(table[name])
    }
    columns = {x: numbers.Column.of(table[x]) for x in rest if x not in read_dates}
    for name, column in list(columns.items()):
        if len(column.text):
            if name in wanted or not (name in time or chosen):
                _require_label(column, name in wanted)
            del columns[name]
    mark = numbers.decimal_mark(list(columns.values()), separator, options.decimal)
    values = pd.DataFrame({name: x.values(mark) for name, x in columns.items()}, table.index)

    free = [x for x in values if x not in wanted]
    years = [x for x in free for d in read_dates.values() if values[x].eq(d.times.dt.year).all()]
    counters = [x for x in free if x in time + years or _is_named_label(x, values[x])]
    experts = chosen or [x for x in free if x not in counters]
    for name in [x for x in free if x not in counters and _counts(values[x].to_numpy(), series)]:
        others = [x for x in experts if x != name]
        if chosen or _is_label(name, name == rest[0], values, others, outcome):
            counters, experts = [*counters, name], others
    if not experts:
        raise ValueError(f"The file has no column of forecasts beside {outcome!r}.")
    if not chosen:
        _require_forecasts(values[experts], values[outcome], series, bool(read_dates or counters))

    labels = table[[x for x in names if x in counters or x not in values]].copy()
    times = {name: values[name] for name in counters}
    for name in labels:
        if name in read_dates:
            times[name] = read_dates[name].times
            labels[name] = times[name] if read_dates[name].are_days else labels[name]
        elif name in counters:
            labels[name] = times[name] = pd.to_numeric(values[name], downcast="integer")
        elif name not in by and dates.are_clock_times(labels[name]):
            times[name] = pd.to_datetime(labels[name], format="mixed", errors="coerce").dt.time
        elif (
            name not in by
            and counters
            and (places := dates.places_in_year(labels[name])) is not None
        ):
            times[name] = places
    if times:  # Other text is then a remark, and no label.
        labels = labels[[x for x in labels if x in times or x in by or x in time]]
    if unused := [x for x in names if x not in {*labels, *experts, outcome}]:
        notes.insert(0, f"Not used: {listed(unused)}.")
    return Columns(values[experts], values[outcome], labels, by, series, times, notes)


def _without_footer(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Lines of prose under the table are left out. A row of totals would pass for data."""
    notes: list[str] = []
    while len(table) > 1 and (table.iloc[-1, 1:] == "").all():
        last = table.iloc[-1:, 0]
        if dates.are_dates(last) and len(last.iloc[0]) < 30 or numbers.Column.of(last).has_numbers:
            break
        notes.insert(0, f"Line {table.index[-1]} is not part of the table: {last.iloc[0][:40]!r}.")
        table = table.iloc[:-1]
    for name, cell in table.iloc[-1].items():
        if _SUMMARY.fullmatch(cell) and (table[name] == cell).sum() == 1:
            raise ValueError(f"Line {table.index[-1]} is a summary, {cell!r}. Remove it.")
    return table.copy(), notes


def _series(keys: pd.DataFrame) -> Array:
    for name, cells in keys.items():
        if (cells == "").any():
            raise ValueError(f"Line {(cells == '').idxmax()} has no series in column {name!r}.")
        spellings = cells.drop_duplicates()
        if (again := spellings.map(folded).duplicated()).any():
            line = again.idxmax()
            first = next(x for x in spellings if folded(x) == folded(cells[line]))
            raise ValueError(
                f"{cells[line]!r} in line {line} may or may not be the series {first!r}. Spell "
                "them alike, or more differently."
            )
    if keys.shape[1] == 0:
        return np.zeros(len(keys), int)
    return keys.groupby(keys.columns.tolist(), sort=False).ngroup().to_numpy()


def _require_label(column: numbers.Column, is_wanted: bool) -> None:
    """A column with text must not be an expert that has a faulty cell, or units in its cells."""
    text = column.text
    has_units = text.str.fullmatch(r"[+-]?\d[\d.,\s]*\s?[^\W\d]{1,4}|[A-Z]{3} [\d.,\s]+").all()
    is_time = folded(str(text.name)) in {*CALENDAR, *TIMES}
    if is_wanted or column.has_numbers or (has_units and not is_time):
        advice = "" if is_wanted else " If the column is no forecast, name the others in --experts."
        raise ValueError(
            f"{text.iloc[0]!r} in line {text.index[0]}, column {text.name!r}, is not a number. "
            f"Correct it, or leave the cell empty.{advice}"
        )


def _is_named_label(name: str, values: pd.Series) -> bool:
    word = folded(name).rstrip(".")
    if word in TIMES or word == "year":
        is_ordered = values.is_monotonic_increasing or values.is_monotonic_decreasing
        if is_ordered and values.nunique() > 1:
            return True
    is_known = word in {*CALENDAR, *TIMES, *_COUNTS} or word.startswith("unnamed:")
    return is_known and bool((values.dropna() % 1 == 0).all()) and values.notna().any()


def _counts(values: Array, series: Array) -> bool:
    """Whether these are whole numbers that go up or down in even steps, or are all different."""
    known = np.isfinite(values)
    values, series = values[known], series[known]
    if len(values) < 3 or (values != values.round()).any() or len(levels := np.unique(values)) < 2:
        return False
    gaps = np.diff(levels)
    step = np.median(gaps)
    if (gaps == step).mean() < 0.6 and not (levels[0] > 1e5 and _is_monotone(values, series)):
        return False
    if _is_monotone(values, series):
        return len(levels) > 2 or 1800 < levels[0] < 2200 and step == 1
    return step == 1 and len(set(zip(series, values, strict=True))) > 0.9 * len(values)


def _is_monotone(values: Array, series: Array) -> bool:
    order = np.argsort(series, kind="stable")
    steps = np.diff(values[order])[np.diff(series[order]) == 0]
    return bool((steps >= 0).all() or (steps <= 0).all())


def _is_label(
    name: str, is_first: bool, values: pd.DataFrame, others: list[str], outcome: str
) -> bool:
    """Of a column that counts: it is a label if it comes first and is far from the outcomes."""
    errors = values[[name, *others]].sub(values[outcome], axis=0).abs().mean()
    is_far = errors[name] > 3 * errors[others].median()
    if is_far and is_first:
        return True
    if not is_far and np.median(np.diff(np.unique(values[name].dropna()))) != 1:
        return False
    raise _like_years(values[name])


def _start(column: pd.Series) -> str:
    return ", ".join(f"{x:.10g}" for x in column.dropna().iloc[:3])


def _like_years(column: pd.Series) -> ValueError:
    return ValueError(
        f"Column {column.name!r} runs {_start(column)}, … like years or row numbers. If it labels "
        f"the rows, give --time {column.name!r}; otherwise name the forecasts in --experts."
    )


def _require_forecasts(
    experts: pd.DataFrame, outcomes: pd.Series, series: Array, has_time: bool
) -> None:
    """Years at uneven steps, and codes such as a shop's number, must not pass for experts."""
    errors = experts.sub(outcomes, axis=0).abs().mean()
    outcomes_have_order = _is_monotone(outcomes.dropna().to_numpy(), series[outcomes.notna()])
    for name, column in experts.items():
        if not (has_time or outcomes_have_order) and _are_years(column, series):
            raise _like_years(column)
        is_apart = column.max() < outcomes.min() or column.min() > outcomes.max()
        is_far = is_apart and errors[name] > 10 * errors.drop(name).median()
        if is_far and outcomes.count() >= 5 and (column.dropna() % 1 == 0).all():
            raise ValueError(
                f"Column {name!r} runs {_start(column)}, … far from every outcome, like a code. "
                "Name the forecasts in --experts, or this column in --by if it tells series apart."
            )


def _are_years(column: pd.Series, series: Array) -> bool:
    is_in_range = column.between(1500, 2200).all() and column.nunique() >= 5
    return bool(is_in_range) and _is_monotone(column.to_numpy(), series)
