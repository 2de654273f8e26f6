"""Making moves until the particles have forgotten where they began.

Two things are watched. The particles' correlation with their starts must fade, which shows that
copies have parted. And their mean must stay put: if it drifts, they did not follow the target when
they began, so mixing begins again from where they are now.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._smc.moves.base import MakeMove, Start, Tuning
from gposterior._smc.proposals.base import centre_and_scale
from gposterior._smc.target import Particles, Target
from gposterior._smc.turns import in_turn

_FRESH_STARTS = 2
"""A particle is a straggler until it has accepted so many independent proposals."""
_CLEAR_DRIFT = 1.5
_DRIFT_AS_CORRELATION = 0.5
"""Particles that clearly drift when the moves run out are reported as at least this correlated."""
_LARGEST_SCORE = 4


class Mixed(NamedTuple):
    particles: Particles
    tuning: Tuning
    autocorrelation: float
    """What was left of the correlation with the start, if the moves ran out before it did."""
    log_ratios: Array | None
    """log(target / tuning.proposal) at independent draws from that proposal."""


class _Origin:
    """Where the particles were, as robust standard scores, with the log target as one more."""

    def __init__(self, particles: Particles) -> None:
        self.centre, self.scale = centre_and_scale(np.column_stack(particles))
        self.scores = self._scores(particles)
        self.size, self.columns = self.scores.shape

    def _scores(self, particles: Particles) -> Array:
        scores = (np.column_stack(particles) - self.centre) / self.scale
        return np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE)

    def correlation(self, particles: Particles) -> float:
        """The largest with the origin, less what chance alone would give."""
        then = self.scores - self.scores.mean(axis=0)
        now = self._scores(particles)
        now = now - now.mean(axis=0)
        correlations = (then * now).mean(axis=0) / (then.std(axis=0) * now.std(axis=0) + 1e-12)
        by_chance = math.sqrt(math.log(self.columns) / self.size)
        return float(correlations.max()) - by_chance

    def drift(self, particles: Particles) -> float:
        """The largest shift of a mean, over what chance would seldom exceed."""
        now = self._scores(particles)
        shifts = abs(now.mean(axis=0) - self.scores.mean(axis=0))
        # The origin has copies from resampling, so its mean is the noisier.
        errors = np.sqrt((3 * self.scores.var(axis=0) + now.var(axis=0)) / self.size) + 1e-9
        by_chance = 0.7 + math.sqrt(2 * math.log(self.columns))
        return float((shifts / errors).max()) / by_chance


def mix(
    particles: Particles,
    target: Target,
    tuning: Tuning,
    moves: Sequence[MakeMove],
    start: Start,
    *,
    patient: bool = False,
    is_settled: bool = False,
) -> Mixed:
    """Move the particles until they forget their start, and then as long again.

    If `patient`, it also waits for stragglers. They sit in a tail that the proposal seldom
    reaches, and are too few to show in a correlation; the tail fills as slowly as they leave.

    Particles that are `is_settled` follow the target already, so they stop once their copies part.
    """
    settings = start.settings
    guesses = iter(start.guesses)  # No guess is tried in two attempts.
    start = start._replace(guesses=guesses, is_settled=is_settled)
    cost = 0
    log_ratios = None
    fresh_starts = np.zeros(len(particles.points), int)
    while True:
        origin = _Origin(particles)
        cost_at_origin = cost
        enough = math.inf  # The cost at which to stop, once that is known
        correlation = 1.0
        for moved, info in in_turn(particles, target, tuning, moves, start, origin.scale[:-1]):
            report()
            particles = moved
            tuning = info.tuning
            cost += info.cost
            fresh_starts += info.accepted & info.is_fresh
            if info.log_ratios is not None:
                log_ratios = info.log_ratios
            if enough == math.inf:
                correlation = origin.correlation(particles)
                if correlation < settings.forgotten:
                    correlation = 0.0
                    enough = cost if is_settled else 2 * cost - cost_at_origin
            has_stragglers = np.mean(fresh_starts < _FRESH_STARTS) > settings.stragglers
            is_waiting = patient and has_stragglers and cost < settings.patience
            if cost >= settings.max_moves or (cost >= enough and not is_waiting):
                break
        drift = origin.drift(particles)
        if drift < 1 or cost >= settings.max_moves or not settings.restart_on_drift:
            break
    if drift > _CLEAR_DRIFT:
        correlation = max(correlation, _DRIFT_AS_CORRELATION)
    return Mixed(
        particles=particles, tuning=tuning, autocorrelation=correlation, log_ratios=log_ratios
    )
