"""Counts about their fitted means, with or without overdispersion and extra zeros.

The means keep their pattern over the rows, and only their level is fitted again. So each likelihood
has three parameters at most, and is a little below what the full model would reach.
"""

from typing import NamedTuple, cast

import numpy as np
import pandas as pd
import scipy
from scipy import optimize, special

from gposterior._core.types import Array
from gposterior._fits.fit import Fit
from gposterior._fits.residuals import Residuals
from gposterior._report.checks.verdict import LEVEL, Scatter

PLAIN = ("Poisson", "Binomial")
OVERDISPERSED = ("NegativeBinomial", "BetaBinomial")
LEAST_GAIN = float(special.ndtri(LEVEL) ** 2 / 2)
"""What chance gives to one parameter that is tested at the edge of its range."""
_LOG_LEVELS = (-3.0, 3.0)
_LOG_SIZES = (-6.0, 14.0)
_LOGIT_SHARES = (-14.0, 4.0)
_MOST_PLOTTED_ROWS = 2000
_MOST_PLOTTED_COUNTS = 40


class Counts(NamedTuple):
    """A distribution for each row."""

    means: Array
    """Of the rows that are not extra zeros."""
    trials: Array | None
    size: float | None
    """Of the overdispersion, which vanishes as this grows."""
    zero_share: float

    def log_pmf(self, y: Array) -> Array:
        means = np.maximum(self.means, 1e-300)
        if self.trials is None and self.size is None:
            log_pmf = scipy.stats.poisson.logpmf(y, means)
        elif self.trials is None:
            log_pmf = scipy.stats.nbinom.logpmf(y, self.size, 1 / (1 + means / self.size + 1e-15))
        else:
            chances = np.clip(means / np.maximum(self.trials, 1), 1e-12, 1 - 1e-12)
            if self.size is None:
                log_pmf = scipy.stats.binom.logpmf(y, self.trials, chances)
            else:
                shapes = self.size * chances, self.size * (1 - chances)
                log_pmf = scipy.stats.betabinom.logpmf(y, self.trials, *shapes)
        if not self.zero_share:
            return log_pmf
        log_pmf = log_pmf + np.log1p(-self.zero_share)
        return np.where(y == 0, np.logaddexp(log_pmf, np.log(self.zero_share)), log_pmf)


class Fitted(NamedTuple):
    counts: Counts
    log_likelihood: float


def fitted_counts(fit: Fit, residuals: Residuals, *, overdispersed: bool, inflated: bool) -> Fitted:
    key = (Counts, overdispersed, inflated)
    if key not in fit.known:
        fit.known[key] = _maximised(residuals, overdispersed, inflated)
    return cast(Fitted, fit.known[key])


def _maximised(residuals: Residuals, overdispersed: bool, inflated: bool) -> Fitted:
    def counts_at(free: Array) -> Counts:
        log_level, *others = free
        zero_share = float(special.expit(others.pop())) if inflated else 0.0
        return Counts(
            means=residuals.fitted * np.exp(log_level) / (1 - zero_share),
            trials=residuals.trials,
            size=float(np.exp(others[0])) if overdispersed else None,
            zero_share=zero_share,
        )

    def mean_loss(free: Array) -> float:
        return -counts_at(free).log_pmf(residuals.observed).mean()

    starts_and_bounds = [(0.0, _LOG_LEVELS)]
    if overdispersed:
        starts_and_bounds.append((1.5, _LOG_SIZES))
    if inflated:
        starts_and_bounds.append((-2.5, _LOGIT_SHARES))
    start, bounds = zip(*starts_and_bounds, strict=True)
    best = optimize.minimize(mean_loss, start, method="SLSQP", bounds=bounds, tol=1e-7)
    return Fitted(counts_at(best.x), -best.fun * len(residuals.observed))


def frequencies(residuals: Residuals, models: dict[str, Counts]) -> Scatter:
    """How often each count was seen, and how often each model expects it."""
    observed = residuals.observed
    top = int(min(np.quantile(observed, 0.98) + 1, observed.max()))
    width = -(-(top + 1) // _MOST_PLOTTED_COUNTS)
    starts = np.arange(0, top + 1, width)
    some = slice(None, None, -(-len(observed) // _MOST_PLOTTED_ROWS))
    middles = starts + (width - 1) // 2
    curves = {}
    for name, counts in models.items():
        trials = None if counts.trials is None else counts.trials[some]
        chances = np.exp(
            counts._replace(means=counts.means[some], trials=trials).log_pmf(middles[:, None])
        )
        curves[name] = pd.Series(len(observed) * width * chances.mean(axis=1), middles)
    seen = np.histogram(observed, np.r_[starts, starts[-1] + width] - 0.5)[0]
    return Scatter(
        title=f"How often {residuals.outcome} has each value",
        description="The number of rows with each count, and the number that each model expects",
        x_label=residuals.outcome,
        y_label="rows",
        points=pd.DataFrame({"x": middles, "y": seen}),
        curves=curves,
    )
