"""Medians across the experts of each row. NaN is a missing forecast."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.simd import inlined, kernel

_BLOCK_CELLS = 50_000
"""A block of this size stays in the cache."""
_SD_PER_MAD = 1.4826


class Middle(NamedTuple):
    """For each row."""

    counts: Array
    median: Array
    sd: Array
    """The median absolute deviation, scaled to be the sd of a normal sample."""


def _blocks(forecasts: Array) -> Iterator[slice]:
    step = max(_BLOCK_CELLS // forecasts.shape[1], 1)
    return (slice(start, start + step) for start in range(0, len(forecasts), step))


@inlined
def _deviation(ordered: Array, row: int, count: int, median: float, rank: int) -> float:
    """The `rank`-th least distance from the median: the nearest values are a run of neighbours."""
    least = math.inf
    for first in range(count - rank + 1):
        least = min(
            least, max(median - ordered[row, first], ordered[row, first + rank - 1] - median)
        )
    return least


@kernel
def _middle_of_sorted(ordered: Array, counts: Array, medians: Array, sds: Array) -> None:
    for row in range(len(ordered)):
        count = ordered.shape[1]
        while count and math.isnan(ordered[row, count - 1]):
            count -= 1
        counts[row] = count
        if not count:
            medians[row] = sds[row] = math.nan
            continue
        lower = (count - 1) // 2
        upper = count // 2
        median = (ordered[row, lower] + ordered[row, upper]) / 2
        deviations = _deviation(ordered, row, count, median, lower + 1)
        deviations += _deviation(ordered, row, count, median, upper + 1)
        medians[row] = median
        sds[row] = _SD_PER_MAD * deviations / 2


def middle(forecasts: Array) -> Middle:
    """Many times as fast as `np.nanmedian`, since NumPy sorts short rows with vector code."""
    rows = len(forecasts)
    result = Middle(counts=np.empty(rows, int), median=np.empty(rows), sd=np.empty(rows))
    for block in _blocks(forecasts):
        ordered = np.sort(forecasts[block], axis=1)
        _middle_of_sorted(ordered, result.counts[block], result.median[block], result.sd[block])
    return result


def median_weights(forecasts: Array, masses: Array, row_masses: Array) -> Array:
    """The weights that make each row's weighted median. Row t has `masses[row_masses[t]]`.

    The forecasts are laid in order along [0, 1], each over a stretch as long as its mass. The
    result is their mean over a central stretch as long as the mean mass. With equal masses that is
    the usual median, and it moves smoothly with the masses.
    """
    weights = np.zeros(forecasts.shape)
    for block in _blocks(forecasts):
        values = forecasts[block]
        is_awake = ~np.isnan(values)
        order = np.argsort(values, axis=1, kind="stable")
        mass = np.take_along_axis(masses[row_masses[block]] * is_awake, order, axis=1)
        ends = mass.cumsum(axis=1)
        total = ends[:, -1:]
        width = total / np.maximum(is_awake.sum(axis=1, keepdims=True), 1)
        covered = np.clip(ends - (total - width) / 2, 0, width)
        shares = np.diff(covered, axis=1, prepend=0) / np.where(total > 0, covered[:, -1:], 1)
        np.put_along_axis(weights[block], order, shares, axis=1)
    return weights
