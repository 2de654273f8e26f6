"""Differential evolution (ter Braak 2006): add a multiple of the difference of two particles."""

import math
from abc import ABC, abstractmethod

import numpy as np

from gposterior._core.types import Array
from gposterior._smc.moves.base import Report, Start, Tuning, metropolis
from gposterior._smc.target import Particles, Target


class _Difference(ABC):
    def __init__(self, start: Start) -> None:
        self.rng, self.settings, self.step = start.rng, start.settings, 1.0
        self.partners: Array | None = None
        """Fixed, so that the move is symmetric."""

    @abstractmethod
    def is_due(self, target: Target, tuning: Tuning) -> bool: ...

    @abstractmethod
    def strides(self, stride: Array, target: Target) -> Array: ...

    def __call__(
        self, particles: Particles, target: Target, tuning: Tuning
    ) -> tuple[Particles, Report] | None:
        if tuning.is_choosing or tuning.is_sufficient or not self.is_due(target, tuning):
            return None
        points, rng = particles.points, self.rng
        self.partners = points if self.partners is None else self.partners
        first, second = self.partners[rng.integers(len(points), size=(2, len(points)))]
        stride = self.step * np.exp(rng.normal(0, 0.7, (len(points), 1)))
        proposed = points + self.strides(stride, target) * (first - second)
        particles, accepted, _ = metropolis(particles, proposed, target, rng)
        self.step = min(
            self.step * math.exp(2 * (accepted.mean() - self.settings.local_acceptance)), 1
        )
        return particles, Report(accepted, tuning)


class WholeDifference(_Difference):
    """One time in ten the difference is not scaled, which carries a particle to another mode."""

    def is_due(self, target: Target, tuning: Tuning) -> bool:
        return tuning.acceptance < self.settings.good_acceptance

    def strides(self, stride: Array, target: Target) -> Array:
        scaled = stride * 1.7 / math.sqrt(len(target.discrete))
        return np.where(self.rng.random(stride.shape) < 0.1, 1, scaled)


class CoordinateDifference(_Difference):
    """In one or two coordinates. Where gradients move the rest, those are the discrete ones."""

    def is_due(self, target: Target, tuning: Tuning) -> bool:
        return tuning.acceptance < self.settings.fair_acceptance

    def strides(self, stride: Array, target: Target) -> Array:
        only_discrete = target.gradient and target.discrete.any()
        among = target.discrete if only_discrete else np.ones_like(target.discrete)
        keys = np.where(among, self.rng.random((len(stride), len(among))), np.inf)
        return stride * (keys <= np.maximum(keys.min(axis=1, keepdims=True), 1 / among.sum()))
