"""A log density as an optimiser should see it.

A hierarchy's joint density peaks in the neck of its funnel, often without bound, where there is no
mass. So each effect is integrated out by Laplace's approximation, which leaves about the marginal
density of the scales. Effects are also centred, since strong data bend the non-centred form into a
thin ridge.

Here and in the optimisers, `heights` are log densities and `slopes` are their gradients.
"""

import numpy as np
import scipy
from scipy.special import expit

from gposterior._core.hierarchy import Hierarchy
from gposterior._core.types import Array
from gposterior._smc.modes.bfgs import DIFFERENCE_STEP, MOST_GROWTH, either_side
from gposterior._smc.target import Target

_PROBES = 24
_EFFECT_PROBES = 3
"""The gradients that measure all the widths. Effects hardly interact, so they share a few."""
_PROBE_STEP = 1e-2
"""In widths."""


def slopes_of(target: Target, points: Array, widths: Array) -> tuple[Array, Array]:
    """The log densities and their gradients, by central differences if the target has none."""
    if target.gradient:
        return target.gradient(points)
    steps = np.broadcast_to(DIFFERENCE_STEP * widths, points.shape)
    up, down = either_side(target.log_density, points, steps)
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
        self.target = target
        self.children = hierarchy.children
        self.intercepts = hierarchy.intercepts.T.ravel()
        shape = (len(self.children), len(point))
        links = [
            scipy.sparse.csr_array((slopes, hierarchy.parents, hierarchy.starts), shape=shape)
            for slopes in hierarchy.slopes.T
        ]
        self.links = scipy.sparse.vstack(links, format="csr")
        """From the coordinates to every effect's location, and then to every log scale."""
        self.reversed_links = self.links.T
        self.is_converted = ~hierarchy.centred & ~np.isin(self.children, hierarchy.parents)
        """The non-centred effects that are centred here. Parents of others are left as they are."""
        self.is_centred = hierarchy.centred | self.is_converted

    def effects_scaled(self) -> Array:
        """For each coordinate, the number of effects whose scale depends on it."""
        return (self.links[len(self.children) :] != 0).sum(axis=0)

    def _locations_and_log_scales(self, points: Array) -> tuple[Array, Array]:
        both = self.intercepts + (self.links @ points.T).T
        return both[:, : len(self.children)], both[:, len(self.children) :]

    def _to_parents(self, by_locations_and_log_scales: Array) -> Array:
        """The chain rule, from a gradient in those to one in the coordinates that set them."""
        return (self.reversed_links @ by_locations_and_log_scales.T).T

    def _conversion(self, points: Array) -> tuple[Array, Array]:
        """m and s in θ = m + s z, where z is the target's coordinate and θ the centred one."""
        locations, log_scales = self._locations_and_log_scales(points)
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
        z = (points[:, self.children] - locations) / scales
        target_points = points.copy()
        target_points[:, self.children] = z
        target_widths = np.broadcast_to(widths, points.shape).copy()
        target_widths[:, self.children] /= scales
        heights, slopes = slopes_of(self.target, target_points, target_widths)

        # The chain rule for z = (θ - m) / s, whose Jacobian is 1 / s.
        by_z = slopes[:, self.children]
        slopes[:, self.children] = by_z / scales
        against_parents = np.hstack([by_z / scales, by_z * z + 1])
        slopes -= self._to_parents(np.tile(self.is_converted, 2) * against_parents)
        heights = heights - np.log(scales).sum(axis=1)
        return np.fmax(heights, -np.inf), slopes  # NaN becomes -∞.

    def log_precisions(self, points: Array, widths: Array) -> Array:
        """log q, from how much narrower each effect is than its prior."""
        _, log_scales = self._locations_and_log_scales(points)
        log_widths = np.log(widths[:, self.children])
        shrinkage = np.expm1(2 * (self.is_centred * log_scales - log_widths))  # q s²
        return np.log(np.clip(shrinkage, 1e-3, 1e300)) - 2 * log_scales

    def __call__(self, points: Array, widths: Array, log_precisions: Array) -> tuple[Array, Array]:
        """The marginal log density and its gradient, with each effect's q held fixed."""
        heights, slopes = self.joint(points, widths)
        if not len(self.children):
            return heights, slopes
        _, log_scales = self._locations_and_log_scales(points)
        log_shrinkage = log_precisions + 2 * log_scales
        log_widths = self.is_centred * log_scales - np.logaddexp(0, log_shrinkage) / 2
        by_locations = np.zeros(log_shrinkage.shape)
        by_log_scales = self.is_centred - expit(log_shrinkage)
        width_slopes = self._to_parents(np.hstack([by_locations, by_log_scales]))
        return heights + log_widths.sum(axis=1), slopes + width_slopes

    def widths(self, points: Array, widths: Array) -> Array:
        """Better widths than these, from the diagonal of the Hessian.

        A probe moves several coordinates at once, and those blur each other.
        """
        size, d = points.shape
        probes, probe_of = self._probes(d)
        signs = np.random.default_rng(0).choice([-1, 1], d)  # Mixed signs let the blur cancel.
        steps = _PROBE_STEP * widths * signs
        is_moved = np.arange(len(probes) + 1)[:, None] == probe_of  # The last row moves nothing.
        moved = (points + is_moved[:, None] * steps).reshape(-1, d)
        _, slopes = self.joint(moved, np.tile(widths, (len(is_moved), 1)))
        slopes = slopes.reshape(-1, size, d)
        moved_slopes = slopes[probe_of, :, np.arange(d)].T
        curvatures = abs((moved_slopes - slopes[-1]) / steps)
        measured = np.minimum(curvatures**-0.5, MOST_GROWTH * widths)
        has_overshot = ~np.isfinite(curvatures)
        return np.where(has_overshot, widths / MOST_GROWTH, measured)

    def _probes(self, dimensions: int) -> tuple[Array, Array]:
        """The probes that are used, and the index among them of each coordinate's."""
        is_effect = np.isin(np.arange(dimensions), self.children)
        of_others = np.cumsum(~is_effect) % _PROBES
        of_effects = _PROBES + np.cumsum(is_effect) % _EFFECT_PROBES
        return np.unique(np.where(is_effect, of_effects, of_others), return_inverse=True)
