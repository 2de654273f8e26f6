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
from gposterior._smc.proposals.base import Proposal, squared_lengths
from gposterior._smc.proposals.centring import Centring

_RIDGE = 0.02
"""Added to both covariances, times dimensions over points, as they are singular for few points."""
_WORTH_CORRECTING = 0.25
"""In the log of a direction's scale."""
_ENTRIES_IN_A_STEP = 100_000
"""Directions with so many entries in all cost about as much as the rest of a large model's step."""
_FEWEST_POINTS = 16
"""With fewer, the metric is diagonal."""
_USUAL_POINTS = 600
_MOST_POINTS = 1500
"""Directions are found in up to two points a dimension, within these bounds."""
_LARGEST_SCORE = 50
_LOG_SCALE_RANGE = (-6, 4)


class LowRank(NamedTuple):
    """centre + scale × (w + Σ stretch × (w · direction) direction), for a standard normal w."""

    centre: Array
    scale: Array
    directions: Array
    stretches: Array


class Metric(Proposal):
    """A normal in the coordinates of a centring. Hamiltonian moves run in its standard ones."""

    def __init__(self, centring: Centring, linear: LowRank) -> None:
        self.centring = centring
        self.linear = linear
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
        stretched = white + (white @ directions.T * stretches) @ directions
        return self.centring.restore(centre + scale * stretched)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.restore(rng.standard_normal((size, len(self.linear.centre))))

    def log_density(self, points: Array) -> Array:
        white, log_jacobian = self.whiten(points)
        return log_jacobian - squared_lengths(white) / 2 - self.log_constant


def fit_metric(
    points: Array, gradients: Array, centring: Centring, discrete: Array, most_rank: int
) -> Metric:
    """Neighbouring rows may be related. Discrete coordinates are left as they are."""
    points, _ = centring.standardise(points)
    gradients = centring.standard_gradients(points, gradients)
    is_valid = np.isfinite(points).all(axis=1) & np.isfinite(gradients).all(axis=1)
    points = points[is_valid]
    gradients = gradients[is_valid]
    centre = np.where(discrete, 0, points.mean(axis=0))
    points = points - centre
    gradients = gradients - gradients.mean(axis=0)

    spread = _mean_size(points)
    steepness = _mean_size(gradients)
    # Where the gradient hardly varies, as on a plateau, the points alone must say.
    scale = np.minimum(np.sqrt(spread / steepness), 30 * spread)
    scale = np.where(discrete | ~(scale > 0) | ~np.isfinite(scale), 1, scale)

    directions = np.zeros((0, len(scale)))
    stretches = np.zeros(0)
    if most_rank and len(points) >= _FEWEST_POINTS:
        points = np.where(discrete, 0, np.clip(points / scale, -_LARGEST_SCORE, _LARGEST_SCORE))
        gradients = np.where(
            discrete, 0, np.clip(gradients * scale, -_LARGEST_SCORE, _LARGEST_SCORE)
        )
        directions, stretches = _corrections(points, gradients, most_rank)
        directions[:, discrete] = 0
    linear = LowRank(centre=centre, scale=scale, directions=directions, stretches=stretches)
    return Metric(centring, linear)


def _mean_size(deviations: Array) -> Array:
    """Not their root mean square, which one particle in a funnel's neck would set."""
    return abs(deviations).mean(axis=0)


def _corrections(points: Array, gradients: Array, most_rank: int) -> tuple[Array, Array]:
    """The directions in which the diagonal scales are most wrong, and the stretch of each."""
    size, d = points.shape
    split = size - max(size // 4, _FEWEST_POINTS // 2)  # The rest are held out.
    thinning = math.ceil(split / max(_USUAL_POINTS, min(2 * d, _MOST_POINTS)))
    directions = _principal_axes(points[:split:thinning], gradients[:split:thinning])

    spread = (points[split:] @ directions).std(axis=0)
    steepness = (gradients[split:] @ directions).std(axis=0)
    log_scales = np.log((spread + 1e-9) / (steepness + 1e-9)) / 2
    log_scales = np.clip(np.nan_to_num(log_scales), *_LOG_SCALE_RANGE)
    worst = np.argsort(-abs(log_scales))
    worst = worst[: _best_rank(abs(log_scales[worst]), d, most_rank)]
    return np.ascontiguousarray(directions.T[worst]), np.expm1(log_scales[worst])


def _best_rank(errors: Array, dimensions: int, most_rank: int) -> int:
    """How many directions to correct, given the errors in their log scales from the largest down.

    The steps that a trajectory needs grow with the largest error that is left, and each step costs
    more with each direction.
    """
    left = np.maximum(np.append(errors, 0)[: most_rank + 1], _WORTH_CORRECTING)
    step_costs = 1 + np.arange(len(left)) * dimensions / _ENTRIES_IN_A_STEP
    return int(np.argmin(np.exp(left) * step_costs))


def _principal_axes(points: Array, gradients: Array) -> Array:
    """As columns, the eigenvectors of the Σ that solves Σ Cov(gradient) Σ = Cov(point)."""
    size, d = points.shape
    basis = None
    if 2 * size < d:  # The points and their gradients span fewer dimensions, so work in those.
        basis, _ = np.linalg.qr(np.vstack([points, gradients]).T)
        points = points @ basis
        gradients = gradients @ basis
    ridge = _RIDGE * min(d / size, 4) ** 2 * np.eye(points.shape[1])
    point_covariance = points.T @ points / size + ridge
    gradient_covariance = gradients.T @ gradients / size + ridge
    # With Cov(point) = L Lᵀ, the solution is Σ = L (Lᵀ Cov(gradient) L)^-½ Lᵀ.
    lower = np.linalg.cholesky(point_covariance)
    values, vectors = np.linalg.eigh(lower.T @ gradient_covariance @ lower)
    root = lower @ (vectors * np.maximum(values, 1e-300) ** -0.25)
    _, axes = np.linalg.eigh(root @ root.T)
    if basis is None:
        return axes
    return basis @ axes
