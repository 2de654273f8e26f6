"""Arithmetic on short vectors, in place, since a row of forecasts is too small to allocate for."""

import math

from gposterior._core.types import Array
from gposterior._core.vectors.simd import kernel, rank, summing, unrank, widest_vectors


@kernel
def ends(values: Array) -> tuple[float, float]:
    """The least and the greatest."""
    least = most = values[0]
    for k in range(len(values)):
        least = min(least, values[k])
        most = max(most, values[k])
    return least, most


@summing
def dot(first: Array, second: Array) -> float:
    widest_vectors()
    total = 0.0
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@summing
def sum_of(values: Array) -> float:
    widest_vectors()
    total = 0.0
    for k in range(len(values)):
        total += values[k]
    return total


@kernel
def scale(out: Array, values: Array, factor: float) -> None:
    widest_vectors()
    for k in range(len(out)):
        out[k] = factor * values[k]


@kernel
def blend(out: Array, decay: float, values: Array, factor: float) -> None:
    """out = decay · out + factor · values."""
    widest_vectors()
    for k in range(len(out)):
        out[k] = decay * out[k] + factor * values[k]


@kernel
def behind(out: Array, totals: Array, mass: Array) -> float:
    """Each total's excess over the least among those with mass, which is returned."""
    widest_vectors()
    key = rank(math.inf)
    for k in range(len(out)):
        key = min(key, rank(totals[k] if mass[k] > 0 else math.inf))
    least = unrank(key)
    for k in range(len(out)):
        out[k] = totals[k] - least
    return least


@summing
def variance_of(row: Array, mass: Array) -> float:
    widest_vectors()
    total = first = second = 0.0
    for k in range(len(row)):
        total += mass[k]
        first += mass[k] * row[k]
    mean = first / total
    for k in range(len(row)):
        second += mass[k] * (row[k] - mean) * (row[k] - mean)
    return second / total
