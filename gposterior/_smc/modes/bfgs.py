"""An optimiser that needs only the log density, and evaluates it at many points in one call."""

from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array
from gposterior._smc.target import LogDensity

_STRIDES = 4.0 ** np.arange(-4, 4)
"""The line search tries all these multiples of the quasi-Newton step at once."""
DIFFERENCE_STEP = 1e-3
"""In widths."""
MOST_GROWTH = 100.0
"""Of a width in one iteration, since a straight stretch suggests an infinite one."""
_LEAST_GAIN = 1e-3
_LEAST_SQUARED_SLOPE = 0.1
"""A point has arrived when its gain, and its gradient in widths, are below these."""


class Maxima(NamedTuple):
    points: Array
    heights: Array
    """The log densities there."""
    widths: Array
    """Of each coordinate, given the others. They are NaN at a point that is short of a peak."""

    def joined(self, other: "Maxima") -> "Maxima":
        return Maxima(*map(np.concatenate, zip(self, other, strict=True)))


def maximise(log_density: LogDensity, points: Array, scale: Array, iterations: int) -> Maxima:
    """BFGS from all the points at once, by central differences. A scale of 0 holds a coordinate."""
    size, d = points.shape
    points = points.copy()
    heights = log_density(points)
    slopes = np.zeros((size, d))
    steps = np.zeros((size, d))
    covariances = np.tile(np.diag(scale**2), (size, 1, 1))  # Minus the inverse Hessians
    widths = np.tile(scale, (size, 1))
    is_active = heights > -np.inf
    has_arrived = np.zeros(size, bool)
    for iteration in range(iterations):
        active = np.flatnonzero(is_active)
        if not len(active):
            break
        new_slopes, curvatures = _differences(
            log_density, points[active], heights[active], DIFFERENCE_STEP * widths[active]
        )
        measured_widths = np.minimum(curvatures**-0.5, MOST_GROWTH * widths[active])
        widths[active] = np.where(curvatures > 0, measured_widths, widths[active])

        # Where the last step showed no curvature, BFGS begins again from the widths.
        updated, is_concave = _update(
            covariances[active], steps[active], slopes[active] - new_slopes
        )
        diagonal = widths[active, :, None] ** 2 * np.eye(d)
        is_updated = is_concave & (iteration > 0)
        covariances[active] = np.where(is_updated[:, None, None], updated, diagonal)

        directions = np.einsum("ijk,ik->ij", covariances[active], new_slopes)
        best_points, best_heights = _line_search(log_density, points[active], directions)
        gains = best_heights - heights[active]
        slopes[active] = new_slopes
        steps[active] = np.where(gains[:, None] > 0, best_points - points[active], 0)
        points[active] += steps[active]
        heights[active] += np.maximum(gains, 0)

        squared_slopes = np.sum((new_slopes * widths[active]) ** 2, axis=1)
        has_arrived[active] = (gains < _LEAST_GAIN) & (squared_slopes < _LEAST_SQUARED_SLOPE)
        is_active[active] = ~has_arrived[active] & ((gains > 0) | is_concave)
    return Maxima(points, heights, np.where(has_arrived[:, None], widths, np.nan))


def either_side(log_density: LogDensity, points: Array, steps: Array) -> tuple[Array, Array]:
    """The log density a step up and a step down each coordinate, from each point."""
    size, d = points.shape
    shifts = steps[:, :, None] * np.eye(d)
    shifted = np.stack([points[:, None] + shifts, points[:, None] - shifts])
    up, down = log_density(shifted.reshape(-1, d)).reshape(2, size, d)
    return up, down


def _differences(
    log_density: LogDensity, points: Array, heights: Array, steps: Array
) -> tuple[Array, Array]:
    """The gradient, and minus the diagonal of the Hessian."""
    up, down = either_side(log_density, points, steps)
    is_valid = np.isfinite(up + down) & (steps > 0)
    slopes = np.where(is_valid, (up - down) / (2 * steps), 0)
    curvatures = np.where(is_valid, (2 * heights[:, None] - up - down) / steps**2, 0)
    return slopes, curvatures


def _update(covariances: Array, steps: Array, slope_falls: Array) -> tuple[Array, Array]:
    """BFGS's new inverse Hessians, and whether the density was concave along each step."""
    curvatures = np.sum(steps * slope_falls, axis=1)[:, None, None]
    projections = np.eye(steps.shape[1]) - steps[:, :, None] * slope_falls[:, None] / curvatures
    along_steps = steps[:, :, None] * steps[:, None] / curvatures
    updated = projections @ covariances @ projections.mT + along_steps
    return updated, curvatures[:, 0, 0] > 0


def _line_search(log_density: LogDensity, points: Array, directions: Array) -> tuple[Array, Array]:
    """The highest trial along each point's direction, and its log density."""
    size, d = points.shape
    trials = points[:, None] + _STRIDES[:, None] * directions[:, None]
    heights = log_density(trials.reshape(-1, d)).reshape(size, -1)
    return trials[np.arange(size), heights.argmax(axis=1)], heights.max(axis=1)
