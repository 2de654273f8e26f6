"""Climbing a log density from many points at once, whatever its dimension and its units.

A hierarchy's joint density peaks in the neck of its funnel, often without bound, where there is no
mass. So each effect is integrated out by Laplace's approximation, and what is climbed is about the
marginal density of the scales.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import expit

from gposterior._base.hierarchy import Hierarchy
from gposterior._base.progress import report
from gposterior._base.types import Array
from gposterior._smc.target import Target

_ITERATIONS = 20
"""In a round, after which the widths are measured again."""
_MEMORY = 8
_PROBES, _EFFECT_PROBES = 24, 3
"""The gradients that measure all the widths. Effects hardly interact, so they share a few."""
_GROWTH = 100.0
"""The most that a width grows in a round, since a straight stretch suggests an infinite one."""


class Peaks(NamedTuple):
    points: Array
    widths: Array
    """Of each coordinate, given the others. A width of 0 holds its coordinate."""
    arrived: Array

    def at(self, index: Array | list[int]) -> "Peaks":
        return Peaks(self.points[index], self.widths[index], self.arrived[index])

    def scattered(self, rng: np.random.Generator) -> Array:
        """A point near each peak."""
        return self.points + self.widths * rng.standard_normal(self.points.shape)


def slopes_of(target: Target, points: Array, widths: Array) -> tuple[Array, Array]:
    """The log densities and their gradients, by central differences if the target has none."""
    if target.gradient:
        return target.gradient(points)
    size, d = points.shape
    steps = np.broadcast_to(1e-3 * widths, points.shape)
    shifts = steps[:, :, None] * np.eye(d)
    around = np.stack([points[:, None] + shifts, points[:, None] - shifts])
    up, down = target.log_density(around.reshape(-1, d)).reshape(2, size, d)
    slopes = np.where(steps > 0, (up - down) / (2 * steps), 0)
    is_valid = np.isfinite(slopes).all(axis=1)
    return np.where(is_valid, target.log_density(points), -np.inf), slopes


class Marginal:
    """A target's log density, plus the log width of each effect given its scale s.

    That width is 1 / √(1/s² + q), where q is the precision that the data give the effect.
    """

    def __init__(self, target: Target, point: Array) -> None:
        self.target = target
        self.hierarchy = hierarchy = target.hierarchy(point) or Hierarchy.empty()
        self.links = scipy.sparse.csr_array(
            (hierarchy.slopes[:, 1], hierarchy.parents, hierarchy.starts),
            shape=(len(hierarchy.children), len(point)),
        )
        self.reversed_links = self.links.T

    def _log_scales(self, points: Array) -> Array:
        return self.hierarchy.intercepts[:, 1] + (self.links @ points.T).T

    def log_precisions(self, peaks: Peaks) -> Array:
        """log q, from how much narrower each effect is than its prior."""
        log_scales = self._log_scales(peaks.points)
        log_widths = np.log(peaks.widths[:, self.hierarchy.children])
        shrinkage = np.expm1(2 * (self.hierarchy.centred * log_scales - log_widths))
        return np.log(np.clip(shrinkage, 1e-3, 1e300)) - 2 * log_scales

    def __call__(self, points: Array, widths: Array, log_precisions: Array) -> tuple[Array, Array]:
        heights, slopes = slopes_of(self.target, points, widths)
        if not len(centred := self.hierarchy.centred):
            return heights, slopes
        log_scales = self._log_scales(points)
        log_odds = log_precisions + 2 * log_scales
        log_volumes = (centred * log_scales - np.logaddexp(0, log_odds) / 2).sum(axis=1)
        by_scale = centred - expit(log_odds)
        return heights + log_volumes, slopes + (self.reversed_links @ by_scale.T).T

    def widths(self, points: Array, widths: Array) -> Array:
        """From the diagonal of the Hessian. Coordinates that share a probe blur each other."""
        size, d = points.shape
        is_effect = np.isin(np.arange(d), self.hierarchy.children)
        of_others = np.cumsum(~is_effect) % _PROBES
        of_effects = _PROBES + np.cumsum(is_effect) % _EFFECT_PROBES
        probes, probe_of = np.unique(
            np.where(is_effect, of_effects, of_others), return_inverse=True
        )
        # Mixed signs let the blur cancel.
        steps = 1e-2 * widths * np.random.default_rng(0).choice([-1, 1], d)
        is_moved = np.arange(len(probes) + 1)[:, None] == probe_of
        moved = (points + is_moved[:, None] * steps).reshape(-1, d)
        slopes = slopes_of(self.target, moved, np.tile(widths, (len(is_moved), 1)))[1]
        slopes = slopes.reshape(-1, size, d)
        bends = abs((slopes[probe_of, :, np.arange(d)].T - slopes[-1]) / steps)
        return np.where(np.isfinite(bends), np.minimum(bends**-0.5, _GROWTH * widths), widths)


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
        climbed = partial(
            surface, widths=before.widths, log_precisions=surface.log_precisions(before)
        )
        points[at], gains = _lbfgs(climbed, before.points, before.widths, tolerance / 100)
        widths[at] = surface.widths(points[at], before.widths)
        has_changed = (abs(np.log(widths[at] / before.widths)) > 1).any(axis=1)
        peaks.arrived[at] = (gains < tolerance) & ~has_changed
        report()
    return peaks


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
