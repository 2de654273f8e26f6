"""Tests on a regression's residuals, and the plots that show what they find."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy import special

from gposterior._core.types import Array
from gposterior._core.units import adding
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.residuals import Residuals
from gposterior._fits.sandwich.series import lag_one_correlations
from gposterior._report.checks.verdict import Pass, Plot

FITTED = "the fitted mean"
_FEWEST_ROWS = 10
_FEWEST_FOR_POWER = 25
"""Rows, or of a binary outcome twice the rows of its rarer value."""
_MOST_COLUMNS = 100
_COLLINEAR = 0.999
_FIXED_DISPERSION = ("Poisson", "Bernoulli", "Binomial")
_NOTABLE_CORRELATION = 2.0
"""In standard errors."""
_MOST_CORRELATION = 0.95


def residuals_of(fit: Fit) -> Residuals | Missing:
    if len(fit.rows) < _FEWEST_ROWS:
        return Missing(f"It needs {_FEWEST_ROWS} rows or more.")
    return fit.residuals


def is_binary(residuals: Residuals) -> bool:
    if residuals.trials is not None:
        return bool(residuals.trials.max() <= 1)
    has_two_values = residuals.is_discrete and bool(np.isin(residuals.observed, (0, 1)).all())
    return residuals.family == "Bernoulli" or (has_two_values and not residuals.family)


def passed(residuals: Residuals, text: str, plot: Plot | None = None) -> Pass:
    size = len(residuals.observed)
    if is_binary(residuals):
        size = 2 * int(min(residuals.observed.sum(), size - residuals.observed.sum()))
    return Pass(text, plot, is_weak=size < _FEWEST_FOR_POWER)


def linear_predictor(residuals: Residuals) -> tuple[Array, Array]:
    """The fit on its family's usual link scale, and how fast each residual moves along that."""
    fitted = np.asarray(residuals.fitted, float)
    if residuals.trials is not None or is_binary(residuals):
        trials = 1 if residuals.trials is None else np.maximum(residuals.trials, 1)
        chances = np.clip(fitted / trials, 1e-9, 1 - 1e-9)
        return special.logit(chances), np.sqrt(trials * chances * (1 - chances))
    if residuals.is_discrete and fitted.min() > 0:
        slopes = np.sqrt(fitted) if residuals.family == "Poisson" else np.ones(len(fitted))
        return np.log(fitted), slopes
    return fitted, np.ones(len(fitted))


def axes_of(residuals: Residuals, fewest_values: int, *, with_fit: bool) -> dict[str, Array]:
    """What to look along: the predictors, and the fit unless it is one of them."""
    numbers = residuals.numbers.iloc[:, :_MOST_COLUMNS]
    axes = {str(name): x.to_numpy() for name, x in numbers.items() if x.nunique() >= fewest_values}
    line, _ = linear_predictor(residuals)
    # With one factor and no more, the fit has a value of its own for each level.
    is_saturated = len(residuals.factors) == 1 == len(residuals.predictors.columns)
    if with_fit and not is_saturated and len(np.unique(line.round(9))) >= max(fewest_values, 2):
        likeness = [abs(scipy.stats.spearmanr(line, x)[0]) for x in axes.values()]
        if max(likeness, default=0) < _COLLINEAR:
            axes[FITTED] = line
    return axes


def design_of(residuals: Residuals, without: str = "") -> Array:
    """About the columns that the model has fitted, to which its residuals are orthogonal."""
    rows = len(residuals.observed)
    columns = [np.ones(rows), scipy.stats.zscore(residuals.numbers.to_numpy()[:, :_MOST_COLUMNS])]
    for name in residuals.factors:
        if name != without and residuals.predictors[name].nunique() <= min(
            rows / 10, _MOST_COLUMNS
        ):
            columns.append(pd.get_dummies(residuals.predictors[name], dtype=float))
    return np.column_stack(columns)


def orthonormal(columns: Array) -> Array:
    left, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return left[:, sizes > 1e-7 * max(sizes.max(initial=0), 1)]


def less_fit(responses: Array, basis: Array) -> Array:
    return responses - basis @ (basis.T @ responses)


class ScoreTest(NamedTuple):
    p_value: float
    added_fit: Array
    """What the new columns explain of the response."""
    before: Array
    """The response less its fit on the old columns."""


def score_test(fit: Fit, response: Array, old: Array, new: Array) -> ScoreTest:
    """Whether new columns explain the response, beyond the old ones.

    It holds if the rows' variances differ (White 1980), or the user's clusters depend on each
    other. Autocorrelated errors fake a trend, so a series is first differenced by its correlation.
    """
    basis = orthonormal(old)
    before = less_fit(response, basis)
    added = orthonormal(less_fit(new, basis))
    added_fit = added @ (added.T @ before)

    errors = before
    size = len(response)
    correlation = float(lag_one_correlations(before - added_fit))
    if fit.time is not False and correlation > _NOTABLE_CORRELATION / np.sqrt(size):
        # Each fitted column biases the correlation of the residuals downwards.
        bias = (basis.shape[1] + added.shape[1]) * (1 + correlation) / size
        correlation = min(correlation + bias, _MOST_CORRELATION)
        basis = orthonormal(_differenced(basis, correlation))
        errors = less_fit(_differenced(before, correlation), basis)
        added = less_fit(_differenced(added, correlation), basis)

    scores = errors[:, None] * added
    if fit.clusters:
        scores = adding(fit.clusters[0].numbers) @ scores
    # The statistic is the fitted sum of squares in a regression of 1 on the scores.
    statistic = np.sum(orthonormal(scores).sum(axis=0) ** 2)
    p_value = scipy.stats.chi2.sf(statistic, max(added.shape[1], 1))
    return ScoreTest(p_value=float(p_value), added_fit=added_fit, before=before)


def _differenced(series: Array, correlation: float) -> Array:
    first = np.sqrt(1 - correlation**2) * series[:1]
    return np.concatenate([first, series[1:] - correlation * series[:-1]])


def mean_gain(residuals: Residuals, explained: float) -> float:
    """The log-likelihood that is gained by explaining so much of the residuals' squares."""
    if residuals.family in _FIXED_DISPERSION:
        return explained / 2
    scores = residuals.randomised
    total = np.sum((scores - scores.mean()) ** 2)
    return float(-len(scores) / 2 * np.log(max(1 - explained / total, 1e-6)))


def parameter_cost(fit: Fit) -> float:
    """What each new parameter takes from a gain, as in the Bayesian information criterion."""
    return float(np.log(len(fit.rows)) / 2)


def points(fit: Fit, x: Array, y: Array) -> pd.DataFrame:
    return pd.DataFrame({"x": x, "y": y}, fit.rows.labels)


def running_mean(x: Array, y: Array) -> pd.Series:
    """The mean of y by the mean of x, in bins of equal numbers of rows."""
    bins = int(np.clip(np.sqrt(len(x)), 4, 20))
    table = pd.DataFrame({"x": x, "y": y}).groupby(
        scipy.stats.rankdata(x, "min") * bins // (len(x) + 1)
    )
    return table.mean().set_index("x")["y"]
