"""A log density as an optimiser should see it.

A hierarchy's joint density peaks in the neck of its funnel, often without bound, where there is no
mass. So each effect is integrated out by Laplace's approximation, which leaves about the marginal
density of the scales. Effects are also centred, since strong data bend the non-centred form into a
thin ridge.
"""

import numpy as np
import scipy
from scipy.special import expit

from gposterior._core.hierarchy import Hierarchy
from gposterior._core.types import Array
from gposterior._smc.target import Target

_PROBES, _EFFECT_PROBES = 24, 3
"""The gradients that measure all the widths. Effects hardly interact, so they share a few."""
_GROWTH = 100.0
"""The most that a width grows at once, since a straight stretch suggests an infinite one."""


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

    That width is 1 / √(1/s² + q), where q is the precision that the data give the effect. Points
    are in centred coordinates, which `centred` and `restored` convert from and to the target's.
    """

    def __init__(self, target: Target, point: Array) -> None:
        hierarchy = target.hierarchy(point) or Hierarchy.empty()
        self.target, self.children = target, hierarchy.children
        self.intercepts = hierarchy.intercepts.T.ravel()
        shape = len(self.children), len(point)
        links = [
            scipy.sparse.csr_array((x, hierarchy.parents, hierarchy.starts), shape=shape)
            for x in hierarchy.slopes.T
        ]
        self.links = scipy.sparse.vstack(links, format="csr")
        """From the coordinates to every effect's location, and then to every log scale."""
        self.reversed_links = self.links.T
        self.is_converted = ~hierarchy.centred & ~np.isin(self.children, hierarchy.parents)
        self.is_centred = hierarchy.centred | self.is_converted

    def _parents_say(self, points: Array) -> tuple[Array, Array]:
        """The effects' locations and log scales."""
        both = self.intercepts + (self.links @ points.T).T
        return both[:, : len(self.children)], both[:, len(self.children) :]

    def _conversion(self, points: Array) -> tuple[Array, Array]:
        """m and s in θ = m + s z, where z is the target's coordinate and θ the centred one."""
        locations, log_scales = self._parents_say(points)
        return self.is_converted * locations, np.exp(self.is_converted * log_scales)

    def centred(self, points: Array) -> Array:
        locations, scales = self._conversion(points)
        points = points.copy()
        points[:, self.children] = locations + scales * points[:, self.children]
        return points

    def restored(self, points: Array) -> Array:
        locations, scales = self._conversion(points)
        points = points.copy()
        points[:, self.children] = (points[:, self.children] - locations) / scales
        return points

    def joint(self, points: Array, widths: Array) -> tuple[Array, Array]:
        """The target's own log density and gradient, in the centred coordinates."""
        if not self.is_converted.any():
            return slopes_of(self.target, points, widths)
        locations, scales = self._conversion(points)
        own, widths = points.copy(), np.broadcast_to(widths, points.shape).copy()
        own[:, self.children] = standard = (points[:, self.children] - locations) / scales
        widths[:, self.children] /= scales
        heights, slopes = slopes_of(self.target, own, widths)
        by_standard = slopes[:, self.children]
        slopes[:, self.children] = by_standard / scales
        by_parents = np.hstack([by_standard / scales, by_standard * standard + 1])
        slopes -= (self.reversed_links @ (np.tile(self.is_converted, 2) * by_parents).T).T
        return np.fmax(heights - np.log(scales).sum(axis=1), -np.inf), slopes

    def log_precisions(self, points: Array, widths: Array) -> Array:
        """log q, from how much narrower each effect is than its prior."""
        log_scales = self._parents_say(points)[1]
        log_widths = np.log(widths[:, self.children])
        shrinkage = np.expm1(2 * (self.is_centred * log_scales - log_widths))
        return np.log(np.clip(shrinkage, 1e-3, 1e300)) - 2 * log_scales

    def __call__(self, points: Array, widths: Array, log_precisions: Array) -> tuple[Array, Array]:
        heights, slopes = self.joint(points, widths)
        if not len(self.children):
            return heights, slopes
        log_scales = self._parents_say(points)[1]
        log_odds = log_precisions + 2 * log_scales
        log_widths = self.is_centred * log_scales - np.logaddexp(0, log_odds) / 2
        by_parents = np.hstack([np.zeros(log_odds.shape), self.is_centred - expit(log_odds)])
        return heights + log_widths.sum(axis=1), slopes + (self.reversed_links @ by_parents.T).T

    def widths(self, points: Array, widths: Array) -> Array:
        """From the diagonal of the Hessian. Coordinates that share a probe blur each other."""
        size, d = points.shape
        is_effect = np.isin(np.arange(d), self.children)
        of_others = np.cumsum(~is_effect) % _PROBES
        of_effects = _PROBES + np.cumsum(is_effect) % _EFFECT_PROBES
        probes, probe_of = np.unique(
            np.where(is_effect, of_effects, of_others), return_inverse=True
        )
        # Mixed signs let the blur cancel.
        steps = 1e-2 * widths * np.random.default_rng(0).choice([-1, 1], d)
        is_moved = np.arange(len(probes) + 1)[:, None] == probe_of
        moved = (points + is_moved[:, None] * steps).reshape(-1, d)
        slopes = self.joint(moved, np.tile(widths, (len(is_moved), 1)))[1]
        slopes = slopes.reshape(-1, size, d)
        bends = abs((slopes[probe_of, :, np.arange(d)].T - slopes[-1]) / steps)
        measured = np.minimum(bends**-0.5, _GROWTH * widths)
        return np.where(np.isfinite(bends), measured, widths / _GROWTH)  # The probe overshot.
