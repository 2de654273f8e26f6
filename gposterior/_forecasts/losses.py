"""The losses that forecasts are combined under."""

import difflib
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.special import xlog1py, xlogy

from gposterior._core.arguments import probability
from gposterior._core.types import Array
from gposterior._methods.kernels import linearised

LOSSES = {
    "squared": linearised.SQUARED,
    "absolute": linearised.ABSOLUTE,
    "percentage": linearised.PERCENTAGE,
    "pinball": linearised.PINBALL,
    "log": linearised.LOG,
}
_LARGEST = 1e50
"""The rate sums fourth powers of the errors, which a float must hold."""
Naming: TypeAlias = Callable[[int], str]
"""From the position of a row or an expert to what a message calls it."""


class ForecastLoss(NamedTuple):
    """The loss of a forecast, given the outcome. Calling it scores arrays of them."""

    name: str
    level: float | None
    """The quantile of the pinball loss, unless each row has its own."""

    @classmethod
    def of(cls, name: object, level: object) -> "ForecastLoss":
        if not isinstance(name, str):
            raise TypeError(f"loss must be one of {', '.join(LOSSES)}, not {name!r}.")
        if name.lower() not in LOSSES:
            close = difflib.get_close_matches(name.lower(), LOSSES, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"Unknown loss {name!r}.{hint} The losses are {', '.join(LOSSES)}.")
        name = name.lower()
        if name != "pinball":
            if level is not None:
                raise ValueError(f"level is for the pinball loss, and the loss is {name}.")
            return cls(name, None)
        if level is None:
            raise ValueError("The pinball loss needs a level: the quantile, such as 0.9.")
        return cls(name, probability(level, "level"))

    @property
    def code(self) -> int:
        """What the kernels call it."""
        return LOSSES[self.name]

    def __str__(self) -> str:
        if self.level:
            return f"{self.name} loss at {self.level:g}"
        return f"{self.name} loss"

    def __call__(self, forecasts: Array, outcomes: Array, levels: Array | None = None) -> Array:
        if self.name == "log":
            # Subtracting from 0.0 gives a perfect forecast the loss 0, and not -0.
            return 0.0 - xlogy(outcomes, forecasts) - xlog1py(1 - outcomes, -forecasts)
        error = forecasts - outcomes
        if self.name == "squared":
            return error * error
        if self.name == "pinball":
            level: Any = self.level if levels is None else levels
            return np.maximum((1 - level) * error, -level * error)
        if self.name == "percentage":
            return abs(error / outcomes)
        return abs(error)

    def check(
        self, forecasts: Array, outcomes: Array, row_name: Naming, expert_name: Naming
    ) -> float:
        """Refuse what this loss cannot score. Returns the largest magnitude."""
        largest_forecast = self._check_range(
            forecasts, lambda t, k: f"The forecast of {expert_name(k)} in {row_name(t)}"
        )
        largest_outcome = self._check_range(outcomes, lambda t: f"The outcome in {row_name(t)}")
        if self.name == "percentage":
            _require_nonzero(outcomes, row_name)
        if self.name == "log":
            _require_possible(forecasts, outcomes, row_name)
        return max(largest_forecast, largest_outcome)

    def _check_range(self, values: Array, cell_name: Callable[..., str]) -> float:
        """Returns the largest magnitude, or 0 if every value is missing."""
        low, high = (0.0, 1.0) if self.name == "log" else (-_LARGEST, _LARGEST)
        least = np.fmin.reduce(values, None)
        most = np.fmax.reduce(values, None)
        if least < low or most > high:
            cell = tuple(np.argwhere((values < low) | (values > high))[0])
            if self.name == "log":
                rule = "The log loss takes probabilities of an event, and outcomes of 0 or 1."
            else:
                rule = f"Values must be finite and below {high:g} in size; a missing one is NaN."
            raise ValueError(f"{cell_name(*cell)} is {values[cell]:g}. {rule}")
        if math.isnan(least):
            return 0.0
        return max(-least, most)

    def check_scale(self, largest: float) -> None:
        """Refuse values so small that the fourth powers of their errors would underflow."""
        if self.name != "log" and 0 < largest < 1 / _LARGEST:
            raise ValueError(
                f"No value is larger than {largest:g}, and the limit is {1 / _LARGEST:g}. Change "
                "the units."
            )


def _require_nonzero(outcomes: Array, row_name: Naming) -> None:
    is_zero = abs(outcomes) < 1 / _LARGEST
    if is_zero.any():
        t = int(is_zero.argmax())
        raise ValueError(
            f"The outcome in {row_name(t)} is {outcomes[t]:g}, and the percentage loss "
            "divides by it. Use the absolute loss, or leave that outcome missing."
        )


def _require_possible(forecasts: Array, outcomes: Array, row_name: Naming) -> None:
    all_say_never = np.fmax.reduce(forecasts, 1) == 0
    all_say_surely = np.fmin.reduce(forecasts, 1) == 1
    is_impossible = (all_say_never & (outcomes > 0)) | (all_say_surely & (outcomes < 1))
    if is_impossible.any():
        raise ValueError(
            f"In {row_name(int(is_impossible.argmax()))} every expert gave the outcome a "
            "probability of 0, so every combination has an infinite log loss. Keep the "
            "probabilities away from 0 and 1, or use the squared loss."
        )
