"""A forecast's loss relative to the median's on the same rows, and whether the gap is chance.

The test is Diebold and Mariano's (1995). All the rows of one time are added up, so series and
levels may depend on each other in any way. Dependence over time is allowed for by estimating the
variance from the lowest cosine frequencies, with equal weights, which gives a t statistic.
"""

import math
from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array
from gposterior._forecasts.record import CombinationData

_FEWEST_TIMES = 8
_ROUNDING = 1e-12


class Gain(NamedTuple):
    by_series: Array
    """The relative loss, series by comparators. The rest are by comparator."""
    relative: Array
    """The geometric mean over the series."""
    p_value: Array
    issues: Array
    """At how many it has a scored forecast."""


def gain(data: CombinationData, forecasts: Array) -> Gain:
    """`forecasts` are scored rows by comparators."""
    series = data.scored_series
    rows = series.rows
    awake = ~np.isnan(forecasts)
    losses = np.where(awake, data.losses(forecasts), 0.0)
    median_losses = np.where(awake, data.losses(data.median[rows, None]), 0.0)
    totals = series.totals(losses)
    median_totals = series.totals(median_losses)

    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = totals / median_totals
        # One series in which a loss is 0 or infinite would decide the geometric mean.
        is_usable = np.isfinite(np.log(ratios))
        logs = np.where(is_usable, np.log(ratios), 0.0)
        overall = totals.sum(axis=0) / median_totals.sum(axis=0)
        count = is_usable.sum(axis=0)
        relative = np.where(count > 0, np.exp(logs.sum(axis=0) / count), overall)

        # Over the logarithmic mean of its totals, a series' differences sum to its log ratio.
        scales = np.where(abs(logs) > 1e-6, (totals - median_totals) / logs, totals)
        differences = (losses - median_losses) / scales[series.codes()]
    is_tested = awake & is_usable[series.codes()]

    times = data.time_axis[1][rows]
    issues = data.dating.issues[rows] if data.dating else times
    overlap = data.dating.overlap if data.dating else data.delay
    p_values = [
        p_value(_totals_by_time(column[is_in], times[is_in]), overlap)
        for column, is_in in zip(differences.T, is_tested.T, strict=True)
    ]
    power = 0.5 if data.loss.name == "squared" else 1.0  # A ratio of root mean squared errors
    return Gain(
        by_series=ratios**power,
        relative=relative**power,
        p_value=np.array(p_values),
        issues=np.array([np.count_nonzero(np.bincount(issues[is_in])) for is_in in awake.T]),
    )


def _totals_by_time(values: Array, times: Array) -> Array:
    return np.bincount(times, values)[np.bincount(times) > 0]


def p_value(differences: Array, overlap: int) -> float:
    """Two-sided, for a mean of 0. Terms that are under `overlap` apart may share their errors."""
    from scipy.fft import dct
    from scipy.special import stdtr

    size = len(differences)
    # The usual number of cosines, or as many as have a period of four overlaps or more
    cosines = int(min(0.4 * size ** (2 / 3), size / (2 * overlap)))
    if size < _FEWEST_TIMES or not cosines or abs(differences).max() < _ROUNDING:
        return math.nan
    coefficients = dct(differences, norm="ortho")
    # A moving sum over `overlap` terms damps each cosine by this much, and the mean not at all.
    frequencies = np.arange(1, cosines + 1) / (2 * size)
    damping = np.sinc(overlap * frequencies) / np.sinc(frequencies)
    sd = math.sqrt(np.mean((coefficients[1 : cosines + 1] / damping) ** 2))
    if not sd:
        return 0.0
    return float(2 * stdtr(cosines, -abs(coefficients[0]) / sd))
