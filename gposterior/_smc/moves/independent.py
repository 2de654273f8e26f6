"""Independent Metropolis–Hastings, with whichever fitted proposal is accepted most often."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gposterior._core.types import Array
from gposterior._smc.moves.base import MoveInfo, Start, Tuning, metropolis
from gposterior._smc.proposals.affine import Affine, fit_curvature, fit_moments, fit_upright
from gposterior._smc.proposals.base import Crossed, Proposal, Transport, distinct_rows
from gposterior._smc.proposals.centring import fit_centred
from gposterior._smc.proposals.conditional import Conditional
from gposterior._smc.proposals.funnel import Funnel, fit_funnel
from gposterior._smc.proposals.mixture import fit_mixture
from gposterior._smc.target import Particles, Target

_PROMISING_ACCEPTANCE = 0.005
"""Below this, a proposal has shown no sign of fitting."""
_MOVES_PER_TURN = 5
"""About so many moves are made for each turn of this one, while local moves join in."""


class _Trial:
    """A proposal, and how its independent draws have fared."""

    def __init__(self, proposal: Proposal) -> None:
        self.proposal = proposal
        self.fit = proposal.first if isinstance(proposal, Crossed) else proposal
        """The proposal, or one of its halves, whose class says what kind it is."""
        self.acceptance = 0.0
        self.log_ratios: list[Array] = []


class Independent:
    """Each call is one step: with the next candidate while there are any, then with the best."""

    particles: Particles
    """The latest, to which the candidates are fitted when the first of them is asked for."""
    affine: Affine
    """The Gaussian that later fits start from, unless a candidate does better."""
    best: _Trial

    def __init__(self, start: Start) -> None:
        self.rng = start.rng
        self.settings = start.settings
        self.guesses = iter(start.guesses)
        self.refits = iter(self.settings.refits)
        self.turns_to_refit = 0.0
        self.trials: list[_Trial] = []
        self.candidates: Iterator[Proposal] = iter(())

    def __call__(
        self, particles: Particles, target: Target, tuning: Tuning
    ) -> tuple[Particles, MoveInfo] | None:
        if tuning.is_sufficient:
            return None
        self.particles = particles
        if self.turns_to_refit <= 0:
            self._begin_choosing(target, tuning)
        candidate = next(self.candidates, None)
        if candidate:
            trial = _Trial(candidate)
            self.trials.append(trial)
        else:
            trial = self.best
            self.turns_to_refit -= 1

        draws = trial.proposal.draw(len(particles.points), self.rng)
        particles, accepted, log_ratios = metropolis(
            particles, draws, target, self.rng, under=trial.proposal
        )
        trial.acceptance = float(accepted.mean())
        trial.log_ratios.append(log_ratios)
        if trial.acceptance > self.settings.good_acceptance:
            self.candidates = iter(())
        if candidate:
            self.best = max(self.trials, key=lambda trial: trial.acceptance)
        return particles, MoveInfo(
            accepted=accepted,
            tuning=self._tuned(tuning, is_choosing=candidate is not None),
            log_ratios=np.concatenate(self.best.log_ratios),
            is_fresh=True,
        )

    def _begin_choosing(self, target: Target, tuning: Tuning) -> None:
        self.affine = tuning.affine or fit_upright(self.particles.points)
        self.trials = []
        self.candidates = filter(None, self._candidates(target))
        self.turns_to_refit = next(self.refits, math.inf) / _MOVES_PER_TURN

    def _tuned(self, tuning: Tuning, is_choosing: bool) -> Tuning:
        """The tuning, with the best proposal of each kind that other moves can use."""
        ranked = sorted(self.trials, key=lambda trial: -trial.acceptance)
        promising = [trial for trial in ranked if trial.acceptance > _PROMISING_ACCEPTANCE]
        affines = (trial.fit for trial in promising if isinstance(trial.fit, Affine))
        # Local moves need coordinates even if no proposal is promising. Then the latest serves.
        preferred = [*promising, *reversed(self.trials)]
        transports = (trial.proposal for trial in preferred if isinstance(trial.fit, Transport))
        funnels = (x.proposal for x in self.trials if isinstance(x.fit, Funnel) and x.fit.pivots)
        best = self.best.fit
        is_good = self.best.acceptance > self.settings.good_acceptance
        return replace(
            tuning,
            affine=next(affines, self.affine),
            is_normal=isinstance(best, Affine) and is_good,
            has_pivot=isinstance(best, Conditional) and is_good,
            proposal=self.best.proposal,
            acceptance=self.best.acceptance,
            is_choosing=is_choosing,
            local=next(transports, None),
            funnel=next(funnels, None),
        )

    def _candidates(self, target: Target) -> Iterator[Proposal | None]:
        """The guesses, and then proposals that move each half of the rung by a fit to the other.

        A fit to the particles that it moves pulls them inward, and in 25 dimensions that makes
        regret too low by a fifth.
        """
        for guess in self.guesses:
            if isinstance(guess, Conditional):  # Later rungs need a Gaussian all the same.
                self._refit_affine()
            yield guess
        points = self.particles.points
        previous = self.affine
        self._refit_affine()
        split = len(points) // 2
        head_fits = self._fits(self.particles.at(slice(split)), previous, target)
        tail_fits = self._fits(self.particles.at(slice(split, None)), previous, target)
        for head_fit, tail_fit in zip(head_fits, tail_fits, strict=True):
            if head_fit and tail_fit:
                yield Crossed(tail_fit, head_fit, split)

    def _refit_affine(self) -> None:
        points = self.particles.points
        self.affine = fit_moments(points, self.affine, len(distinct_rows(points, self.rng)))

    def _fits(self, half: Particles, previous: Affine, target: Target) -> Iterator[Proposal | None]:
        """In the order of `Settings.proposals`, each made only when it is asked for."""
        points = half.points
        rows = distinct_rows(points, self.rng)
        distinct = len(rows)
        suits_funnel = points.shape[1] <= self.settings.funnel_dimensions
        fits = {
            "centring": lambda: fit_centred(
                points, distinct, target.hierarchy(np.median(points, axis=0))
            ),
            "curvature": lambda: fit_curvature(points[rows], half.log_targets[rows], previous),
            "funnel": lambda: fit_funnel(points, distinct) if suits_funnel else None,
            "moments": lambda: fit_moments(points, previous, distinct),
            "mixture": lambda: fit_mixture(points, distinct, self.rng),
        }
        return (fits[name]() for name in self.settings.proposals if name in fits)


class FunnelJump:
    """A funnel's proposal is stretched into the neck, which no other reaches."""

    def __init__(self, start: Start) -> None:
        self.rng = start.rng

    def __call__(
        self, particles: Particles, target: Target, tuning: Tuning
    ) -> tuple[Particles, MoveInfo] | None:
        if tuning.funnel is None or tuning.is_choosing or tuning.is_sufficient:
            return None
        draws = tuning.funnel.draw(len(particles.points), self.rng)
        particles, accepted, _ = metropolis(particles, draws, target, self.rng, tuning.funnel)
        return particles, MoveInfo(accepted, tuning, is_fresh=True)
