"""Whether an expected loss is infinite, which no sample can show: every node's loss is finite.

If the loss times the density does not fall off along lines parallel to an axis, its integral along
them diverges, and so does the whole.
"""

import math
from collections.abc import Iterator

import numpy as np

from gposterior._core.types import Array, take
from gposterior._models.evaluator import Evaluator
from gposterior._models.prior import Prior
from gposterior._nodes import flat

_LINES = 3
"""In each direction, each from another draw of the prior. All must diverge."""
_AXES_OF_A_VARIABLE = 8
_PRIOR_DRAWS = 64
_LARGEST_SCALE = 1e100
_RADII = 2.0 ** (np.arange(-2, 64) / 2)
"""The distances along a line, in interquartile ranges of the prior."""
_DEPTH = 100.0
"""A line ends where the prior's log density has fallen by this much, as the sampler's moves do."""
_LEVEL = -0.01
"""A log integrand that changes by more than this from one radius to the next is not falling."""
_LAST_RADII = 3


def divergent_variable(model: Evaluator, t: int, rate: float) -> str | None:
    """The variable whose tail makes round t's loss have no mean under ν exp(-rate × past loss)."""
    prior = model.prior
    if not (prior and prior.dimensions) or flat.is_flat(model):
        return None
    for name, points in _lines(prior):
        log_prior, values = prior.evaluate(points)
        by_line = log_prior.reshape(-1, len(_RADII))
        near = np.flatnonzero((by_line > by_line[:, :1] - _DEPTH).ravel())
        if not near.size:
            continue
        losses = np.full((t + 1, len(points)), np.nan)
        try:
            losses[:, near] = model.at(take(values, near))(0, t + 1)
        except (ValueError, ArithmeticError):  # A loss need not work so far out.
            continue
        with np.errstate(all="ignore"):
            log_density = log_prior - rate * losses[:t].sum(axis=0)
            shape = by_line.shape
            lines = zip(log_density.reshape(shape), losses[t].reshape(shape), strict=True)
            diverging = np.array([_diverges(*line) for line in lines])
        if diverging.reshape(-1, _LINES).all(axis=1).any():
            return name
    return None


def _lines(prior: Prior) -> Iterator[tuple[str, Array]]:
    """For each variable, points by axis, direction, line and radius."""
    draws = prior.draw(_PRIOR_DRAWS, np.random.default_rng(0))
    draws = draws[np.isfinite(draws).all(axis=1)]
    if len(draws) < _LINES:
        return
    quartiles = np.quantile(draws, [0.25, 0.75], axis=0)
    scale = np.minimum(np.ptp(quartiles, axis=0), _LARGEST_SCALE)
    for name, columns in prior.columns.items():
        axes = np.arange(prior.dimensions)[columns][:_AXES_OF_A_VARIABLE]
        steps = np.zeros((len(axes), 2, 1, len(_RADII), prior.dimensions))
        for k, axis in enumerate(axes):
            steps[k, :, 0, :, axis] = np.outer([-1, 1], scale[axis] * _RADII)
        if len(axes):
            yield name, (draws[:_LINES, None] + steps).reshape(-1, prior.dimensions)


def _diverges(log_density: Array, loss: Array) -> bool:
    # Radii grow geometrically, so each stands for a length in proportion to it.
    log_integrand = log_density + np.log(_RADII) + np.log(loss - loss[0])
    last = log_integrand[np.isfinite(log_integrand)][-_LAST_RADII:]
    return len(last) == _LAST_RADII and np.diff(last).min() > _LEVEL and loss[0] < math.inf
