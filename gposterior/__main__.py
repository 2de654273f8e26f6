"""The command: `gposterior [MODEL.py] [--out DIR]`, or `gposterior combine FILE`."""

import argparse
import io
import os
import sys
import textwrap
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import gposterior as gpo
from gposterior._command import engel, report, script
from gposterior._command.combine import run as combine
from gposterior._methods import METHODS
from gposterior._methods.strategy import Strategy


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gposterior: {message} (see --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="gposterior",
        description="Compare generalized posteriors with Bayes on your model.",
        epilog=f"The methods are {', '.join(METHODS)}. To combine the forecasts in a CSV file, "
        "see `gposterior combine --help`.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "file", nargs="?", type=Path, metavar="MODEL.py",
        help="a Python file, which is run, that defines a PyMC model, a Problem, or `classes` to "
        "select among (default: a regression on Engel's data)",
    )  # fmt: skip
    parser.add_argument(
        "--out", type=Path, metavar="DIR",
        help="write the table, a figure, NetCDF files and report.html here",
    )  # fmt: skip
    parser.add_argument(
        "--methods", nargs="+", metavar="NAME",
        help="split by spaces or commas (default: bayes,hedge,chi2,abnormal; for classes, bayes)",
    )  # fmt: skip
    parser.add_argument("--seed", type=int, help="make the result repeatable")
    parser.add_argument("--version", action="version", version=f"gposterior {gpo.__version__}")
    return parser


def _combine_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="gposterior combine",
        description="Combine the forecasts in a CSV file, with weights that learn from outcomes.",
        allow_abbrev=False,
    )
    combine.add_options(parser)
    return parser


def _work(file: Path | None, names: list[str], out: Path | None, seed: int | None) -> None:
    methods = [Strategy.of(name).name for name in names]
    if file:
        kind, found = script.read(file)
    else:
        kind, found = "problem", engel.problem()
        report.paragraph(f"{engel.DESCRIPTION} {engel.CREDIT}")
    if out:
        out.mkdir(parents=True, exist_ok=True)
    if kind == "classes":
        selections = {
            name: gpo.select(
                found, name, loss_range=None if name == "bayes" else "auto", random_seed=seed
            )
            for name in methods or ["bayes"]
        }
        report.show_selections(selections)
        if out:
            report.write_selections(selections, out)
    else:
        comparison = gpo.compare(found, *[methods] * bool(methods), random_seed=seed)
        report.show_comparison(comparison)
        if out:
            report.write_comparison(comparison, out)
            report.write_report(gpo.report(found, random_seed=seed), out)
    if out:
        print(f"The files are in {out}.")


def _show_warnings(caught: Sequence[Any]) -> None:
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(textwrap.fill(f"Warning: {message}", 96), file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments[:1] == ["combine"]:
        options = _combine_parser().parse_args(arguments[1:])
        return _guarded(lambda: combine.work(options), None)
    options = _parser().parse_args(arguments)
    words = options.methods or []
    if not options.file and words and words[-1].endswith(".py"):  # --methods takes all that follows
        options.file = Path(words.pop())
    names = " ".join(words).replace(",", " ").split()
    return _guarded(lambda: _work(options.file, names, options.out, options.seed), options.file)


def _guarded(work: Callable[[], None], file: Path | None) -> int:
    """Do the work, with a fault on one line and the warnings last. Returns the exit status."""
    os.environ.setdefault("MPLBACKEND", "agg")
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a label's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore", FutureWarning)
            warnings.simplefilter("always", gpo.ReliabilityWarning)
            work()
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        print(f"gposterior: {script.blame(error, file)}", file=sys.stderr)
        return 1
    _show_warnings(caught)
    return 0


if __name__ == "__main__":
    sys.exit(main())
