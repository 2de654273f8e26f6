"""The variance of a posterior mean between data sets, with its degrees of freedom.

If a unit moves the mean by I to first order and by J when it is left out, the variance is Σ IJ.
That is unbiased in a right linear model, where it is HC2 for rows and close to CR2 for clusters.
Σ I² alone is the infinitesimal jackknife (Giordano and Broderick 2023), which is too small wherever
units have leverage.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from gposterior._core.types import Array
from gposterior._fits.moves import Moves


class Variance(NamedTuple):
    """Each array has an entry for each quantity."""

    estimate: Array
    df: Array
    error: Array
    """The Monte Carlo error of the estimate."""

    def half_width(self, prob: float) -> Array:
        return special.stdtrit(self.df, (1 + prob) / 2) * np.sqrt(np.maximum(self.estimate, 0))


def adjusted_moves(moves: Moves) -> Array:
    """Each unit's move with its leverage allowed for, so that the squares sum to the variance."""
    counts = moves.units.counts
    # The moves sum to minus that of the prior, which is the same in every data set.
    mean = counts @ moves.first_order / counts.sum()
    first_order = moves.first_order - mean
    products = np.maximum(first_order * (moves.left_out - mean), first_order**2)
    return np.sign(first_order) * np.sqrt(products)


def one_way(moves: Moves) -> Variance:
    counts = moves.units.counts
    # The square of an estimate is too large by its Monte Carlo variance.
    estimate = counts @ (adjusted_moves(moves) ** 2 - moves.noise)
    shares = np.maximum(moves.shares, 0)
    effective_units = (counts @ shares) ** 2 / (counts @ shares**2 + 1e-300)
    return Variance(
        estimate=estimate, df=np.maximum(effective_units - 1, 1), error=moves.product_error
    )


def two_way(first: Variance, second: Variance, both: Variance) -> Variance:
    """`both` is over the cells where the two ways meet (Cameron, Gelbach and Miller 2011)."""
    estimate = first.estimate + second.estimate - both.estimate
    return Variance(
        estimate=np.max([estimate, first.estimate, second.estimate], axis=0),
        df=np.minimum(first.df, second.df),
        error=np.hypot(first.error, second.error),
    )
