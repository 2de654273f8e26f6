"""The χ² posterior, f(x) = x² - 1, whose density falls linearly with the loss."""

import math

import numpy as np

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.types import Array, Eta
from gposterior._core.vectors.weights import log_sum
from gposterior._methods.ftrl import CompiledFtrl
from gposterior._methods.kernels import densities
from gposterior._methods.kernels.chi2 import RATE_CONSTANT
from gposterior._methods.kernels.rounds import STALLED
from gposterior._methods.player import Bound, no_bound

_ERRATIC_ERROR = 0.35
"""The relative sampling error of the variance, past which the default rate is in doubt."""


class ChiSquared(CompiledFtrl):
    name = "chi2"
    kind = densities.CHI2
    carried = (*CompiledFtrl.carried, "variance", "variance_error", "stability", "last_rate")

    def __init__(self, log_mass: Array, kappa: float, eta: Eta = None) -> None:
        super().__init__(log_mass, kappa, eta)
        self.variance = self.variance_error = 0.0
        self.stability = 0.0
        self.last_rate = math.inf  # NaN once the rate has risen.

    def default_rate(self, t: int) -> float:
        return max(RATE_CONSTANT / math.sqrt(0.25 + self.variance), STALLED)

    @property
    def needs_rows(self) -> bool:
        return self.adaptive or self.eta is None

    def divergence(self, log_q: Array) -> float:
        live = log_q > -math.inf
        with np.errstate(over="ignore"):
            return max(float(np.expm1(log_sum(2 * log_q[live] - self.log_mass[live]))), 0.0)

    def log_density(self, eta: float) -> Array:
        return np.log(np.maximum(self.level(eta) - eta * self.behind(), 0))

    def slopes(self) -> Array:
        return np.where(self.weigh() > 0, self.kernel_mass / 2, 0)

    @property
    def has_plain_rounds(self) -> bool:
        return self.adaptive

    def absorb(self, row: Array, low: float, high: float, excess: float) -> None:
        if self.adaptive:  # Neither its rate nor its bound needs the variances.
            return super().absorb(row, low, high, excess)
        eta = self.rate()
        variance, error = self.row_variance(row, low, self.kernel_mass)
        self.variance += variance
        self.variance_error += error
        self.stability += eta * variance / 4
        self.last_rate = eta if eta <= self.last_rate else math.nan
        super().absorb(row, low, high, excess)

    def rate_bound(self, log_q: Array) -> Bound:
        chi2 = self.divergence(log_q)
        if self.eta is None and not self.left_unit_range():
            value = (chi2 / RATE_CONSTANT + RATE_CONSTANT / 2) * math.sqrt(0.25 + self.variance)
            return self.unit_bound(value, "(χ²/c + c/2) √(¼ + V), the prior-variance bound")
        if not self.rate() <= self.last_rate:
            return no_bound("that of chi2 needs a rate that never rises, and eta rose.")
        return Bound(
            chi2 / self.rate() + self.stability,
            "χ²/η + ¼ Σ η Var ℓ, which holds for any losses as the rate never rose.",
        )

    def diagnostics(self, sampled: bool) -> list[Diagnostic]:
        is_erratic = self.variance_error > _ERRATIC_ERROR * (0.25 + self.variance)
        if sampled and self.eta is None and is_erratic:
            return [diagnostic("erratic_rate")]
        return super().diagnostics(sampled)
