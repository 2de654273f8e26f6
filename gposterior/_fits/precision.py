"""How much of a quantity's posterior precision each unit supplies.

For a normal posterior and a standardised quantity z, Cov(z², loss) is the curvature that the loss
adds along z. These shares and the prior's sum to one.
"""

import numpy as np
from scipy import special

from gposterior._core.types import Array
from gposterior._fits.fit import LogPrior, Sample

_DRAWS_PER_TERM = 10
"""What a regression on the parameters needs for each of them."""
_LEAST_TAIL = 1e-12


def squared_normal_scores(quantities: Array, parameters: Array, weights: Array) -> Array:
    """z² for each quantity, draws by quantities.

    What is linear in the parameters is taken out, or an outlier's pull on a scale would count.
    """
    draws = len(weights)
    squares = _normal_scores(quantities, weights) ** 2
    if _DRAWS_PER_TERM * parameters.shape[1] > draws:
        return squares
    linear = _normal_scores(parameters, weights)
    linear -= weights @ linear
    return regression_residuals(squares, linear, weights)


def prior_covariance(prior: LogPrior, sample: Sample, columns: Array) -> Array:
    """Of each column with the log density of the priors that no other variable sets."""
    weights = sample.weights
    log_prior = sum(prior.top_level(sample.values).values(), np.zeros(len(weights)))
    return (weights * (log_prior - weights @ log_prior)) @ (columns - weights @ columns)


def standardised(columns: Array, weights: Array) -> Array:
    centred = columns - weights @ columns
    return centred / (np.sqrt(weights @ centred**2) + 1e-300)


def regression_residuals(responses: Array, predictors: Array, weights: Array) -> Array:
    root = np.sqrt(weights)[:, None]
    return responses - predictors @ np.linalg.lstsq(root * predictors, root * responses)[0]


def _normal_scores(columns: Array, weights: Array) -> Array:
    """Each column, made standard normal by its ranks."""
    order = np.argsort(columns, axis=0)
    below = np.cumsum(weights[order], axis=0) - weights[order] / 2
    scores = np.empty(columns.shape)
    np.put_along_axis(scores, order, special.ndtri(np.clip(below, _LEAST_TAIL, 1 - _LEAST_TAIL)), 0)
    return scores
