"""Exponential weights, f(x) = x log x: Bayes, Hedge and AdaHedge differ only in their rates."""

import math

from gposterior._core.types import Array, Eta
from gposterior._methods.ftrl import CompiledFtrl
from gposterior._methods.kernels import densities
from gposterior._methods.player import Bound, kl_divergence, no_bound


class _Exponential(CompiledFtrl):
    kind = densities.EXPONENTIAL

    def divergence(self, log_q: Array) -> float:
        return kl_divergence(log_q, self.log_mass)

    def log_density(self, eta: float) -> Array:
        return -eta * self.behind()

    def inverse_temperature(self) -> float:
        return self.rate()

    def log_evidence(self) -> float:
        eta = self.rate()
        return -self.level(eta) - eta * self.offset if eta < math.inf else math.nan

    def rate_bound(self, log_q: Array) -> Bound:
        if callable(self.eta):
            return no_bound(f"that of {self.name} needs a constant or its default rate.")
        eta = self.rate()
        value = self.divergence(log_q) / eta + eta * self.rounds / 8
        return self.unit_bound(value, "KL/η + ηT/8")


class Bayes(_Exponential):
    name = "bayes"
    adapts_to_auto_range = False

    def default_rate(self, t: int) -> float:
        return 1.0

    @property
    def has_plain_rounds(self) -> bool:
        return not callable(self.eta)


class Hedge(_Exponential):
    name = "hedge"
    rate_assumes_unit_losses = True
    divergence_growth = 1.0

    def default_rate(self, t: int) -> float:
        return math.sqrt(8 * self.kappa / t)

    def rate_bound(self, log_q: Array) -> Bound:
        if self.eta is not None:
            return super().rate_bound(log_q)
        c = self.default_rate(1)
        rounds = self.rounds
        value = self.divergence(log_q) * math.sqrt(rounds + 1) / c + c * math.sqrt(rounds) / 4
        return self.unit_bound(value, "KL √(T+1)/c + c√T/4")


class AdaHedge(Hedge):
    name = "adahedge"
    rate_assumes_unit_losses = False
    carried = (*Hedge.carried, "variance")

    def __init__(self, log_mass: Array, kappa: float, eta: Eta = None) -> None:
        super().__init__(log_mass, kappa, "adaptive" if eta is None else eta)
        self.variance = 0.0
        self._has_default_rate = eta is None

    @property
    def has_plain_rounds(self) -> bool:
        return not self._has_default_rate and super().has_plain_rounds

    def absorb(self, row: Array, low: float, high: float, excess: float) -> None:
        if self._has_default_rate:
            self.variance += self.row_variance(row, low, self.weigh())[0]
        super().absorb(row, low, high, excess)

    def bound(self, log_q: Array) -> Bound:
        if not self._has_default_rate or self.left_unit_range():
            return super().bound(log_q)
        gap = math.sqrt(self.kappa * self.variance) + 1 + 2 * self.kappa / 3
        value = (1 + self.divergence(log_q) / self.kappa) * gap
        return self.unit_bound(
            value, "(1 + KL/α²)(√(α²V) + 1 + 2α²/3), the predictive-variance bound"
        )
