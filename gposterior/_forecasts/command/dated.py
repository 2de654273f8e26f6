"""A file whose times are named. Its rows may stand in any order, and may share a time."""

import re
from argparse import Namespace

import pandas as pd

from gposterior._forecasts.command import cells, dates, files, numbers, order
from gposterior._forecasts.command.columns import Columns, not_a_number
from gposterior._forecasts.command.roles import Named
from gposterior._forecasts.tables.reading import read
from gposterior._forecasts.tables.table import ForecastTable


def table_of(file: Columns, named: Named, options: Namespace) -> tuple[ForecastTable, pd.DataFrame]:
    """What `combine` plays, and the labels of its rows as the file has them."""
    frame = file.labels[named.keys].copy()
    for name in filter(None, [named.issued, named.level]):
        frame[name] = _ordered(file, name, "--issued" if name == named.issued else "--level")
    roles = named.as_roles()
    if roles.level and frame[roles.level].isna().all():  # A hub's means have no level.
        frame = frame.drop(columns=roles.level)
        roles = roles._replace(level=None)
    for name in named.time:
        _ordered(file, name, "--time")
    times = file.times[roles.time]
    is_one_column = len(named.time) == 1 and times.dtype.kind != "O"
    frame[roles.time] = times if is_one_column else order.ranks(file, named.time)
    frame = frame.join(file.forecasts)
    if named.experts:
        roles = roles._replace(expert=named.experts)

    outcomes = _outcomes_file(named, options) if options.outcomes else file.outcomes
    try:
        table = read(frame, outcomes, roles, options.delay)
    except ValueError as error:
        raise ValueError(re.sub(r"\b(by|time|issued|level)=(?=\W)", r"--\1", str(error))) from None
    return table, _labels(table.rows, frame, file, named)


def _ordered(file: Columns, name: str, option: str) -> pd.Series:
    if name not in file.times:
        raise ValueError(f"{option} {name!r} holds neither dates nor numbers.")
    is_empty = file.times[name].isna()
    if is_empty.any() and not (option == "--level" and is_empty.all()):
        raise ValueError(f"Line {is_empty.idxmax()} has no {name!r}.")
    return file.times[name]


def _labels(rows: pd.Index, frame: pd.DataFrame, file: Columns, named: Named) -> pd.DataFrame:
    """Times get back the form that they had, such as 2024-Q1, or a year beside a month."""
    parts = []
    for j, name in enumerate(rows.names):
        values = rows.get_level_values(j)
        if name in (named.time[0], named.issued):
            first_lines = frame[name].drop_duplicates()
            lines = first_lines.index[pd.Index(first_lines).get_indexer(values)]
            columns = [name] if name == named.issued else named.time
            parts.append(file.labels.loc[lines, columns].reset_index(drop=True))
        else:
            # Rows that share a time are told apart by the frame's own labels.
            parts.append(pd.DataFrame({name if name in frame else "line": values}))
    return pd.concat(parts, axis=1)


def _outcomes_file(named: Named, options: Namespace) -> pd.DataFrame:
    """Its columns of series, its time and its outcomes."""
    wanted = cells.Wanted("--outcome", [options.outcome])
    text, separator = files.read(options.outcomes, wanted, options.encoding, sheet=None)
    usual = {cells.folded(name): name for name in (*named.by, *named.time)}
    text = text.rename(columns=lambda name: usual.get(cells.folded(name), name))
    try:
        table = text[[name for name in named.by if name in text]].copy()
        outcome = cells.column_named(options.outcome, list(text), "--outcome")
        table[named.outcome] = _numbers(text[outcome], separator, options.decimal)
        time = _time_column(text, named.time[0])
        if dates.are_dates(time):
            table[named.time[0]] = dates.read(time, options.dates).times
        else:
            table[named.time[0]] = _numbers(time, separator, options.decimal)
    except ValueError as error:
        raise ValueError(f"In {options.outcomes}: {error}") from None
    return table


def _time_column(text: pd.DataFrame, name: str) -> pd.Series:
    if name in text:
        return text[name]
    dated = [column for _, column in text.items() if dates.are_dates(column)]
    if len(dated) != 1:
        raise ValueError(f"It needs a column {name!r}, or just one column of dates.")
    return dated[0]


def _numbers(text: pd.Series, separator: str, decimal: str | None) -> pd.Series:
    column = numbers.NumberColumn.of(text)
    if not column.text.empty:
        raise not_a_number(column)
    return pd.Series(column.values(numbers.decimal_mark([column], separator, decimal)), text.index)
