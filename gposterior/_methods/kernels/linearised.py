"""From a row of forecasts and its outcome to each expert's linearised loss.

A convex loss lies above its tangent at the combined forecast. So regret on the tangent bounds the
regret against every fixed blend of the experts, not only against each alone. An expert that has no
forecast (NaN) is asleep, and is charged what the combination is.
"""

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
    if loss == PERCENTAGE:
        return math.copysign(1 / outcome, error)
    return math.copysign(1.0, error)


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
    """How many experts are awake, and their least and greatest forecast.

    It fills `awake` with ones and zeros, and `values` with the forecasts, or 0 for those asleep.
    """
    widest_vectors()
    count = 0
    low = rank(math.inf)
    high = rank(-math.inf)
    for k in range(len(forecasts)):
        forecast = forecasts[k]
        is_awake = forecast == forecast  # It is not NaN.
        values[k] = forecast if is_awake else 0.0
        awake[k] = 1.0 if is_awake else 0.0
        count += is_awake
        low = min(low, rank(forecast if is_awake else math.inf))
        high = max(high, rank(forecast if is_awake else -math.inf))
    return count, unrank(low), unrank(high)


@kernel
def linearise(out: Array, values: Array, awake: Array, forecast: float, slope: float) -> None:
    widest_vectors()
    for k in range(len(out)):
        out[k] = awake[k] * slope * (values[k] - forecast)
