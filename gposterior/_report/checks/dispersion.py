"""Whether counts or proportions scatter more or less than their distribution allows."""

import numpy as np
import scipy

from gposterior._core.display import roughly
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.residuals import Residuals
from gposterior._models.remedy import Remedy
from gposterior._report.checks import counts, regression, reported
from gposterior._report.checks.verdict import (
    LEVEL,
    Finding,
    Inapplicable,
    Pass,
    Scatter,
    Verdict,
    about,
)

_LEAST_RATIO = 1.2
_NOTABLE_RATIO = 1.5
"""Both are of two variances."""


def dispersion(fit: Fit) -> Verdict:
    residuals = regression.residuals_of(fit)
    if isinstance(residuals, Missing):
        return residuals
    if not residuals.is_discrete or regression.is_binary(residuals):
        return Inapplicable("The outcome is not a count.")
    if residuals.family in counts.PLAIN and (finding := _overdispersion(fit, residuals)):
        return finding

    # Under one draw the residuals are standard normal, with no degrees of freedom lost to the fit.
    scores = residuals.by_draw.scores if residuals.by_draw else residuals.randomised
    size = len(scores)
    variance = float(np.mean(scores**2))
    is_under = variance < min(scipy.stats.chi2.ppf(LEVEL / 2, size) / size, 1 / _LEAST_RATIO)
    is_over = variance > max(scipy.stats.chi2.isf(LEVEL / 2, size) / size, _LEAST_RATIO)
    if not (is_under or is_over):
        ratio = _pearson_ratio(residuals) if residuals.family in counts.PLAIN else 1
        if ratio > _NOTABLE_RATIO:
            text = (
                f"The counts' variance is {roughly(ratio)} times the model's, which may be chance."
            )
            return Pass(text, is_notable=True)
        return regression.passed(residuals, "The counts scatter as much as the model says.")
    consequence = reported.on_widths(fit)
    text = (
        f"The counts are {'over' if is_over else 'under'}dispersed: their quantile residuals have "
        f"{roughly(variance)} times the variance that they should. {consequence.text}"
    )
    words = "Use a family with more scatter, such as the negative binomial"
    if is_under:
        words = "Use a family with less scatter, such as a binomial or an ordinal one"
    remedy = Remedy(words=f"{words}, or report the sandwich.")
    gain = size * (variance - 1 - np.log(variance)) / 2 - regression.parameter_cost(fit)
    return Finding(text, consequence.quantities, _errors(fit, residuals), remedy, gain)


def _overdispersion(fit: Fit, residuals: Residuals) -> Finding | None:
    plain = counts.fitted_counts(fit, residuals, overdispersed=False, inflated=False)
    wider = counts.fitted_counts(fit, residuals, overdispersed=True, inflated=False)
    gain = wider.log_likelihood - plain.log_likelihood
    ratio = _pearson_ratio(residuals)
    if gain < counts.LEAST_GAIN or ratio < _LEAST_RATIO:
        return None
    name, family = "negative binomial", "negativebinomial"
    if residuals.trials is not None:
        name, family = "beta-binomial", "beta_binomial"
    consequence = reported.on_widths(fit)
    text = (
        f"The counts are overdispersed: their variance is {roughly(ratio, 3)} times the model's, "
        f"and the {name} gains {about(gain)}. {consequence.text}"
    )
    plot = counts.frequencies(residuals, {"model": plain.counts, name: wider.counts})
    remedy = Remedy(words=f"Use the {name}.", family=family)
    return Finding(
        text, consequence.quantities, plot, remedy, gain - regression.parameter_cost(fit)
    )


def _pearson_ratio(residuals: Residuals) -> float:
    variances = residuals.fitted
    if residuals.trials is not None:
        variances = variances * (1 - residuals.fitted / np.maximum(residuals.trials, 1))
    squares = (residuals.observed - residuals.fitted) ** 2 / np.maximum(variances, 1e-12)
    parameters = np.linalg.matrix_rank(regression.design_of(residuals))
    return float(squares.sum() / max(len(squares) - parameters, len(squares) / 2))


def _errors(fit: Fit, residuals: Residuals) -> Scatter:
    return Scatter(
        title="Quantile residuals along the fit",
        description="The quantile residuals, of which 19 in 20 should lie within ±2",
        x_label=f"fitted {residuals.outcome}",
        y_label="quantile residual",
        points=regression.points(fit, residuals.fitted, residuals.randomised),
        reference=0.0,
    )
