"""What a report holds. Field names are keys of saved files."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.lazy import Lazy
from gposterior._files.registry import stored
from gposterior._models.remedy import Remedy
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.reliability import of_posterior
from gposterior._posteriors.runs.record import RunData
from gposterior._posteriors.runs.reliability import of_comparison
from gposterior._report.checks.verdict import Plot

FINDINGS = ("found", "symptom")
"""The outcomes that are findings. `printing` has the others."""
BY_CLUSTER = "cluster label"
"""The name of the index of the influences, if that has the user's labels of clusters."""


@stored("report")
@dataclass(frozen=True, eq=False, kw_only=True)
class ReportData:
    subject: str
    """Which model it is about."""
    checks: pd.DataFrame
    """The `kind`, `outcome` and `text` of each. The findings are first, in their order."""
    plots: dict[str, Plot]
    remedies: dict[str, Remedy]
    """Both by the kind of the check that gave each."""
    shifts: Sequence[str]
    """Large differences between the table's columns, where there is no finding."""
    notes: Sequence[str]
    """On the table."""
    table: pd.DataFrame
    posteriors: dict[str, PosteriorData]
    runs: Lazy[dict[str, RunData]]
    """Of the comparison. There are none where the rows cannot be played in order."""
    shows_runs: bool = False
    """Whether the comparison has been asked for, and so is on the page."""
    influence: pd.DataFrame | None = None
    """Units by the parameters that are plotted, in posterior sds."""
    unit_name: str = "rows"

    @property
    def shown_runs(self) -> dict[str, RunData]:
        return self.runs.get() if self.shows_runs else {}

    @property
    def findings(self) -> pd.DataFrame:
        is_finding = self.checks["outcome"].isin(FINDINGS)
        return self.checks.loc[is_finding, ["kind", "text"]].reset_index(drop=True)


def of_report(data: ReportData) -> list[Diagnostic]:
    return [*of_posterior(data.posteriors["bayes"]), *of_comparison(data.shown_runs)]
