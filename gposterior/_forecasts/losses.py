"""The losses that forecasts are combined under."""

import difflib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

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
LARGEST = 1e50
"""The rate sums fourth powers of the errors, which a float must hold."""


class Loss(NamedTuple):
    name: str
    level: float | None

    @classmethod
    def of(cls, name: Any, level: Any) -> "Loss":
        if not isinstance(name, str):
            raise TypeError(f"loss must be one of {', '.join(LOSSES)}, not {name!r}.")
        if name.lower() not in LOSSES:
            close = difflib.get_close_matches(name.lower(), LOSSES, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"Unknown loss {name!r}.{hint} The losses are {', '.join(LOSSES)}.")
        if (name := name.lower()) != "pinball":
            if level is not None:
                raise ValueError(f"level is for the pinball loss, and the loss is {name}.")
            return cls(name, None)
        if level is None:
            raise ValueError("The pinball loss needs a level: the quantile, such as 0.9.")
        return cls(name, probability(level, "level"))

    def __str__(self) -> str:
        return f"{self.name} loss" + (f" at {self.level:g}" if self.level else "")

    def __call__(self, forecasts: Array, outcomes: Array) -> Array:
        if self.name == "log":
            return 0.0 - xlogy(outcomes, forecasts) - xlog1py(1 - outcomes, -forecasts)
        error = forecasts - outcomes
        if self.name == "squared":
            return error * error
        if self.level:
            return np.maximum((1 - self.level) * error, -self.level * error)
        return abs(error / outcomes) if self.name == "percentage" else abs(error)

    def check(
        self,
        forecasts: Array,
        outcomes: Array,
        row_name: Callable[[int], str],
        expert_name: Callable[[int], str],
    ) -> float:
        """Refuse what this loss cannot score. Returns the largest magnitude."""
        low, high = (0.0, 1.0) if self.name == "log" else (-LARGEST, LARGEST)
        need = (
            "The log loss takes probabilities of an event, and outcomes of 0 or 1."
            if self.name == "log"
            else f"Values must be finite and below {LARGEST:g} in size; a missing one is NaN."
        )
        largest = 0.0
        for values in (forecasts, outcomes):
            least, most = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
            if least < low or most > high:
                t, *k = np.argwhere((values < low) | (values > high))[0]
                what = f"The forecast of {expert_name(k[0])}" if k else "The outcome"
                raise ValueError(f"{what} in {row_name(t)} is {values[(t, *k)]:g}. {need}")
            largest = max(largest, 0.0 if math.isnan(least) else max(-least, most))
        if self.name == "percentage" and (zero := abs(outcomes) < 1 / LARGEST).any():
            t = int(zero.argmax())
            raise ValueError(
                f"The outcome in {row_name(t)} is {outcomes[t]:g}, and the percentage loss "
                "divides by it. Use the absolute loss, or leave that outcome missing."
            )
        if self.name == "log":
            least, most = np.fmin.reduce(forecasts, 1), np.fmax.reduce(forecasts, 1)
            if (wrong := (most == 0) & (outcomes > 0) | (least == 1) & (outcomes < 1)).any():
                raise ValueError(
                    f"In {row_name(int(wrong.argmax()))} every expert gave the outcome a "
                    "probability of 0, so every combination has an infinite log loss. Keep the "
                    "probabilities away from 0 and 1, or use the squared loss."
                )
        return largest

    def check_scale(self, largest: float) -> None:
        if self.name != "log" and 0 < largest < 1 / LARGEST:
            raise ValueError(
                f"No value is larger than {largest:g}, and the limit is {1 / LARGEST:g}. Change "
                "the units."
            )
