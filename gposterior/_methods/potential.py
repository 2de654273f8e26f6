"""Methods whose weights are a function of each expert's regret, and which take no rate."""

import math
from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.parallel.threads import map_parts
from gposterior._core.types import Array, Eta
from gposterior._core.vectors.weights import expectation, normalised
from gposterior._methods.kernels.potentials import combine
from gposterior._methods.player import Player, RoundError

_LARGEST_LOSS = 1e150
"""The square of a larger regret would overflow."""
_FEWEST_NODES_FOR_SLOPE = 3
"""The effective sample size that a regression on the losses needs."""


class Potential(Player):
    """A subclass gives the weights as `terms`, and may keep `extras` for each node."""

    carried = (*Player.carried, "lead")
    built_for_unit_losses: ClassVar[bool] = False

    def __init__(self, log_mass: Array, kappa: float, eta: Eta = None) -> None:
        self.lead = 0.0  # The regret against the leader.
        super().__init__(log_mass, kappa, eta)

    def seat(self, log_mass: Array, totals: Array, extras: Array) -> None:
        paid = self.lead + self.offset
        super().seat(log_mass, totals, extras)
        self.lead = paid - self.offset
        self._scratch = np.empty((2, len(log_mass)))

    def copy(self) -> Self:
        twin = super().copy()
        twin._scratch = np.empty_like(self._scratch)
        return twin

    @abstractmethod
    def terms(self, exponent: Array, factor: Array) -> None:
        """Write each node's weight as factor · e^exponent."""

    def fill(self, out: Array) -> None:
        exponent, factor = self._scratch
        self.terms(exponent, factor)
        top = exponent.max()
        if top > -math.inf:
            map_parts(combine, out, exponent, factor, top)
        else:
            np.exp(self.surviving_prior(), out=out)

    def log_weights(self) -> Array:
        exponent, factor = np.empty((2, len(self.gap)))
        self.terms(exponent, factor)
        if exponent.max() == -math.inf:
            return self.surviving_prior()
        with np.errstate(divide="ignore"):
            return normalised(exponent + np.log(factor))

    def inverse_temperature(self) -> float:
        log_weights = self.log_weights()
        weights = np.exp(log_weights)
        live = weights > 0
        weights = weights[live]
        behind = self.behind()[live]
        log_density = log_weights[live] - self.log_mass[live]
        mean_gap = expectation(weights, behind)
        with np.errstate(over="ignore", invalid="ignore"):
            variance = expectation(weights, (behind - mean_gap) ** 2)
        if 0 < variance < math.inf and 1 / (weights @ weights) > _FEWEST_NODES_FOR_SLOPE:
            covariance = expectation(weights, (behind - mean_gap) * log_density)
            return max(-covariance / variance, 0.0)
        # These weights are close to exp(R²/2c), whose slope R/c is twice log(π/ν) over R.
        regret = self.lead - mean_gap
        if regret > 0:
            return 2 * max(expectation(weights, log_density), 0.0) / regret
        return 0.0

    def pay(self, row: Array, low: float, high: float) -> float:
        excess = super().pay(row, low, high)
        if excess > _LARGEST_LOSS:
            raise RoundError(f"{self.name} cannot go on after an infinite loss; set loss_range")
        return excess

    def absorb(self, row: Array, low: float, high: float, excess: float) -> None:
        if len(self.extras):
            self.update_extras(self.extras, row, low, excess, self.rounds + 1)
        super().absorb(row, low, high, excess)
        self.lead += excess - self.floor

    def diagnostics(self, sampled: bool) -> list[Diagnostic]:
        if self.built_for_unit_losses and self.spread > 1 + 1e-9:
            return [diagnostic("wide_losses", method=self.name, spread=self.spread)]
        return []
