"""Where an observed outcome lies in its distribution, and the normal score of that."""

from typing import NamedTuple, Self

import numpy as np
import scipy
from scipy import special

from gposterior._core.types import Array

_LEAST_TAIL = 1e-300


class Tails(NamedTuple):
    """The probabilities of an outcome below, at and above the observed one."""

    below: Array
    at: Array
    above: Array

    @classmethod
    def of_ranks(cls, observed: Array, simulated: Array) -> Self:
        """Among simulated outcomes, which are rows by draws. The observed one counts as another."""
        total = simulated.shape[1] + 1
        below = np.count_nonzero(simulated < observed[:, None], axis=1)
        above = np.count_nonzero(simulated > observed[:, None], axis=1)
        return cls(below=below / total, at=(total - below - above) / total, above=above / total)

    def scores(self, shares: Array | float) -> Array:
        """The normal scores, with those shares of the outcome's own probability counted below."""
        lower = np.maximum(self.below + shares * self.at, _LEAST_TAIL)
        upper = np.maximum(self.above + (1 - shares) * self.at, _LEAST_TAIL)
        # The smaller tail keeps its digits.
        return np.sign(upper - lower) * special.ndtri(np.minimum(lower, upper))

    def mean_scores(self) -> Array:
        """Their mean over the shares, which is that of a truncated normal."""
        middle = self.scores(0.5)
        has_range = self.at > 1e-9
        heights = scipy.stats.norm.pdf(self.scores(0.0)) - scipy.stats.norm.pdf(self.scores(1.0))
        return np.where(has_range, heights / np.where(has_range, self.at, 1), middle)
