"""How much of a quantity's posterior precision each unit supplies.

For a normal posterior and a standardised quantity z, Cov(z², loss) is the curvature that the loss
adds along z. These shares and the prior's sum to one.
"""

import numpy as np
from scipy import special

from gposterior._core.types import Array, named
from gposterior._fits.fit import Groups
from gposterior._fits.influence import Sample

_DRAWS_PER_TERM = 100
"""What a regression on the parameters needs for each of them."""
_LEAST_TAIL = 1e-12


def squared_normal_scores(quantities: Array, sample: Sample, groups: Groups | None) -> Array:
    """z² for each quantity, draws by quantities.

    What is linear in the parameters is taken out, or an outlier's pull on a scale would count. The
    effects of groups are not among those parameters, since they are integrated out.
    """
    draws, weights = len(quantities), sample.weights
    squares = _normal_scores(quantities, weights) ** 2
    effects = groups.effects if groups else {}
    shared = [
        x.reshape(draws, -1) for name, x in named(sample.values).items() if name not in effects
    ]
    parameters = np.hstack([np.empty((draws, 0)), *shared])
    if _DRAWS_PER_TERM * parameters.shape[1] > draws:
        return squares
    linear = _normal_scores(parameters, weights)
    linear -= weights @ linear
    return regression_residuals(squares, linear, weights)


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
