"""The kernels of `funnel`: its triangular map, and the fit of that. Points are columns."""

import math

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.simd import exp, inlined, kernel, log, summing

SCORES = np.array([-2.4, -1.6, -0.8, 0.0, 0.8, 1.6, 2.4])
"""The standard coordinates that a residual's knots are mapped to."""
_REWEIGHTINGS = 3


@kernel
def _combine(out: Array, coefficients: Array, terms: Array, used: int) -> None:
    """out = coefficients[:used] @ terms[:used]"""
    for i in range(len(out)):
        out[i] = 0.0
    for k in range(used):
        factor = coefficients[k]
        for i in range(len(out)):
            out[i] += factor * terms[k, i]


@kernel
def add_pivot(spread_terms: Array, j: int, pivot: Array, low: float, high: float) -> None:
    """Write pivot j's two terms: itself, and a parabola that goes on straight past its limits."""
    for i in range(len(pivot)):
        clipped = min(max(pivot[i], low), high)
        spread_terms[2 * j + 1, i] = pivot[i]
        spread_terms[2 * j + 2, i] = clipped * (2 * pivot[i] - clipped)


@inlined
def _broken_line(x: float, knots: Array, images: Array) -> tuple[float, float]:
    """Linear interpolation that goes on past its ends, and its slope."""
    piece = 0
    for k in range(1, len(knots) - 1):
        piece += x > knots[k]
    slope = (images[piece + 1] - images[piece]) / (knots[piece + 1] - knots[piece])
    return images[piece] + slope * (x - knots[piece]), slope


@kernel
def transport(
    terms: Array,
    white: Array,
    to_white: bool,
    slopes: Array,
    log_spreads: Array,
    limits: Array,
    knots: Array,
) -> Array:
    """Fill in `white` and return the log Jacobian, or else fill in the coordinates.

    `terms` is a row of ones, and then the coordinates.
    """
    size = terms.shape[1]
    pivots = len(limits)
    centre = np.empty(size)
    log_spread = np.empty(size)
    log_jacobian = np.zeros(size)
    spread_terms = np.ones((1 + 2 * pivots, size))
    for j in range(len(white)):
        x = terms[j + 1]
        z = white[j]
        row_knots = knots[j]
        _combine(centre, slopes[j], terms, j + 1)
        _combine(log_spread, log_spreads[j], spread_terms, 1 + 2 * min(j, pivots))
        for i in range(size):
            if to_white:
                residual = (x[i] - centre[i]) * math.exp(-log_spread[i])
                z[i], slope = _broken_line(residual, row_knots, SCORES)
                log_jacobian[i] += math.log(slope) - log_spread[i]
            else:
                residual, _ = _broken_line(z[i], SCORES, row_knots)
                x[i] = centre[i] + residual * math.exp(log_spread[i])
        if j < pivots:
            add_pivot(spread_terms, j, x, limits[j, 0], limits[j, 1])
    return log_jacobian


@summing
def _weighted_dot(weights: Array, x: Array, y: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += weights[i] * x[i] * y[i]
    return total


@kernel
def _regress(out: Array, terms: Array, used: int, y: Array, weights: Array) -> None:
    """Weighted least squares, by elimination on the normal equations."""
    system = np.empty((used, used + 1))
    for a in range(used):
        for b in range(a, used):
            system[a, b] = _weighted_dot(weights, terms[a], terms[b])
        system[a, used] = _weighted_dot(weights, terms[a], y)
        system[a, a] *= 1 + 1e-12  # A tiny ridge, in case two terms are the same
    for a in range(used):
        for b in range(a + 1, used):
            factor = system[a, b] / system[a, a]
            for c in range(b, used + 1):
                system[b, c] -= factor * system[a, c]
    for a in range(used - 1, -1, -1):
        for b in range(a + 1, used):
            system[a, used] -= system[a, b] * out[b]
        out[a] = system[a, used] / system[a, a]


@kernel
def log_sizes(residuals: Array) -> Array:
    """log |residual|, with a floor so that one near zero is no outlier."""
    sizes = np.abs(residuals)
    least = 1e-3 * np.median(sizes) + 1e-300
    for i in range(len(sizes)):
        sizes[i] = log(sizes[i] + least)
    return sizes


@kernel
def fit_coordinate(
    white: Array, slopes: Array, log_spreads: Array, terms: Array, spread_terms: Array, j: int
) -> None:
    """Regress coordinate j on those before it, and the log size of its residuals on the pivots.

    The two alternate, as each gives the other's weights or data. Large residuals get less weight,
    as under a Student t. It writes the coefficients, and the scaled residuals in `white`.
    """
    y = terms[j + 1]
    ones = terms[0]
    used = min(2 * j + 1, len(spread_terms))  # Only the pivots before j
    weights = np.empty(len(y))
    fitted = np.empty(len(y))
    for i in range(len(y)):
        weights[i] = 1 / (1 + y[i] * y[i] / 4)
    for _ in range(_REWEIGHTINGS):
        _regress(slopes, terms, j + 1, y, weights)
        _combine(fitted, slopes, terms, j + 1)
        for i in range(len(y)):
            white[i] = y[i] - fitted[i]
        _regress(log_spreads, spread_terms, used, log_sizes(white), ones)
        _combine(fitted, log_spreads, spread_terms, used)
        for i in range(len(y)):
            inverse_spread = exp(-fitted[i])
            white[i] *= inverse_spread
            weights[i] = inverse_spread * inverse_spread / (1 + white[i] * white[i] / 16)
