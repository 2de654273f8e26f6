"""Gaussian proposals, with the tails of a t, fitted to moments or to the log density."""

import math

import numpy as np
from scipy import linalg

from gposterior._core.types import Array
from gposterior._smc.proposals.base import Transport, centre_and_scale
from gposterior._smc.target import LogDensity

_LARGEST_SCORE = 6
"""Points further out, in robust sds, count as this far in the moments."""
CURVATURE_DF = 20.0
"""For each dimension. A fit to the log density is close, so its tails can be nearly normal."""
_MOST_KERNEL_POINTS = 800


class Affine(Transport):
    """The distribution of mean + white @ root, for a standard t. `inverse` is that of `root`."""

    def __init__(self, mean: Array, root: Array, inverse: Array, df: float) -> None:
        self.mean = mean
        self.root = root
        self.inverse = inverse
        self.df = df
        self.dimensions = len(mean)
        self.log_jacobian = float(np.linalg.slogdet(inverse).logabsdet)

    @classmethod
    def upright(cls, mean: Array, scale: Array, df: float) -> "Affine":
        """The proposal whose axes are the coordinates."""
        return cls(mean=mean, root=np.diag(scale), inverse=np.diag(1 / scale), df=df)

    def refined(self, mean: Array, covariance: Array, df: float) -> "Affine":
        """The proposal with this mean and covariance in this one's standard coordinates."""
        root = np.linalg.cholesky(covariance).T
        inverse = linalg.solve_triangular(root, np.eye(len(root)), check_finite=False)
        return Affine(
            mean=self.restore(mean), root=root @ self.root, inverse=self.inverse @ inverse, df=df
        )

    def whiten(self, points: Array) -> tuple[Array, float]:
        return (points - self.mean) @ self.inverse, self.log_jacobian

    def restore(self, white: Array) -> Array:
        return self.mean + white @ self.root


def fit_upright(points: Array) -> Affine:
    """Fit each coordinate's centre and scale, with no correlations."""
    centre, scale = centre_and_scale(points)
    return Affine.upright(centre, scale, df=8.0)


def fit_moments(points: Array, previous: Affine, distinct: int) -> Affine:
    """Fit the mean and the covariance, in the standard coordinates of the previous proposal.

    The correlations there are shrunk toward zero by the share of them that is noise.
    """
    size, d = points.shape
    white, _ = previous.whiten(points)
    centre, scale = centre_and_scale(white)
    scores = np.clip((white - centre) / scale, -_LARGEST_SCORE, _LARGEST_SCORE)
    mean = scores.mean(axis=0)
    scores -= mean
    covariance = scores.T @ scores / size
    sd = np.sqrt(np.maximum(np.diag(covariance), 1e-2))

    off_diagonal = covariance / np.outer(sd, sd) * (1 - np.eye(d))
    noise = d * (d - 1) / distinct  # The sum of their squares, if all are truly zero
    signal_share = max(1 - noise / (np.sum(off_diagonal**2) + 1e-300), 0)
    signal_share *= 1 - 1e-9  # The matrix stays positive definite.
    correlation = np.eye(d) + signal_share * off_diagonal
    sd *= scale
    return previous.refined(centre + scale * mean, correlation * np.outer(sd, sd), df=2.0 * d + 6)


def fit_curvature(points: Array, log_targets: Array, previous: Affine) -> Affine | None:
    """The normal whose log density is nearest the target's at the points.

    That is exact for a normal target long before moments are. With more coefficients than points it
    is the least change to the previous proposal that fits them, so it improves from rung to rung.
    """
    size, d = points.shape
    if size < 3 * d + 6:
        return None
    log_targets = log_targets - log_targets.max()
    try:
        white, _ = previous.whiten(points)
        mean = white.mean(axis=0)
        scale = white.std(axis=0)
        slope, precision = _fit_quadratic((white - mean) / scale, log_targets)
        covariance = np.linalg.inv(precision)
        peak = covariance @ slope
        return previous.refined(
            mean + scale * peak, covariance * np.outer(scale, scale), df=CURVATURE_DF * d
        )
    except (np.linalg.LinAlgError, ValueError):  # The target is not concave here.
        return None


def _fit_quadratic(x: Array, y: Array) -> tuple[Array, Array]:
    """The gradient at zero, and minus the Hessian, of a quadratic that fits y.

    Least squares gives the linear and the square terms. Ridge regression of the residuals, with a
    quadratic kernel, then gives the cross terms without forming them.
    """
    size, d = x.shape
    design = np.hstack([np.ones((size, 1)), x, x * x])
    coefficients = linalg.cho_solve(linalg.cho_factor(design.T @ design), design.T @ y)
    slope = coefficients[1 : d + 1]
    precision = np.diag(-2 * coefficients[d + 1 :])
    residuals = y - design @ coefficients

    unknowns = (d + 1) * (d + 2) // 2
    thinning = math.ceil(size / min(3 * unknowns + 100, _MOST_KERNEL_POINTS))
    x = x[::thinning]
    residuals = residuals[::thinning]
    kernel = (1 + x @ x.T) ** 2
    is_overdetermined = len(x) > 1.5 * unknowns
    relative_ridge = 1e-8 if is_overdetermined else 0.02
    ridge = relative_ridge * np.trace(kernel) / len(x)
    dual = linalg.cho_solve(linalg.cho_factor(kernel + ridge * np.eye(len(x))), residuals)
    return slope + 2 * dual @ x, precision - 2 * (x.T * dual) @ x


def fit_stencil(log_target: LogDensity, centre: Array, previous: Affine) -> Affine | None:
    """A Newton step by central differences, along the previous proposal's axes and their pairs.

    It costs d² evaluations, and owes nothing to particles.
    """
    d = len(centre)
    i, j = np.triu_indices(d, 1)
    steps = np.vstack([previous.root, previous.root[i] + previous.root[j]])
    at_centre = log_target(centre[None])[0]
    up = log_target(centre + steps)
    down = log_target(centre - steps)
    curvatures = 2 * at_centre - up - down
    if not np.isfinite(curvatures).all():
        return None
    precision = np.diag(curvatures[:d])
    precision[i, j] = precision[j, i] = (curvatures[d:] - curvatures[i] - curvatures[j]) / 2
    try:
        covariance = np.linalg.inv(precision)
        white_centre, _ = previous.whiten(centre)
        newton_step = covariance @ (up[:d] - down[:d]) / 2
        return previous.refined(white_centre + newton_step, covariance, df=CURVATURE_DF * d)
    except np.linalg.LinAlgError:  # The target is not concave here.
        return None
