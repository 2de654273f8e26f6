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


class Potential(Player):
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
        if (top := exponent.max()) > -math.inf:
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
        # These weights are close to exp(R²/2c), whose slope R/c is twice log(π/ν) over R.
        log_weights = self.log_weights()
        weights = np.exp(log_weights)
        live = weights > 0
        weights, behind = weights[live], self.behind()[live]
        log_density = log_weights[live] - self.log_mass[live]
        mean_gap = expectation(weights, behind)
        with np.errstate(over="ignore", invalid="ignore"):
            spread = expectation(weights, (behind - mean_gap) ** 2)
        if 0 < spread < math.inf and 1 / (weights @ weights) > 3:
            return max(-expectation(weights, (behind - mean_gap) * log_density) / spread, 0.0)
        regret = self.lead - mean_gap
        return 2 * max(expectation(weights, log_density), 0.0) / regret if regret > 0 else 0.0

    def pay(self, row: Array, low: float, high: float) -> float:
        if (excess := super().pay(row, low, high)) > 1e150:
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
