"""Hamiltonian Monte Carlo (Neal 2011), with a metric and a step that all the particles share."""

import math
from dataclasses import replace

import numpy as np

from gposterior._core.parallel.threads import split_among_threads
from gposterior._core.types import Array
from gposterior._smc.moves.base import Report, Start, Tuning
from gposterior._smc.moves.independent import distinct_rows
from gposterior._smc.moves.leapfrog import trajectories
from gposterior._smc.proposals.centring import fit_centring
from gposterior._smc.proposals.metric import Metric, fit_metric
from gposterior._smc.settings import Settings
from gposterior._smc.target import Particles, Target

_QUARTER_TURN = math.pi / 2
"""After this time a standard normal's trajectory is independent of its start."""
_REFITS = (2, 10, 24)
_ALONE = 12
"""If so many trajectories have not mixed the particles, there may be modes for other moves."""


def metric_for(points: Array, target: Target, settings: Settings, rank: int) -> Metric:
    assert target.gradient
    hierarchy = target.hierarchy(np.median(points, axis=0)) if settings.centring else None
    centring = fit_centring(points, hierarchy)
    return fit_metric(points, target.gradient(points)[1], centring, target.discrete, rank)


def transition(
    particles: Particles, target: Target, metric: Metric, step: float, start: Start,
    share: float = 1.0, time: float = _QUARTER_TURN,
) -> tuple[Particles, Array, float]:  # fmt: skip
    """One trajectory each, on target^share × metric^(1 - share).

    Returns the particles, which of them moved, and a step that is nearer the wanted acceptance.
    """
    assert target.gradient
    (size, _), rng, settings = particles.points.shape, start.rng, start.settings
    is_short = rng.random(size) < settings.short_steps
    steps = step * rng.uniform(0.75, 1.15, size) * np.where(is_short, 0.25, 1)
    times = time * rng.uniform(0.75, 1.25, size)
    leapfrogs = np.clip(np.round(times / steps), 1, settings.most_leapfrogs).astype(np.int64)
    points, log_targets, log_ratios = (
        np.empty_like(particles.points, order="C"),
        *np.empty((2, size)),
    )
    whites = np.ascontiguousarray(metric.whiten(particles.points)[0])
    momenta, centring = rng.standard_normal(whites.shape), metric.centring
    split_among_threads(
        trajectories,
        (whites, momenta, steps, leapfrogs, points, log_targets, log_ratios),
        (
            1.0 - target.discrete, *target.gradient[:2], tuple(metric.linear),
            (*centring.hierarchy, centring.pulls), share,
        ),
    )  # fmt: skip
    accepted = log_ratios > -rng.standard_exponential(size)
    if target.contains:
        accepted &= target.contains(points)
    moved = Particles(
        np.where(accepted[:, None], points, particles.points),
        np.where(accepted, log_targets, particles.log_targets),
    )
    chance = np.exp(np.minimum(log_ratios[~is_short | np.all(is_short)], 0)).mean()
    factor = math.exp(1.5 * (chance - settings.hamiltonian_acceptance))
    return moved, accepted, min(step * factor, 1.2)


def first_step(dimensions: int) -> float:
    return dimensions**-0.25


class Hamiltonian:
    def __init__(self, start: Start) -> None:
        self.start, self.turns = start, 0
        self.earlier: list[Array] = []

    def __call__(
        self, particles: Particles, target: Target, tuning: Tuning
    ) -> tuple[Particles, Report] | None:
        if not target.gradient or tuning.is_choosing:
            return None
        settings, points, metric = self.start.settings, particles.points, tuning.metric
        self.earlier = [*self.earlier[-1:], points]
        if metric is None or self.turns in _REFITS:
            # A particle's rows stay together, so that the fit holds out unrelated ones.
            seen = np.stack(self.earlier, axis=1).reshape(-1, points.shape[1])
            seen = seen[distinct_rows(seen, self.start.rng)]
            metric = metric_for(seen, target, settings, settings.most_rank)
        step = tuning.step or first_step(points.shape[1])
        time = _QUARTER_TURN * min(1 + self.turns / 6, 3)  # Slow directions need longer.
        particles, accepted, step = transition(
            particles, target, metric, step, self.start, time=time
        )
        self.turns += 1
        alone = self.turns < _ALONE and not target.discrete.any()
        tuning = replace(tuning, metric=metric, step=step, is_sufficient=alone)
        return particles, Report(accepted, tuning, settings.hamiltonian_cost, is_fresh=True)
