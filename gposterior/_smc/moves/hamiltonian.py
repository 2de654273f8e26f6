"""Hamiltonian Monte Carlo (Neal 2011), with a metric and a step that all the particles share."""

import math
from dataclasses import replace

import numpy as np

from gposterior._core.lanes.arrays import in_blocks
from gposterior._core.parallel.threads import split_among_threads
from gposterior._core.types import Array
from gposterior._smc.moves.base import MoveInfo, Start, Tuning, accept, after_acceptance
from gposterior._smc.moves.leapfrog import Dynamics, Starts, trajectories
from gposterior._smc.proposals.base import distinct_rows
from gposterior._smc.proposals.centring import fit_centring
from gposterior._smc.proposals.metric import Metric, fit_metric
from gposterior._smc.settings import Settings
from gposterior._smc.target import Particles, Target

QUARTER_TURN = math.pi / 2
"""After this time a standard normal's trajectory is independent of its start."""
_STEP_JITTER = (0.75, 1.15)
_TIME_JITTER = (0.75, 1.25)
"""Each trajectory has its own random factors, so that no orbit is periodic."""
_SHORT_STEP = 0.25
_LONGEST_STEP = 1.2
"""In the metric's units. Leapfrog on a standard normal is unstable from 2."""
_ADAPTATION_RATE = 1.5
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_REFIT_TURNS = (2, 10, 24)
_TURNS_ALONE = 12
"""If so many trajectories have not mixed the particles, there may be modes for other moves."""


def metric_for(points: Array, target: Target, settings: Settings, rank: int) -> Metric:
    """Fit a metric that corrects up to `rank` directions, after centring any hierarchy."""
    assert target.gradient
    hierarchy = None
    if settings.centring:
        hierarchy = target.hierarchy(np.median(points, axis=0))
    centring = fit_centring(points, hierarchy)
    _, gradients = target.gradient(points)
    return fit_metric(points, gradients, centring, target.discrete, rank)


def transition(
    particles: Particles,
    target: Target,
    metric: Metric,
    step: float,
    start: Start,
    share: float = 1.0,
    time: float = QUARTER_TURN,
) -> tuple[Particles, Array, float]:
    """One trajectory each, on target^share × metric^(1 - share).

    Returns the particles, which of them moved, and a step that is nearer the wanted acceptance.
    """
    rng = start.rng
    settings = start.settings
    size = len(particles.points)
    is_short = rng.random(size) < settings.short_steps
    steps = step * rng.uniform(*_STEP_JITTER, size) * np.where(is_short, _SHORT_STEP, 1)
    times = time * rng.uniform(*_TIME_JITTER, size)
    counts = np.clip(np.round(times / steps), 1, settings.most_leapfrogs)
    momenta = rng.standard_normal(particles.points.shape)
    starts = Starts(np.ascontiguousarray(particles.points), momenta, steps, counts)
    ends, log_ratios = _integrate(starts, target, metric, share)

    accepted = accept(log_ratios, rng)
    if target.contains:
        accepted &= target.contains(ends.points)

    if not is_short.all():  # Short steps say little of the usual one.
        log_ratios = log_ratios[~is_short]
    acceptance = np.exp(np.minimum(log_ratios, 0)).mean()
    factor = math.exp(_ADAPTATION_RATE * (acceptance - settings.hamiltonian_acceptance))
    return after_acceptance(particles, ends, accepted), accepted, min(step * factor, _LONGEST_STEP)


def _integrate(
    starts: Starts, target: Target, metric: Metric, share: float
) -> tuple[Particles, Array]:
    """The ends of the trajectories and their log acceptance ratios, found on several threads."""
    assert target.gradient
    moving = 1.0 - target.discrete
    dynamics = Dynamics(target.gradient.code, metric.linear, *metric.centring, moving, share)
    ends = Particles(np.empty_like(starts.points), np.empty(len(starts.points)))
    log_ratios = np.empty(len(starts.points))

    # A block takes as long as its longest trajectory, and each thread gets long and short blocks.
    blocks = in_blocks(np.argsort(-starts.counts, kind="stable"))
    blocks = blocks[np.argsort(np.arange(len(blocks)) * _GOLDEN_RATIO % 1)]
    split_among_threads(trajectories, [blocks], (starts, dynamics, *ends, log_ratios))
    return ends, np.where(np.isfinite(log_ratios), log_ratios, -np.inf)


def first_step(dimensions: int) -> float:
    """The step that keeps the acceptance steady as the dimension grows (Neal 2011)."""
    return dimensions**-0.25


class Hamiltonian:
    """Each call is one trajectory. The metric is refitted a few times, as the particles improve."""

    def __init__(self, start: Start) -> None:
        self.start = start
        self.turns = 0
        self.recent_points: list[Array] = []

    def __call__(
        self, particles: Particles, target: Target, tuning: Tuning
    ) -> tuple[Particles, MoveInfo] | None:
        if not target.gradient or tuning.is_choosing:
            return None
        self.recent_points = [*self.recent_points[-1:], particles.points]
        metric = tuning.metric
        refit_turns = _REFIT_TURNS[1:] if self.start.is_settled else _REFIT_TURNS
        if metric is None or self.turns in refit_turns:
            metric = self._fit_metric(target)
        step = tuning.step or first_step(particles.points.shape[1])
        time = QUARTER_TURN * min(1 + self.turns / 6, 3)  # Slow directions need longer.
        particles, accepted, step = transition(
            particles, target, metric, step, self.start, time=time
        )
        self.turns += 1
        is_sufficient = self.turns < _TURNS_ALONE and not target.discrete.any()
        tuning = replace(tuning, metric=metric, step=step, is_sufficient=is_sufficient)
        cost = self.start.settings.hamiltonian_cost
        return particles, MoveInfo(accepted=accepted, tuning=tuning, cost=cost, is_fresh=True)

    def _fit_metric(self, target: Target) -> Metric:
        # A particle's rows stay together, so that the fit holds out unrelated ones.
        paths = np.stack(self.recent_points, axis=1)
        points = paths.reshape(-1, paths.shape[2])
        points = points[distinct_rows(points, self.start.rng)]
        return metric_for(points, target, self.start.settings, self.start.settings.most_rank)
