"""Whether the outcome is 0 more often than its distribution allows."""

import math

import numpy as np
import pandas as pd

from gposterior._fits.fit import Fit, Missing
from gposterior._fits.residuals import Residuals
from gposterior._models.remedy import Remedy
from gposterior._report.checks import counts, regression, reported
from gposterior._report.checks.verdict import Finding, Inapplicable, Scatter, Verdict, about

_INFLATED = {
    "Poisson": "zero_inflated_poisson",
    "NegativeBinomial": "zero_inflated_negativebinomial",
    "Binomial": "zero_inflated_binomial",
}
_WITH_POINT_MASSES = ("Censored", "Mixture", "Hurdle")
_FEWEST_ZEROS = 5
_LEAST_SHARE = 0.03
_TIES = 3
"""Rounding makes ties everywhere. Zeros must be this many times as common as any other value."""
_BINS = 30


def zeros(fit: Fit) -> Verdict:
    residuals = regression.residuals_of(fit)
    if isinstance(residuals, Missing):
        return residuals
    if regression.is_binary(residuals) or residuals.family in _WITH_POINT_MASSES:
        return Inapplicable("The model fits the chance of a zero.")
    if residuals.observed.min() != 0:
        return Inapplicable("Zero is not the outcome's least value.")
    if not residuals.is_discrete:
        return _of_measurements(fit, residuals)
    if residuals.family not in (*counts.PLAIN, *counts.OVERDISPERSED):
        return Missing("It needs a Poisson, binomial, negative binomial or beta-binomial model.")
    return _of_counts(fit, residuals)


def _of_counts(fit: Fit, residuals: Residuals) -> Verdict:
    def fitted(overdispersed: bool, inflated: bool) -> counts.Fitted:
        return counts.fitted_counts(fit, residuals, overdispersed=overdispersed, inflated=inflated)

    is_wide = residuals.family in counts.OVERDISPERSED
    model, inflated = fitted(is_wide, False), fitted(is_wide, True)
    gain = inflated.log_likelihood - model.log_likelihood
    if gain < counts.LEAST_GAIN:
        return regression.passed(residuals, "There are as many zeros as the model expects.")
    # Overdispersion brings zeros too, so they must be more than it explains.
    wider = fitted(True, False).log_likelihood
    beyond_wider = fitted(True, True).log_likelihood - wider
    if inflated.log_likelihood < wider and beyond_wider < counts.LEAST_GAIN:
        return regression.passed(residuals, "Overdispersion would explain the zeros.")

    seen = np.count_nonzero(residuals.observed == 0)
    expected = np.exp(model.counts.log_pmf(np.zeros(len(residuals.observed)))).sum()
    consequence = reported.on_widths(fit)
    text = (
        f"{seen:,} rows are 0, where the model expects {expected:,.0f}. Zero inflation gains "
        f"{about(gain)}. {consequence.text}"
    )
    plot = counts.frequencies(residuals, {"model": model.counts, "zero-inflated": inflated.counts})
    remedy = Remedy(
        words="Use a zero-inflated or a hurdle model.", family=_INFLATED.get(residuals.family, "")
    )
    return Finding(
        text, consequence.quantities, plot, remedy, gain - regression.parameter_cost(fit)
    )


def _of_measurements(fit: Fit, residuals: Residuals) -> Verdict:
    observed = residuals.observed
    seen, *others = np.unique(observed, return_counts=True)[1]
    if seen < max(_FEWEST_ZEROS, _LEAST_SHARE * len(observed), _TIES * max(others, default=0)):
        return regression.passed(residuals, "Zero is no more common than other values.")
    consequence = reported.on_widths(fit)
    text = (
        f"{seen:,} of the {len(observed):,} rows are exactly 0, which a continuous outcome never "
        f"is, so its predictions are wrong. {consequence.text}"
    )
    heights, edges = np.histogram(observed[observed > 0], _BINS, (0, observed.max()))
    plot = Scatter(
        title=f"How often {residuals.outcome} has each value",
        description="The number of rows at 0, and in each bin above it",
        x_label=residuals.outcome,
        y_label="rows",
        points=pd.DataFrame({"x": [0.0], "y": [seen]}, ["exactly 0"]),
        curves={"above 0": pd.Series(heights, (edges[1:] + edges[:-1]) / 2)},
        marked=[0],
    )
    remedy = Remedy(words="Use a hurdle model, such as a hurdle gamma, or censor at 0.")
    # A point mass gains without limit on a density.
    return Finding(text, consequence.quantities, plot, remedy, math.inf)
