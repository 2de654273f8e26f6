"""Where the sampler starts when it cannot draw from the prior."""

import math

import numpy as np
from scipy import special

from gposterior._core.types import Array
from gposterior._smc.proposals.base import Proposal, centre_and_scale


class Guide(Proposal):
    """A heavy-tailed Student t in each coordinate, fitted to draws that resemble the prior's."""

    def __init__(self, draws: Array) -> None:
        self.centre, self.scale = centre_and_scale(draws)
        self.df = 4.0

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.centre + self.scale * rng.standard_t(self.df, (size, len(self.centre)))

    def log_density(self, points: Array) -> Array:
        t = (points - self.centre) / self.scale
        constant = -special.betaln(0.5, self.df / 2) - np.log(math.sqrt(self.df) * self.scale)
        return (constant - (self.df + 1) / 2 * np.log1p(t * t / self.df)).sum(axis=1)
