"""Dependence along the rows: a test for it, and the long-run variance that allows for it.

The variance is the mean square of the first few cosine terms of the units' moves, and its interval
is a t interval on as many degrees of freedom (Lazarus, Lewis, Stock and Watson 2018).
"""

import numpy as np
import pandas as pd
from scipy import fft

from gposterior._core.types import Array
from gposterior._fits.fit import Fit
from gposterior._fits.losses import losses_by_unit
from gposterior._fits.moves import Moves
from gposterior._fits.precision import standardised
from gposterior._fits.sandwich.variance import Variance, adjusted_moves

_FEWEST_UNITS = 12
_FEWEST_TERMS = 3
_SCORE_THRESHOLD = 2.05
"""Independent rows pass it 2 times in 100."""
_MOVE_THRESHOLD = 1.28
"""It is lower, since it only says which of the quantities a dependence reaches."""
_SORTED_SHARE = 0.95
_LEAST_SORTED_SHARE = 0.6
"""Of all the steps, if they are sorted within runs."""
_SCORE_DRAWS = 1000
_MOST_SCORES = 100
_SCALE_CORRELATION = 0.9


def allowing_for_time(fit: Fit, moves: Moves, plain: Variance) -> tuple[Variance, Array]:
    """The variance, and for which quantities it is the long-run one."""
    units = moves.units
    series = adjusted_moves(moves)
    is_dependent = np.full(series.shape[1], units.is_series)
    is_tested = fit.time is None and units.are_rows and _may_be_series(fit)
    if is_tested:
        is_dependent = lag_one_statistic(series[:, None]) > _MOVE_THRESHOLD
    if len(units) <= _FEWEST_TERMS or not is_dependent.any():
        return plain, np.zeros_like(is_dependent)

    scores = row_scores(fit)
    if is_tested:
        is_dependent &= are_dependent(fit, scores, _SCORE_THRESHOLD)
    by_time = np.zeros((len(units), scores.shape[1]))
    np.add.at(by_time, units.of_rows, scores)
    long_run = _long_run(series, plain, lag_one_correlations(by_time).max())
    is_used = is_dependent & (long_run.half_width(0.95) > plain.half_width(0.95))
    return Variance(*np.where(is_used, long_run, plain)), is_used


def _may_be_series(fit: Fit) -> bool:
    return len(fit.rows) >= _FEWEST_UNITS and fit.rows.counts is None and not fit.clusters


def _long_run(series: Array, plain: Variance, correlation: float) -> Variance:
    size = len(series)
    # Terms past the frequency at which such a series loses its power would bias the mean down.
    before_decay = size * (1 - correlation) / (4 * (1 + max(correlation, 0)))
    terms = max(int(min(0.4 * size ** (2 / 3), before_decay)), _FEWEST_TERMS)
    cosines = fft.dct(series, axis=0, norm="ortho")[1 : 1 + terms]
    estimate = size * np.mean(cosines**2, axis=0)
    relative_error = plain.error / (abs(plain.estimate) + 1e-300)
    return Variance(
        estimate=estimate, df=np.minimum(plain.df, terms), error=relative_error * estimate
    )


def lag_one_statistic(series: Array) -> Array:
    """Standard normal if the rows are independent, whatever their variances.

    The second axis holds the parts of a vector, whose products are summed.
    """
    products = np.sum(series[1:] * series[:-1], axis=1)
    return products.sum(axis=0) / (np.linalg.norm(products, axis=0) + 1e-300)


def lag_one_correlations(series: Array) -> Array:
    centred = series - series.mean(axis=0)
    return np.sum(centred[1:] * centred[:-1], axis=0) / (np.sum(centred**2, axis=0) + 1e-300)


def row_scores(fit: Fit) -> Array:
    """The slope of each row's loss along each parameter, which is its residual times a predictor.

    They stand in for residuals under any loss, and need no model. The moves alone would not do: the
    two rows of a pair move a treatment's effect alike. The slope along a scale is a squared
    residual, so it is left out.
    """
    sample = fit.thinned(_SCORE_DRAWS)
    weights = sample.weights
    parameters = fit.parameters(sample)[:, :_MOST_SCORES]
    is_positive = parameters.min(axis=0) > 0
    root = np.sqrt(weights)[:, None]
    regression = np.linalg.pinv(root * standardised(parameters, weights)) * root.T
    multipliers = np.c_[weights, regression.T]
    blocks = losses_by_unit(sample, np.arange(len(fit.rows)))
    table = np.concatenate([losses @ multipliers for _, losses in blocks])

    table -= table.mean(axis=0)
    table /= np.linalg.norm(table, axis=0) + 1e-300
    mean_losses, scores = table[:, 0], table[:, 1:]
    is_scale = is_positive & (abs(mean_losses @ scores) > _SCALE_CORRELATION)
    if not is_scale.all():
        scores = scores[:, ~is_scale]
    # In the metric of their own scatter, the product of two rows' scores is that of their
    # residuals times an entry of the hat matrix.
    left, sizes, right = np.linalg.svd(scores, full_matrices=False)
    return (left * (sizes > 1e-6)) @ right


def are_dependent(fit: Fit, scores: Array, threshold: float) -> bool:
    return bool(lag_one_statistic(scores) > threshold) and not is_sorted_by_outcome(fit)


def is_sorted_by_outcome(fit: Fit) -> bool:
    """Over all the rows, or within runs of rows that have the same predictors."""
    outcome = fit.find_outcome()
    if outcome is None:
        return False
    steps = np.sign(np.diff(outcome.observed))
    if _monotone_share(steps) < _LEAST_SORTED_SHARE:
        return False
    predictors = outcome.find_predictors()
    if _monotone_share(steps) > _SORTED_SHARE:
        # A series that rises steadily has a predictor, its time, that is sorted too.
        numbers = predictors.select_dtypes("number")
        return not any(_is_like_time(column) for _, column in numbers.items())
    values = predictors.to_numpy()
    are_alike = (values[1:] == values[:-1]).all(axis=1)
    return bool(are_alike.mean() > 0.5 and _monotone_share(steps[are_alike]) > _SORTED_SHARE)


def _is_like_time(column: pd.Series) -> bool:
    is_sorted = column.is_monotonic_increasing or column.is_monotonic_decreasing
    return bool(is_sorted and column.nunique() > _FEWEST_TERMS)


def _monotone_share(steps: Array) -> float:
    """Of the steps that are not ties, those that go the commoner way."""
    return float(1 + abs(steps.sum()) / max(abs(steps).sum(), 1)) / 2
