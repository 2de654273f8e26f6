"""Coin betting (Orabona and Pál, 2016): an expert's weight is a gambler's bet on its regret."""

import math

from gposterior._core.parallel.threads import map_parts
from gposterior._core.types import Array
from gposterior._methods.kernels import potentials
from gposterior._methods.player import Bound, RoundError, kl_divergence
from gposterior._methods.potential import Potential


class CoinBetting(Potential):
    name = "coinbetting"
    initial_extras = (0.0, 1.0, 0.0)  # The sum of rewards, the wealth, and its log scale

    def terms(self, exponent: Array, factor: Array) -> None:
        map_parts(potentials.coinbetting, exponent, factor, *self.extras, self.kernel_log_mass)

    def update_extras(self, extras: Array, row: Array, low: float, excess: float, t: int) -> None:
        map_parts(potentials.settle_bets, *extras, row, low, excess, t)

    def pay(self, row: Array, low: float, high: float) -> float:
        if high > low + 1 + 1e-9:
            raise RoundError(
                "coinbetting needs losses in [0, 1], or its gamblers can go bankrupt: set "
                f"loss_range. They run from {low:.4g} to {high:.4g}"
            )
        return super().pay(row, low, high)

    def bound(self, log_q: Array) -> Bound:
        kl = kl_divergence(log_q, self.log_mass)
        rounds = self.rounds
        value = math.sqrt(2 * rounds * (kl + math.log(max(rounds, 1)) / 2 + 2))
        return self.unit_bound(value, "√(2T (KL + ½ log T + 2))")
