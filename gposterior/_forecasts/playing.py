"""The steps from experts' forecasts to a combined one: screen, play, pool, and sort quantiles."""

from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array
from gposterior._forecasts import pooling
from gposterior._forecasts.ensemble import Ensemble
from gposterior._forecasts.kernels import EnsembleState, Played
from gposterior._forecasts.schedule import Schedule
from gposterior._forecasts.screening import Screened, ScreenState, awake, screen
from gposterior._forecasts.series import Grouping
from gposterior._forecasts.tables.table import ForecastTable


class Learned(NamedTuple):
    """All that the outcomes of one sequence have taught."""

    ensemble: EnsembleState
    screen: ScreenState

    @classmethod
    def start(cls, ensemble: Ensemble, experts: int) -> "Learned":
        return cls(ensemble=ensemble.start(experts), screen=ScreenState.start(experts))

    def widened(self, experts: int) -> "Learned":
        return Learned(ensemble=self.ensemble.widened(experts), screen=self.screen.widened(experts))

    def copy(self) -> "Learned":
        return Learned(
            ensemble=EnsembleState(*(part.copy() for part in self.ensemble)),
            screen=ScreenState(*(part.copy() for part in self.screen)),
        )


class PlayedTable(NamedTuple):
    screened: Screened
    played: Played
    sequences: Grouping
    """With their rows in the order in which they were learned."""
    is_pooled: bool


def take_steps(
    ensemble: Ensemble,
    forecasts: Array,
    outcomes: Array,
    schedule: Schedule,
    state: Learned,
    screened: Screened,
    played: Played,
    levels: Array | None = None,
) -> None:
    """Change `state`, and fill in `screened` and `played`."""
    if ensemble.loss.name != "log":  # No probability is wild, however far from the others.
        screen(forecasts, outcomes, schedule, state.screen, screened)
    if levels is None:
        levels = np.full(len(forecasts), ensemble.loss.level or 0.0)
    sound = awake(forecasts, screened.wild)
    ensemble.play(sound, outcomes, levels, schedule, state.ensemble, played)


def play_table(ensemble: Ensemble, table: ForecastTable) -> PlayedTable:
    rows, experts = table.values.shape
    schedule = Schedule.of(table.sequences, table.clock)
    screened = Screened.empty(rows, experts)
    played = Played.empty(rows, experts, ensemble.size)
    state = Learned.start(ensemble, experts)
    take_steps(
        ensemble, table.values, table.outcomes, schedule, state, screened, played, table.levels
    )

    # Under the log loss a median can be certain and wrong.
    may_pool = ensemble.forgetting == "auto" and ensemble.loss.name != "log"
    is_pooled = may_pool and table.dating is not None and len(schedule.edges) > 2
    if table.dating and is_pooled:
        sound = awake(table.values, screened.wild)
        weights = pooling.pooled_weights(
            sound,
            played.weights,
            loss=lambda forecast: ensemble.loss(forecast, table.outcomes, table.levels),
            series=table.dating.series,
            clock=table.clock,
            order=table.sequences.order,
        )
        played = played._replace(forecast=pooling.weighted_mean(sound, weights), weights=weights)
    if table.dating and table.levels is not None:
        played = played._replace(forecast=_uncrossed(played.forecast, table.dating.distributions))
    return PlayedTable(
        screened=screened, played=played, sequences=schedule.learning_order(), is_pooled=is_pooled
    )


def _uncrossed(quantiles: Array, distributions: Array) -> Array:
    """Sorted within each distribution, which never raises the total pinball loss."""
    rows = np.flatnonzero(~np.isnan(quantiles))
    result = quantiles.copy()
    result[rows] = quantiles[rows][np.lexsort([quantiles[rows], distributions[rows]])]
    return result
