"""Medians across the experts of each row. NaN is a missing forecast."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array, frozen
from gposterior._core.vectors.simd import kernel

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


def _median(values: Array, count: Array) -> Array:
    """Many times as fast as `np.nanmedian`, since NumPy sorts short rows with vector code."""
    ordered = np.sort(values, axis=1)
    rows = np.arange(len(values))
    return (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2


@kernel
def _middle_of_row(row: Array) -> tuple[Array, Array, Array]:
    """For a Combiner, whose step would otherwise be spent in calling NumPy."""
    values = row[~np.isnan(row)]
    median = deviation = np.nan
    if len(values):
        median = np.median(values)
        deviation = np.median(np.abs(values - median))
    return np.full(1, len(values)), np.full(1, median), np.full(1, _SD_PER_MAD * deviation)


def middle(forecasts: Array) -> Middle:
    if len(forecasts) == 1:
        return Middle(*_middle_of_row(frozen(forecasts[0])))
    count = forecasts.shape[1] - np.isnan(forecasts).sum(axis=1)
    median, deviation = np.empty((2, len(forecasts)))
    for block in _blocks(forecasts):
        median[block] = _median(forecasts[block], count[block])
        deviation[block] = _median(abs(forecasts[block] - median[block, None]), count[block])
    return Middle(counts=count, median=median, sd=_SD_PER_MAD * deviation)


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
