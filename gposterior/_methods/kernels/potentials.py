"""Weights of the methods that are functions of each expert's regret.

Each kernel writes a weight as factor · e^exponent, so that `combine` can take out the largest
exponent before anything overflows. An expert's regret is `ahead - gap`, where `ahead` is the
regret against a node whose gap is 0.
"""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from gposterior._core.types import Array
from gposterior._core.vectors.simd import (
    PerNode,
    at,
    exp,
    inlined,
    kernel,
    polynomial,
    widest_vectors,
)


@kernel
def combine(out: Array, exponent: Array, factor: Array, top: float) -> None:
    widest_vectors()
    for i in range(len(out)):
        out[i] = exp(exponent[i] - top) * factor[i]


@kernel
def normalhedge(
    exponent: Array,
    factor: Array,
    gap: Array,
    log_mass: PerNode,
    ahead: float,
    lead: float,
    level: float,
) -> None:
    """`level` is R²/2c at the leader, whose regret is `lead`."""
    widest_vectors()
    for i in range(len(gap)):
        share = (ahead - gap[i]) * (1 / lead)
        exponent[i] = at(log_mass, i) + level * share * share if share > 0 else -math.inf
        factor[i] = share if share > 0 else 0.0


def _erfcx_series() -> tuple[tuple[float, ...], ...]:
    """(x + 4) erfcx(x) is smooth in z = (x - 4)/(x + 4), out to x = ∞."""

    def smooth(z: Array) -> Array:
        x = 4 * (1 + z) / (1 - z)
        return (x + 4) * special.erfcx(x)

    series = Chebyshev.interpolate(smooth, 23).convert(kind=Polynomial).coef.tolist()
    return tuple(series[::2]), tuple(series[1::2])  # `polynomial` takes twelve at a time.


_EVEN, _ODD = _erfcx_series()


@inlined
def _erfcx(x: float) -> float:
    """e^(x²) erfc(x) for x ≥ 0."""
    scale = 1 / (x + 4)
    z = (x - 4) * scale
    return (polynomial(_EVEN, z * z) + z * polynomial(_ODD, z * z)) * scale


@inlined
def _log_peak(a: float, b: float, at_half: float) -> float:
    """The greatest exponent of Squint's integrand: at η = 0, at η = ½, or between them."""
    if a >= 0:
        return 0.0
    if b <= 0:
        return at_half
    return a * a


@inlined
def _area_between(a: float, b: float, left: float, right: float) -> float:
    """erf(b) - erf(a), from the tails beyond |a| and |b|."""
    if a >= 0:
        return left - right
    if b <= 0:
        return right - left
    return 2 - left - right


@kernel
def squint(
    exponent: Array, factor: Array, gap: Array, squares: Array, log_mass: PerNode, ahead: float
) -> None:
    """∫ exp(ηR - η²V) dη over [0, ½]: a Gaussian integral from a to b, scaled by its peak."""
    widest_vectors()
    for i in range(len(gap)):
        r = ahead - gap[i]
        v = squares[i]
        root = math.sqrt(v)
        a = -r / (2 * root)
        b = a + root / 2
        at_half = r / 2 - v / 4
        peak = _log_peak(a, b, at_half)
        left = exp(-peak) * _erfcx(abs(a))
        right = exp(at_half - peak) * _erfcx(abs(b))
        area = _area_between(a, b, left, right)
        area *= math.sqrt(math.pi) / (2 * root)
        if abs(r) + root < 4e-3:  # The difference above cancels; the series does not.
            peak = 0.0
            area = (1 + r / 4 + r * r / 24 - v / 12 + r * r * r / 192 - r * v / 32) / 2
        alive = v < math.inf
        exponent[i] = at(log_mass, i) + peak if alive else -math.inf
        factor[i] = area if alive else 0.0


@kernel
def add_squares(squares: Array, row: Array, low: float, excess: float) -> None:
    widest_vectors()
    for i in range(len(row)):
        regret = excess - (row[i] - low)
        squares[i] += regret * regret


@kernel
def coinbetting(
    exponent: Array, factor: Array, gains: Array, wealth: Array, log_scale: Array, log_mass: PerNode
) -> None:
    widest_vectors()
    for i in range(len(gains)):
        exponent[i] = at(log_mass, i) + log_scale[i] if gains[i] > 0 else -math.inf
        factor[i] = wealth[i] * gains[i] if gains[i] > 0 else 0.0


_WEALTH_LIMIT = 2.0**64


@inlined
def _rescaling(wealth: float) -> tuple[float, float]:
    """The factor that brings wealth back within its limits, and the change in its log scale."""
    if wealth > _WEALTH_LIMIT:
        return 1 / _WEALTH_LIMIT, math.log(_WEALTH_LIMIT)
    if wealth < 1 / _WEALTH_LIMIT:
        return _WEALTH_LIMIT, -math.log(_WEALTH_LIMIT)
    return 1.0, 0.0


@kernel
def settle_bets(
    gains: Array, wealth: Array, log_scale: Array, row: Array, low: float, excess: float, t: int
) -> None:
    """An expert's wealth is wealth · e^log_scale; powers of two move across before it overflows."""
    widest_vectors()
    for i in range(len(row)):
        regret = excess - (row[i] - low)
        reward = regret if (gains[i] > 0) | (regret > 0) else 0.0
        grown = wealth[i] * (1 + reward * gains[i] * (1 / t))
        factor, log_change = _rescaling(grown)
        wealth[i] = grown * factor
        log_scale[i] += log_change
        gains[i] += reward


# Chernov and Vovk's grid of learning rates, and the prior on it
RATES = np.exp(-1 - np.arange(24) / 2)
RATE_MASSES = -np.diff(np.append(1 / (1 + np.arange(24) / 2), 0))
_LOG_COEFFICIENTS = np.log(RATE_MASSES * np.sinh(RATES))
_TILE = 512


@kernel
def chernovvovk(
    exponent: Array, factor: Array, gap: Array, log_mass: PerNode, ahead: float, t: int
) -> None:
    widest_vectors()
    intercepts = _LOG_COEFFICIENTS + RATES * ahead - RATES * RATES * t / 2
    # A tile stays in the cache while the 24 rates pass over it.
    for start in range(0, len(gap), _TILE):
        stop = start + _TILE
        behind = gap[start:stop]
        top = exponent[start:stop]
        total = factor[start:stop]
        for i in range(len(behind)):
            top[i] = -math.inf
            total[i] = 0.0
        for j in range(len(RATES)):
            intercept = intercepts[j]
            rate = RATES[j]
            for i in range(len(behind)):
                term = intercept - rate * behind[i]
                top[i] = term if term > top[i] else top[i]
        for j in range(len(RATES)):
            intercept = intercepts[j]
            rate = RATES[j]
            for i in range(len(behind)):
                total[i] += exp(intercept - rate * behind[i] - top[i])
    for i in range(len(gap)):
        exponent[i] += at(log_mass, i)
