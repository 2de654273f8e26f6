"""log Σ p(z)^(1+β) for counts. It has no closed form, so it is tabulated once for each β."""

import itertools
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pytensor.tensor as pt
from scipy.special import expit, gammaln, xlogy

from gposterior._core.types import Array
from gposterior._models.pymc.symbolic import Variable

_STEP = 0.15
"""Of each table, in logarithms. Parabolas through its entries are right to about 1e-5."""
_LOG_MEANS = np.arange(-15, 22, _STEP)
_LOG_SHAPES = np.arange(-7, 14, _STEP)
_LOG_ODDS = np.arange(-30, 2 * _STEP, _STEP)
"""The binomial sum is symmetric in the log odds, so the negative ones are enough."""
_EXACT_TRIALS = 48
"""The binomial table has a row for each number of trials up to this, and then for _LOG_TRIALS."""
_LOG_TRIALS = np.arange(np.log(_EXACT_TRIALS) - _STEP, 21, _STEP)
_TRIALS = np.append(np.arange(_EXACT_TRIALS + 1), np.exp(_LOG_TRIALS))

_EXACT_TERMS = 64
_QUADRATURE_POINTS = 80
_STANDARD_DEVIATIONS = 9
_TAIL_LENGTHS = 25
"""The integral runs so many standard deviations to each side of the mean, and then so many times
variance / mean further up, which is the length over which a geometric tail decays."""


def _log_sums(
    log_mass: Callable[[Array], Array],
    beta: float,
    mean: Array,
    variance: Array,
    largest_count: Array | float = np.inf,
) -> Array:
    """The first terms are added up, and the rest integrated. The last axes have length 1."""

    def power(z: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.where(z <= largest_count, np.exp((1 + beta) * log_mass(z)), 0)

    terms = power(np.arange(_EXACT_TERMS + 1.0))
    # Euler and Maclaurin's correction, for taking the rest as an integral from a midpoint.
    correction = (terms[..., -1] - terms[..., -2]) / 24
    head = terms[..., :-1].sum(axis=-1) + correction

    reach = _STANDARD_DEVIATIONS * np.sqrt(variance)
    low = np.maximum(mean - reach, _EXACT_TERMS - 0.5)
    high = mean + reach + _TAIL_LENGTHS * variance / np.maximum(mean, 1e-300)
    # Gauss-Legendre quadrature in log z.
    half_width = np.log(np.maximum(high, low) / low) / 2
    points, weights = np.polynomial.legendre.leggauss(_QUADRATURE_POINTS)
    z = low * np.exp(half_width * (points + 1))
    tail = (power(z) * z * half_width) @ weights
    return np.log(head + tail)


@lru_cache(maxsize=8)
def _poisson_table(beta: float) -> Array:
    mean = np.exp(_LOG_MEANS)[:, None]

    def log_mass(z: Array) -> Array:
        return z * np.log(mean) - mean - gammaln(z + 1)

    return _log_sums(log_mass, beta, mean=mean, variance=mean)


@lru_cache(maxsize=8)
def _negative_binomial_table(beta: float) -> Array:
    n = np.exp(_LOG_SHAPES)[:, None, None]
    mean = np.exp(_LOG_MEANS)[:, None]

    def log_mass(z: Array) -> Array:
        log_ways = gammaln(z + n) - gammaln(n) - gammaln(z + 1)
        return log_ways - n * np.log1p(mean / n) - z * np.log1p(n / mean)

    return _log_sums(log_mass, beta, mean=mean, variance=mean + mean**2 / n)


@lru_cache(maxsize=8)
def _binomial_table(beta: float) -> Array:
    n = _TRIALS[:, None, None]
    p = expit(_LOG_ODDS)[:, None]

    def log_mass(z: Array) -> Array:
        log_ways = gammaln(n + 1) - gammaln(z + 1) - gammaln(n - z + 1)
        return log_ways + xlogy(z, p) + (n - z) * np.log1p(-p)

    return _log_sums(log_mass, beta, mean=n * p, variance=n * p * (1 - p), largest_count=n)


def _neighbours(position: Variable, size: int) -> list[tuple[Variable, Variable]]:
    """The three nearest indices on an axis, each with its weight in the parabola through them."""
    position = pt.clip(position, 0, size - 1)
    nearest = pt.switch(pt.isnan(position), 1, pt.clip(pt.floor(position + 0.5), 1, size - 2))
    x = position - nearest
    weights = [x * (x - 1) / 2, 1 - x * x, x * (x + 1) / 2]
    return [(nearest + k - 1, weight) for k, weight in enumerate(weights)]


def _interpolated(table: Array, *positions: Variable) -> Variable:
    """By a parabola along each axis. The table is level past its ends."""
    entries = pt.constant(table.ravel())
    strides = np.array(table.strides) // table.itemsize
    axes = [_neighbours(x, size) for x, size in zip(positions, table.shape, strict=True)]
    terms = []
    for corner in itertools.product(*axes):
        indices, weights = zip(*corner, strict=True)
        # The index stays a float until it is used, which is the form that a program can look up.
        index: Variable = sum(float(n) * x for n, x in zip(strides, indices, strict=True))
        terms.append(pt.mul(entries[index.astype("int64")], *weights))
    return pt.add(*terms)


def _position(axis: Array, x: Variable) -> Variable:
    """The fractional index of x."""
    return (x - axis[0]) / _STEP


def poisson(beta: float, mean: Variable) -> Variable:
    return _interpolated(_poisson_table(beta), _position(_LOG_MEANS, pt.log(mean)))


def negative_binomial(beta: float, n: Variable, p: Variable) -> Variable:
    row = _position(_LOG_SHAPES, pt.log(n))
    column = _position(_LOG_MEANS, pt.log(n * (1 - p) / p))
    return _interpolated(_negative_binomial_table(beta), row, column)


def binomial(beta: float, n: Variable, p: Variable) -> Variable:
    n = n.astype("float64")
    row_if_many = _EXACT_TRIALS + 1 + _position(_LOG_TRIALS, pt.log(pt.maximum(n, 1)))
    row = pt.switch(n <= _EXACT_TRIALS, n, row_if_many)
    log_odds = -abs(pt.log(p) - pt.log(1 - p))
    return _interpolated(_binomial_table(beta), row, _position(_LOG_ODDS, log_odds))
