"""From a row of forecasts and its outcome to each expert's linearised loss."""

import math

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.simd import kernel, rank, unrank, widest_vectors

SQUARED, ABSOLUTE, PERCENTAGE, PINBALL, LOG = range(5)

ROUNDING = 1e-14
"""Relative differences below this are ties. The weights have no scale, so they would follow any."""
_GRID = 2.0**26


@kernel
def loss_slope(loss: int, level: float, forecast: float, outcome: float, size: float) -> float:
    """ℓ′(forecast, outcome), in a row whose forecasts have the magnitude `size`."""
    error = forecast - outcome
    if abs(error) <= ROUNDING * size:
        return 0.0
    if loss == SQUARED:
        return 2 * error
    if loss == PINBALL:
        return 1 - level if error > 0 else -level
    if loss == LOG:
        return (1 - outcome) / max(1 - forecast, 1e-17) - outcome / max(forecast, 1e-300)
    return math.copysign(1 / outcome if loss == PERCENTAGE else 1.0, error)


@kernel
def rounded_forecast(loss: int, forecast: float, outcome: float, low: float, high: float) -> float:
    """The forecast to learn from: the nearest of 2²⁶ steps across the experts' range.

    Where a combination fits almost exactly, a rate that does not fall makes the weights chaotic.
    A change in the last digit, as other units bring, would then grow. It does not pass the grid.
    """
    if loss == LOG or abs(forecast - outcome) <= ROUNDING * max(abs(low), abs(high)):
        return forecast
    return low + np.rint((forecast - low) / (high - low) * _GRID) / _GRID * (high - low)


@kernel
def read_forecasts(forecasts: Array, values: Array, awake: Array) -> tuple[int, float, float]:
    """How many experts are awake, and their least and greatest forecast."""
    widest_vectors()
    count, low, high = 0, rank(math.inf), rank(-math.inf)
    for k in range(len(forecasts)):
        x = forecasts[k]
        values[k] = x if x == x else 0.0
        awake[k] = 1.0 if x == x else 0.0
        count += x == x
        low = min(low, rank(x if x == x else math.inf))
        high = max(high, rank(x if x == x else -math.inf))
    return count, unrank(low), unrank(high)


@kernel
def linearise(out: Array, values: Array, awake: Array, forecast: float, slope: float) -> None:
    widest_vectors()
    for k in range(len(out)):
        out[k] = awake[k] * slope * (values[k] - forecast)
