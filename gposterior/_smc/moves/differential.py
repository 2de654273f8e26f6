"""Differential evolution (ter Braak 2006): add a multiple of the difference of two particles."""

import math
from abc import ABC, abstractmethod

import numpy as np

from gposterior._core.types import Array
from gposterior._smc.moves.base import MoveInfo, Start, Tuning, adapted_step, metropolis
from gposterior._smc.target import Particles, Target

_LOG_STRIDE_SD = 0.7
"""Each particle's stride is the step times a log-normal factor, so that some suit any region."""
_BEST_SCALE = 1.7
"""Over √d. It is ter Braak's 2.38 / √2, which is best for a normal target."""
_UNSCALED_SHARE = 0.1


class _Difference(ABC):
    def __init__(self, start: Start) -> None:
        self.rng = start.rng
        self.settings = start.settings
        self.step = 1.0
        self.partners: Array | None = None
        """The points whose differences are taken. They are fixed, so the move is symmetric."""

    @abstractmethod
    def is_due(self, target: Target, tuning: Tuning) -> bool:
        """Whether the independent proposals leave this move something to do."""

    @abstractmethod
    def strides(self, stride: Array, target: Target) -> Array:
        """The multiples of the differences, from a column with a stride for each particle."""

    def __call__(
        self, particles: Particles, target: Target, tuning: Tuning
    ) -> tuple[Particles, MoveInfo] | None:
        if tuning.is_choosing or tuning.is_sufficient or not self.is_due(target, tuning):
            return None
        size = len(particles.points)
        if self.partners is None:
            self.partners = particles.points
        first, second = self.partners[self.rng.integers(size, size=(2, size))]
        stride = self.step * np.exp(self.rng.normal(0, _LOG_STRIDE_SD, (size, 1)))
        proposed = particles.points + self.strides(stride, target) * (first - second)
        particles, accepted, _ = metropolis(particles, proposed, target, self.rng)
        self.step = min(adapted_step(self.step, accepted, self.settings), 1)
        return particles, MoveInfo(accepted, tuning)


class WholeDifference(_Difference):
    """One time in ten the difference is not scaled, which carries a particle to another mode."""

    def is_due(self, target: Target, tuning: Tuning) -> bool:
        return tuning.acceptance < self.settings.good_acceptance

    def strides(self, stride: Array, target: Target) -> Array:
        scaled = stride * _BEST_SCALE / math.sqrt(len(target.discrete))
        return np.where(self.rng.random(stride.shape) < _UNSCALED_SHARE, 1, scaled)


class CoordinateDifference(_Difference):
    """In one or two coordinates. Where gradients move the rest, those are the discrete ones."""

    def is_due(self, target: Target, tuning: Tuning) -> bool:
        return tuning.acceptance < self.settings.fair_acceptance

    def strides(self, stride: Array, target: Target) -> Array:
        if target.gradient and target.discrete.any():
            is_eligible = target.discrete
        else:
            is_eligible = np.ones_like(target.discrete)
        # Each of n coordinates moves with a chance of 1/n, and the lowest key always does.
        keys = np.where(is_eligible, self.rng.random((len(stride), len(is_eligible))), np.inf)
        threshold = np.maximum(keys.min(axis=1, keepdims=True), 1 / is_eligible.sum())
        return stride * (keys <= threshold)
