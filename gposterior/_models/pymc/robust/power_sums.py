"""log Σ p(z)^(1+β) for counts. It has no closed form, so it is tabulated once for each β."""

import itertools
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy.special import expit, gammaln, xlogy

from gposterior._core.types import Array

Variable = Any
_STEP = 0.15
"""Of each table, in logarithms. Parabolas through its entries are right to about 1e-5."""
_LOG_MEANS, _LOG_SHAPES = np.arange(-15, 22, _STEP), np.arange(-7, 14, _STEP)
_LOG_ODDS = np.arange(-30, 2 * _STEP, _STEP)
_EXACT_TERMS, _EXACT_TRIALS = 64, 48
_LOG_TRIALS = np.arange(np.log(_EXACT_TRIALS) - _STEP, 21, _STEP)
_TRIALS = np.append(np.arange(_EXACT_TRIALS + 1), np.exp(_LOG_TRIALS))


def _log_sums(
    log_mass: Callable[[Array], Array],
    beta: float,
    mean: Array,
    variance: Array,
    most: Any = np.inf,
) -> Array:
    """The first terms are added up, and the rest integrated. The last axes have length 1."""

    def power(z: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.where(z <= most, np.exp((1 + beta) * log_mass(z)), 0)

    first = power(np.arange(_EXACT_TERMS + 1.0))
    total = first[..., :-1].sum(axis=-1) + (first[..., -1] - first[..., -2]) / 24
    low = np.maximum(mean - 9 * np.sqrt(variance), _EXACT_TERMS - 0.5)
    high = mean + 9 * np.sqrt(variance) + 25 * variance / np.maximum(mean, 1e-300)
    half = np.log(np.maximum(high, low) / low) / 2
    points, weights = np.polynomial.legendre.leggauss(80)
    z = low * np.exp(half * (points + 1))
    return np.log(total + (power(z) * z * half) @ weights)


@lru_cache(maxsize=8)
def _poisson_table(beta: float) -> Array:
    mean = np.exp(_LOG_MEANS)[:, None]
    return _log_sums(lambda z: z * np.log(mean) - mean - gammaln(z + 1), beta, mean, mean)


@lru_cache(maxsize=8)
def _negative_binomial_table(beta: float) -> Array:
    n, mean = np.exp(_LOG_SHAPES)[:, None, None], np.exp(_LOG_MEANS)[:, None]

    def log_mass(z: Array) -> Array:
        ways = gammaln(z + n) - gammaln(n) - gammaln(z + 1)
        return ways - n * np.log1p(mean / n) - z * np.log1p(n / mean)

    return _log_sums(log_mass, beta, mean, mean + mean**2 / n)


@lru_cache(maxsize=8)
def _binomial_table(beta: float) -> Array:
    n, p = _TRIALS[:, None, None], expit(_LOG_ODDS)[:, None]

    def log_mass(z: Array) -> Array:
        ways = gammaln(n + 1) - gammaln(z + 1) - gammaln(n - z + 1)
        return ways + xlogy(z, p) + (n - z) * np.log1p(-p)

    return _log_sums(log_mass, beta, n * p, n * p * (1 - p), n)


def _interpolated(table: Array, *places: Variable) -> Variable:
    """By a parabola along each axis. Places count entries, and the table is level past its ends."""
    entries, axes = pt.constant(table.ravel()), []
    for place, size in zip(places, table.shape, strict=True):
        place = pt.clip(place, 0, size - 1)
        nearest = pt.switch(pt.isnan(place), 1, pt.clip(pt.floor(place + 0.5), 1, size - 2))
        x = place - nearest
        weights = x * (x - 1) / 2, 1 - x * x, x * (x + 1) / 2
        axes.append([(nearest + k - 1, weight) for k, weight in enumerate(weights)])
    total, strides = [], np.array(table.strides) // table.itemsize
    for corner in itertools.product(*axes):
        index: Variable = sum(float(n) * at for n, (at, _) in zip(strides, corner, strict=True))
        total.append(pt.mul(entries[index.astype("int64")], *(weight for _, weight in corner)))
    return pt.add(*total)


def _on(axis: Array, x: Variable) -> Variable:
    return (x - axis[0]) / _STEP


def poisson(beta: float, mean: Variable) -> Variable:
    return _interpolated(_poisson_table(beta), _on(_LOG_MEANS, pt.log(mean)))


def negative_binomial(beta: float, n: Variable, p: Variable) -> Variable:
    log_shape, log_mean = pt.log(n), pt.log(n * (1 - p) / p)
    places = _on(_LOG_SHAPES, log_shape), _on(_LOG_MEANS, log_mean)
    return _interpolated(_negative_binomial_table(beta), *places)


def binomial(beta: float, n: Variable, p: Variable) -> Variable:
    n = n.astype("float64")
    beyond = _EXACT_TRIALS + 1 + _on(_LOG_TRIALS, pt.log(pt.maximum(n, 1)))
    trials = pt.switch(n <= _EXACT_TRIALS, n, beyond)
    log_odds = -abs(pt.log(p) - pt.log(1 - p))
    return _interpolated(_binomial_table(beta), trials, _on(_LOG_ODDS, log_odds))
