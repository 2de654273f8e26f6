"""Elementary and special functions of a `Vector`, with IEEE's values at 0, ∞ and NaN.

The common ones are series with no branch, by the methods of `simd.exp` and `simd.log`. The rest
call the C library for each lane.
"""

import math
from typing import TypeAlias

from llvmlite import ir
from numba.core import cgutils
from numpy.polynomial import Chebyshev, Polynomial

from gposterior._core.lanes.vector import FLOAT, Mask, Operand, Vector
from gposterior._core.vectors import simd

Series: TypeAlias = tuple[float, ...]

_EXPONENT_RANGE = (-709.0, 710.0)
"""At these ends the power of two is 0 and ∞."""
_HALF_LOG_2 = math.log(2) / 2
_LOG_SQRT_TAU = math.log(math.tau) / 2
_STIRLING_FROM = 16
_GAMMALN_SERIES = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -1 / 521.5)
_DIGAMMA_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760)
_ERFCX_ASYMPTOTIC_FROM = 20.0
_ERFCX_SERIES = (1, -1, 3, -15, 105, -945, 10395, -135135)


def _economised(series: tuple[float, ...], low: float, high: float, terms: int) -> Series:
    """Fewer terms that do as well on an interval, by Lanczos's method."""
    expansion = Polynomial(series).convert(domain=(low, high), kind=Chebyshev)
    return tuple(expansion.truncate(terms).convert(kind=Polynomial).coef)


_EXPM1_SERIES = _economised(simd.EXP_SERIES, -_HALF_LOG_2, _HALF_LOG_2, 11)
_LOG_SERIES = _economised(simd.LOG_RATIO_SERIES, 0, (3 - math.sqrt(8)) ** 2, 7)
_SOFTPLUS_SERIES = _economised(tuple(2 / power for power in range(3, 37, 2)), 0, 1 / 9, 9)


def _polynomial(coefficients: Series, x: Vector) -> Vector:
    """By Horner's rule. The lanes fill several registers, so its steps need not wait."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def from_c(name: str, x: Vector, *others: Vector) -> Vector:
    builder = x.builder
    kind = ir.FunctionType(FLOAT, [FLOAT] * (1 + len(others)))
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return x.lane_by_lane(lambda *scalars: builder.call(function, scalars), *others)


def sqrt(x: Vector) -> Vector:
    return x.built_in("sqrt")


def clip(x: Vector, low: Operand, high: Operand) -> Vector:
    x = (x < low).choose(low, x)
    return (x > high).choose(high, x)


def minimum(x: Vector, y: Vector) -> Vector:
    return ((x < y) | x.is_nan()).choose(x, y)


def maximum(x: Vector, y: Vector) -> Vector:
    return ((x > y) | x.is_nan()).choose(x, y)


def exp(x: Vector) -> Vector:
    """It is 0 below e⁻⁷⁰⁸, and ∞ above e⁷⁰⁹."""
    x = clip(x, *_EXPONENT_RANGE)
    shifted = x * simd.LOG2_E + simd.ROUNDER
    doublings = shifted - simd.ROUNDER
    rest = x - doublings * simd.LOG2_HIGH - doublings * simd.LOG2_LOW
    power_of_two = shifted.with_bits(("add", simd.EXPONENT_BIAS), ("shl", simd.MANTISSA_BITS))
    return (1 + rest * _polynomial(_EXPM1_SERIES, rest)) * power_of_two


def expm1(x: Vector) -> Vector:
    return (abs(x) < _HALF_LOG_2).choose(x * _polynomial(_EXPM1_SERIES, x), exp(x) - 1)


def _log_ratio(s: Vector, series: Series) -> Vector:
    """log((1 + s)/(1 - s))."""
    return s * (2 + s * s * _polynomial(series, s * s))


def log(x: Vector) -> Vector:
    is_subnormal = x < 2.0**-1000
    normal = is_subnormal.choose(x * 2.0**100, x)
    shifted = normal.with_bits(("add", simd.ONE_BITS - simd.ROOT_HALF_BITS))
    biased = shifted.with_bits(("lshr", simd.MANTISSA_BITS), ("or_", simd.WHOLE_BITS)) - 2.0**52
    doublings = biased - is_subnormal.choose(simd.EXPONENT_BIAS + 100, simd.EXPONENT_BIAS)
    rest = shifted.with_bits(("and_", simd.MANTISSA_MASK), ("add", simd.ROOT_HALF_BITS)) - 1
    series = _log_ratio(rest / (rest + 2), _LOG_SERIES)
    result = doublings * math.log(2) + series
    outside_domain = x.equals(0).choose(-math.inf, math.nan)
    return (x > 0).choose((x < math.inf).choose(result, x), outside_domain)


def log1p(x: Vector) -> Vector:
    whole = 1 + x
    rounding = (x - (whole - 1)) / whole
    return log(whole) + _is_positive_and_finite(whole).choose(rounding, 0)


def log1mexp(x: Vector) -> Vector:
    """log(1 - eˣ), by Mächler's (2012) two cases."""
    return (x < -math.log(2)).choose(log1p(-exp(x)), log(-expm1(x)))


# These three share e^-|x|, which LLVM then computes once.


def softplus(x: Vector) -> Vector:
    small = exp(-abs(x))
    return _log_ratio(small / (2 + small), _SOFTPLUS_SERIES) + (x < 0).choose(0, x)


def sigmoid(x: Vector) -> Vector:
    small = exp(-abs(x))
    return (x < 0).choose(small, 1) / (1 + small)


def sigmoid_slope(x: Vector) -> Vector:
    small = exp(-abs(x))
    return small / ((1 + small) * (1 + small))


def tanh(x: Vector) -> Vector:
    fall = expm1(-2 * abs(x))
    size = -fall / (2 + fall)
    return (x < 0).choose(-size, size)


def power(x: Vector, y: Vector) -> Vector:
    """A whole power of a whole number is exact, since it may be a count or an index."""
    are_whole = x.built_in("floor").equals(x) & y.built_in("floor").equals(y)
    is_usual = _is_positive_and_finite(x) & (abs(y) < math.inf) & ~are_whole
    return (~is_usual).choose_lazily(lambda: from_c("pow", x, y), exp(y * log(x)))


def _is_positive_and_finite(x: Vector) -> Mask:
    return (x > 0) & (x < math.inf)


def _raised_by_eight(x: Vector) -> tuple[Vector, Vector, Vector]:
    """An argument z large enough for Stirling's series, Γ(z)/Γ(x), and the slope of its log."""
    # Γ(x + 8)/Γ(x) is x (x + 1) ⋯ (x + 7), here with its factors paired from both ends.
    pair = x * (x + 7)
    outer, inner = pair * (pair + 6), (pair + 10) * (pair + 12)
    slope = (2 * x + 7) * ((2 * pair + 6) * inner + (2 * pair + 22) * outer) / (outer * inner)
    is_small = x < _STIRLING_FROM
    return is_small.choose(x + 8, x), is_small.choose(outer * inner, 1), is_small.choose(slope, 0)


def gammaln(x: Vector) -> Vector:
    z, ratio, _ = _raised_by_eight(x)
    inverse = 1 / z
    series = inverse * _polynomial(_GAMMALN_SERIES, inverse * inverse)
    usual = (z - 0.5) * log(z) - z + _LOG_SQRT_TAU + series - log(ratio)
    # numba's wrapper of lgamma is safe on threads.
    return (~_is_positive_and_finite(x)).choose_lazily(lambda: from_c("numba_lgamma", x), usual)


def digamma(x: Vector) -> Vector:
    def of_positive(x: Vector) -> Vector:
        z, _, slope = _raised_by_eight(x)
        inverse = 1 / z
        square = inverse * inverse
        return log(z) - inverse / 2 - square * _polynomial(_DIGAMMA_SERIES, square) - slope

    def by_reflection() -> Vector:
        return of_positive(1 - x) - math.pi / from_c("tan", math.pi * x)

    return (x < 0).choose_lazily(by_reflection, of_positive(x))


def erfcx(x: Vector) -> Vector:
    """exp(x²) erfc(x)."""
    asymptotic = _polynomial(_ERFCX_SERIES, 0.5 / (x * x)) / (x * math.sqrt(math.pi))
    return (x > _ERFCX_ASYMPTOTIC_FROM).choose(asymptotic, exp(x * x) * from_c("erfc", x))
