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
from gposterior._core.types import Array
from gposterior._core.vectors.simd import inlined, kernel
from gposterior._smc.proposals.affine import Affine, fit_moments, fit_upright
from gposterior._smc.proposals.base import Transport, centre_and_scale

_LOG_SCALE_LIMIT = 150.0
_SHARES = np.array([0, 1 / 512, 1 / 64, 1 / 8, 1 / 4, 1 / 2, 0.7, 0.85, 1, 1.3, 2, 4])
"""The values of q that are tried, as shares of the precision of θ among the particles."""
_EVIDENCE = 2.0
"""The log-likelihood by which a q must beat 0."""
_FITTED_POINTS = 200


class Centring(NamedTuple):
    hierarchy: Hierarchy
    pulls: Array
    """Children by (q, b)."""

    @classmethod
    def none(cls) -> "Centring":
        return cls(Hierarchy.empty(), np.zeros((0, 2)))

    def standardise(self, points: Array) -> tuple[Array, Array]:
        """The new coordinates, and the log Jacobian of the map to them."""
        points = np.array(points, order="C")
        return points, _standardise(points, *self.hierarchy, self.pulls)

    def restore(self, standard: Array) -> Array:
        points = np.array(standard, order="C")
        _restore(points, *self.hierarchy, self.pulls)
        return points


@inlined
def _parents_say(
    x: Array, j: int, intercepts: Array, starts: Array, parents: Array, slopes: Array
) -> tuple[float, float]:
    m, log_s = intercepts[j, 0], intercepts[j, 1]
    for link in range(starts[j], starts[j + 1]):
        m += slopes[link, 0] * x[parents[link]]
        log_s += slopes[link, 1] * x[parents[link]]
    return m, min(max(log_s, -_LOG_SCALE_LIMIT), _LOG_SCALE_LIMIT)


@kernel
def restore_point(
    x: Array, work: Array, children: Array, centred: Array, intercepts: Array, starts: Array,
    parents: Array, slopes: Array, pulls: Array,
) -> float:  # fmt: skip
    """In place. Returns the log Jacobian, and leaves in `work` what `pull_back` needs."""
    log_jacobian, product = 0.0, 1.0
    for j in range(len(children)):
        m, log_s = _parents_say(x, j, intercepts, starts, parents, slopes)
        s, q = math.exp(log_s), pulls[j, 0]
        root = 1 / math.sqrt(1 + q * s * s)
        mean, noise = s * (pulls[j, 1] - q * m) * root * root, x[children[j]] * root
        work[j, 0], work[j, 1], work[j, 2], work[j, 3] = s, root, mean, noise
        x[children[j]] = m + s * (mean + noise) if centred[j] else mean + noise
        log_jacobian += log_s if centred[j] else 0.0
        product *= root
        if product < 1e-100:  # One logarithm serves many children.
            log_jacobian, product = log_jacobian + math.log(product), 1.0
    return log_jacobian + math.log(product)


@kernel
def pull_back(
    slope: Array, work: Array, children: Array, centred: Array, intercepts: Array, starts: Array,
    parents: Array, slopes: Array, pulls: Array,
) -> None:  # fmt: skip
    """In place, from the gradient in the model's coordinates to that in the new, with Jacobian."""
    for j in range(len(children) - 1, -1, -1):
        s, root, mean, noise = work[j, 0], work[j, 1], work[j, 2], work[j, 3]
        by_x, q = slope[children[j]], pulls[j, 0]
        by_z, weight = by_x * s if centred[j] else by_x, 1 - root * root
        by_m = -by_z * s * q * root * root
        by_log_s = by_z * (mean * (1 - 2 * weight) - noise * weight) - weight
        if centred[j]:
            by_m, by_log_s = by_m + by_x, by_log_s + by_z * (mean + noise) + 1
        slope[children[j]] = by_z * root
        for link in range(starts[j], starts[j + 1]):
            slope[parents[link]] += slopes[link, 0] * by_m + slopes[link, 1] * by_log_s


@kernel
def _restore(
    points: Array, children: Array, centred: Array, intercepts: Array, starts: Array,
    parents: Array, slopes: Array, pulls: Array,
) -> None:  # fmt: skip
    work = np.empty((len(children), 4))
    for i in range(len(points)):
        restore_point(
            points[i], work, children, centred, intercepts, starts, parents, slopes, pulls
        )


@kernel
def _standardise(
    points: Array, children: Array, centred: Array, intercepts: Array, starts: Array,
    parents: Array, slopes: Array, pulls: Array,
) -> Array:  # fmt: skip
    log_jacobians = np.zeros(len(points))
    for i in range(len(points)):
        x = points[i]
        for j in range(len(children) - 1, -1, -1):
            m, log_s = _parents_say(x, j, intercepts, starts, parents, slopes)
            s, q = math.exp(log_s), pulls[j, 0]
            z, precision = (x[children[j]] - m) / s if centred[j] else x[children[j]], 1 + q * s * s
            x[children[j]] = (z - s * (pulls[j, 1] - q * m) / precision) * math.sqrt(precision)
            log_jacobians[i] += math.log(precision) / 2 - (log_s if centred[j] else 0.0)
    return log_jacobians


@kernel
def _locations_and_scales(
    points: Array, intercepts: Array, starts: Array, parents: Array, slopes: Array
) -> Array:
    out = np.empty((2, len(points), len(intercepts)))
    for i in range(len(points)):
        for j in range(len(intercepts)):
            out[0, i, j], out[1, i, j] = _parents_say(
                points[i], j, intercepts, starts, parents, slopes
            )
    return out


def fit_centring(points: Array, hierarchy: Hierarchy | None) -> Centring:
    """Each effect's q and b, by maximum likelihood of its particles given their parents."""
    if hierarchy is None:
        return Centring.none()
    points = np.ascontiguousarray(points[:: math.ceil(len(points) / _FITTED_POINTS)])
    m, log_s = _locations_and_scales(points, *hierarchy[2:])
    s, own = np.exp(log_s), points[:, hierarchy.children]
    z = np.where(hierarchy.centred, (own - m) / s, own)
    centre, spread = centre_and_scale(m + s * z)
    variance, offset = s * s, m - centre  # b is found about the centre, which keeps its digits.
    best, pulls = np.full(len(centre), -np.inf), np.zeros((len(centre), 2))
    for share in _SHARES:
        q = share / spread**2
        precision = 1 + q * variance
        miss = z + s * q * offset / precision
        b = (s * miss).sum(axis=0) / (variance / precision).sum(axis=0) if share else 0 * q
        score = (np.log(precision) - precision * (miss - s * b / precision) ** 2).sum(axis=0) / 2
        score += _EVIDENCE * (share == 0)
        better = score > best
        best[better], pulls[better] = score[better], np.column_stack([q, b + q * centre])[better]
    return Centring(hierarchy, pulls)


class Centred(Transport):
    """A Gaussian proposal in the coordinates of a centring."""

    def __init__(self, centring: Centring, affine: Affine) -> None:
        self.centring, self.affine = centring, affine
        self.dimensions, self.df = affine.dimensions, affine.df

    def whiten(self, points: Array) -> tuple[Array, Array]:
        standard, log_jacobian = self.centring.standardise(points)
        return self.affine.whiten(standard)[0], log_jacobian + self.affine.log_jacobian

    def restore(self, white: Array) -> Array:
        return self.centring.restore(self.affine.restore(white))


def fit_centred(points: Array, distinct: int, hierarchy: Hierarchy | None) -> Centred | None:
    if hierarchy is None:
        return None
    centring = fit_centring(points, hierarchy)
    if not np.isfinite(standard := centring.standardise(points)[0]).all():
        return None
    return Centred(centring, fit_moments(standard, fit_upright(standard), distinct))
