"""abNormal, f′(x) = √(2 log(1 + x)): regret √(T KL) against every distribution at once."""

import math

import numpy as np
from scipy.special import dawsn

from gposterior._core.types import Array
from gposterior._core.vectors.weights import expectation
from gposterior._methods.ftrl import CompiledFtrl
from gposterior._methods.kernels import densities
from gposterior._methods.player import Bound, kl_divergence


def _mean_slope(log_density: Array) -> Array:
    """F(x)/(1 + x), where F(x) integrates f′ from 0."""
    a = np.sqrt(np.logaddexp(0, log_density))
    return math.sqrt(2) * (a - dawsn(a))


class AbNormal(CompiledFtrl):
    name = "abnormal"
    kind = densities.ABNORMAL
    rate_assumes_unit_losses = True
    divergence_growth = 0.5

    def default_rate(self, t: int) -> float:
        return (math.sqrt(2) * t) ** -0.5

    def divergence(self, log_q: Array) -> float:
        live = log_q > -math.inf
        log_q = log_q[live]
        log_mass = self.log_mass[live]
        integral = expectation(np.exp(log_q) + np.exp(log_mass), _mean_slope(log_q - log_mass))
        return max(integral - 2 * float(_mean_slope(np.zeros(()))), 0.0)

    def log_density(self, eta: float) -> Array:
        exponent = np.maximum(self.level(eta) - eta * self.behind(), 0) ** 2 / 2
        return exponent + np.log(-np.expm1(-exponent))

    def slopes(self) -> Array:
        eta = self.rate()
        u = np.maximum(self.level(eta) - eta * self.behind(), 0)
        return (self.weigh() + self.kernel_mass) * u

    def rate_bound(self, log_q: Array) -> Bound:
        kl = kl_divergence(log_q, self.log_mass)
        rounds = self.rounds
        value = 2 * math.sqrt((rounds + 1) * (1 + kl)) + math.sqrt(8 * rounds)
        return self.default_rate_bound(value, "2√((T+1)(1 + KL)) + √(8T), the root-KL bound")
