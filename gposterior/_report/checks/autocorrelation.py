"""Whether rows resemble their neighbours."""

from dataclasses import replace

import numpy as np
import pandas as pd
import scipy
from scipy import special

from gposterior._core.types import Array
from gposterior._core.units import adding
from gposterior._fits.clusters import Clusters
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.sandwich import series
from gposterior._models.remedy import Remedy
from gposterior._report.checks import regression, reported
from gposterior._report.checks.verdict import (
    LEVEL,
    SORTED,
    Curves,
    Finding,
    Inapplicable,
    Pass,
    Verdict,
)

_FEWEST_ROWS = 12
_FEWEST_FOR_POWER = 25
_LEAST_CORRELATION = 0.1


def autocorrelation(fit: Fit) -> Verdict:
    if reason := _why_no_series(fit):
        return Inapplicable(reason)
    if fit.time is None and series.is_sorted_by_outcome(fit):
        return SORTED
    sandwich = reported.reported_sandwich(fit)
    if isinstance(sandwich, Missing):
        return sandwich
    labels = fit.time.labels if isinstance(fit.time, Clusters) else fit.rows.labels
    if len(labels) < _FEWEST_ROWS:
        return Missing(f"It needs {_FEWEST_ROWS} rows or times.")

    residuals = fit.residuals
    if isinstance(residuals, Missing):
        scores = _by_time(fit, series.row_scores(fit))
        if not scores.size:
            return Missing("No parameter varies.")
        statistic = float(series.lag_one_statistic(scores))
        correlations = series.lag_one_correlations(scores)
        correlation = float(correlations.max())
        shown = pd.Series(scores[:, correlations.argmax()], labels, name="slope of the row's loss")
    else:
        errors = _by_time(fit, residuals.expected)
        # Ranks keep the test's level, whatever the errors' distribution.
        ranked = special.ndtri(scipy.stats.rankdata(errors) / (len(errors) + 1))
        statistic = float(series.lag_one_correlations(ranked)) * np.sqrt(len(errors))
        correlation = float(series.lag_one_correlations(errors))
        raw_errors = _by_time(fit, residuals.errors)
        shown = pd.Series(raw_errors, labels, name=residuals.errors_name)
    if statistic < -special.ndtri(LEVEL) or correlation < _LEAST_CORRELATION:
        is_weak = len(labels) < _FEWEST_FOR_POWER
        return Pass("No row resembles its neighbours more than by chance.", is_weak=is_weak)
    return _finding(fit, correlation, shown, has_groups=bool(sandwich.moves.units.groups))


def _why_no_series(fit: Fit) -> str | None:
    if isinstance(fit.time, Clusters):
        return None
    if fit.time is False or fit.rows.why_unordered or fit.rows.counts is not None:
        return "The rows have no order in time."
    if fit.clusters:
        return "The rows come in clusters, and no time was given."
    return None


def _by_time(fit: Fit, by_row: Array) -> Array:
    """The mean of each time's rows."""
    if not isinstance(fit.time, Clusters):
        return by_row
    return (adding(fit.time.numbers) / np.bincount(fit.time.numbers)[:, None]) @ by_row


def _finding(fit: Fit, correlation: float, shown: pd.Series, has_groups: bool) -> Finding:
    if has_groups or fit.time:
        consequence = reported.on_widths(fit)
        call = "the sandwich, which allows for it"
    else:
        consequence = reported.on_widths(replace(fit, time=True), "With time=True, ")
        call = "gpo.posterior(model).sandwich(time=True)"
    text = (
        f"Rows resemble their neighbours: the residuals have a correlation of {correlation:.2f} at "
        f"lag one. {consequence.text}"
    )
    plot = Curves(
        title="Errors along the rows",
        description="The errors in the order of the rows, where neighbours are alike",
        values=shown.to_frame(),
    )
    words = f"Report {call}."
    if fit.time is None:
        words += " If the rows' order is not that of time, look for what they are sorted by."
    gain = -len(shown) / 2 * np.log(max(1 - correlation**2, 1e-6)) - regression.parameter_cost(fit)
    return Finding(text, consequence.quantities, plot, Remedy(words=words), float(gain))
