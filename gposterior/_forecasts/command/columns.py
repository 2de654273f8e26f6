"""Which columns of a file are experts, and which label the rows."""

import re
from argparse import Namespace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.types import Array
from gposterior._forecasts.command import counters, dates, numbers
from gposterior._forecasts.command.cells import folded, listed
from gposterior._forecasts.command.roles import Named

_EVENTS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?", re.I)
_WITH_UNITS = r"[+-]?\d[\d.,\s]*\s?[^\W\d]{1,4}|[A-Z]{3} [\d.,\s]+"
"""Such as 12 kg, or EUR 12."""
_PROSE_LENGTH = 30
"""A cell as long as this is a remark, even if it has a date in it."""


class Columns(NamedTuple):
    """The columns of a file by their roles. Each is indexed by the number of the line."""

    forecasts: pd.DataFrame
    outcomes: pd.Series
    labels: pd.DataFrame
    by: list[str]
    series: Array
    """The number of each row's series."""
    times: dict[str, pd.Series]
    """The labels that have an order: dates, times of day and numbers."""
    notes: list[str]


def read(table: pd.DataFrame, separator: str, named: Named, options: Namespace) -> Columns:
    header = table.columns.tolist()
    table = table.copy()
    table[named.outcome] = table[named.outcome].map(lambda x: _EVENTS.get(x.lower(), x))
    series = _series(table[named.by])
    if named.expert:
        _require_one_spelling(table[named.expert], "expert")

    # Each column but those of --by and --expert holds dates, numbers or other text.
    unkeyed = table.drop(columns=named.keys)
    dated = {
        name: dates.read(cells, options.dates)
        for name, cells in unkeyed.items()
        if not named.must_be_numbers(name) and dates.are_dates(cells)
    }
    if named.issued is None:
        _require_one_date(dated)
    numeric = _numeric_columns(unkeyed.drop(columns=list(dated)), named)
    mark = numbers.decimal_mark(list(numeric.values()), separator, options.decimal)
    values = pd.DataFrame({name: x.values(mark) for name, x in numeric.items()}, table.index)

    # The numbers are the outcomes, the experts, and counters that label the rows.
    outcomes = values[named.outcome]
    experts, counter_names = _experts_and_counters(values, named, dated, series, unkeyed.columns[0])
    if not experts:
        raise ValueError(f"The file has no column of forecasts beside {named.outcome!r}.")
    if not named.forecasts:
        has_time = bool(dated or counter_names)
        counters.require_forecasts(values[experts], outcomes, series, has_time)

    label_names = [x for x in header if x in counter_names or x not in values]
    labels, times = _labels_and_times(table[label_names], values[counter_names], dated, named)
    used = {*labels, *experts, named.outcome}
    unused = [x for x in header if x not in used]
    return Columns(
        forecasts=values[experts],
        outcomes=outcomes,
        labels=labels,
        by=named.by,
        series=series,
        times=times,
        notes=[f"Not used: {listed(unused)}."] if unused else [],
    )


def without_footer(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Lines of prose under the table are left out. A row of totals would pass for data."""
    notes: list[str] = []
    while len(table) > 1 and (table.iloc[-1, 1:] == "").all():
        last = table.iloc[-1:, 0]
        is_date = dates.are_dates(last) and len(last.iloc[0]) < _PROSE_LENGTH
        if is_date or numbers.NumberColumn.of(last).has_numbers:
            break
        notes.insert(0, f"Line {table.index[-1]} is not part of the table: {last.iloc[0][:40]!r}.")
        table = table.iloc[:-1]
    for name, cell in table.iloc[-1].items():
        if _SUMMARY.fullmatch(cell) and (table[name] == cell).sum() == 1:
            raise ValueError(f"Line {table.index[-1]} is a summary, {cell!r}. Remove it.")
    return table, notes


def _series(keys: pd.DataFrame) -> Array:
    """The number of each row's series."""
    if keys.columns.empty:
        return np.zeros(len(keys), int)
    for _, cells in keys.items():
        _require_one_spelling(cells, "series")
    return keys.groupby(keys.columns.tolist(), sort=False).ngroup().to_numpy()


def _require_one_spelling(cells: pd.Series, noun: str) -> None:
    if (cells == "").any():
        raise ValueError(f"Line {(cells == '').idxmax()} has no {noun} in column {cells.name!r}.")
    spellings = cells.drop_duplicates()
    plain = spellings.map(lambda x: folded(x).rstrip("."))
    is_respelling = plain.duplicated()
    if is_respelling.any():
        line = is_respelling.idxmax()
        first = spellings[plain == plain[line]].iloc[0]
        raise ValueError(
            f"{cells[line]!r} in line {line} may or may not be the {noun} {first!r}. Spell them "
            "alike, or more differently."
        )


def _require_one_date(dated: dict[str, dates.Dates]) -> None:
    """Two columns of dates are likely an issue and a time, and the order would look ahead."""
    finest = max(dated.values(), key=lambda x: (x.are_days, x.times.nunique()), default=None)
    if finest is None or all(dates.agree(finest, other) for other in dated.values()):
        return
    raise ValueError(
        f"The file has dates in {listed(list(dated))}, so it is not clear what was known when. "
        "Name the date that is forecast in --time, and the date on which the forecast was made in "
        "--issued. Remove any other."
    )


def _numeric_columns(table: pd.DataFrame, named: Named) -> dict[str, numbers.NumberColumn]:
    """Those with no text. One with text is refused if it is, or may be, meant as numbers."""
    numeric = {}
    for name, cells in table.items():
        column = numbers.NumberColumn.of(cells)
        may_be_expert = not named.forecasts and name not in named.ordered
        if column.text.empty:
            numeric[name] = column
        elif named.must_be_numbers(name):
            raise not_a_number(column)
        elif may_be_expert and _is_faulty_expert(column):
            advice = " If the column is no forecast, name the others in --experts."
            raise not_a_number(column, advice)
    return numeric


def _is_faulty_expert(column: numbers.NumberColumn) -> bool:
    """Whether a column with text looks like an expert with a faulty cell, or with units."""
    has_units = column.text.str.fullmatch(_WITH_UNITS).all()
    return column.has_numbers or (has_units and not counters.is_time_name(column.cells.name))


def not_a_number(column: numbers.NumberColumn, advice: str = "") -> ValueError:
    text = column.text
    return ValueError(
        f"{text.iloc[0]!r} in line {text.index[0]}, column {text.name!r}, is not a number. "
        f"Correct it, or leave the cell empty.{advice}"
    )


def _experts_and_counters(
    values: pd.DataFrame,
    named: Named,
    dated: dict[str, dates.Dates],
    series: Array,
    first_column: str,
) -> tuple[list[str], list[str]]:
    """The names of each. If the options name the experts, a column may be neither."""

    def is_plainly_counter(name: str) -> bool:
        repeats_year = any(values[name].eq(x.times.dt.year).all() for x in dated.values())
        return name in named.ordered or repeats_year or counters.is_named_counter(values[name])

    candidates = [x for x in values if not named.must_be_numbers(x)]
    counter_names = [x for x in candidates if is_plainly_counter(x)]
    candidates = [x for x in candidates if x not in counter_names]
    suspects = [x for x in candidates if counters.runs_like_counter(values[x].to_numpy(), series)]
    if named.forecasts:
        return named.forecasts, counter_names + suspects

    outcomes = values[named.outcome]
    for name in suspects:
        others = [x for x in candidates if x != name]
        if counters.is_label(values[name], values[others], outcomes, name == first_column):
            counter_names.append(name)
            candidates = others
    return candidates, counter_names


def _labels_and_times(
    text: pd.DataFrame, counts: pd.DataFrame, dated: dict[str, dates.Dates], named: Named
) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
    """The labels as they will be shown, and for those that have an order, values in that order."""
    labels = text.copy()
    times = {name: pd.to_numeric(x, downcast="integer") for name, x in counts.items()}
    for name, cells in text.drop(columns=named.keys).items():
        if name in counts:
            labels[name] = times[name]
        elif name in dated:
            times[name] = dated[name].times
            if dated[name].are_days:
                labels[name] = times[name]
        elif dates.are_clock_times(cells):
            times[name] = pd.to_datetime(cells, format="mixed", errors="coerce").dt.time
        elif not counts.columns.empty:  # A name such as Jan tells the time only beside a year.
            months = dates.places_in_year(cells)
            if months is not None:
                times[name] = months
    if times:  # Other text is then a remark, and no label.
        labels = labels[[x for x in labels if x in times or x in named.keys + named.ordered]]
    return labels, times
