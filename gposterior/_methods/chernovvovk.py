"""An explicit form of Chernov and Vovk's (2010) method: a mixture over 24 learning rates."""

import numpy as np

from gposterior._core.parallel.threads import map_parts
from gposterior._core.types import Array
from gposterior._methods.kernels import potentials
from gposterior._methods.kernels.potentials import RATE_MASSES, RATES
from gposterior._methods.player import Bound, kl_divergence
from gposterior._methods.potential import Potential


class ChernovVovk(Potential):
    name = "chernovvovk"
    built_for_unit_losses = True

    def terms(self, exponent: Array, factor: Array) -> None:
        ahead = self.lead + self.floor
        t = self.rounds + 1
        map_parts(
            potentials.chernovvovk, exponent, factor, self.gap, self.kernel_log_mass, ahead, t
        )

    def bound(self, log_q: Array) -> Bound:
        kl = kl_divergence(log_q, self.log_mass)
        by_rate = (kl - np.log(RATE_MASSES)) / RATES + RATES * self.rounds / 2
        return self.unit_bound(float(by_rate.min()), "min over j of (KL - log μⱼ)/ηⱼ + ηⱼT/2")
