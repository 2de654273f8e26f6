"""Nodes for where a drifting posterior is going.

Every new node pays for all the rows so far, so a stream that keeps moving must get far on each.
"""

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.weights import resample
from gposterior._smc.proposals.affine import Affine, fit_moments, fit_upright
from gposterior._smc.proposals.mixture import Mixture

_SPACING, _MOST_STEPS = 1.5, 48
"""In posterior sds."""
DRAWS_A_STEP = 150
_BEYOND_CHANCE = 6.0
_FITTED = 2000


def ahead(points: Array, weights: Array, earlier: Array, growth: float) -> Mixture | None:
    """The posterior's shape, repeated along the line from its `earlier` mean.

    `growth` is the rows since then, over the rows then. None if chance explains the move.
    """
    draws = points[resample(weights, _FITTED, 0.5)]
    shape, move = fit_moments(draws, fit_upright(draws), _FITTED // 2), weights @ points - earlier
    distance = float(np.linalg.norm(move @ shape.inverse))
    if not distance**2 > _BEYOND_CHANCE * points.shape[1] * growth:
        return None
    until_doubled = distance * (1 + growth) / growth
    steps = np.arange(1, min(round(until_doubled / _SPACING), _MOST_STEPS) + 1)
    means = shape.mean + np.outer(steps * _SPACING / distance, move)
    parts = [Affine(x, shape.root, shape.inverse, 4 * shape.df) for x in means]
    return Mixture(parts, np.full(len(parts), 1 / len(parts))) if parts else None
