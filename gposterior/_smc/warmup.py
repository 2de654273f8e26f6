"""Reaching a far target directly, with a few particles and gradients.

Nothing here is kept as a sample, so the particles need not be in equilibrium on the way. They
follow a quickly growing rate, and the laggards are replaced. At the goal they learn the metric.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._smc.moves.base import Start, Tuning
from gposterior._smc.moves.hamiltonian import QUARTER_TURN, first_step, metric_for, transition
from gposterior._smc.target import Particles, Target

_LOWEST = -1e300
"""Stands for -∞, between which quantiles cannot be interpolated."""
_TRIES_PER_RATE = 4
"""Trajectories at one rate, until most particles have accepted one."""
_REPLACING_WINDOWS = 3
"""After so many windows, a particle that stays apart is in a mode of its own, and no laggard."""
_MOST_BETWEEN_PATHS = 0.6
"""The share of a coordinate's variance that may lie between the particles' paths."""
_MOST_SHIFT = 0.75
_MOST_LOG_GROWTH = 0.7
"""From one window to the next: the shift of a mean in sds, and the change of a log sd."""


class Warmed(NamedTuple):
    points: Array
    """Several from each particle's path, with those of one path together."""
    tuning: Tuning
    is_settled: bool


def _particles_at(points: Array, target: Target) -> Particles:
    assert target.gradient
    log_targets, _ = target.gradient(points)
    return Particles(points, log_targets)


def _without_laggards(particles: Particles, scores: Array, rng: np.random.Generator) -> Particles:
    """Those whose scores are far below the rest are replaced by copies of others."""
    scores = np.where(particles.log_targets > -np.inf, np.nan_to_num(scores, nan=_LOWEST), -np.inf)
    median, high = np.quantile(np.maximum(scores, _LOWEST), [0.5, 0.85])
    least_score = median - 3 * (high - median) - 2  # About three sds, and a margin
    survivors = np.flatnonzero(scores >= least_score)
    if not len(survivors):
        return particles
    copies = rng.choice(survivors, len(scores) - len(survivors))
    return particles.at(np.append(survivors, copies))


def anneal(
    points: Array, between: Callable[[float], Target], share: float, start: Start
) -> tuple[Array, float]:
    """Follow the targets between(share) up to a share of 1. Returns the points and their step."""
    step = first_step(points.shape[1])
    recent_points = [points]
    while share < 1:
        target = between(share)
        particles = _particles_at(points, target)
        metric = metric_for(np.vstack(recent_points), target, start.settings, rank=0)
        for _ in range(_TRIES_PER_RATE):
            particles, accepted, step = transition(particles, target, metric, step, start)
            recent_points = [*recent_points[-2:], particles.points]
            if accepted.mean() > 0.5:
                break
        # Each particle's log target is linear in the share.
        at_goal = _particles_at(particles.points, between(1.0))
        slopes = (at_goal.log_targets - particles.log_targets) / (1 - share)
        next_share = _next_share(share, slopes, start.settings.warmup_growth)
        log_weights = (min(next_share, 1) - share) * slopes
        points = _without_laggards(particles, log_weights, start.rng).points
        share = next_share
        report()
    return points, step


def _next_share(share: float, slopes: Array, least_growth: float) -> float:
    """Where the particles' log weights spread by about 1, unless that is too short a step."""
    slopes = np.maximum(np.nan_to_num(slopes, nan=_LOWEST), _LOWEST)
    low, high = np.quantile(slopes, [0.3, 0.7])
    return max(share * least_growth, share + 1 / (high - low + 1e-300))


def warm_up(points: Array, target: Target, step: float | None, start: Start) -> Warmed:
    """Run ever longer windows of trajectories, and refit the metric after each, until settled."""
    settings = start.settings
    dimensions = points.shape[1]
    particles = _particles_at(points, target)
    particles = _without_laggards(particles, particles.log_targets, start.rng)
    step = step or first_step(dimensions)
    metric = metric_for(particles.points, target, settings, rank=0)
    earlier_paths = particles.points[:, None]
    is_settled = False
    for window, length in enumerate(settings.warmup_windows):
        time = QUARTER_TURN * (1 + window / 3)
        positions = []
        for _ in range(length):
            particles, _, step = transition(particles, target, metric, step, start, time=time)
            positions.append(particles.points)
            report()
        paths = np.stack(positions[length // 4 :], axis=1)  # The first quarter is burn-in.
        visited = paths.reshape(-1, dimensions)
        metric = metric_for(visited, target, settings, settings.most_rank)
        is_settled = window > 0 and _is_settled(earlier_paths, paths, target.discrete)
        if is_settled:
            break
        earlier_paths = paths
        if window < _REPLACING_WINDOWS:
            # In the metric's coordinates, where the neck of a funnel is not favoured.
            _, log_jacobians = metric.whiten(particles.points)
            scores = particles.log_targets - log_jacobians
            particles = _without_laggards(particles, scores, start.rng)
    return Warmed(points=visited, tuning=Tuning(metric=metric, step=step), is_settled=is_settled)


def _is_settled(earlier_paths: Array, paths: Array, discrete: Array) -> bool:
    """Whether the paths overlap, and have the centre and the spread of the window before.

    Both are particles by trajectories by coordinates.
    """
    earlier_paths = earlier_paths[..., ~discrete]
    paths = paths[..., ~discrete]
    sd = paths.std(axis=(0, 1))
    between_paths = paths.mean(axis=1).var(axis=0) / sd**2
    shift = abs(paths.mean(axis=(0, 1)) - earlier_paths.mean(axis=(0, 1))) / sd
    log_growth = abs(np.log(sd / earlier_paths.std(axis=(0, 1))))
    is_steady = (shift < _MOST_SHIFT) & (log_growth < _MOST_LOG_GROWTH)
    return bool(np.all((between_paths < _MOST_BETWEEN_PATHS) & is_steady))
