"""What a model's faults do to its conclusions."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from gposterior._core.diagnostics import warn
from gposterior._core.lazy import Lazy
from gposterior._core.process import settings_kept
from gposterior._core.types import Seed
from gposterior._files.archive import FilePath
from gposterior._files.registry import Request, opens
from gposterior._files.result import Result, data_of
from gposterior._posteriors.quantities import Wanted, read_var_names
from gposterior._posteriors.runs.comparison import Comparison
from gposterior._posteriors.runs.reliability import of_comparison
from gposterior._posteriors.runs.saving import restored_run
from gposterior._posteriors.saving import given_model, restored
from gposterior._report.mending import mended
from gposterior._report.printing import report_display
from gposterior._report.record import ReportData, of_report
from gposterior._selection.result import Selection


class Report(Result[ReportData], display=report_display):
    """What `report` returns. Its print also says what was checked, and what was left out.

    Examples:
        >>> y = np.random.default_rng(0).normal(0, 3, 200)
        >>> problem = gpo.Problem(stats.norm(0, 10), lambda x, y: (y[:, None] - x) ** 2 / 2, y)
        >>> gpo.report(problem, random_seed=1).table.loc["theta", "sd"][:2].round(1).to_dict()
        {'bayes': 0.1, 'sandwich': 0.2}
    """

    def __init__(
        self, data: ReportData, wanted: Wanted | None = None, budget: int | None = None
    ) -> None:
        """`mend` takes the call's quantities and budget, which a file does not hold."""
        super().__init__(data)
        self._wanted = wanted or read_var_names(None)
        self._budget = budget

    @property
    def findings(self) -> pd.DataFrame:
        """One row for each fault, with its `kind` and its `text`. The likeliest cause is first.

        | kind | meaning |
        |---|---|
        | `curvature` | the mean bends along a predictor, or along the fit |
        | `spread` | the scatter changes along a predictor, or along the fit |
        | `dispersion` | counts or proportions scatter too much or too little |
        | `zeros` | the outcome is 0 too often |
        | `shape` | the errors have heavy tails or skew |
        | `autocorrelation` | rows resemble their neighbours |
        | `groups` | rows share a label that the model ignores, or a slope varies between groups |
        | `outliers` | a few rows that the model does not fit carry a result |
        | `drift` | a parameter changes along the rows |
        | `intervals` | the sandwich's sd differs from Bayes's |
        | `prediction` | another posterior predicts rows that are left out better |
        | `prior` | a prior moves a mean, or supplies most of its precision |
        """
        return data_of(self).findings

    @property
    def table(self) -> pd.DataFrame:
        """The `mean`, `sd` and 95% interval (`lower`, `upper`), by parameter and method.

        The method `"sandwich"` has Bayes's mean with `robust_sd` as its sd.
        """
        return data_of(self).table.copy()

    @cached_property
    def comparison(self) -> Comparison | None:
        """`compare` on the report's posteriors, `hedge` and `abnormal`.

        It is computed when it is first asked for, or saved, and joins the page once it is asked
        for. It is None for a trace, and for a model with no rounds or with a flat prior.
        """
        self._data = replace(data_of(self), shows_runs=True)
        runs = data_of(self).runs.get()
        warn(of_comparison(runs), "comparison")
        return Comparison(runs) if runs else None

    def mend(
        self, random_seed: Seed = None, *, progressbar: bool = True, executor: Any = None
    ) -> Selection:
        """Fit the remedies of a Bambi model's findings, and select among them and the model.

        The first class is `"original"`, and each other has its finding's kind as its label. They
        have equal prior masses, and keep the model's priors, outcome and rows. The print sets the
        reported quantities side by side.

        Args:
            random_seed: An integer or a `numpy.random.Generator`.
            progressbar: Show the progress of long work.
            executor: A `concurrent.futures.Executor` or a Dask `Client`.

        Raises:
            ValueError: If there is no remedy to try.
            TypeError: If the model is not Bambi's.
        """
        options = {"random_seed": random_seed, "progressbar": progressbar, "executor": executor}
        return mended(data_of(self), self._wanted, nodes=self._budget, **options)

    @settings_kept()
    def to_html(self, path: FilePath) -> None:
        """Write one page with the findings, the tables and the plots. It needs no other file."""
        from gposterior._report.page import page

        Path(path).write_text(page(data_of(self)), encoding="utf-8")


def with_comparison(report: Report, comparison: Comparison) -> Report:
    """For a caller that has compared the same model already."""
    return Report(replace(data_of(report), runs=Lazy.of(data_of(comparison)), shows_runs=True))


@opens("Report")
def _opened(data: ReportData, request: Request) -> Report:
    warn(of_report(data), request.name)
    model = given_model(request)
    posteriors = {label: restored(x, model, request) for label, x in data.posteriors.items()}
    runs = {label: restored_run(x, model, request) for label, x in data.runs.get().items()}
    return Report(replace(data, posteriors=posteriors, runs=Lazy.of(runs)))
