"""NormalHedge (Chaudhuri, Freund and Hsu, 2009): w ∝ ν R₊ exp(R₊²/2c), with E_ν exp(R₊²/2c) = e."""

import math

from gposterior._core.parallel.threads import map_parts
from gposterior._core.types import Array, Eta, frozen
from gposterior._methods.kernels import densities, ftrl, potentials
from gposterior._methods.potential import Potential


class NormalHedge(Potential):
    name = "normalhedge"
    carried = (*Potential.carried, "last_level")

    def __init__(self, log_mass: Array, kappa: float, eta: Eta = None) -> None:
        super().__init__(log_mass, kappa, eta)
        self.last_level = self._level = 1.0

    def terms(self, exponent: Array, factor: Array) -> None:
        if self.lead <= 0:
            exponent.fill(-math.inf)
            return
        self._level = ftrl.solve(
            self.gap,
            frozen(self.gap),
            self.kernel_log_mass,
            self.kernel_mass,
            densities.NORMALHEDGE,
            1 / self.lead,
            self.floor,
            self.last_level,
            0.0,
        ).level
        map_parts(
            potentials.normalhedge,
            exponent,
            factor,
            self.gap,
            self.kernel_log_mass,
            self.lead + self.floor,
            self.lead,
            self._level,
        )

    def absorb(self, row: Array, low: float, high: float, excess: float) -> None:
        if self.lead > 0:
            self.last_level = self._level
        super().absorb(row, low, high, excess)
