"""Making moves until the particles have forgotten where they began."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._smc.moves.base import MakeMove, Report, Start, Tuning
from gposterior._smc.proposals.base import centre_and_scale
from gposterior._smc.target import Particles, Target

_FRESH_STARTS = 2
_CLEAR_DRIFT = 1.5


class Mixed(NamedTuple):
    particles: Particles
    tuning: Tuning
    autocorrelation: float
    """What was left of the correlation with the start, if the moves ran out before it did."""
    log_ratios: Array | None
    """log(target / tuning.proposal) at independent draws from that proposal."""


class _Origin:
    """Where the particles were, in robust standard units, with the log target as one more."""

    def __init__(self, particles: Particles) -> None:
        self.centre, self.scale = centre_and_scale(np.column_stack(particles))
        self.marks = self._marks(particles)
        self.size, self.columns = self.marks.shape

    def _marks(self, particles: Particles) -> Array:
        return np.clip((np.column_stack(particles) - self.centre) / self.scale, -4, 4)

    def correlation(self, particles: Particles) -> float:
        """The largest with the origin, less what chance alone would give."""
        then, now = (x - x.mean(axis=0) for x in (self.marks, self._marks(particles)))
        correlations = (then * now).mean(axis=0) / (then.std(axis=0) * now.std(axis=0) + 1e-12)
        return float(correlations.max()) - math.sqrt(math.log(self.columns) / self.size)

    def drift(self, particles: Particles) -> float:
        """The largest shift of a mean, over what chance would seldom exceed."""
        now = self._marks(particles)
        errors = np.sqrt((3 * self.marks.var(axis=0) + now.var(axis=0)) / self.size) + 1e-9
        seldom = 0.7 + math.sqrt(2 * math.log(self.columns))
        return float((abs(now.mean(axis=0) - self.marks.mean(axis=0)) / errors).max()) / seldom


def steps(
    particles: Particles, target: Target, tuning: Tuning, moves: Sequence[MakeMove], start: Start
) -> Iterator[tuple[Particles, Report]]:
    """The moves in turn, for ever."""
    made, idle = [make(start) for make in moves], 0
    for move in itertools.cycle(made):
        if result := move(particles, target, tuning):
            (particles, outcome), idle = result, 0
            tuning = outcome.tuning
            yield particles, outcome
        elif (idle := idle + 1) == len(made):
            raise ValueError("None of the sampler's moves applies to this target.")


def mix(
    particles: Particles, target: Target, tuning: Tuning, moves: Sequence[MakeMove], start: Start,
    patient: bool = False, is_settled: bool = False,
) -> Mixed:  # fmt: skip
    """If `patient`, it also waits for stragglers. They sit in a tail that the proposal seldom
    reaches, and are too few to show in a correlation; the tail fills as slowly as they leave.

    Particles that are `is_settled` follow the target already, and only their copies must part.
    """
    settings, spent, log_ratios = start.settings, 0, None
    fresh = np.zeros(len(particles.points), int)
    start = start._replace(guesses=iter(start.guesses))
    while True:
        origin, began, enough, correlation = _Origin(particles), spent, math.inf, 1.0
        for moved, outcome in steps(particles, target, tuning, moves, start):
            report()
            particles, tuning, spent = moved, outcome.tuning, spent + outcome.cost
            log_ratios = log_ratios if outcome.log_ratios is None else outcome.log_ratios
            fresh += outcome.accepted & outcome.is_fresh
            if (
                enough == math.inf
                and (correlation := origin.correlation(moved)) < settings.forgotten
            ):
                enough, correlation = spent if is_settled else 2 * spent - began, 0.0
            straggling = np.mean(fresh < _FRESH_STARTS) > settings.stragglers
            waiting = patient and straggling and spent < settings.patience
            if spent >= settings.max_moves or (spent >= enough and not waiting):
                break
        drift = origin.drift(particles)
        if drift < 1 or spent >= settings.max_moves or not settings.restart_on_drift:
            return Mixed(
                particles, tuning, max(correlation, 0.5 * (drift > _CLEAR_DRIFT)), log_ratios
            )
