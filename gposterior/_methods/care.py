"""CARE, exponential weights at a rate set by their own entropy, and Meta-CARE on top of it."""

import math

import numpy as np
from scipy.special import log_expit

from gposterior._core.parallel.threads import map_parts
from gposterior._core.types import Array, Eta
from gposterior._core.vectors.passes import central_moments
from gposterior._core.vectors.weights import normalised
from gposterior._methods.kernels import densities
from gposterior._methods.kernels.care import care_rate
from gposterior._methods.player import Player, RoundError


class Care(Player):
    name = "care"
    needs_equal_prior = rate_assumes_unit_losses = True
    carried = (*Player.carried, "last_rate")

    def __init__(self, log_mass: Array, kappa: float, eta: Eta = None) -> None:
        super().__init__(log_mass, kappa, eta)
        self.last_rate = self._filled_rate = 1.0

    def _care_rate(self) -> float:
        return care_rate(self.gap, self.floor, self.rounds + 1, self.last_rate)

    def rate(self) -> float:
        return self._filled_rate if self.weighed else self._care_rate()

    def _exponential(self, out: Array, eta: float) -> None:
        map_parts(
            densities.fill, out, self.gap, 0.0, 1.0, densities.EXPONENTIAL, eta, self.floor, 0.0
        )

    def fill(self, out: Array) -> None:
        self._filled_rate = self._care_rate()
        self._exponential(out, self._filled_rate)

    def log_weights(self) -> Array:
        return normalised(-self._care_rate() * self.behind())

    def absorb(self, row: Array, low: float, high: float, excess: float) -> None:
        self.last_rate = self._filled_rate
        super().absorb(row, low, high, excess)


class MetaCare(Care):
    """Hedge over two players: `hedge` and `care`."""

    name = "metacare"
    carried = (*Care.carried, "care_lead")

    def __init__(self, log_mass: Array, kappa: float, eta: Eta = None) -> None:
        super().__init__(log_mass, kappa, eta)
        self.care_lead = 0.0  # How much less `care` has paid than `hedge`.

    def rate(self) -> float:
        return math.nan

    def _hedge_rate(self) -> float:
        return math.sqrt(8 * self.kappa / (self.rounds + 1))

    def _log_shares(self) -> Array:
        log_odds = math.sqrt(8 * math.log(2) / (self.rounds + 1)) * self.care_lead
        return log_expit(np.array([log_odds, -log_odds]))

    def fill(self, out: Array) -> None:
        self._player_weights = np.empty((2, len(out)))
        care, hedge = self._player_weights
        super().fill(care)
        self._exponential(hedge, self._hedge_rate())
        care_share, hedge_share = np.exp(self._log_shares())
        np.multiply(care, care_share / care.sum(), out=out)
        out += hedge * (hedge_share / hedge.sum())

    def log_weights(self) -> Array:
        care_share, hedge_share = self._log_shares()
        hedge = normalised(-self._hedge_rate() * self.behind())
        return np.logaddexp(care_share + super().log_weights(), hedge_share + hedge)

    def pay(self, row: Array, low: float, high: float) -> float:
        excess = super().pay(row, low, high)
        if excess == math.inf:
            raise RoundError("metacare cannot go on after an infinite loss; set loss_range")
        return excess

    def absorb(self, row: Array, low: float, high: float, excess: float) -> None:
        care, hedge = (central_moments(row, weights, low)[0] for weights in self._player_weights)
        self.care_lead += hedge - care
        super().absorb(row, low, high, excess)
