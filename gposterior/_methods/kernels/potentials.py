"""Weights of the methods that are functions of each expert's regret.

Each kernel writes a weight as factor · e^exponent, so that `combine` can take out the largest
exponent before anything overflows. An expert's regret is `ahead - gap`.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from gposterior._core.types import Array
from gposterior._core.vectors.simd import at, exp, inlined, kernel, polynomial, widest_vectors


@kernel
def combine(out: Array, exponent: Array, factor: Array, top: float) -> None:
    widest_vectors()
    for i in range(len(out)):
        out[i] = exp(exponent[i] - top) * factor[i]


@kernel
def normalhedge(
    exponent: Array, factor: Array, gap: Array, log_mass: Any, ahead: float, lead: float,
    level: float,
) -> None:  # fmt: skip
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
    return tuple(series[::2]), tuple(series[1::2])


_EVEN, _ODD = _erfcx_series()


@inlined
def _erfcx(x: float) -> float:
    """e^(x²) erfc(x) for x ≥ 0."""
    scale = 1 / (x + 4)
    z = (x - 4) * scale
    return (polynomial(_EVEN, z * z) + z * polynomial(_ODD, z * z)) * scale


@kernel
def squint(
    exponent: Array, factor: Array, gap: Array, squares: Array, log_mass: Any, ahead: float
) -> None:
    """∫ exp(ηR - η²V) dη over [0, ½]: a Gaussian integral from a to b, scaled by its peak."""
    widest_vectors()
    for i in range(len(gap)):
        r, v = ahead - gap[i], squares[i]
        root = math.sqrt(v)
        a = -r / (2 * root)
        b = a + root / 2
        at_half = r / 2 - v / 4
        peak = 0.0 if a >= 0 else at_half if b <= 0 else a * a
        left, right = exp(-peak) * _erfcx(abs(a)), exp(at_half - peak) * _erfcx(abs(b))
        area = left - right if a >= 0 else right - left if b <= 0 else 2 - left - right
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
    exponent: Array, factor: Array, gains: Array, wealth: Array, log_scale: Array, log_mass: Any
) -> None:
    widest_vectors()
    for i in range(len(gains)):
        exponent[i] = at(log_mass, i) + log_scale[i] if gains[i] > 0 else -math.inf
        factor[i] = wealth[i] * gains[i] if gains[i] > 0 else 0.0


_FOLD = 2.0**64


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
        rich, poor = grown > _FOLD, grown < 1 / _FOLD
        wealth[i] = grown * (1 / _FOLD if rich else _FOLD if poor else 1.0)
        log_scale[i] += math.log(_FOLD) if rich else -math.log(_FOLD) if poor else 0.0
        gains[i] += reward


RATES = np.exp(-1 - np.arange(24) / 2)
RATE_MASSES = -np.diff(np.append(1 / (1 + np.arange(24) / 2), 0))
_LOG_COEFFICIENTS = np.log(RATE_MASSES * np.sinh(RATES))
_TILE = 512


@kernel
def chernovvovk(
    exponent: Array, factor: Array, gap: Array, log_mass: Any, ahead: float, t: int
) -> None:
    widest_vectors()
    intercepts = _LOG_COEFFICIENTS + RATES * ahead - RATES * RATES * t / 2
    # A tile stays in the cache while the 24 rates pass over it.
    for start in range(0, len(gap), _TILE):
        stop = start + _TILE
        behind, top, total = gap[start:stop], exponent[start:stop], factor[start:stop]
        for i in range(len(behind)):
            top[i], total[i] = -math.inf, 0.0
        for j in range(len(RATES)):
            intercept, rate = intercepts[j], RATES[j]
            for i in range(len(behind)):
                term = intercept - rate * behind[i]
                top[i] = term if term > top[i] else top[i]
        for j in range(len(RATES)):
            intercept, rate = intercepts[j], RATES[j]
            for i in range(len(behind)):
                total[i] += exp(intercept - rate * behind[i] - top[i])
    for i in range(len(gap)):
        exponent[i] += at(log_mass, i)
