"""The FTRL solver: find the level λ at which Σ ν g(λ - η gap) = 1.

One pass over the nodes gives the sum, its first derivatives in λ, and the same sums weighted by
the round's losses. When the guess is near enough that a Taylor step is exact to 1e-11, that one
pass yields both λ and the player's loss. Otherwise the step is taken inside a bracket, and the
pass repeated.
"""

import math
from typing import Any, NamedTuple, TypeAlias

from numba.extending import overload

from gposterior._core.parallel.threads import PART, map_parts
from gposterior._core.types import Array
from gposterior._core.vectors.simd import PerNode, kernel, summing, widest_vectors
from gposterior._methods.kernels.densities import ABNORMAL, CARL, CHI2, EXPONENTIAL, Sums, sums_at

_LONGEST_STEP = 3e-4  # Of a Taylor series; its fourth power is below rounding.
_TOLERANCE = 1e-11
_ROUNDING_OF_ONE = 4e-16
MOST_PASSES = 400


class Solution(NamedTuple):
    """The level at which the weights sum to one, and what the round's losses are under them."""

    level: float
    excess: float
    """The mean of row - low under the weights."""
    mean_u: float
    mean_excess: float
    """The means of u and of row - low under ν g′(u), which predict the next level."""
    value: float
    """η times the minimum of the problem, up to a constant of the regularizer."""


SolutionFields: TypeAlias = tuple[float, float, float, float, float]
"""A `Solution` as kernels return it, since a plain tuple reaches Python sooner."""


def _sums_over_nodes(*arguments: Array | float) -> Sums:
    """`sums_at` on threads when the search runs in Python, and directly when it is compiled."""
    parts = map_parts(sums_at, *arguments)
    return Sums._make(map(sum, zip(*parts, strict=True)))


@overload(_sums_over_nodes, strict=False)
def _compiled_sums_over_nodes(*arguments: Any) -> Any:
    return lambda *arguments: sums_at(*arguments)


@kernel
def _exponent_curvature(kind: int) -> float:
    """The second derivative in the level of each term's exponent."""
    if kind == ABNORMAL:
        return 1.0
    if kind == CARL:
        return -1.0
    return 0.0


@kernel
def _extrapolate(kind: int, sums: Sums, step: float) -> tuple[float, float]:
    """The total weight and the weighted loss at level + step."""
    common = math.exp(_exponent_curvature(kind) * step * step / 2)
    terms = sums.m0 + step * (sums.m1 + step * (sums.m2 / 2 + step * sums.m3 / 6))
    losses = sums.a0 + step * (sums.a1 + step * (sums.a2 / 2 + step * sums.a3 / 6))
    return common * terms - sums.base, common * losses - sums.base_loss


@kernel
def _step(kind: int, sums: Sums, level: float, window: float) -> tuple[float, bool]:
    """The move to the root, and whether the sums already describe the root exactly."""
    total = sums.m0 - sums.base
    slope = sums.m1
    if not 1e-100 < total < 1e100:
        return math.nan, False
    if kind == EXPONENTIAL:
        return -math.log(total), True
    if abs(total - 1) < _ROUNDING_OF_ONE:
        return 0.0, True
    if kind == CHI2:
        step = (1 - total) / slope
        return step, abs(step) < window and sums.kink * abs(step) < _TOLERANCE

    # The logarithm of the sum is close to a parabola in the level.
    second_derivative = sums.m2 + _exponent_curvature(kind) * sums.m0
    height = math.log(total)
    rise = slope / total
    curvature = second_derivative / total - rise * rise
    discriminant = rise * rise - 2 * height * curvature
    step = -2 * height / (rise + math.sqrt(discriminant)) if discriminant > 0 else -height / rise
    scale = abs(level) / 4 if kind == ABNORMAL else 1.0
    if not (abs(step) < window and abs(step) * scale < _LONGEST_STEP):
        return step, False
    if rise > 1e-3:  # One step of Newton's method on the Taylor series, unless that is flat
        shortfall = 1 - _extrapolate(kind, sums, step)[0]
        step += shortfall / (slope + step * second_derivative)
    error = abs(_extrapolate(kind, sums, step)[0] - 1) + sums.kink * step * step / 2
    return step, error < _TOLERANCE


@kernel
def within_bracket(proposal: float, lower: float, upper: float) -> float:
    """The proposal if the bracket holds it; otherwise a point that splits or grows the bracket."""
    if lower < proposal < upper:
        return proposal
    if upper == math.inf:
        return max(4 * lower + 1, min(lower * lower / 1e4, 1e300))
    if upper > 4 * lower + 4 and lower >= 0:  # A wide bracket is split on a logarithmic scale.
        return math.sqrt(lower + 1) * math.sqrt(upper)
    return (lower + upper) / 2


def _search(
    gap: Array,
    row: Array,
    log_mass: PerNode,
    mass: PerNode,
    kind: int,
    eta: float,
    floor: float,
    level: float,
    low: float,
    with_value: bool,
) -> SolutionFields:
    """From a guess at the level. Compiled, it is `search`; in Python, its passes use threads."""
    lower, upper = (-8.0, 1e-300) if kind == CARL else (-1.0, math.inf)
    level = within_bracket(level, lower, upper)
    window = _LONGEST_STEP
    last_move = math.inf
    for _ in range(MOST_PASSES):
        sums = _sums_over_nodes(
            gap, row, log_mass, mass, kind, eta, floor, level, low, window, with_value
        )
        step, is_exact = _step(kind, sums, level, window)
        if is_exact:
            break
        if sums.m0 - sums.base < 1:
            lower = level
        else:
            upper = level
        proposal = level + step
        # A step that is not shrinking is creeping along a steep sum: bisect instead.
        is_creeping = upper < math.inf and abs(step) > last_move / 2
        next_level = within_bracket(math.nan if is_creeping else proposal, lower, upper)
        step = 0.0
        if not lower < next_level < upper or proposal == level:  # No float is nearer the root.
            break
        last_move = abs(next_level - level)
        level = next_level
        window = min(_LONGEST_STEP, last_move)
    return _solution(kind, sums, level, step)


@kernel
def _solution(kind: int, sums: Sums, level: float, step: float) -> SolutionFields:
    """From the sums at a level, and the step from there to the root."""
    root = level + step
    if kind == EXPONENTIAL:
        return root, sums.a0 / sums.m0, root, 0.0, root
    total, loss = _extrapolate(kind, sums, step)
    if kind == CHI2:
        mean_u = sums.m0 / sums.m1
    elif kind == CARL:
        mean_u = -sums.m2 / sums.m1
    else:
        mean_u = sums.m2 / sums.m1
    # The dual, λ - Σ ν f*(λ - η gap), is flat at the root, so a cubic in the step is exact there.
    first = sums.m0 - sums.base
    third = sums.m2 + sums.m0 if kind == ABNORMAL else sums.m2
    conjugate = sums.conjugate + step * (first + step * (sums.m1 / 2 + step * third / 6))
    return root, loss / total, mean_u + step, sums.a1 / sums.m1, root - conjugate


search = kernel(_search)


@summing
def from_weights(weights: Array, row: Array, level: float, low: float) -> SolutionFields:
    """As `search`, given exponential weights at any level. It is NaN if their sum is far from 1."""
    widest_vectors()
    total = loss = 0.0
    for i in range(len(row)):
        total += weights[i]
        loss += weights[i] * (row[i] - low)
    root = level - math.log(total) if 1e-10 < total < 1e10 else math.nan
    return root, loss / total, root, 0.0, root


def solve(
    gap: Array,
    row: Array,
    log_mass: PerNode,
    mass: PerNode,
    kind: int,
    eta: float,
    floor: float,
    guess: float,
    low: float,
    with_value: bool = False,
) -> Solution:
    """Without `with_value`, the solution's `value` may mean nothing."""
    find = search if len(gap) <= PART else _search
    return Solution(*find(gap, row, log_mass, mass, kind, eta, floor, guess, low, with_value))
