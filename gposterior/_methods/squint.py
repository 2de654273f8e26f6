"""Squint (Koolen and van Erven, 2015): w ∝ ν ∫ exp(ηR - η²V) dη over η in [0, ½]."""

from gposterior._core.parallel.threads import map_parts
from gposterior._core.types import Array
from gposterior._methods.kernels import potentials
from gposterior._methods.potential import Potential


class Squint(Potential):
    name = "squint"
    built_for_unit_losses = True
    initial_extras = (0.0,)  # V, the sum of squared regrets

    def terms(self, exponent: Array, factor: Array) -> None:
        squares = self.extras[0]
        ahead = self.lead + self.floor
        map_parts(
            potentials.squint, exponent, factor, self.gap, squares, self.kernel_log_mass, ahead
        )

    def update_extras(self, extras: Array, row: Array, low: float, excess: float, t: int) -> None:
        map_parts(potentials.add_squares, extras[0], row, low, excess)
