"""What a report holds. Field names are keys of saved files."""

from dataclasses import dataclass

import pandas as pd

from gposterior._core.diagnostics import Diagnostic
from gposterior._files.registry import stored
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.reliability import of_posterior
from gposterior._posteriors.runs.record import RunData
from gposterior._posteriors.runs.reliability import of_comparison
from gposterior._report.checks.verdict import Curves

BY_CLUSTER = "cluster label"
"""The name of the index of the influences, if that has the user's labels of clusters."""


@stored("report")
@dataclass(frozen=True, eq=False)
class ReportData:
    checks: pd.DataFrame
    """The `kind`, `outcome` and `text` of each."""
    plots: dict[str, Curves]
    """By the kind of the check that gave each."""
    table: pd.DataFrame
    posteriors: dict[str, PosteriorData]
    runs: dict[str, RunData]
    influence: pd.DataFrame | None = None
    """Units by the parameters that are plotted, in posterior sds."""
    unit_name: str = "rows"


def of_report(data: ReportData) -> list[Diagnostic]:
    return of_comparison(data.runs) if data.runs else of_posterior(data.posteriors["bayes"])
