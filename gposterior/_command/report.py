"""What the command prints and writes."""

import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gposterior._core.display import as_text, intervals
from gposterior._files.result import data_of
from gposterior._posteriors.draws import plotted
from gposterior._posteriors.result import Posterior
from gposterior._posteriors.runs.comparison import Comparison
from gposterior._report.result import Report
from gposterior._selection.selection import Selection

_SCORES = (
    "log_score says how well a method predicted each observation from those before it; higher is "
    "better. gain is that score less Bayes's, and means little unless it is twice gain_se or more. "
)
_REGRET = (
    "regret is the loss that a method paid beyond the final Bayesian posterior, and theory "
    "guarantees that it stays under bound even if the model is wrong; Bayes on raw losses has no "
    "such bound. The weights can be trusted if ess is in the hundreds and no warning follows."
)
_SELECTION = (
    "probability is each class's share of one posterior over all of them, and mcse its Monte Carlo "
    "error. Class m starts with prior mass in proportion to 1/m²."
)


def paragraph(words: str) -> None:
    print(textwrap.fill(words, 96), end="\n\n")


def show_comparison(result: Comparison) -> None:
    print(result, end="\n\n")
    if len(summary := result.summary(_main_variables(next(iter(result.values())).posterior))):
        print(
            as_text(
                intervals(
                    summary.swaplevel().loc[summary.index.unique(1)].rename_axis([None, None])
                ),
                80,
            ),
            end="\n\n",
        )
    is_density = next(iter(data_of(result).values())).is_density.get()
    paragraph(_SCORES * is_density + _REGRET)


def show_selections(results: Mapping[str, Selection]) -> None:
    for result in results.values():
        print(result, end="\n\n")
    paragraph(_SELECTION)


def write_comparison(result: Comparison, folder: Path) -> None:
    write_csv(result.table, folder / "table.csv")
    result.plot(_plotted(next(iter(result.values())).posterior)).savefig(
        folder / "comparison.png", dpi=150
    )
    for label, run in result.items():
        _write_netcdf(run.posterior, folder / f"{label}.nc")


def write_report(result: Report, folder: Path) -> None:
    for kind, text in result.findings.to_numpy():
        paragraph(f"{kind}: {text}")
    result.to_html(folder / "report.html")


def write_selections(results: Mapping[str, Selection], folder: Path) -> None:
    write_csv(
        pd.concat({k: x.table for k, x in results.items()}, names=["method"]), folder / "table.csv"
    )
    for method, result in results.items():
        result.plot().savefig(
            folder / (f"selection-{method}.png" if len(results) > 1 else "selection.png"), dpi=150
        )
        for m, (label, share) in enumerate(result.probabilities.items(), 1):
            if share >= 0.01:
                name = "" if label == m else "-" + re.sub(r"\W+", "_", str(label))[:60]
                _write_netcdf(result.posterior(label), folder / f"{method}-{m}{name}.nc")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """A spreadsheet would run a label that starts like a formula, so it gets an apostrophe."""

    def as_plain_text(label: Any) -> Any:
        is_formula = isinstance(label, str) and label.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{label}" if is_formula else label

    table.rename(index=as_plain_text).to_csv(path)


def _main_variables(posterior: Posterior) -> list[str]:
    return plotted(posterior.nodes.values, data_of(posterior).layout)


def _plotted(posterior: Posterior) -> list[str]:
    """As many parameters as a plot holds."""
    return list(posterior.summary(_main_variables(posterior)).index[:100])


def _write_netcdf(posterior: Posterior, path: Path) -> None:
    fits = data_of(posterior).rounds <= 50_000
    if not fits:
        print(f"{path.name} leaves out the log-likelihood, which would be too large.")
    posterior.to_arviz(log_likelihood=fits).to_netcdf(str(path))
