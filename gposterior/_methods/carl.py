"""CARL, f′(x) = -√(2 log(1/x)) on the counting measure: optimal on semi-adversarial data."""

import math

from gposterior._core.types import Array, Eta
from gposterior._methods.ftrl import CompiledFtrl
from gposterior._methods.kernels import densities
from gposterior._methods.player import Bound


class Carl(CompiledFtrl):
    name = "carl"
    kind = densities.CARL
    needs_equal_prior = rate_assumes_unit_losses = True
    adapts_to_auto_range = False

    def __init__(self, log_mass: Array, kappa: float, eta: Eta = None) -> None:
        if eta == "adaptive":
            raise ValueError(
                "eta='adaptive' needs a probability prior, and carl is defined on the counting "
                "measure. Use its default rate, or abnormal."
            )
        super().__init__(log_mass, kappa, eta)

    def default_rate(self, t: int) -> float:
        return 2 / math.sqrt(t)

    def divergence(self, log_q: Array) -> float:
        return math.nan

    def log_density(self, eta: float) -> Array:
        return -((eta * self.behind() - self.level(eta)) ** 2) / 2

    def slopes(self) -> Array:
        eta = self.rate()
        return self.weigh() * (eta * self.behind() - self.level(eta))

    def rate_bound(self, log_q: Array) -> Bound:
        value = math.sqrt(2 * self.rounds * math.log(len(self.gap)))
        return self.default_rate_bound(value, "√(2T log N)")
