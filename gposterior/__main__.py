"""The command: `gposterior [MODEL.py | FIT.nc] [--out DIR]`, or `gposterior combine FILE`."""

import argparse
import io
import os
import sys
import textwrap
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

import gposterior as gpo
from gposterior._command import engel, report, script
from gposterior._core.console import LINE_WIDTH, paragraph
from gposterior._forecasts.command import options as combine_options
from gposterior._forecasts.command import run as combine_command
from gposterior._methods import METHODS
from gposterior._methods.strategy import Strategy

_INTERRUPTED = 130
"""The exit status that shells give to Ctrl-C."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gposterior: {message} (see --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="gposterior",
        description="Compare generalized posteriors with Bayes on your model.",
        epilog=f"The methods are {', '.join(METHODS)}. To combine the forecasts in a table, "
        "see `gposterior combine --help`.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        metavar="MODEL.py | FIT.nc",
        help="a Python file, which is run, that defines a PyMC model, a Problem, or `classes` to "
        "select among; or a NetCDF file with another program's trace, to report on "
        "(default: a regression on Engel's data)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="write the table, a figure, NetCDF files and report.html here",
    )
    parser.add_argument(
        "--methods",
        nargs="+",
        metavar="NAME",
        help="split by spaces or commas (default: bayes,hedge,chi2,abnormal; for classes, bayes)",
    )
    parser.add_argument("--seed", type=int, help="make the result repeatable")
    parser.add_argument("--version", action="version", version=f"gposterior {gpo.__version__}")
    return parser


def _combine_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="gposterior combine",
        description="Combine the forecasts in a table, with weights that learn from outcomes.",
        allow_abbrev=False,
    )
    combine_options.add_options(parser)
    return parser


def _model_options(arguments: list[str]) -> argparse.Namespace:
    options = _parser().parse_args(arguments)
    words = options.methods or []
    if (
        not options.file and words and words[-1].endswith((".py", ".nc"))
    ):  # --methods takes all that follows
        options.file = Path(words.pop())
    options.methods = " ".join(words).replace(",", " ").split()
    return options


def _run_model(options: argparse.Namespace) -> None:
    methods = [Strategy.of(name).name for name in options.methods]
    if options.file and options.file.suffix.lower() == ".nc":
        _report_on_trace(options.file, methods, options.out)
        return
    if options.file:
        subject = script.read(options.file)
    else:
        subject = script.Subject(engel.problem())
        paragraph(f"{engel.DESCRIPTION} {engel.CREDIT}")
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    work = _select if subject.is_classes else _compare
    work(subject, methods, options.out, options.seed)
    if options.out:
        print(f"The files are in {options.out}.")


def _report_on_trace(file: Path, methods: list[str], out: Path | None) -> None:
    if set(methods) - {"bayes"}:
        raise ValueError("A trace gives only Bayes's posterior. For --methods, pass MODEL.py.")
    result = gpo.report(script.read_trace(file))
    print(result, end="\n\n")
    if out:
        out.mkdir(parents=True, exist_ok=True)
        report.write_trace_report(result, out)
        print(f"The files are in {out}.")


def _select(
    subject: script.Subject, methods: list[str], out: Path | None, seed: int | None
) -> None:
    selections = {
        method: gpo.select(
            subject.value,
            method,
            loss_range=None if method == "bayes" else "auto",
            random_seed=seed,
        )
        for method in methods or ["bayes"]
    }
    report.show_selections(selections)
    if out:
        report.write_selections(selections, out)


def _compare(
    subject: script.Subject, methods: list[str], out: Path | None, seed: int | None
) -> None:
    if methods:
        comparison = gpo.compare(subject.value, methods, random_seed=seed)
    else:
        comparison = gpo.compare(subject.value, random_seed=seed)
    report.show_comparison(comparison)
    if out:
        report.write_comparison(comparison, out)
        report.write_report(gpo.report(subject.value, random_seed=seed), comparison, out)


def _show_warnings(caught: Sequence[warnings.WarningMessage]) -> None:
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(textwrap.fill(f"Warning: {message}", LINE_WIDTH), file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments[:1] == ["combine"]:
        options = _combine_parser().parse_args(arguments[1:])
        return _guarded(lambda: combine_command.run(options), file=None)
    options = _model_options(arguments)
    return _guarded(lambda: _run_model(options), options.file)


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
        return _INTERRUPTED
    except Exception as error:
        print(f"gposterior: {script.one_line(error, file)}", file=sys.stderr)
        return 1
    _show_warnings(caught)
    return 0


if __name__ == "__main__":
    sys.exit(main())
