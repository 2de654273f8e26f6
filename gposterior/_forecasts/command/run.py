"""The work of `gposterior combine`, and what it prints and writes."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from gposterior._core.arguments import whole_number
from gposterior._core.console import FIGURE_DPI, as_plain_text, paragraph, write_csv
from gposterior._forecasts.combination import Combination
from gposterior._forecasts.combine import combine
from gposterior._forecasts.command import cells, columns, order
from gposterior._forecasts.command.options import FIGURE_FILE, FILES, FORECAST_FILE, WEIGHTS_FILE
from gposterior._forecasts.ensemble import Ensemble
from gposterior._forecasts.losses import ForecastLoss

_MOST_ROWS_AHEAD = 10


def run(options: argparse.Namespace) -> None:
    # Faults in the options are reported before any in the file.
    loss = ForecastLoss.of(options.loss, options.level)
    Ensemble.of(options.method, loss, options.forgetting)
    whole_number(options.delay, "delay")
    _check_paths(options.file, options.out)

    text, separator = cells.read(options.file, options.outcome, options.encoding)
    table = columns.read(text, separator, options)
    given_time = cells.columns_named(options.time, list(table.labels), "--time")
    time_order = order.of_time(table, given_time, options.keep_order)
    rows = time_order.rows
    forecasts = table.forecasts.iloc[rows]
    outcomes = table.outcomes.iloc[rows]
    labels = table.labels.iloc[rows]
    if options.out and "combined" in labels:
        raise ValueError("combined.csv would have two columns called 'combined'. Rename the label.")
    # `combine` checks this too, but cannot name the line of the file.
    loss.check(
        forecasts.to_numpy(),
        outcomes.to_numpy(),
        row_name=lambda t: f"line {labels.index[t]}",
        expert_name=lambda k: repr(forecasts.columns[k]),
    )

    result = combine(
        forecasts.set_axis(_time_axis(table, time_order)),
        outcomes.to_numpy(),
        method=options.method,
        loss=options.loss,
        level=options.level,
        delay=options.delay,
        forgetting=options.forgetting,
        by=table.series[rows] if table.by else None,
    )
    paragraph(" ".join([_roles(table), *table.notes, *time_order.notes]))
    print(result, end="\n\n")
    _show_rows_ahead(result, labels, outcomes)
    if options.out:
        _write(result, labels, options.out)
        print(f"The files are in {options.out}.")


def _check_paths(file: Path, out: Path | None) -> None:
    if not file.exists() or file.is_dir():
        raise ValueError(f"There is no file {str(file)!r}.")
    if out is None:
        return
    if out.exists() and not out.is_dir():
        raise ValueError(f"--out {str(out)!r} is a file, and must be a folder.")
    if any((out / x).exists() and (out / x).samefile(file) for x in FILES):
        raise ValueError(f"{file} would be overwritten. Give --out another folder.")


def _time_axis(table: columns.Columns, time_order: order.TimeOrder) -> pd.Index:
    """The plot shows the time if one column tells it, and otherwise counts the rows."""
    if len(time_order.columns) != 1:
        return pd.RangeIndex(len(time_order.rows))
    return pd.Index(table.times[time_order.columns[0]].iloc[time_order.rows])


def _roles(table: columns.Columns) -> str:
    roles = f"Outcome: {table.outcomes.name}. Experts: {cells.listed(list(table.forecasts))}."
    if label_names := list(table.labels):
        roles += f" Labels: {cells.listed(label_names)}."
    return roles


def _labelled(table: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    if labels.columns.empty:
        return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))
    index = pd.MultiIndex.from_frame(labels)
    return table.set_axis(index if index.nlevels > 1 else index.get_level_values(0))


def _show_rows_ahead(result: Combination, labels: pd.DataFrame, outcomes: pd.Series) -> None:
    table = _labelled(result.forecast.to_frame(), labels)
    ahead = table[np.isnan(outcomes.to_numpy())].dropna()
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
