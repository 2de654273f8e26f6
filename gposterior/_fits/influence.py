"""How far each unit moves a posterior's means, to first order.

Giving unit i the weight 1 + ε moves the mean of h by ε Cov(h, -η lossᵢ), if the weights are
exponential. FTRL has the weights ν g(λ - ηL) in general. The covariance is then taken under the
normalised slopes ν g′, and multiplied by their sum.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array, Values, take
from gposterior._core.units import unit_losses
from gposterior._core.vectors.weights import thinned
from gposterior._fits.fit import Fit
from gposterior._fits.units import Units

_DRAWS = 8000
_PARTS = 4
_FEWEST_TO_SPLIT = 40


class Sample(NamedTuple):
    """The draws of a fit that its covariances are taken over."""

    draws: Array
    """Their positions in the fit."""
    values: Values
    weights: Array
    total_slope: float
    """1 for exponential weights. Other methods respond to a loss more or less strongly."""


class Covariances(NamedTuple):
    """Of each unit's -η × loss with functions of the parameters, which are on the last axis."""

    by_unit: Array
    sum_error: Array
    """The Monte Carlo error of their sum over the units."""
    scatter: Array
    """Their sum of squares about their mean over the units, less the Monte Carlo noise in it."""
    noisy_scatter: Array
    """The same, with the noise left in."""

    def of(self, functions: slice) -> "Covariances":
        return Covariances(*(array[..., functions] for array in self))


def sample_of(fit: Fit) -> Sample:
    slopes = fit.weights if fit.slopes is None else fit.slopes
    draws, weights = thinned(slopes, len(slopes) if fit.is_exact else _DRAWS)
    return Sample(
        draws=draws, values=take(fit.values, draws), weights=weights, total_slope=slopes.sum()
    )


def covariances(
    fit: Fit, sample: Sample, units: Units, functions: Array, added_losses: Array | None
) -> Covariances:
    """`functions` is draws by functions. `added_losses`, units by draws, join the units' own."""

    def on_part(part: Array) -> Array:
        weights = sample.weights[part] / sample.weights[part].sum()
        weighted = weights[:, None] * (functions[part] - weights @ functions[part])
        total = np.zeros((len(units), functions.shape[1]))
        of_rows = None if units.are_rows else units.of_rows
        for places, losses in unit_losses(fit.losses, sample.draws[part], of_rows):
            total -= fit.rate * (losses @ weighted[places])
        if added_losses is not None:
            total -= added_losses[:, part] @ weighted
        return sample.total_slope * total

    return _pooled(map(on_part, _independent_parts(fit, sample.draws)), units)


def _independent_parts(fit: Fit, draws: Array) -> list[Array]:
    """Positions among `draws`."""
    if fit.is_exact or len(draws) < _FEWEST_TO_SPLIT:
        return [np.arange(len(draws))]
    parts = np.arange(len(draws)) % _PARTS if fit.replicates is None else fit.replicates[draws]
    return [np.flatnonzero(parts == part) for part in np.unique(parts)]


def _pooled(estimates: Iterable[Array], units: Units) -> Covariances:
    """Pool K independent estimates Iₖ, and take the Monte Carlo variance out of their scatter S.

    The square of an estimate is too large by its variance, but the product of two independent ones
    is unbiased. The mean of all such products is (K² S(mean Iₖ) - Σ S(Iₖ)) / (K (K - 1)).
    """

    def scatter(estimate: Array) -> Array:
        return units.counts @ units.centred(estimate) ** 2

    total = squares = np.zeros(())
    sums = []
    for estimate in estimates:
        total = total + estimate
        squares = squares + scatter(estimate)
        sums.append(estimate.sum(axis=0))
    parts = len(sums)
    noisy = scatter(total / parts)
    products = (parts**2 * noisy - squares) / (parts**2 - parts) if parts > 1 else noisy
    return Covariances(
        by_unit=total / parts,
        sum_error=np.std(sums, axis=0) / math.sqrt(max(parts - 1, 1)),
        scatter=products,
        noisy_scatter=noisy,
    )
