"""Climbing a log density from many points at once, whatever its dimension and its units.

Each round measures the width of every coordinate, and runs L-BFGS in units of those widths.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._smc.modes.marginal import Marginal

_ITERATIONS = 20
"""In a round, after which the widths are measured again."""
_MEMORY = 8
_STILL_STEEP = 0.35
"""A stride doubles if the slope along it is still this share of what it was."""
_BACKTRACKING = 6
"""A stride that gains nothing is divided by this."""


class Peaks(NamedTuple):
    """In the centred coordinates of a `Marginal`."""

    points: Array
    widths: Array
    """Of each coordinate, given the others. A width of 0 holds its coordinate."""
    arrived: Array

    def at(self, index: Array | list[int]) -> "Peaks":
        return Peaks(self.points[index], self.widths[index], self.arrived[index])

    def scattered(self, rng: np.random.Generator) -> Array:
        """A point near each peak."""
        return self.points + self.widths * rng.standard_normal(self.points.shape)


class _Secant(NamedTuple):
    """What L-BFGS remembers of one step of every point: s, y and ρ in Nocedal's notation."""

    steps: Array
    slope_falls: Array
    inverse_curvatures: Array


@np.errstate(all="ignore")
def ascend(surface: Marginal, points: Array, widths: Array, rounds: int, tolerance: float) -> Peaks:
    """A point has arrived once a round gains less than `tolerance` and leaves its widths alone."""
    points = points.copy()
    widths = surface.widths(points, np.broadcast_to(widths, points.shape))
    arrived = np.zeros(len(points), bool)
    for _ in range(rounds):
        active = np.flatnonzero(~arrived)
        if not len(active):
            break
        old_points = points[active]
        old_widths = widths[active]
        log_precisions = surface.log_precisions(old_points, old_widths)
        objective = partial(surface, widths=old_widths, log_precisions=log_precisions)
        points[active], gains = _lbfgs(objective, old_points, old_widths, tolerance / 100)
        widths[active] = surface.widths(points[active], old_widths)
        has_new_widths = (abs(np.log(widths[active] / old_widths)) > 1).any(axis=1)
        arrived[active] = (gains < tolerance) & ~has_new_widths
        report()
    return Peaks(points, widths, arrived)


def _lbfgs(
    objective: Callable[[Array], tuple[Array, Array]],
    points: Array,
    widths: Array,
    tolerance: float,
) -> tuple[Array, Array]:
    """The ends and the gains. Each point has one trial a step, with a stride of its own."""
    first_heights, slopes = objective(points)
    heights = first_heights
    slopes = np.nan_to_num(slopes * widths)
    strides = np.ones(len(points))
    memory: deque[_Secant] = deque(maxlen=_MEMORY)
    for _ in range(_ITERATIONS):
        directions = _two_loops(slopes, memory)
        predicted_gains = np.vecdot(slopes, directions)
        if not (predicted_gains > tolerance).any():
            break
        steps = strides[:, None] * directions
        trial_heights, trial_slopes = objective(points + steps * widths)
        is_better = trial_heights > heights
        steps = np.where(is_better[:, None], steps, 0)
        new_slopes = np.where(is_better[:, None], trial_slopes * widths, slopes)

        slope_falls = slopes - new_slopes
        curvatures = np.vecdot(steps, slope_falls)
        memory.append(_Secant(steps, slope_falls, np.where(curvatures > 0, 1 / curvatures, 0)))

        was_short = np.vecdot(new_slopes, directions) > _STILL_STEEP * predicted_gains
        strides_after_gain = np.where(was_short, 2 * strides, 1)
        strides = np.where(is_better, strides_after_gain, strides / _BACKTRACKING)
        points = points + steps * widths
        heights = np.where(is_better, trial_heights, heights)
        slopes = new_slopes
    return points, heights - first_heights


def _two_loops(slopes: Array, memory: deque[_Secant]) -> Array:
    """The inverse Hessian of L-BFGS times the slopes (Nocedal 1980)."""
    directions = slopes.copy()
    alphas = []
    for secant in reversed(memory):
        alpha = secant.inverse_curvatures * np.vecdot(secant.steps, directions)
        directions -= alpha[:, None] * secant.slope_falls
        alphas.append(alpha)
    for secant, alpha in zip(memory, reversed(alphas), strict=True):
        beta = secant.inverse_curvatures * np.vecdot(secant.slope_falls, directions)
        directions += (alpha - beta)[:, None] * secant.steps
    return directions
