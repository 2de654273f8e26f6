"""Passes over rows of losses: check them, add them up, and average them under weights."""

import math

import numpy as np

from gposterior._core.parallel.threads import PART, map_parts
from gposterior._core.types import Array
from gposterior._core.vectors.simd import (
    PerNode,
    at,
    exp,
    kernel,
    rank,
    summing,
    unrank,
    widest_vectors,
)


@kernel
def _row_extremes(row: Array) -> tuple[float, float]:
    widest_vectors()
    low = high = rank(row[0])
    for i in range(len(row)):
        key = rank(row[i])
        low = min(low, key)
        high = max(high, key)
    greatest = unrank(high)
    if math.isnan(greatest):  # A NaN ranks at either end, by its sign.
        return math.nan, greatest
    return unrank(low), greatest


@kernel
def first_extremes(block: Array) -> tuple[float, float]:
    return _row_extremes(block[0])


@kernel
def _block_extremes(block: Array) -> list[tuple[float, float]]:
    return [_row_extremes(block[t]) for t in range(len(block))]


def extremes(block: Array) -> list[tuple[float, float]]:
    """The least and greatest entry of each row. The least is NaN if any entry is."""
    if block.shape[1] <= PART:
        return _block_extremes(block)
    parts = (np.array(map_parts(_row_extremes, row)) for row in block)
    return [(float(part[:, 0].min()), float(part[:, 1].max())) for part in parts]


@kernel
def add_row(gap: Array, row: Array, low: float, floor: float) -> float:
    """gap += (row - low) - floor. Returns the least gap."""
    widest_vectors()
    least = rank(math.inf)
    for i in range(len(gap)):
        gap[i] = (gap[i] - floor) + (row[i] - low)
        least = min(least, rank(gap[i]))
    return unrank(least)


@kernel
def rescale(out: Array, block: Array, low: float, high: float) -> None:
    """Clip to [low, high] and map that onto [0, 1]."""
    widest_vectors()
    for t in range(block.shape[0]):
        for i in range(block.shape[1]):
            out[t, i] = (min(max(block[t, i], low), high) - low) / (high - low)


@summing
def _central_sums(row: Array, weights: PerNode, centre: float) -> tuple[float, float, float, float]:
    widest_vectors()
    total = first = second = noise = 0.0
    for i in range(len(row)):
        w = at(weights, i)
        x = row[i] - centre if w > 0 else 0.0
        total += w
        first += w * x
        second += w * x * x
        noise += (w * x * x) * (w * x * x)
    return total, first, second, noise


def central_moments(row: Array, weights: PerNode, centre: float) -> tuple[float, float, float]:
    """E x and E x² for x = row - centre, and the sampling error of E x². 0 times ∞ is 0."""
    parts = map_parts(_central_sums, row, weights, centre)
    if len(parts) == 1:
        total, first, second, noise = parts[0]
    else:
        total, first, second, noise = map(sum, zip(*parts, strict=True))
    return first / total, second / total, math.sqrt(noise) / total


@kernel
def likelihoods(out: Array, block: Array, lows: Array) -> None:
    """exp(-loss), over the greatest of its round."""
    widest_vectors()
    for t in range(len(block)):
        for i in range(block.shape[1]):
            out[t, i] = exp(lows[t] - block[t, i])


@kernel
def row_means(block: Array, weights: Array, lows: Array) -> Array:
    """Each round's mean loss under the same weights."""
    means = np.empty(len(block))
    for t in range(len(block)):
        total, first, _, _ = _central_sums(block[t], weights, lows[t])
        means[t] = lows[t] + first / total
    return means
