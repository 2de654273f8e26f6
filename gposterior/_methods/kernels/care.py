"""The rate of CARE, which depends on the entropy of the weights that it gives."""

import math

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.simd import exp, kernel, summing, widest_vectors
from gposterior._methods.kernels.ftrl import MOST_PASSES, within_bracket


@summing
def _entropy(gap: Array, floor: float, eta: float) -> tuple[float, float]:
    """The entropy of weights ∝ exp(-η gap), and its derivative in η."""
    widest_vectors()
    total = first = second = 0.0
    for i in range(len(gap)):
        x = eta * (gap[i] - floor)
        x = x if x < 800 else 800.0  # The weight is 0 either way, and 0 times ∞ would be NaN.
        w = exp(-x)
        total += w
        first += w * x
        second += w * x * x
    mean = first / total
    return math.log(total) + mean, (mean * mean - second / total) / eta


@kernel
def care_rate(gap: Array, floor: float, t: int, guess: float) -> float:
    """The η that solves η² = ⅔ (H + 1) / t, where H is the entropy of its own weights."""
    scale = 2 / (3 * t)
    # H lies between 0 and log N, which brackets Newton's method.
    lower = 0.99 * math.sqrt(scale)
    upper = 1.01 * math.sqrt(scale * (np.log(len(gap)) + 1))
    eta = within_bracket(guess, lower, upper)
    for _ in range(MOST_PASSES):
        entropy, slope = _entropy(gap, floor, eta)
        residual = eta * eta - scale * (entropy + 1)
        step = -residual / (2 * eta - scale * slope)
        if abs(step) < 1e-8 * eta:
            return eta + step
        if residual < 0:
            lower = eta
        else:
            upper = eta
        eta = within_bracket(eta + step, lower, upper)
    return eta
