"""Whether an expected loss is infinite, which no sample can show: every node's loss is finite.

If the loss times the density does not fall off along lines parallel to an axis, its integral along
them diverges, and so does the whole.
"""

import math
from collections.abc import Iterator

import numpy as np

from gposterior._core.types import Array, take
from gposterior._models.evaluator import Evaluator

_LINES, _AXES_OF_A_VARIABLE = 3, 8
_RADII = 2.0 ** (np.arange(-2, 64) / 2)
_DEPTH = 100.0
"""A line ends where the prior's log density has fallen by this much, as the sampler's moves do."""
_LEVEL = -0.01
"""A log integrand that changes by more than this from one radius to the next is not falling."""


def divergent_variable(model: Evaluator, t: int, rate: float) -> str | None:
    """The variable whose tail makes round t's loss have no mean under ν exp(-rate × past loss)."""
    prior = model.prior
    if not (prior and prior.dimensions and prior.is_proper):
        return None
    for name, points in _lines(model):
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
            lines = zip(*(x.reshape(by_line.shape) for x in (log_density, losses[t])), strict=True)
            diverging = np.array([_diverges(*line) for line in lines])
        if diverging.reshape(-1, _LINES).all(axis=1).any():
            return name
    return None


def _lines(model: Evaluator) -> Iterator[tuple[str, Array]]:
    """For each variable, points by axis, direction, line and radius."""
    assert model.prior
    draws = model.prior.draw(64, np.random.default_rng(0))
    draws = draws[np.isfinite(draws).all(axis=1)]
    if len(draws) < _LINES:
        return
    scale = np.minimum(np.ptp(np.quantile(draws, [0.25, 0.75], axis=0), axis=0), 1e100)
    for name, columns in model.prior.columns.items():
        axes = np.arange(model.prior.dimensions)[columns][:_AXES_OF_A_VARIABLE]
        steps = np.zeros((len(axes), 2, 1, len(_RADII), model.prior.dimensions))
        for k, axis in enumerate(axes):
            steps[k, :, 0, :, axis] = np.outer([-1, 1], scale[axis] * _RADII)
        if len(axes):
            yield name, (draws[:_LINES, None] + steps).reshape(-1, model.prior.dimensions)


def _diverges(log_density: Array, loss: Array) -> bool:
    # Radii grow geometrically, so each stands for a length in proportion to it.
    log_integrand = log_density + np.log(_RADII) + np.log(loss - loss[0])
    last = log_integrand[np.isfinite(log_integrand)][-3:]
    return len(last) == 3 and np.diff(last).min() > _LEVEL and loss[0] < math.inf
