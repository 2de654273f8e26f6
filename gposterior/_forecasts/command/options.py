"""The options of `gposterior combine`."""

import argparse
from pathlib import Path
from typing import Any

from gposterior._forecasts.command import dates
from gposterior._forecasts.losses import LOSSES
from gposterior._methods import METHODS

FORECAST_FILE = "combined.csv"
WEIGHTS_FILE = "weights.csv"
FIGURE_FILE = "combination.png"
FILES = (FORECAST_FILE, WEIGHTS_FILE, FIGURE_FILE)


def add_options(parser: argparse.ArgumentParser) -> None:
    def forgetting(word: str) -> float | str:  # argparse shows this name in its errors.
        return word if word == "auto" else float(word)

    def level(word: str) -> float | str:
        try:
            return float(word)
        except ValueError:
            return word

    several: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="the forecasts: CSV, .gz, .xlsx or .parquet")
    add("--outcome", required=True, metavar="COLUMN", help="the column of outcomes")
    add("--outcomes", type=Path, metavar="FILE", help="a second file, which has that column")
    add("--out", type=Path, metavar="DIR", help=f"write {', '.join(FILES)} here")
    add("--method", metavar="NAME", help=f"one of {', '.join(METHODS)} (default: chi2)")
    add("--loss", help=f"one of {', '.join(LOSSES)} (default: squared, or pinball)")
    add("--level", type=level, help="the quantile of the pinball loss, or a column of them")
    add("--delay", type=int, default=1, help="row t may use outcomes up to t - DELAY (default: 1)")
    add("--forgetting", type=forgetting, default="auto", help="auto, or a factor in (0, 1]")
    add("--by", help="the columns that tell several series apart", **several)

    add = parser.add_argument_group("for backtests and long tables").add_argument
    add("--time", help="the columns of the time that is forecast, coarsest first", **several)
    add("--issued", metavar="COLUMN", help="the column of the time at which a forecast was made")
    add("--expert", metavar="COLUMN", help="the column that names the experts of a long table")
    add("--value", metavar="COLUMN", help="the column of their forecasts")

    add = parser.add_argument_group("where the file is ambiguous").add_argument
    add("--experts", help="the columns of forecasts", **several)
    add("--dates", choices=dates.ORDERS, help="the order of day, month and year")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    add("--keep-order", action="store_true", help="play the rows as they stand, whatever the dates")
    add("--encoding", help="of text that is not UTF-8, UTF-16 or Windows-1252")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
