"""A method, a loss and a choice of forgetting, checked once, and the members that they make."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from gposterior._core.types import Array, frozen
from gposterior._forecasts import kernels
from gposterior._forecasts.kernels import Chi2Members, EnsembleState, Played, Workspace
from gposterior._forecasts.losses import ForecastLoss
from gposterior._forecasts.members import PlayerMembers, scale_free
from gposterior._forecasts.schedule import Schedule
from gposterior._methods.strategy import Method, Strategy

_DISCOUNTS = (1.0, 0.99, 0.95, 0.8)
"""Of the members under forgetting="auto"."""
_SLOTS = 4
"""The sums for each expert, and the scalars, that a member has room for. Saved files have these."""


@dataclass(frozen=True)
class Ensemble:
    method: Method
    loss: ForecastLoss
    forgetting: float | str

    @classmethod
    def of(cls, method: Method | None, loss: ForecastLoss, forgetting: object) -> "Ensemble":
        method = Strategy.of("chi2" if method is None else method).method
        return cls(method=method, loss=loss, forgetting=_forgetting(forgetting))

    @property
    def name(self) -> str:
        return Strategy(self.method).name

    @property
    def is_compiled(self) -> bool:
        return self.method == "chi2"

    @cached_property
    def members(self) -> Chi2Members | PlayerMembers:
        """Under "auto" the first is the method as the theory has it, and the bound starts there."""
        discounts = list(_DISCOUNTS) if self.forgetting == "auto" else [self.forgetting]
        if not self.is_compiled:
            return PlayerMembers(scale_free(self.method), np.array(discounts))
        if self.forgetting == "auto":
            discounts.insert(0, 1.0)
        return Chi2Members(np.array(discounts), adapts_prior=np.arange(len(discounts)) > 0)

    @property
    def size(self) -> int:
        """The number of members. Under "auto" the experts' plain mean is one of them."""
        learners = len(self.members.discounts)
        return learners + 1 if self.forgetting == "auto" else learners

    def start(self, experts: int) -> EnsembleState:
        learners = len(self.members.discounts)
        return EnsembleState(
            sums=np.zeros((learners, _SLOTS, experts)),
            scalars=np.zeros((learners, _SLOTS)),
            top=np.zeros(self.size + 2),
        )

    def play(
        self,
        forecasts: Array,
        outcomes: Array,
        levels: Array,
        schedule: Schedule,
        state: EnsembleState,
        played: Played,
    ) -> None:
        """Take the steps of `schedule`, which change `state` and fill in `played`."""
        play = kernels.compiled_play if self.is_compiled else kernels.play
        play(
            members=self.members,
            loss=self.loss.code,
            levels=frozen(levels),
            state=state,
            work=Workspace.of(self.size, forecasts.shape[1]),
            forecasts=frozen(forecasts),
            outcomes=frozen(outcomes),
            schedule=schedule,
            played=played,
        )


def _forgetting(value: Any) -> float | str:
    if isinstance(value, str) and value == "auto":
        return value
    if value is None:
        return 1.0
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if is_number and 0 < value <= 1:
        return float(value)
    error = ValueError if is_number or isinstance(value, str) else TypeError
    raise error(
        "forgetting must be 'auto', or the factor in (0, 1] that discounts the past each row, "
        f"where 1 forgets nothing. It is {value!r}."
    )
