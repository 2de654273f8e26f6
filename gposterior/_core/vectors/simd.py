"""Building blocks that keep a numba loop on the vector unit.

Full `fastmath` is never used: it assumes that there are no infinities, and losses have them.
"""

import math
from collections.abc import Callable
from typing import Any, SupportsIndex, TypeAlias, TypeVar, cast

from numba import njit, types
from numba.extending import intrinsic, overload

from gposterior._core.types import Array

PerNode: TypeAlias = Array | float
"""A number for each node, or one for them all. Kernels read it with `at`."""
Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, njit(cache=True, **options)(function))
    except RuntimeError:  # There is no writable place for the cache.
        return cast(Function, njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile with IEEE arithmetic."""
    return _compile(function, fastmath=False)


def summing(function: Function) -> Function:
    """Compile a loop whose sums may be reordered across vector lanes."""
    return _compile(function, fastmath={"reassoc", "contract"})


def inlined(function: Function) -> Function:
    """Compile a scalar function into its callers, keeping the order of its own operations."""
    return cast(
        Function, njit(fastmath={"contract"}, error_model="numpy", forceinline=True)(function)
    )


def internal(function: Function, **options: Any) -> Function:
    """Compile a function that only kernels call, as one that takes or gives `Lanes` must be."""
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(Function, njit(**options)(function))


def in_place(function: Function) -> Function:
    """As `internal`, for one that makes no array. To count references would double its time."""
    return internal(function, _nrt=False)


def _reinterpret(source: Any, target: Any) -> Any:
    """Compiled code that reads the bits of one numba type as another."""

    def typed(_context: Any, _value: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return intrinsic(typed)


_bits = _reinterpret(types.float64, types.int64)
_from_bits = _reinterpret(types.int64, types.float64)


def ask_for_widest_vectors(builder: Any) -> None:
    # LLVM holds AVX-512 machines to 256 bits unless a function asks. This is only a hint,
    # which other targets ignore, but llvmlite's own `add` does not know it.
    if isinstance(builder.function.attributes, set):
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')


def _widest_vectors(_context: Any) -> Any:
    return types.none(), lambda _, builder, *__: ask_for_widest_vectors(builder)


widest_vectors: Any = intrinsic(_widest_vectors)

EXP_SERIES = tuple(1 / math.factorial(power) for power in range(1, 13))
"""The series of (e^x - 1)/x."""
ROUNDER = 1.5 * 2.0**52
"""Adding this rounds a float to a whole number, which then stands in the sum's lowest bits."""
LOG2_E = 1.4426950408889634
# log 2 in two parts. The first has so few digits that its whole multiples are exact.
LOG2_HIGH = 0.6931471803691238
LOG2_LOW = 1.9082149292705877e-10
_ALL_BUT_SIGN = 2**63 - 1
MANTISSA_BITS = 52
MANTISSA_MASK = 2**MANTISSA_BITS - 1
EXPONENT_BIAS = 1023


@inlined
def polynomial(c: tuple[float, ...], x: float) -> float:
    """c[0] + c[1] x + … + c[11] x¹¹, by Estrin's scheme, whose steps do not wait on each other."""
    square = x * x
    fourth = square * square
    low = (c[0] + c[1] * x) + (c[2] + c[3] * x) * square
    middle = (c[4] + c[5] * x) + (c[6] + c[7] * x) * square
    high = (c[8] + c[9] * x) + (c[10] + c[11] * x) * square
    return low + (middle + high * fourth) * fourth


@inlined
def exp(x: float) -> float:
    """e^x within two units of the last place; 0 below e^-708, and capped at e^709."""
    # e^x = 2^doublings · e^rest, where the rest is small enough for the series.
    capped = x if x < 709.0 else 709.0
    shifted = capped * LOG2_E + ROUNDER
    doublings = shifted - ROUNDER
    rest = capped - doublings * LOG2_HIGH - doublings * LOG2_LOW
    series = 1 + rest * polynomial(EXP_SERIES, rest)
    return _from_bits(_bits(series) + (_bits(shifted) << MANTISSA_BITS)) if x > -708.0 else 0.0


LOG_RATIO_SERIES = tuple(2 / power for power in range(3, 27, 2))
# The bits of the floats √½, 1 and 2⁵²
ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
ONE_BITS = 0x3FF0000000000000
WHOLE_BITS = 0x4330000000000000


@inlined
def log_ratio(s: float) -> float:
    """log((1 + s)/(1 - s)), to 14 digits for |s| up to ⅓."""
    return s * (2 + s * s * polynomial(LOG_RATIO_SERIES, s * s))


@inlined
def log(x: float) -> float:
    """Within two units of the last place, with IEEE's values at 0, ∞ and NaN."""
    # x = 2^doublings · (1 + rest), with 1 + rest between √½ and √2.
    is_subnormal = x < 2.0**-1000
    bits = _bits(x * 2.0**100 if is_subnormal else x) + (ONE_BITS - ROOT_HALF_BITS)
    biased = _from_bits(((bits >> MANTISSA_BITS) & 0x7FF) | WHOLE_BITS) - 2.0**52
    doublings = biased - (EXPONENT_BIAS + 100 if is_subnormal else EXPONENT_BIAS)
    rest = _from_bits((bits & MANTISSA_MASK) + ROOT_HALF_BITS) - 1
    series = log_ratio(rest / (rest + 2))
    result = doublings * LOG2_HIGH + (series + doublings * LOG2_LOW)
    result = result if x < math.inf else x
    outside_domain = -math.inf if x == 0 else math.nan
    return result if x > 0 else outside_domain


@inlined
def rank(x: float) -> int:
    """An integer that sorts as x does, with NaN beyond ±∞. Its min and max vectorise."""
    bits = _bits(x)
    return bits ^ ((bits >> 63) & _ALL_BUT_SIGN)


@inlined
def unrank(key: int) -> float:
    return _from_bits(key ^ ((key >> 63) & _ALL_BUT_SIGN))


def at(masses: PerNode, node: SupportsIndex) -> float:
    """A node's entry, where one number stands for equal masses and saves reading an array."""
    raise NotImplementedError("for compiled code only")


@overload(at, inline="always", strict=False)
def _at(masses: Any, node: Any) -> Any:
    if isinstance(masses, types.Array):
        return lambda masses, node: masses[node]
    return lambda masses, node: masses
