"""Reaching a far target directly, with a few particles and gradients.

Nothing here is kept as a sample, so the particles need not be in equilibrium on the way. They
follow a quickly growing rate, and the laggards are replaced. At the goal they learn the metric.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._smc.moves.base import Start, Tuning
from gposterior._smc.moves.hamiltonian import first_step, metric_for, transition
from gposterior._smc.target import Particles, Target

_SETTLED = 0.6
"""The share of a coordinate's variance that may lie between the particles' paths."""


class Warmed(NamedTuple):
    points: Array
    """Several from each particle's path, with those of one path together."""
    tuning: Tuning
    is_settled: bool


def _at(points: Array, target: Target) -> Particles:
    assert target.gradient
    return Particles(points, target.gradient(points)[0])


def _without_laggards(particles: Particles, scores: Array, rng: np.random.Generator) -> Particles:
    """Those far below the rest are replaced by copies of others."""
    scores = np.where(particles.log_targets > -np.inf, np.nan_to_num(scores, nan=-1e300), -np.inf)
    middle, high = np.quantile(np.maximum(scores, -1e300), [0.5, 0.85])
    kept = np.flatnonzero(scores >= middle - 3 * (high - middle) - 2)
    if not len(kept):
        return particles
    return particles.at(np.append(kept, rng.choice(kept, len(scores) - len(kept))))


def anneal(
    points: Array, between: Callable[[float], Target], share: float, start: Start
) -> tuple[Array, float]:
    """Follow the targets between(share) up to a share of 1. Returns the points and their step."""
    settings, step, recent = start.settings, first_step(points.shape[1]), [points]
    while share < 1:
        target = between(share)
        particles = _at(points, target)
        metric = metric_for(np.vstack(recent[-3:]), target, settings, rank=0)
        for _ in range(4):
            particles, accepted, step = transition(particles, target, metric, step, start)
            recent = [*recent[-2:], particles.points]
            if accepted.mean() > 0.5:
                break
        change = (_at(particles.points, between(1.0)).log_targets - particles.log_targets) / (
            1 - share
        )
        low, high = np.quantile(np.maximum(np.nan_to_num(change, nan=-1e300), -1e300), [0.3, 0.7])
        further = max(share * settings.warmup_growth, share + 1 / (high - low + 1e-300))
        points = _without_laggards(particles, (min(further, 1) - share) * change, start.rng).points
        share = further
        report()
    return points, step


def warm_up(points: Array, target: Target, step: float | None, start: Start) -> Warmed:
    settings, particles = start.settings, _at(points, target)
    particles = _without_laggards(particles, particles.log_targets, start.rng)
    step, metric = (
        step or first_step(points.shape[1]),
        metric_for(particles.points, target, settings, 0),
    )
    before, is_settled = particles.points[:, None], False
    for window, length in enumerate(settings.warmup_windows):
        path = []
        for _ in range(length):
            time = math.pi / 2 * (1 + window / 3)
            particles, _, step = transition(particles, target, metric, step, start, time=time)
            path.append(particles.points)
            report()
        paths = np.stack(path[length // 4 :], axis=1)
        seen = paths.reshape(-1, points.shape[1])
        metric = metric_for(seen, target, settings, settings.most_rank)
        if is_settled := window > 0 and _is_settled(before, paths, target.discrete):
            break
        before = paths
        if window < 3:  # Later, a particle that stays apart is in a mode of its own.
            particles = _without_laggards(
                particles, -metric.whiten(particles.points)[1] + particles.log_targets, start.rng
            )
    return Warmed(seen, Tuning(metric=metric, step=step), is_settled)


def _is_settled(before: Array, paths: Array, discrete: Array) -> bool:
    """The paths overlap each other, and have the centre and the spread of the window before."""
    before, paths = before[..., ~discrete], paths[..., ~discrete]
    spread = paths.std(axis=(0, 1))
    apart = paths.mean(axis=1).var(axis=0) / spread**2
    shift = abs(paths.mean(axis=(0, 1)) - before.mean(axis=(0, 1))) / spread
    growth = abs(np.log(spread / before.std(axis=(0, 1))))
    return bool(np.all((apart < _SETTLED) & (shift < 0.75) & (growth < 0.7)))
