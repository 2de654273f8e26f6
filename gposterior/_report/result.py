"""What a model's faults do to its conclusions."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from gposterior._core.diagnostics import warn
from gposterior._core.process import settings_kept
from gposterior._files.archive import FilePath
from gposterior._files.registry import Request, opens
from gposterior._files.result import Result, data_of
from gposterior._posteriors.runs.comparison import Comparison
from gposterior._posteriors.runs.saving import restored_run
from gposterior._posteriors.saving import given_model, restored
from gposterior._report.printing import report_display
from gposterior._report.record import ReportData, of_report


class Report(Result[ReportData], display=report_display):
    """What `report` returns. Its print also says what was checked, and what was left out.

    Examples:
        >>> y = np.random.default_rng(0).normal(0, 3, 200)
        >>> problem = gpo.Problem(stats.norm(0, 10), lambda x, y: (y[:, None] - x) ** 2 / 2, y)
        >>> gpo.report(problem, random_seed=1).table.loc["theta", "sd"][:2].round(1).to_dict()
        {'bayes': 0.1, 'sandwich': 0.2}
    """

    @property
    def findings(self) -> pd.DataFrame:
        """One row for each fault that matters, with its `kind` and its `text`.

        | kind | meaning |
        |---|---|
        | `outliers` | the robust posterior differs from Bayes's, and a few rows account for it |
        | `intervals` | the sandwich's sd differs from Bayes's |
        | `prediction` | another posterior predicts better, one step ahead |
        | `prior` | the weight of a prior moves a mean |
        | `drift` | a parameter changes along the rows |
        """
        checks = data_of(self).checks
        return checks.loc[checks["outcome"] == "found", ["kind", "text"]].reset_index(drop=True)

    @property
    def table(self) -> pd.DataFrame:
        """The `mean`, `sd` and 95% interval (`lower`, `upper`), by parameter and method.

        The method `"sandwich"` has Bayes's mean with `robust_sd` as its sd.
        """
        return data_of(self).table.copy()

    @cached_property
    def comparison(self) -> Comparison | None:
        """The methods' runs. None for a model with no rounds, or with a flat prior."""
        return Comparison(runs) if (runs := data_of(self).runs) else None

    @settings_kept()
    def to_html(self, path: FilePath) -> None:
        """Write one page with the findings, the tables and the plots. It needs no other file."""
        from gposterior._report.page import page

        Path(path).write_text(page(data_of(self)), encoding="utf-8")


@opens("Report")
def _opened(data: ReportData, request: Request) -> Report:
    warn(of_report(data), request.name)
    model = given_model(request)
    posteriors = {label: restored(x, model, request) for label, x in data.posteriors.items()}
    runs = {label: restored_run(x, model, request) for label, x in data.runs.items()}
    return Report(replace(data, posteriors=posteriors, runs=runs))
