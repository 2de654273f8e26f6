"""The work of `gposterior combine`, and what it prints and writes."""

import argparse
from pathlib import Path

import pandas as pd

from gposterior._core.arguments import whole_number
from gposterior._core.console import FIGURE_DPI, as_plain_text, paragraph, write_csv
from gposterior._core.types import Array
from gposterior._forecasts.combination import Combination
from gposterior._forecasts.combine import combine_table
from gposterior._forecasts.command import cells, columns, dated, files, order, roles
from gposterior._forecasts.command.options import FIGURE_FILE, FILES, FORECAST_FILE, WEIGHTS_FILE
from gposterior._forecasts.ensemble import Ensemble
from gposterior._forecasts.losses import ForecastLoss
from gposterior._forecasts.tables import plain
from gposterior._forecasts.tables.layout import Roles, is_horizon
from gposterior._forecasts.tables.reading import with_horizons_checked
from gposterior._forecasts.tables.table import ForecastTable

_MOST_ROWS_AHEAD = 10


def run(options: argparse.Namespace) -> None:
    loss = _checked_options(options)
    text, separator, footer_notes = _text(options)
    named = roles.named_in(list(text), options)
    used, unused_notes = roles.in_use(text, named)
    file = columns.read(used, separator, named, options)
    notes = [*unused_notes, *file.notes, *footer_notes]
    # `combine` checks this too, but cannot name the line of the file.
    loss.check(
        file.forecasts.to_numpy(),
        file.outcomes.to_numpy(),
        row_name=lambda t: f"line {file.labels.index[t]}",
        expert_name=lambda k: repr(file.forecasts.columns[k]),
    )
    if named.time and not options.keep_order:
        table, labels = dated.table_of(file, named, options)
    else:
        time_order = order.of_time(file, options.keep_order)
        table = _plain_table(file, time_order, options.delay)
        labels = file.labels.iloc[time_order.rows]
        notes += time_order.notes
    horizon = next(filter(is_horizon, text), None)
    if horizon and not named.issued:
        table = with_horizons_checked(table, pd.Index(text[horizon]), options.delay)
    if options.out and "combined" in labels:
        raise ValueError("combined.csv would have two columns called 'combined'. Rename the label.")

    result = combine_table(
        table,
        method=options.method,
        loss=options.loss,
        level=options.level,
        delay=options.delay,
        forgetting=options.forgetting,
    )
    paragraph(" ".join([_roles(named.outcome, table.experts, labels), *notes]))
    print(result, end="\n\n")
    _show_rows_ahead(result, labels, table.outcomes)
    if options.out:
        _write(result, labels, options.out)
        print(f"The files are in {options.out}.")


def _checked_options(options: argparse.Namespace) -> ForecastLoss:
    """Faults in the options come before any in the file. Returns a loss to check its cells by."""
    is_pinball = (options.loss or "").lower() == "pinball"
    # The file may yet have a column of levels, and no level restricts the cells.
    loss = ForecastLoss.of(options.loss or "squared", 0.5 if is_pinball else None)
    Ensemble.of(options.method, loss, options.forgetting)
    whole_number(options.delay, "delay")
    out = options.out
    if out is None:
        return loss
    if out.exists() and not out.is_dir():
        raise ValueError(f"--out {str(out)!r} is a file, and must be a folder.")
    for file in filter(None, [options.file, options.outcomes]):
        if file.exists() and any((out / x).exists() and (out / x).samefile(file) for x in FILES):
            raise ValueError(f"{file} would be overwritten. Give --out another folder.")
    return loss


def _text(options: argparse.Namespace) -> tuple[pd.DataFrame, str, list[str]]:
    """The file's table, its separator, and notes on any lines under it."""
    wanted = roles.wanted_header(options)
    text, separator = files.read(options.file, wanted, options.encoding, options.sheet)
    text, footer_notes = columns.without_footer(roles.in_usual_spelling(text))
    if options.outcomes:  # They take the place of any older copy in this file.
        outcome = cells.folded(options.outcome)
        text = text.drop(columns=[name for name in text if cells.folded(name) == outcome])
        text[options.outcome] = ""
    return text, separator, footer_notes


def _plain_table(file: columns.Columns, time_order: order.TimeOrder, delay: int) -> ForecastTable:
    rows = time_order.rows
    forecasts = file.forecasts.iloc[rows].set_axis(_time_axis(file, time_order))
    series = file.labels[file.by].iloc[rows].set_axis(forecasts.index)
    given = Roles(by=series if file.by else None, expert=list(forecasts))
    return plain.read(forecasts, file.outcomes.to_numpy()[rows], given, delay)


def _time_axis(table: columns.Columns, time_order: order.TimeOrder) -> pd.Index:
    """The plot shows the time if one column tells it, and otherwise counts the rows."""
    if len(time_order.columns) != 1:
        return pd.RangeIndex(len(time_order.rows))
    return pd.Index(table.times[time_order.columns[0]].iloc[time_order.rows])


def _roles(outcome: str, experts: pd.Index, labels: pd.DataFrame) -> str:
    words = f"Outcome: {outcome}. Experts: {cells.listed(list(experts))}."
    if label_names := list(labels):
        words += f" Labels: {cells.listed(label_names)}."
    return words


def _labelled(table: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    if labels.columns.empty:
        return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))
    index = pd.MultiIndex.from_frame(labels)
    return table.set_axis(index if index.nlevels > 1 else index.get_level_values(0))


def _show_rows_ahead(result: Combination, labels: pd.DataFrame, outcomes: Array) -> None:
    table = _labelled(result.forecast.to_frame(), labels)
    ahead = table[pd.isna(outcomes)].dropna()
    if len(ahead):
        which = "The last rows" if len(ahead) > _MOST_ROWS_AHEAD else "Rows"
        print(f"{which} with no outcome yet:")
        print(ahead.tail(_MOST_ROWS_AHEAD).to_string(), end="\n\n")


def _write(result: Combination, labels: pd.DataFrame, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # Here the header is the user's text too, and not only the labels of the rows.
    labels = labels.rename(columns=as_plain_text)
    tables = {FORECAST_FILE: result.forecast.to_frame(), WEIGHTS_FILE: result.weights}
    for name, table in tables.items():
        write_csv(_labelled(table.rename(columns=as_plain_text), labels), folder / name)
    result.plot().savefig(folder / FIGURE_FILE, dpi=FIGURE_DPI)
