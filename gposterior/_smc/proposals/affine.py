"""Gaussian proposals, with the tails of a t, fitted to moments or to the log density."""

import math
from collections.abc import Callable

import numpy as np
from scipy import linalg

from gposterior._core.types import Array
from gposterior._smc.proposals.base import Transport, centre_and_scale


class Affine(Transport):
    """mean + white @ root"""

    def __init__(self, mean: Array, root: Array, inverse: Array, df: float) -> None:
        self.mean, self.root, self.inverse, self.df = mean, root, inverse, df
        self.dimensions = len(mean)
        self.log_jacobian = float(np.linalg.slogdet(inverse)[1])

    @classmethod
    def upright(cls, mean: Array, scale: Array, df: float) -> "Affine":
        return cls(mean, np.diag(scale), np.diag(1 / scale), df)

    def refined(self, mean: Array, covariance: Array, df: float) -> "Affine":
        """The proposal with this mean and covariance in this one's standard coordinates."""
        root = np.linalg.cholesky(covariance).T
        inverse = linalg.solve_triangular(root, np.eye(len(root)), check_finite=False)
        return Affine(self.restore(mean), root @ self.root, self.inverse @ inverse, df)

    def whiten(self, points: Array) -> tuple[Array, float]:
        return (points - self.mean) @ self.inverse, self.log_jacobian

    def restore(self, white: Array) -> Array:
        return self.mean + white @ self.root


def fit_upright(points: Array) -> Affine:
    return Affine.upright(*centre_and_scale(points), df=8.0)


def fit_moments(points: Array, previous: Affine, distinct: int) -> Affine:
    """Mean and covariance. What the previous proposal does not explain is shrunk, if it is
    noise."""
    white = previous.whiten(points)[0]
    centre, scale = centre_and_scale(white)
    standard = np.clip((white - centre) / scale, -6, 6)
    mean, d = standard.mean(axis=0), len(centre)
    standard -= mean
    covariance = standard.T @ standard / len(points)
    sd = np.sqrt(np.maximum(np.diag(covariance), 1e-2))
    off = covariance / np.outer(sd, sd) * (1 - np.eye(d))
    noise = d * (d - 1) / distinct
    kept = max(1 - noise / (np.sum(off**2) + 1e-300), 0) * (1 - 1e-9)
    sd *= scale
    return previous.refined(
        centre + scale * mean, (np.eye(d) + kept * off) * np.outer(sd, sd), 2.0 * d + 6
    )


def fit_curvature(points: Array, log_target: Array, previous: Affine) -> Affine | None:
    """The normal whose log density is nearest the target's at the points, which is exact for a
    normal target long before moments are. With more coefficients than points it is the least change
    to the previous proposal that fits them, so the fit improves from rung to rung."""
    size, d = points.shape
    if size < 3 * d + 6:
        return None
    log_targets = log_target - log_target.max()
    try:
        white = previous.whiten(points)[0]
        mean, scale = white.mean(axis=0), white.std(axis=0)
        x = (white - mean) / scale
        terms = np.hstack([np.ones((size, 1)), x, x * x])
        fitted = linalg.cho_solve(linalg.cho_factor(terms.T @ terms), terms.T @ log_targets)
        slope, precision = fitted[1 : d + 1], np.diag(-2 * fitted[d + 1 :])

        coefficients = (d + 1) * (d + 2) // 2
        some = slice(None, None, math.ceil(size / min(3 * coefficients + 100, 800)))
        x, residuals = x[some], (log_targets - terms @ fitted)[some]
        kernel = (1 + x @ x.T) ** 2
        ridge = (1e-8 if len(x) > 1.5 * coefficients else 0.02) * np.trace(kernel) / len(x)
        dual = linalg.cho_solve(linalg.cho_factor(kernel + ridge * np.eye(len(x))), residuals)
        covariance = np.linalg.inv(precision - 2 * (x.T * dual) @ x)
        peak = covariance @ (slope + 2 * dual @ x)
        return previous.refined(mean + scale * peak, covariance * np.outer(scale, scale), 20.0 * d)
    except (np.linalg.LinAlgError, ValueError):  # The target is not concave here.
        return None


def fit_stencil(
    log_target: Callable[[Array], Array], centre: Array, previous: Affine
) -> Affine | None:
    """A Newton step by central differences. It costs d² evaluations, and owes nothing to
    particles."""
    d = len(centre)
    i, j = np.triu_indices(d, 1)
    steps = np.vstack([previous.root, previous.root[i] + previous.root[j]])
    peak = log_target(centre[None])[0]
    up, down = log_target(centre + steps), log_target(centre - steps)
    bends = 2 * peak - up - down
    if not np.isfinite(bends).all():
        return None
    precision = np.diag(bends[:d])
    precision[i, j] = precision[j, i] = (bends[d:] - bends[i] - bends[j]) / 2
    try:
        covariance = np.linalg.inv(precision)
        mean = previous.whiten(centre)[0] + covariance @ (up[:d] - down[:d]) / 2
        return previous.refined(mean, covariance, 20.0 * d)
    except np.linalg.LinAlgError:  # The target is not concave here.
        return None
