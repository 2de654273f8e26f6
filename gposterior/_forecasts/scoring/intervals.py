"""The central intervals that a table's quantiles make, and how often they cover."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.types import Array
from gposterior._forecasts.record import CombinationData
from gposterior._forecasts.tables.keys import LEVEL_DECIMALS


class Interval(NamedTuple):
    """Its ends are positions among the scored rows, with a pair for each distribution."""

    name: str
    lower: Array
    upper: Array


def _mirrored(levels: Array) -> Array:
    return (1 - levels).round(LEVEL_DECIMALS)


def has_interval_score(data: CombinationData) -> bool:
    """For a median and central intervals, the weighted interval score is twice the pinball loss."""
    if data.levels is None:
        return False
    levels = np.unique(data.levels)
    return 0.5 in levels and bool(np.isin(_mirrored(levels), levels).all())


def central_intervals(data: CombinationData) -> list[Interval]:
    """The narrowest first."""
    if data.levels is None or data.dating is None:
        return []
    distinct = np.unique(data.levels)
    lower_levels = distinct[(distinct < 0.5) & np.isin(_mirrored(distinct), distinct)][::-1]
    levels = data.levels[data.scored.rows]
    distributions = data.dating.distributions[data.scored.rows]
    intervals = []
    for low, high in zip(lower_levels, _mirrored(lower_levels), strict=True):
        lower = np.flatnonzero(levels == low)
        upper = np.flatnonzero(levels == high)
        partners = pd.Index(distributions[upper]).get_indexer(distributions[lower])
        intervals.append(
            Interval(
                name=f"coverage_{100 * (high - low):g}",
                lower=lower[partners >= 0],
                upper=upper[partners[partners >= 0]],
            )
        )
    return intervals


def coverage(data: CombinationData, interval: Interval, forecasts: Array) -> Array:
    """How many intervals held their outcome, and how many there were: 2 × series × comparators."""
    low = forecasts[interval.lower]
    high = forecasts[interval.upper]
    outcomes = data.outcomes[data.scored.rows[interval.lower], None]
    series = data.scored_series.codes()[interval.lower]
    counts = np.zeros((2, len(data.scored_series.edges) - 1, forecasts.shape[1]))
    np.add.at(counts[0], series, 1.0 * ((low <= outcomes) & (outcomes <= high)))
    np.add.at(counts[1], series, 1.0 * ~np.isnan(low + high))
    return counts
