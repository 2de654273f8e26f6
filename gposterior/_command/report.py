"""What the command prints and writes."""

import re
from collections.abc import Hashable, Mapping
from pathlib import Path

import pandas as pd

from gposterior._core.console import FIGURE_DPI, paragraph, write_csv
from gposterior._core.display import as_text, intervals
from gposterior._files.result import data_of
from gposterior._posteriors.draws import plotted
from gposterior._posteriors.result import Posterior
from gposterior._posteriors.runs.comparison import Comparison
from gposterior._report.result import Report, with_comparison
from gposterior._selection.result import Selection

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
    "error. The m-th class, or all those of the m-th size, start with prior mass in proportion "
    "to 1/m²."
)
_TABLE_WIDTH = 80
_MOST_PLOTTED = 100
_LEAST_WRITTEN_PROBABILITY = 0.01
_LONGEST_LABEL = 60
_MOST_LIKELIHOOD_ROUNDS = 50_000


def show_comparison(result: Comparison) -> None:
    print(result, end="\n\n")
    summary = result.summary(_main_variables(_first_posterior(result)))
    if len(summary):
        by_parameter = summary.swaplevel().loc[summary.index.unique(1)].rename_axis([None, None])
        print(as_text(intervals(by_parameter), _TABLE_WIDTH), end="\n\n")
    paragraph(_SCORES + _REGRET if _has_log_scores(result) else _REGRET)


def show_selections(results: Mapping[str, Selection]) -> None:
    for result in results.values():
        print(result, end="\n\n")
    paragraph(_SELECTION)


def write_comparison(result: Comparison, folder: Path) -> None:
    write_csv(result.table, folder / "table.csv")
    posterior = _first_posterior(result)
    parameters = posterior.summary(_main_variables(posterior)).index
    figure = result.plot(list(parameters[:_MOST_PLOTTED]))
    figure.savefig(folder / "comparison.png", dpi=FIGURE_DPI)
    for label, run in result.items():
        _write_netcdf(run.posterior, folder / f"{label}.nc")


def write_report(result: Report, comparison: Comparison, folder: Path) -> None:
    print(result, end="\n\n")
    with_comparison(result, comparison).to_html(folder / "report.html")


def write_trace_report(result: Report, folder: Path) -> None:
    write_csv(result.table, folder / "table.csv")
    result.to_html(folder / "report.html")


def write_selections(results: Mapping[str, Selection], folder: Path) -> None:
    tables = {method: _with_flat_labels(result.table) for method, result in results.items()}
    write_csv(pd.concat(tables, names=["method"]), folder / "table.csv")
    for method, result in results.items():
        figure_name = f"selection-{method}.png" if len(results) > 1 else "selection.png"
        result.plot().savefig(folder / figure_name, dpi=FIGURE_DPI)
        for m, (label, probability) in enumerate(result.probabilities.items(), 1):
            if probability >= _LEAST_WRITTEN_PROBABILITY:
                path = folder / f"{method}-{_class_name(m, label)}.nc"
                _write_netcdf(result.posterior(label), path)


def _with_flat_labels(table: pd.DataFrame) -> pd.DataFrame:
    """A subset's label is a tuple of terms, which pandas would spread over several levels."""
    labels = [" + ".join(map(str, x)) or "none" if isinstance(x, tuple) else x for x in table.index]
    return table.set_axis(pd.Index(labels, name=table.index.name))


def _class_name(m: int, label: Hashable) -> str:
    """For a file name: the number of the class, and its label if that says more."""
    if label == m:
        return str(m)
    safe_label = re.sub(r"\W+", "_", str(label))
    return f"{m}-{safe_label[:_LONGEST_LABEL]}"


def _first_posterior(result: Comparison) -> Posterior:
    return next(iter(result.values())).posterior


def _write_netcdf(posterior: Posterior, path: Path) -> None:
    with_likelihood = _rounds(posterior) <= _MOST_LIKELIHOOD_ROUNDS
    if not with_likelihood:
        print(f"{path.name} leaves out the log-likelihood, which would be too large.")
    posterior.to_arviz(log_likelihood=with_likelihood).to_netcdf(str(path))


# These three are all that the command needs to know beyond the public interface.


def _main_variables(posterior: Posterior) -> list[str]:
    return plotted(posterior.nodes.values, data_of(posterior).layout)


def _rounds(posterior: Posterior) -> int:
    return data_of(posterior).rounds


def _has_log_scores(result: Comparison) -> bool:
    first_run = next(iter(data_of(result).values()))
    return first_run.is_density.get()
