"""Nodes for where a drifting posterior is going.

Every new node pays for all the rows so far, so a stream that keeps moving must get far on each.
"""

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.weights import resample
from gposterior._smc.proposals.affine import Affine, fit_moments, fit_upright
from gposterior._smc.proposals.mixture import Mixture

_SPACING = 1.5
"""Between steps, in posterior sds."""
_MOST_STEPS = 48
DRAWS_PER_STEP = 150
_BEYOND_CHANCE = 6.0
"""A squared move is a drift if it is so many times what new rows would give by chance."""
_FITTED_DRAWS = 2000


def ahead(points: Array, weights: Array, earlier: Array, growth: float) -> Mixture | None:
    """The posterior's shape, repeated along the line from its `earlier` mean.

    `growth` is the rows since then, over the rows then. None if chance explains the move.
    """
    draws = points[resample(weights, _FITTED_DRAWS, 0.5)]
    shape = fit_moments(draws, fit_upright(draws), _FITTED_DRAWS // 2)
    move = weights @ points - earlier
    distance = float(np.linalg.norm(move @ shape.inverse))
    if not distance**2 > _BEYOND_CHANCE * points.shape[1] * growth:
        return None
    distance_until_rows_double = distance * (1 + growth) / growth
    steps = min(round(distance_until_rows_double / _SPACING), _MOST_STEPS)
    if not steps:
        return None
    means = shape.mean + np.outer(np.arange(1, steps + 1) * _SPACING / distance, move)
    parts = [Affine(mean, shape.root, shape.inverse, 4 * shape.df) for mean in means]
    return Mixture(parts, np.full(steps, 1 / steps))
