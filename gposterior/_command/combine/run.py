"""The options of `gposterior combine`, its work, and what it prints and writes."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gposterior._command import report
from gposterior._command.combine import cells, columns, dates, order
from gposterior._core.arguments import whole_number
from gposterior._forecasts.combination import Combination
from gposterior._forecasts.combine import combine
from gposterior._forecasts.ensemble import Ensemble
from gposterior._forecasts.losses import LOSSES
from gposterior._methods import METHODS

_FILES = ("combined.csv", "weights.csv", "combination.png")
_MOST_AHEAD = 10


def add_options(parser: argparse.ArgumentParser) -> None:
    def forgetting(word: str) -> float | str:
        return word if word == "auto" else float(word)

    several: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a CSV file, with a column for each expert")
    add("--outcome", required=True, metavar="COLUMN", help="the column of outcomes")
    add("--out", type=Path, metavar="DIR", help=f"write {', '.join(_FILES)} here")
    add("--method", metavar="NAME", help=f"one of {', '.join(METHODS)} (default: chi2)")
    add("--loss", default="squared", help=f"one of {', '.join(LOSSES)} (default: squared)")
    add("--level", type=float, help="the quantile of the pinball loss")
    add("--delay", type=int, default=1, help="row t may use outcomes up to t - DELAY (default: 1)")
    add("--forgetting", type=forgetting, default="auto", help="auto, or a factor in (0, 1]")
    add("--by", help="the columns that tell several series apart", **several)
    add = parser.add_argument_group("where the file is ambiguous").add_argument
    add("--time", help="the columns that tell the time, coarsest first", **several)
    add("--experts", help="the columns of forecasts", **several)
    add("--dates", choices=dates.ORDERS, help="the order of day, month and year")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    add("--keep-order", action="store_true", help="play the rows as they stand, whatever the dates")
    add("--encoding", default="utf-8", help="the file's encoding (default: utf-8)")


def work(options: argparse.Namespace) -> None:
    settings = {name: getattr(options, name) for name in ("method", "loss", "level", "forgetting")}
    loss = Ensemble.of(**settings).loss
    whole_number(options.delay, "delay")
    _check_paths(options.file, options.out)
    found = columns.read(*cells.read(options.file, options.outcome, options.encoding), options)
    time = [cells.column_named(x, list(found.labels), "--time") for x in options.time or []]
    rows, time, notes = order.of_time(found, time, options.keep_order)
    forecasts, outcomes = found.forecasts.iloc[rows], found.outcomes.iloc[rows]
    labels = found.labels.iloc[rows]
    if options.out and "combined" in labels:
        raise ValueError("combined.csv would have two columns called 'combined'. Rename the label.")
    loss.check(
        forecasts.to_numpy(),
        outcomes.to_numpy(),
        lambda t: f"line {labels.index[t]}",
        lambda k: repr(forecasts.columns[k]),
    )
    axis = pd.Index(found.times[time[0]].iloc[rows]) if len(time) == 1 else None
    result = combine(
        forecasts.set_axis(pd.RangeIndex(len(rows)) if axis is None else axis),
        outcomes.to_numpy(),
        delay=options.delay,
        by=found.series[rows] if found.by else None,
        **settings,
    )
    roles = f"Outcome: {outcomes.name}. Experts: {cells.listed(list(forecasts))}."
    roles += f" Labels: {cells.listed(list(labels))}." * bool(labels.shape[1])
    report.paragraph(" ".join([roles, *found.notes, *notes]))
    print(result, end="\n\n")
    _show_ahead(result, labels, outcomes)
    if options.out:
        _write(result, labels, options.out)
        print(f"The files are in {options.out}.")


def _check_paths(file: Path, out: Path | None) -> None:
    if not file.exists() or file.is_dir():
        raise ValueError(f"There is no file {str(file)!r}.")
    if out and out.exists() and not out.is_dir():
        raise ValueError(f"--out {str(out)!r} is a file, and must be a folder.")
    if out and any((out / x).exists() and (out / x).samefile(file) for x in _FILES):
        raise ValueError(f"{file} would be overwritten. Give --out another folder.")


def _labelled(table: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    if not labels.shape[1]:
        return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))
    index = pd.MultiIndex.from_frame(labels)
    return table.set_axis(index if index.nlevels > 1 else index.get_level_values(0))


def _show_ahead(result: Combination, labels: pd.DataFrame, outcomes: pd.Series) -> None:
    table = _labelled(result.forecast.to_frame(), labels)
    if len(ahead := table[np.isnan(outcomes.to_numpy())].dropna()):
        print("The last rows" if len(ahead) > _MOST_AHEAD else "Rows", "with no outcome yet:")
        print(ahead.tail(_MOST_AHEAD).to_string(), end="\n\n")


def _as_plain_text(name: Any) -> Any:
    """`write_csv` does this for the rows' labels, and here the header is the user's too."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@")) else name


def _write(result: Combination, labels: pd.DataFrame, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    labels = labels.rename(columns=_as_plain_text)
    for name, table in zip(_FILES, (result.forecast.to_frame(), result.weights), strict=False):
        report.write_csv(_labelled(table.rename(columns=_as_plain_text), labels), folder / name)
    result.plot().savefig(folder / _FILES[2], dpi=150)
