"""A method, a loss and a choice of forgetting, checked once, and the members that they make."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gposterior._core.types import Array, frozen
from gposterior._forecasts import kernels
from gposterior._forecasts.kernels import Chi2, State, Work
from gposterior._forecasts.losses import LOSSES, Loss
from gposterior._forecasts.members import Players, scale_free
from gposterior._methods.strategy import Method, Strategy

DISCOUNTS = (1.0, 0.99, 0.95, 0.8)


class Played(NamedTuple):
    forecast: Array
    weights: Array
    reference: Array
    """The first member's forecast, had there been no delay. NaN where a row taught nothing."""
    slopes: Array
    """ℓ′ at that forecast."""


@dataclass(frozen=True)
class Ensemble:
    method: Method
    loss: Loss
    forgetting: float | str

    @classmethod
    def of(cls, method: Any, loss: Any, level: Any, forgetting: Any) -> "Ensemble":
        method = Strategy.of("chi2" if method is None else method).method
        return cls(method, Loss.of(loss, level), _forgetting(forgetting))

    @property
    def name(self) -> str:
        return Strategy(self.method).name

    @property
    def is_compiled(self) -> bool:
        return self.method == "chi2"

    @cached_property
    def members(self) -> Chi2 | Players:
        """Under "auto" the first is the method as the theory has it, and the bound starts there."""
        discounts = list(DISCOUNTS) if self.forgetting == "auto" else [self.forgetting]
        if not self.is_compiled:
            return Players(scale_free(self.method), np.array(discounts))
        if self.forgetting == "auto":
            discounts.insert(0, 1.0)
        return Chi2(np.array(discounts), np.arange(len(discounts)) > 0)

    @property
    def size(self) -> int:
        """The number of members, with the plain mean."""
        return len(self.members.discounts) + (self.forgetting == "auto")

    def start(self, experts: int) -> State:
        learners = len(self.members.discounts)
        return State(
            np.zeros((learners, 4, experts)), np.zeros((learners, 4)), np.zeros(self.size + 2)
        )

    def _work(self, experts: int) -> Work:
        return kernels.workspace(self.size, experts)

    def issue(self, state: State, forecasts: Array) -> tuple[float, Array, Array]:
        """The combined forecast for one row, its weights, and the members' forecasts."""
        work, weights = self._work(len(forecasts)), np.empty(len(forecasts))
        issue = kernels.compiled_issue if self.is_compiled else kernels.issue
        code = LOSSES[self.loss.name]
        forecast = issue(self.members, code, state, work, frozen(forecasts), weights)
        return float(forecast), weights, work.forecasts

    def learned(self, state: State, forecasts: Array, issued: Array, outcome: float) -> State:
        """A new state. The old one is left as it was."""
        state = State(*(part.copy() for part in state))
        learn = kernels.compiled_learn if self.is_compiled else kernels.learn
        learn(
            self.members, LOSSES[self.loss.name], self.loss.level or 0.0, state,
            self._work(len(forecasts)), frozen(forecasts), issued, outcome,
        )  # fmt: skip
        return state

    def play(
        self, forecasts: Array, outcomes: Array, order: Array, edges: Array, delay: int
    ) -> Played:
        """Series s is the rows `order[edges[s]:edges[s + 1]]`."""
        rows, experts = forecasts.shape
        weights, out, delay = np.empty((rows, experts)), np.empty((rows, 3)), min(delay, rows)
        play = kernels.compiled_play if self.is_compiled else kernels.play
        play(
            self.members, LOSSES[self.loss.name], self.loss.level or 0.0, self.start(experts),
            self._work(experts), frozen(forecasts), frozen(outcomes), order, edges, delay,
            np.empty((delay, self.size)), weights, out,
        )  # fmt: skip
        forecast, reference, slopes = np.ascontiguousarray(out.T)
        return Played(forecast, weights, reference, slopes)


def widened(state: State, experts: int) -> State:
    """With room for experts that have not been seen, whose sums are all 0."""
    added = experts - state.sums.shape[2]
    return state._replace(sums=np.pad(state.sums, ((0, 0), (0, 0), (0, added))))


def _forgetting(value: Any) -> float | str:
    if isinstance(value, str) and value == "auto":
        return value
    if value is None:
        return 1.0
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if is_number and 0 < value <= 1:
        return float(value)
    raise (ValueError if is_number or isinstance(value, str) else TypeError)(
        "forgetting must be 'auto', or the factor in (0, 1] that discounts the past each row, "
        f"where 1 forgets nothing. It is {value!r}."
    )
