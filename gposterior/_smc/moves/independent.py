"""Independent Metropolis–Hastings, with whichever fitted proposal is accepted most often."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gposterior._core.types import Array
from gposterior._smc.moves.base import Report, Start, Tuning, metropolis
from gposterior._smc.proposals.affine import Affine, fit_curvature, fit_moments, fit_upright
from gposterior._smc.proposals.base import Crossed, Proposal, Transport
from gposterior._smc.proposals.centring import fit_centred
from gposterior._smc.proposals.funnel import fit_funnel
from gposterior._smc.proposals.mixture import fit_mixture
from gposterior._smc.target import Particles, Target

_EVER_ACCEPTED = 0.005
_MOVES_A_TURN = 5
"""About, while local moves join in."""


class _Trial:
    """A proposal, and how its independent draws have fared."""

    def __init__(self, proposal: Proposal) -> None:
        self.proposal, self.acceptance = proposal, 0.0
        self.kind = proposal.first if isinstance(proposal, Crossed) else proposal
        self.log_ratios: list[Array] = []


def distinct_rows(points: Array, rng: np.random.Generator) -> Array:
    return np.sort(np.unique(points @ rng.random(points.shape[1]), return_index=True)[1])


class Independent:
    """Each call is one step: with the next candidate while there are any, then with the best."""

    def __init__(self, start: Start) -> None:
        self.rng, self.settings, self.guesses = start.rng, start.settings, iter(start.guesses)
        self.refits = iter(self.settings.refits)
        self.turns_left = 0.0
        self.trials: list[_Trial] = []
        self.best: _Trial
        self.candidates: Iterator[Proposal] = iter(())

    def __call__(
        self, particles: Particles, target: Target, tuning: Tuning
    ) -> tuple[Particles, Report] | None:
        if tuning.is_sufficient:
            return None
        self.particles = particles
        if self.turns_left <= 0:
            self.affine = tuning.affine or fit_upright(particles.points)
            self.trials, self.candidates = [], filter(None, self._candidates(target))
            self.turns_left = next(self.refits, math.inf) / _MOVES_A_TURN
        if candidate := next(self.candidates, None):
            self.trials.append(trial := _Trial(candidate))
        else:
            trial, self.turns_left = self.best, self.turns_left - 1
        draws = trial.proposal.draw(len(particles.points), self.rng)
        particles, accepted, log_ratios = metropolis(
            particles, draws, target, self.rng, trial.proposal
        )
        trial.acceptance = float(accepted.mean())
        trial.log_ratios.append(log_ratios)
        if trial.acceptance > self.settings.good_acceptance:
            self.candidates = iter(())
        if candidate:
            self.best = max(self.trials, key=lambda x: x.acceptance)
        tuning = self._tuned(tuning, is_choosing=candidate is not None)
        return particles, Report(accepted, tuning, 1, np.concatenate(self.best.log_ratios), True)

    def _tuned(self, tuning: Tuning, is_choosing: bool) -> Tuning:
        ranked = sorted(self.trials, key=lambda trial: -trial.acceptance)
        promising = [x for x in ranked if x.acceptance > _EVER_ACCEPTED]
        maps = [x for x in [*promising, *reversed(self.trials)] if isinstance(x.kind, Transport)]
        is_good = self.best.acceptance > self.settings.good_acceptance
        return replace(
            tuning,
            affine=next((x.kind for x in promising if isinstance(x.kind, Affine)), self.affine),
            is_normal=isinstance(self.best.kind, Affine) and is_good,
            proposal=self.best.proposal,
            acceptance=self.best.acceptance,
            is_choosing=is_choosing,
            local=maps[0].proposal if maps else None,
            funnel=next((x.proposal for x in self.trials if getattr(x.kind, "pivots", 0)), None),
        )

    def _candidates(self, target: Target) -> Iterator[Proposal | None]:
        """Each half is moved by a fit to the other. A fit to the particles that it moves pulls
        them inward, and in 25 dimensions that makes regret too low by a fifth."""
        yield from self.guesses
        points, previous = self.particles.points, self.affine
        self.affine = fit_moments(points, previous, len(distinct_rows(points, self.rng)))
        split = len(points) // 2
        halves = [self.particles.at(half) for half in (slice(split), slice(split, None))]
        for to_head, to_tail in zip(
            *(self._fits(x, previous, target) for x in halves), strict=True
        ):
            if to_head and to_tail:
                yield Crossed(to_tail, to_head, split)

    def _fits(self, half: Particles, previous: Affine, target: Target) -> Iterator[Proposal | None]:
        points, distinct = half.points, distinct_rows(half.points, self.rng)
        size, is_small = len(distinct), points.shape[1] <= self.settings.funnel_dimensions
        fits = {
            "centring": lambda: fit_centred(
                points, size, target.hierarchy(np.median(points, axis=0))
            ),
            "curvature": lambda: fit_curvature(*half.at(distinct), previous),
            "funnel": lambda: fit_funnel(points, size) if is_small else None,
            "moments": lambda: fit_moments(points, previous, size),
            "mixture": lambda: fit_mixture(points, size, self.rng),
        }
        return (fits[name]() for name in self.settings.proposals if name in fits)


class FunnelJump:
    """A funnel's proposal is stretched into the neck, which no other reaches."""

    def __init__(self, start: Start) -> None:
        self.rng = start.rng

    def __call__(
        self, particles: Particles, target: Target, tuning: Tuning
    ) -> tuple[Particles, Report] | None:
        if tuning.funnel is None or tuning.is_choosing or tuning.is_sufficient:
            return None
        draws = tuning.funnel.draw(len(particles.points), self.rng)
        particles, accepted, _ = metropolis(particles, draws, target, self.rng, tuning.funnel)
        return particles, Report(accepted, tuning, is_fresh=True)
