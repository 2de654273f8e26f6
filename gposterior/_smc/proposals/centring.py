"""The parameterisation of a hierarchy that suits the target: centred, non-centred, or between.

Suppose that all else which bears on an effect θ = m + s z acts like a normal likelihood
exp(bθ - qθ²/2). Given its parents, z is then normal with precision κ = 1 + q s² and mean
s (b - q m)/κ, and standardising it removes the funnel. With q = 0 that is the non-centred form, and
as q s² grows it becomes the centred one. So the degree of centring (Gorinova, Moore and Hoffman,
ICML 2020) follows s within one target, and is fitted for each effect.
"""

import math
from typing import NamedTuple

import numpy as np

from gposterior._core.hierarchy import Hierarchy
from gposterior._core.lanes.arrays import all_in_blocks
from gposterior._core.types import Array
from gposterior._core.vectors.simd import kernel, log, summing, widest_vectors
from gposterior._smc.proposals import centring_map
from gposterior._smc.proposals.affine import Affine, fit_moments, fit_upright
from gposterior._smc.proposals.base import Transport, centre_and_scale

_SHARES = np.array([0, 1 / 512, 1 / 64, 1 / 8, 1 / 4, 1 / 2, 0.7, 0.85, 1, 1.3, 2, 4])
"""The values of q that are tried, as shares of the precision of θ among the particles."""
_EVIDENCE = 2.0
"""The log-likelihood by which a q must beat 0."""
_FITTED_POINTS = 200


class Centring(NamedTuple):
    """The map that standardises each effect given its parents, and leaves the rest alone."""

    hierarchy: Hierarchy
    pulls: Array
    """Children by (q, b), which say how the data pull on each."""

    @classmethod
    def none(cls) -> "Centring":
        return cls(Hierarchy.empty(), np.zeros((0, 2)))

    def standardise(self, points: Array) -> tuple[Array, Array]:
        """The new coordinates, and the log Jacobian of the map to them."""
        points = np.array(points, order="C")
        return points, centring_map.standardise_all(all_in_blocks(points), points, *self)

    def restore(self, standard: Array) -> Array:
        points = np.array(standard, order="C")
        centring_map.restore_all(all_in_blocks(points), points, *self)
        return points

    def standard_gradients(self, standard: Array, gradients: Array) -> Array:
        """From gradients in the model's coordinates to those in the new, with the Jacobian's."""
        gradients = np.array(gradients, order="C")
        centring_map.pull_back_all(all_in_blocks(standard), standard, gradients, *self)
        return gradients


def fit_centring(points: Array, hierarchy: Hierarchy | None) -> Centring:
    """Each effect's q and b, by maximum likelihood of its particles given their parents."""
    if hierarchy is None:
        return Centring.none()
    points = np.ascontiguousarray(points[:: math.ceil(len(points) / _FITTED_POINTS)])
    m, s = centring_map.locations_and_scales(all_in_blocks(points), points, hierarchy)
    coordinates = points[:, hierarchy.children]
    z = np.where(hierarchy.centred, (coordinates - m) / s, coordinates)
    centre, spread = centre_and_scale(m + s * z)
    z, m, s = (np.ascontiguousarray(x.T) for x in (z, m - centre, s))
    pulls = _best_pulls(z, m, s, spread)
    pulls[:, 1] += pulls[:, 0] * centre  # b was found about the centre, which keeps its digits.
    return Centring(hierarchy, pulls)


@summing
def _pull_and_score(z: Array, m: Array, s: Array, q: float) -> tuple[float, float]:
    """The best b for one effect at this q, and the log-likelihood of its particles there."""
    widest_vectors()
    squares = moment = information = 0.0
    for i in range(len(z)):
        precision = 1 + q * s[i] * s[i]
        residual = z[i] + s[i] * q * m[i] / precision  # From the mean that z has if b is 0
        squares += precision * residual * residual - log(precision)
        moment += s[i] * residual
        information += s[i] * s[i] / precision
    b = moment / information if q else 0.0  # With no precision there is no pull.
    return b, (b * moment - squares) / 2


@kernel
def _best_pulls(z: Array, m: Array, s: Array, spread: Array) -> Array:
    pulls = np.zeros((len(z), 2))
    for j in range(len(z)):
        best_score = -math.inf
        for share in _SHARES:
            q = share / spread[j] ** 2
            b, score = _pull_and_score(z[j], m[j], s[j], q)
            score += 0.0 if share else _EVIDENCE
            if score > best_score:
                best_score = score
                pulls[j, 0] = q
                pulls[j, 1] = b
    return pulls


class Centred(Transport):
    """A Gaussian proposal in the coordinates of a centring."""

    def __init__(self, centring: Centring, affine: Affine) -> None:
        self.centring = centring
        self.affine = affine
        self.dimensions = affine.dimensions
        self.df = affine.df

    def whiten(self, points: Array) -> tuple[Array, Array]:
        standard, log_jacobian = self.centring.standardise(points)
        white, affine_log_jacobian = self.affine.whiten(standard)
        return white, log_jacobian + affine_log_jacobian

    def restore(self, white: Array) -> Array:
        return self.centring.restore(self.affine.restore(white))


def fit_centred(points: Array, distinct: int, hierarchy: Hierarchy | None) -> Centred | None:
    if hierarchy is None:
        return None
    centring = fit_centring(points, hierarchy)
    standard, _ = centring.standardise(points)
    if not np.isfinite(standard).all():
        return None
    return Centred(centring, fit_moments(standard, fit_upright(standard), distinct))
