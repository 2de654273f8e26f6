"""A normal approximation from points and their gradients: diagonal, plus a few directions.

For a normal target, Σ Cov(gradient) Σ = Cov(point) holds in any sample, so that equation gives Σ
from far fewer points than their covariance would. It minimises the Fisher divergence to a standard
normal, as nutpie's adaptation does. Directions are found in some of the points, and their scales
are taken from the rest, so that a direction which is noise gets no correction.
"""

import math
from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.simd import kernel
from gposterior._smc.proposals.base import Proposal, squared_lengths
from gposterior._smc.proposals.centring import Centring, pull_back, restore_point

_RIDGE = 0.02
"""Added to both covariances, times dimensions over points, as they are singular for few points."""
_WORTH_CORRECTING = 0.25
"""In the log of a direction's scale."""
_MOST_POINTS = 600


class LowRank(NamedTuple):
    """centre + scale × (w + Σ stretch × (w · direction) direction), for a standard normal w."""

    centre: Array
    scale: Array
    directions: Array
    stretches: Array


class Metric(Proposal):
    def __init__(self, centring: Centring, linear: LowRank) -> None:
        self.centring, self.linear = centring, linear
        self.log_volume = float(np.log(linear.scale).sum() + np.log1p(linear.stretches).sum())
        self.log_constant = len(linear.centre) * math.log(math.tau) / 2

    def whiten(self, points: Array) -> tuple[Array, Array]:
        centre, scale, directions, stretches = self.linear
        standard, log_jacobian = self.centring.standardise(points)
        white = (standard - centre) / scale
        white -= (white @ directions.T * (stretches / (1 + stretches))) @ directions
        return white, log_jacobian - self.log_volume

    def restore(self, white: Array) -> Array:
        centre, scale, directions, stretches = self.linear
        spread = white + (white @ directions.T * stretches) @ directions
        return self.centring.restore(centre + scale * spread)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.restore(rng.standard_normal((size, len(self.linear.centre))))

    def log_density(self, points: Array) -> Array:
        white, log_jacobian = self.whiten(points)
        return log_jacobian - squared_lengths(white) / 2 - self.log_constant


@kernel
def _pull_back_all(
    standard: Array, gradients: Array, children: Array, centred: Array, intercepts: Array,
    starts: Array, parents: Array, slopes: Array, pulls: Array,
) -> None:  # fmt: skip
    work = np.empty((len(children), 4))
    for i in range(len(standard)):
        x = standard[i].copy()
        restore_point(x, work, children, centred, intercepts, starts, parents, slopes, pulls)
        pull_back(gradients[i], work, children, centred, intercepts, starts, parents, slopes, pulls)


def fit_metric(
    points: Array, gradients: Array, centring: Centring, discrete: Array, most_rank: int
) -> Metric:
    """Neighbouring rows may be related. Discrete coordinates are left as they are."""
    x, g = centring.standardise(points)[0], np.array(gradients, order="C")
    _pull_back_all(x, g, *centring.hierarchy, centring.pulls)
    valid = np.isfinite(x).all(axis=1) & np.isfinite(g).all(axis=1)
    x, g = x[valid], g[valid]
    centre = np.where(discrete, 0, x.mean(axis=0))
    x, g = x - centre, g - g.mean(axis=0)
    spread, steepness = _size(x), _size(g)
    # Where the gradient hardly varies, as on a plateau, the points alone must say.
    scale = np.minimum(np.sqrt(spread / steepness), 30 * spread)
    scale = np.where(discrete | ~(scale > 0) | ~np.isfinite(scale), 1, scale)
    directions, stretches = np.zeros((0, len(scale))), np.zeros(0)
    if most_rank and len(x) >= 16:
        x, g = (np.where(discrete, 0, np.clip(y, -50, 50)) for y in (x / scale, g * scale))
        directions, stretches = _corrections(x, g, most_rank)
        directions[:, discrete] = 0
    return Metric(centring, LowRank(centre, scale, directions, stretches))


def _size(deviations: Array) -> Array:
    """Not their root mean square, which one particle in a funnel's neck would set."""
    return abs(deviations).mean(axis=0)


def _corrections(x: Array, g: Array, most_rank: int) -> tuple[Array, Array]:
    split = len(x) - max(len(x) // 4, 8)
    some = slice(0, split, math.ceil(split / max(_MOST_POINTS, min(2 * x.shape[1], 1500))))
    (size, d), basis = x[some].shape, None
    seen = x[some], g[some]
    if 2 * size < d:
        basis = np.linalg.qr(np.vstack(seen).T)[0]
        seen = seen[0] @ basis, seen[1] @ basis
    ridge = _RIDGE * min(d / size, 4) ** 2 * np.eye(seen[0].shape[1])
    of_points, of_gradients = (y.T @ y / size + ridge for y in seen)
    # With Cov(gradient) = L Lᵀ, the solution is Σ = L⁻ᵀ (Lᵀ Cov(point) L)^½ L⁻¹.
    lower = np.linalg.cholesky(of_gradients)
    values, vectors = np.linalg.eigh(lower.T @ of_points @ lower)
    root = np.linalg.solve(lower.T, vectors * np.maximum(values, 1e-300) ** 0.25)
    directions = np.linalg.eigh(root @ root.T)[1]
    directions = directions if basis is None else basis @ directions
    held_x, held_g = (y[split:] @ directions for y in (x, g))
    log_scales = np.log((held_x.std(axis=0) + 1e-9) / (held_g.std(axis=0) + 1e-9)) / 2
    log_scales = np.clip(np.nan_to_num(log_scales), -6, 4)
    kept = np.argsort(-abs(log_scales))[:most_rank]
    kept = kept[abs(log_scales[kept]) > _WORTH_CORRECTING]
    return np.ascontiguousarray(directions.T[kept]), np.expm1(log_scales[kept])
