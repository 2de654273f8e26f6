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
            screen=self.screen.copy(),
        )


class PlayedTable(NamedTuple):
    screened: Screened
    played: Played
    sequences: Grouping
    """With their rows in the order in which they were learned."""
    is_pooled: bool


def screen_steps(
    ensemble: Ensemble,
    forecasts: Array,
    outcomes: Array,
    schedule: Schedule,
    state: Learned,
    screened: Screened,
) -> None:
    """Change `state`, and fill in `screened`."""
    if ensemble.loss.name != "log":  # No probability is wild, however far from the others.
        screen(forecasts, outcomes, schedule, state.screen, screened)


def play_steps(
    ensemble: Ensemble,
    forecasts: Array,
    outcomes: Array,
    schedule: Schedule,
    state: Learned,
    screened: Screened,
    played: Played,
    levels: Array | None = None,
) -> None:
    """Change `state`, and fill in `played`, once these steps have been screened."""
    if levels is None:
        levels = np.full(len(forecasts), ensemble.loss.level or 0.0)
    sound = awake(forecasts, screened.wild)
    if np.count_nonzero(screened.is_spoiled):
        outcomes = np.where(screened.is_spoiled, np.nan, outcomes)
    ensemble.play(sound, outcomes, levels, schedule, state.ensemble, played)


def play_table(ensemble: Ensemble, table: ForecastTable) -> PlayedTable:
    rows, experts = table.values.shape
    schedule = Schedule.of(table.sequences, table.clock)
    screened = Screened.empty(rows, experts)
    played = Played.empty(rows, experts, ensemble.size)
    state = Learned.start(ensemble, experts)
    # Under the log loss a median can be certain and wrong.
    may_pool = ensemble.forgetting == "auto" and ensemble.loss.name != "log"
    is_pooled = may_pool and table.dating is not None and len(schedule.edges) > 2

    screen_steps(ensemble, table.values, table.outcomes, schedule, state, screened)
    if is_pooled:
        wild = pooling.wild_by_issue(table.values, screened.wild, table.clock.issued)
        screened = screened._replace(wild=wild)
    play_steps(
        ensemble, table.values, table.outcomes, schedule, state, screened, played, table.levels
    )
    if table.dating and is_pooled:
        sound = awake(table.values, screened.wild)
        # A row with one forecast compares nothing.
        outcomes = np.where(screened.is_spoiled | (screened.counts < 2), np.nan, table.outcomes)
        weights = pooling.pooled_weights(
            sound,
            played.weights,
            loss=lambda forecast: ensemble.loss(forecast, outcomes, table.levels),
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
    crosses = (np.diff(quantiles[rows]) < 0) & (np.diff(distributions[rows]) == 0)
    rows = rows[np.isin(distributions[rows], distributions[rows[1:][crosses]])]
    result = quantiles.copy()
    result[rows] = quantiles[rows][np.lexsort([quantiles[rows], distributions[rows]])]
    return result
