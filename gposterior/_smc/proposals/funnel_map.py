"""The kernels of `funnel`: its triangular map, and the fit of that. Points are columns."""

import math

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.simd import exp, inlined, kernel, log, summing

SCORES = np.array([-2.4, -1.6, -0.8, 0.0, 0.8, 1.6, 2.4])


@kernel
def _combine(out: Array, coefficients: Array, terms: Array, used: int) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    for k in range(used):
        factor = coefficients[k]
        for i in range(len(out)):
            out[i] += factor * terms[k, i]


@kernel
def add_pivot(spread_terms: Array, j: int, lead: Array, low: float, high: float) -> None:
    """A parabola in the pivot, which goes on straight beyond the particles, into the neck."""
    for i in range(len(lead)):
        held = min(max(lead[i], low), high)
        spread_terms[2 * j + 1, i], spread_terms[2 * j + 2, i] = (
            lead[i],
            held * (2 * lead[i] - held),
        )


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
    terms: Array, white: Array, to_white: bool, slopes: Array, log_spreads: Array, limits: Array,
    knots: Array,
) -> Array:  # fmt: skip
    """Fill in `white` and return the log Jacobian, or else fill in the coordinates.

    `terms` is a row of ones, and then the coordinates.
    """
    size, pivots = terms.shape[1], len(limits)
    centre, log_spread, log_jacobian = np.empty(size), np.empty(size), np.zeros(size)
    spread_terms = np.ones((1 + 2 * pivots, size))
    for j in range(len(white)):
        x, z, own = terms[j + 1], white[j], knots[j]
        _combine(centre, slopes[j], terms, j + 1)
        _combine(log_spread, log_spreads[j], spread_terms, 1 + 2 * min(j, pivots))
        for i in range(size):
            if to_white:
                z[i], slope = _broken_line(
                    (x[i] - centre[i]) * math.exp(-log_spread[i]), own, SCORES
                )
                log_jacobian[i] += math.log(slope) - log_spread[i]
            else:
                x[i] = centre[i] + _broken_line(z[i], SCORES, own)[0] * math.exp(log_spread[i])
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
        for b in range(a, used + 1):
            system[a, b] = _weighted_dot(weights, terms[a], terms[b] if b < used else y)
        system[a, a] *= 1 + 1e-12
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
    sizes = np.abs(residuals)
    least = 1e-3 * np.median(sizes) + 1e-300
    for i in range(len(sizes)):
        sizes[i] = log(sizes[i] + least)
    return sizes


@kernel
def fit_coordinate(
    white: Array, slopes: Array, log_spreads: Array, terms: Array, spread_terms: Array, j: int
) -> None:
    """On those before it, by least squares that are reweighted by the spread."""
    y, used = terms[j + 1], min(2 * j + 1, len(spread_terms))
    weights, fitted, ones = np.empty(len(y)), np.empty(len(y)), terms[0]
    for i in range(len(y)):
        weights[i] = 1 / (1 + y[i] * y[i] / 4)
    for _ in range(3):
        _regress(slopes, terms, j + 1, y, weights)
        _combine(fitted, slopes, terms, j + 1)
        for i in range(len(y)):
            white[i] = y[i] - fitted[i]
        _regress(log_spreads, spread_terms, used, log_sizes(white), ones)
        _combine(fitted, log_spreads, spread_terms, used)
        for i in range(len(y)):
            precision = exp(-fitted[i])
            white[i] *= precision
            weights[i] = precision * precision / (1 + white[i] * white[i] / 16)
