"""The FTRL solver: find the level λ at which Σ ν g(λ - η gap) = 1.

One pass over the nodes gives the sum, its first derivatives in λ, and the same sums weighted by
the round's losses. When the guess is near enough that a Taylor step is exact to 1e-11, that one
pass yields both λ and the player's loss. Otherwise the step is taken inside a bracket, and the
pass repeated.
"""

import math
from typing import Any, NamedTuple

from numba.extending import overload

from gposterior._core.parallel.threads import PART, map_parts
from gposterior._core.types import Array
from gposterior._core.vectors.simd import kernel, summing, widest_vectors
from gposterior._methods.kernels.densities import ABNORMAL, CARL, CHI2, EXPONENTIAL, Sums, sums_at

Found = tuple[float, float, float, float, float]

_REACH = 3e-4  # The longest Taylor step; its fourth power is below rounding.
_TOLERANCE = 1e-11
MOST_PASSES = 400


def _gather(*arguments: Any) -> Sums:
    """`sums_at` on threads when the search runs in Python, and directly when it is compiled."""
    return tuple(map(sum, zip(*map_parts(sums_at, *arguments), strict=True)))


@overload(_gather, strict=False)
def _gather_compiled(*arguments: Any) -> Any:
    return lambda *arguments: sums_at(*arguments)


@kernel
def _shifted(kind: int, sums: Sums, step: float) -> tuple[float, float]:
    """The total weight and the weighted loss at level + step."""
    m0, m1, m2, m3, a0, a1, a2, a3, base, base_loss, _, _ = sums
    bend = 1.0 if kind == ABNORMAL else -1.0 if kind == CARL else 0.0
    common = math.exp(bend * step * step / 2)
    return (
        common * (m0 + step * (m1 + step * (m2 / 2 + step * m3 / 6))) - base,
        common * (a0 + step * (a1 + step * (a2 / 2 + step * a3 / 6))) - base_loss,
    )


@kernel
def _step(kind: int, sums: Sums, level: float, window: float) -> tuple[float, bool]:
    """The move to the root, and whether the sums already describe the root exactly."""
    total, slope, kink = sums[0] - sums[8], sums[1], sums[10]
    if not 1e-100 < total < 1e100:
        return math.nan, False
    if kind == EXPONENTIAL:
        return -math.log(total), True
    if abs(total - 1) < 4e-16:
        return 0.0, True
    if kind == CHI2:
        step = (1 - total) / slope
        return step, abs(step) < window and kink * abs(step) < _TOLERANCE

    # The logarithm of the sum is close to a parabola in the level.
    bend = sums[0] if kind == ABNORMAL else -sums[0] if kind == CARL else 0.0
    height, rise = math.log(total), slope / total
    curvature = (sums[2] + bend) / total - rise * rise
    discriminant = rise * rise - 2 * height * curvature
    step = -2 * height / (rise + math.sqrt(discriminant)) if discriminant > 0 else -height / rise
    scale = abs(level) / 4 if kind == ABNORMAL else 1.0
    if not (abs(step) < window and abs(step) * scale < _REACH):
        return step, False
    if rise > 1e-3:
        step += (1 - _shifted(kind, sums, step)[0]) / (slope + step * (sums[2] + bend))
    error = abs(_shifted(kind, sums, step)[0] - 1) + kink * step * step / 2
    return step, error < _TOLERANCE


@kernel
def inside(proposal: float, lower: float, upper: float) -> float:
    """The proposal if the bracket holds it; otherwise a point that splits or grows the bracket."""
    if lower < proposal < upper:
        return proposal
    if upper == math.inf:
        return max(4 * lower + 1, min(lower * lower / 1e4, 1e300))
    if upper > 4 * lower + 4 and lower >= 0:
        return math.sqrt(lower + 1) * math.sqrt(upper)
    return (lower + upper) / 2


def _search(
    gap: Array, row: Array, log_mass: Any, mass: Any, kind: int, eta: float, floor: float,
    level: float, low: float, with_value: bool,
) -> Found:  # fmt: skip
    lower, upper = (-8.0, 1e-300) if kind == CARL else (-1.0, math.inf)
    level, window, last = inside(level, lower, upper), _REACH, math.inf
    for _ in range(MOST_PASSES):
        sums = _gather(gap, row, log_mass, mass, kind, eta, floor, level, low, window, with_value)
        step, exact = _step(kind, sums, level, window)
        if exact:
            break
        if sums[0] - sums[8] < 1:
            lower = level
        else:
            upper = level
        # A step that is not shrinking is creeping along a steep sum: bisect instead.
        creeping = upper < math.inf and abs(step) > last / 2
        moved = inside(math.nan if creeping else level + step, lower, upper)
        step = 0.0
        if not lower < moved < upper or level + _step(kind, sums, level, window)[0] == level:
            break
        last = abs(moved - level)
        level, window = moved, min(_REACH, last)
    return _finish(kind, sums, level, step)


@kernel
def _finish(kind: int, sums: Sums, level: float, step: float) -> Found:
    if kind == EXPONENTIAL:
        return level + step, sums[4] / sums[0], level + step, 0.0, level + step
    total, loss = _shifted(kind, sums, step)
    mean_u = (sums[0] if kind == CHI2 else -sums[2] if kind == CARL else sums[2]) / sums[1]
    # The dual, λ - Σ ν f*(λ - η gap), is flat at the root, so a cubic in the step is exact there.
    slope, bend = sums[0] - sums[8], sums[2] + sums[0] * (kind == ABNORMAL)
    conjugate = sums[11] + step * (slope + step * (sums[1] / 2 + step * bend / 6))
    return level + step, loss / total, mean_u + step, sums[5] / sums[1], level + step - conjugate


search = kernel(_search)


@summing
def from_weights(weights: Array, row: Array, level: float, low: float) -> Found:
    """As `search`, given exponential weights at any level. It is NaN if their sum is far from 1."""
    widest_vectors()
    total = loss = 0.0
    for i in range(len(row)):
        total += weights[i]
        loss += weights[i] * (row[i] - low)
    root = level - math.log(total) if 1e-10 < total < 1e10 else math.nan
    return root, loss / total, root, 0.0, root


class Solution(NamedTuple):
    level: float
    excess: float
    """The mean of row - low under the weights."""
    mean_u: float
    mean_excess: float
    """The means of u and of row - low under ν g′(u), which predict the next level."""
    value: float
    """η times the minimum of the problem, up to a constant of the regularizer."""


def solve(
    gap: Array, row: Array, log_mass: Any, mass: Any, kind: int, eta: float, floor: float,
    guess: float, low: float, with_value: bool = False,
) -> Solution:  # fmt: skip
    find = search if len(gap) <= PART else _search
    return Solution(*find(gap, row, log_mass, mass, kind, eta, floor, guess, low, with_value))
