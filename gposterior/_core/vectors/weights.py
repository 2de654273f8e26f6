"""Sums over weights that are kept as logarithms."""

import math
from collections.abc import Sequence

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.simd import exp, kernel, rank, summing, unrank, widest_vectors


@kernel
def _largest(x: Array) -> float:
    widest_vectors()
    top = rank(-math.inf)
    for i in range(len(x)):
        top = max(top, rank(x[i]))
    return unrank(top)


@summing
def _log_sum_and_ess(log_weights: Array) -> tuple[float, float]:
    widest_vectors()
    top = _largest(log_weights)
    if not math.isfinite(top):
        return top, 0.0
    total = square = 0.0
    for i in range(len(log_weights)):
        w = exp(log_weights[i] - top)
        total += w
        square += w * w
    return top + math.log(total), total * total / square


def log_sum(log_weights: Array) -> float:
    return _log_sum_and_ess(np.require(log_weights, float, ["C", "W"]))[0]


def effective_size(log_weights: Array) -> float:
    """Kish's effective sample size, (Σw)² / Σw²."""
    return _log_sum_and_ess(np.require(log_weights, float, ["C", "W"]))[1]


def normalised(log_weights: Array) -> Array:
    shifted = log_weights - log_weights.max()
    return shifted - log_sum(shifted)


def total_variation(first: Array, second: Array) -> float:
    """Between two sets of normalised log weights."""
    return float(abs(np.exp(first) - np.exp(second)).sum()) / 2


def resample(weights: Array, size: int, offset: float) -> Array:
    """Systematic resampling: sorted indices, given an offset in [0, 1)."""
    edges = np.cumsum(weights)
    targets = (np.arange(size) + offset) / size * edges[-1]
    return np.searchsorted(edges, np.minimum(targets, np.nextafter(edges[-1], 0)), side="right")


def expectation(weights: Array, values: Array) -> float:
    """Σ w x, where a weight of zero silences an infinite value."""
    live = weights > 0
    return float((weights[live] * values[live]).sum())


def thinned(weights: Array, size: int) -> tuple[Array, Array]:
    """At most about `size` nodes, with weights that keep every mean (Fearnhead and Clifford 2003).

    Heavy nodes stay as they are, and light ones stand in for each other.
    """
    weights = weights / weights.sum()
    # Find the threshold at which the heavy nodes and the light ones' survivors number `size`.
    threshold = 1 / size
    for _ in range(8):
        heavy = weights >= threshold
        places_left = max(size - heavy.sum(), 1)
        threshold = max(float(weights[~heavy].sum()) / places_left, 1e-3 / size)
    survival_chances = np.minimum(weights / threshold, 1)
    counts = np.diff(np.floor(np.cumsum(survival_chances) + 0.5), prepend=0)
    nodes = np.flatnonzero(counts)
    new_weights = np.maximum(weights[nodes], threshold)
    return nodes, new_weights / new_weights.sum()


def quantiles(x: Array, weights: Array, levels: Sequence[float], smooth: bool) -> Array:
    """`smooth` spreads the weight of each value to its neighbours, as suits a grid."""
    values, positions = np.unique(x, return_inverse=True)
    masses = np.bincount(positions, weights)
    cdf = np.cumsum(masses)
    if smooth and x.dtype.kind == "f":
        return np.interp(levels, cdf - masses / 2, values)
    ranks = np.minimum(np.searchsorted(cdf, levels), len(values) - 1)
    return values[ranks].astype(float)
