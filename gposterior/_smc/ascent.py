"""Climbing a log density from many points at once, whatever its dimension and its units."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._smc.marginal import Marginal
from gposterior._smc.target import Target

_ITERATIONS = 20
"""In a round, after which the widths are measured again."""
_MEMORY = 8
_FAR_ROUNDS = 40
_FAR_TOLERANCE = 1e-3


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


@np.errstate(all="ignore")
def ascend(surface: Marginal, points: Array, widths: Array, rounds: int, tolerance: float) -> Peaks:
    """A point has arrived once a round gains less than `tolerance` and leaves its widths alone."""
    points = points.copy()
    widths = surface.widths(points, np.broadcast_to(widths, points.shape))
    peaks = Peaks(points, widths, np.zeros(len(points), bool))
    for _ in range(rounds):
        at = np.flatnonzero(~peaks.arrived)
        if not len(at):
            break
        before = peaks.at(at)
        log_precisions = surface.log_precisions(before.points, before.widths)
        climbed = partial(surface, widths=before.widths, log_precisions=log_precisions)
        points[at], gains = _lbfgs(climbed, before.points, before.widths, tolerance / 100)
        widths[at] = surface.widths(points[at], before.widths)
        has_changed = (abs(np.log(widths[at] / before.widths)) > 1).any(axis=1)
        peaks.arrived[at] = (gains < tolerance) & ~has_changed
        report()
    return peaks


@np.errstate(all="ignore")
def from_afar(target: Target, points: Array) -> tuple[Marginal, Peaks]:
    """A flat prior gives no hint of the units, so the peak may be orders of magnitude away."""
    surface = Marginal(target, np.median(points, axis=0))
    widths = 1.0 - target.discrete
    return surface, ascend(surface, surface.centred(points), widths, _FAR_ROUNDS, _FAR_TOLERANCE)


def _lbfgs(
    surface: Callable[[Array], tuple[Array, Array]], points: Array, widths: Array, tolerance: float
) -> tuple[Array, Array]:
    """The ends and the gains. Each point has one trial a step, with a stride of its own."""
    heights, slopes = surface(points)
    first = heights
    slopes = np.nan_to_num(slopes * widths)
    strides = np.ones(len(points))
    memory: deque[tuple[Array, Array, Array]] = deque(maxlen=_MEMORY)
    for _ in range(_ITERATIONS):
        directions = _two_loops(slopes, memory)
        promised = np.vecdot(slopes, directions)
        if not (promised > tolerance).any():
            break
        steps = strides[:, None] * directions
        found, new = surface(points + steps * widths)
        is_better = found > heights
        steps = np.where(is_better[:, None], steps, 0)
        new = np.where(is_better[:, None], new * widths, slopes)
        curvatures = np.vecdot(steps, slopes - new)
        memory.append((steps, slopes - new, np.where(curvatures > 0, 1 / curvatures, 0)))
        is_short = np.vecdot(new, directions) > 0.35 * promised
        strides = np.where(is_better, np.where(is_short, 2 * strides, 1), strides / 6)
        points = points + steps * widths
        heights = np.where(is_better, found, heights)
        slopes = new
    return points, heights - first


def _two_loops(slopes: Array, memory: deque[tuple[Array, Array, Array]]) -> Array:
    """The inverse Hessian of L-BFGS times the slopes (Nocedal 1980)."""
    directions, shares = slopes.copy(), []
    for step, change, weight in reversed(memory):
        shares.append(weight * np.vecdot(step, directions))
        directions -= shares[-1][:, None] * change
    for (step, change, weight), share in zip(memory, reversed(shares), strict=True):
        directions += (share - weight * np.vecdot(change, directions))[:, None] * step
    return directions
