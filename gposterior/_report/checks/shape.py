"""Whether the errors have heavier tails, or more skew, than their distribution allows."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import scipy
from scipy import special

from gposterior._core.display import roughly
from gposterior._core.types import Array
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.residuals import Residuals
from gposterior._models.remedy import Remedy
from gposterior._report.checks import regression, reported
from gposterior._report.checks.verdict import LEVEL, Finding, Inapplicable, Scatter, Verdict

_FEWEST_ROWS = 20
"""The test of kurtosis needs so many."""
_LEAST_SKEW = 0.3
_LEAST_KURTOSIS = 0.6
_MOST_FITTED_ROWS = 2000
_LABELLED = 3


def shape(fit: Fit) -> Verdict:
    residuals = regression.residuals_of(fit)
    if isinstance(residuals, Missing):
        return residuals
    if residuals.is_discrete:
        return Inapplicable("The shape of counts is checked by their dispersion and zeros.")
    scores = residuals.randomised
    if len(scores) < _FEWEST_ROWS:
        return Missing(f"It needs {_FEWEST_ROWS} rows or more.")
    skew, kurtosis = scipy.stats.skew(scores), scipy.stats.kurtosis(scores)
    is_skewed = scipy.stats.skewtest(scores).pvalue < LEVEL / 2 and abs(skew) > _LEAST_SKEW
    has_tails = (
        scipy.stats.kurtosistest(scores).pvalue < LEVEL / 2 and abs(kurtosis) > _LEAST_KURTOSIS
    )
    if not (is_skewed or has_tails):
        return regression.passed(residuals, "The errors have the shape that the model says.")

    tail_gain = _gain(scores, scipy.stats.t if kurtosis > 0 else scipy.stats.gennorm)
    skew_gain = max(
        _gain(scores, scipy.stats.skewnorm), _gain(scores, scipy.stats.laplace_asymmetric)
    )
    if is_skewed and skew_gain > tail_gain:
        side = "right" if skew > 0 else "left"
        fault = f"are skewed to the {side} (skewness {roughly(skew)})"
        words = (
            "Use a skewed family, such as a gamma with a log link, or transform the outcome. An "
            "asymmetric Laplace keeps the link, but its coefficients are of the mode, not the mean."
        )
        family = "asymmetriclaplace"
    elif kurtosis > 0:
        fault = f"have heavy tails (excess kurtosis {roughly(kurtosis)})"
        words = "Use a family with heavier tails, such as Student's t."
        family = "t"
    else:
        fault = f"have light tails, or two modes (excess kurtosis {roughly(kurtosis)})"
        words = "Look for a missing predictor that splits the rows, or for bounds on the outcome."
        family = ""
    scale = float(np.std(residuals.observed - residuals.fitted))
    remedy = Remedy(
        words=words,
        family=family if residuals.family == "Normal" else "",
        scale=scale,
        are_words_needed=family != "t",
    )

    consequences = [x for x in (reported.robust_shifts(fit), reported.on_widths(fit)) if x]
    text = " ".join([f"The errors {fault}.", *(x.text for x in consequences)])
    quantities = [name for x in consequences for name in x.quantities]
    gain = max(tail_gain, skew_gain) - regression.parameter_cost(fit)
    return Finding(text, quantities, _quantile_plot(fit, residuals), remedy, gain)


def _gain(scores: Array, family: Any) -> float:
    """Of that family on the normal, each fitted to the residuals."""
    scores = scipy.stats.zscore(scores)
    some = scores[:: -(-len(scores) // _MOST_FITTED_ROWS)]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        log_densities = family.logpdf(scores, *family.fit(some))
    return float(np.nan_to_num(np.sum(log_densities - scipy.stats.norm.logpdf(scores)), neginf=0))


def _quantile_plot(fit: Fit, residuals: Residuals) -> Scatter:
    scores = residuals.randomised
    expected = special.ndtri((scipy.stats.rankdata(scores, "ordinal") - 0.5) / len(scores))
    y_label = "quantile residual"
    unit = 1.0
    if residuals.family == "Normal":  # Its residuals are the errors, up to their sd.
        y_label = f"{residuals.outcome} less its fit"
        unit = np.std(residuals.observed - residuals.fitted) / scores.std()
    ends = unit * np.array([expected.min(), expected.max()])
    return Scatter(
        title="Sorted errors, against the model's",
        description="The sorted errors against those that the model expects",
        x_label="expected",
        y_label=y_label,
        points=regression.points(fit, unit * expected, unit * scores),
        curves={"model": pd.Series(ends, ends)},
        marked=np.argsort(-abs(scores))[:_LABELLED].tolist(),
    )
