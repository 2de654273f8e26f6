"""The check that only a robust posterior needs.

The density power loss is negative where the rows are fitted, and rises to a plateau of about zero
elsewhere. So the posterior never rules out the tails of the prior. If the prior is wide, those
tails can drive a mean or an sd, although they hold little weight.
"""

import math

import numpy as np

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.types import Array, named
from gposterior._core.vectors.weights import expectation, normalised
from gposterior._posteriors import draws
from gposterior._posteriors.record import PosteriorData

_NEGLIGIBLE_WEIGHT = 1e-12
_MOST_WIDENING = 2
"""A parameter's sd, over its sd in the core."""


def plateau(data: PosteriorData) -> Diagnostic | None:
    """Compare each parameter's moments with those in the core, where the rows are fitted."""
    strategy = data.strategy
    if not (strategy.robustness and data.rounds) or strategy.method == "chi2":
        return None
    core_weights = _core_weights(data)
    if core_weights is None:
        return None
    for name, array in named(draws.reported(data)).items():
        for column in array.reshape(len(array), -1).T:
            mean, sd = _mean_and_sd(column, data.weights)
            core_mean, core_sd = _mean_and_sd(column, core_weights)
            if core_sd and (sd > _MOST_WIDENING * core_sd or abs(mean - core_mean) > core_sd):
                return diagnostic(
                    "plateau", name=name, mean=mean, sd=sd, core_mean=core_mean, core_sd=core_sd
                )
    return None


def _core_weights(data: PosteriorData) -> Array | None:
    """The posterior on the nodes whose loss is at least half way from zero to the least.

    None if all the weight is on those nodes, or none of it.
    """
    strategy = data.strategy
    low = strategy.loss_range[0] if strategy.loss_range else 0.0
    unscaled_totals = strategy.width * data.totals + data.rounds * low
    is_core = unscaled_totals <= unscaled_totals.min() / 2
    if data.weights[~is_core].sum() < _NEGLIGIBLE_WEIGHT:
        return None
    if not np.isfinite(data.log_weights[is_core]).any():
        return None
    return np.exp(normalised(np.where(is_core, data.log_weights, -np.inf)))


def _mean_and_sd(x: Array, weights: Array) -> tuple[float, float]:
    mean = expectation(weights, x)
    with np.errstate(over="ignore"):
        return mean, math.sqrt(expectation(weights, (x - mean) ** 2))
