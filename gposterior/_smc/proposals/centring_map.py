"""The kernels of `centring`, in its notation: the map, its inverse and its gradient.

They take the fields of a `Hierarchy` one by one, and then the `pulls`. Parents come before their
children, so points are restored in that order, and standardised in the reverse.
"""

import math

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.simd import inlined, kernel

WORK_COLUMNS = 4
"""The numbers that `restore_point` leaves for `pull_back`, for each child."""
_LOG_SCALE_LIMIT = 150.0
"""It keeps q s² within the range of floats."""


@inlined
def _location_and_log_scale(
    x: Array, j: int, intercepts: Array, starts: Array, parents: Array, slopes: Array
) -> tuple[float, float]:
    """m and log s of child j, at the point x."""
    m = intercepts[j, 0]
    log_s = intercepts[j, 1]
    for link in range(starts[j], starts[j + 1]):
        m += slopes[link, 0] * x[parents[link]]
        log_s += slopes[link, 1] * x[parents[link]]
    return m, min(max(log_s, -_LOG_SCALE_LIMIT), _LOG_SCALE_LIMIT)


@kernel
def restore_point(
    x: Array,
    work: Array,
    children: Array,
    centred: Array,
    intercepts: Array,
    starts: Array,
    parents: Array,
    slopes: Array,
    pulls: Array,
) -> float:
    """From the new coordinates to the model's, in place.

    Returns the log Jacobian, and leaves in `work` what `pull_back` needs.
    """
    log_jacobian = 0.0
    product = 1.0
    for j in range(len(children)):
        m, log_s = _location_and_log_scale(x, j, intercepts, starts, parents, slopes)
        s = math.exp(log_s)
        q = pulls[j, 0]
        b = pulls[j, 1]
        sd = 1 / math.sqrt(1 + q * s * s)  # Of z, given its parents
        mean = s * (b - q * m) * sd * sd
        noise = x[children[j]] * sd
        work[j, 0] = s
        work[j, 1] = sd
        work[j, 2] = mean
        work[j, 3] = noise
        z = mean + noise
        if centred[j]:
            x[children[j]] = m + s * z
            log_jacobian += log_s
        else:
            x[children[j]] = z
        product *= sd
        if product < 1e-100:  # One logarithm serves many children.
            log_jacobian += math.log(product)
            product = 1.0
    return log_jacobian + math.log(product)


@kernel
def pull_back(
    slope: Array,
    work: Array,
    children: Array,
    centred: Array,
    intercepts: Array,
    starts: Array,
    parents: Array,
    slopes: Array,
    pulls: Array,
) -> None:
    """In place, from the gradient in the model's coordinates to that in the new, with Jacobian."""
    for j in range(len(children) - 1, -1, -1):
        s = work[j, 0]
        sd = work[j, 1]
        mean = work[j, 2]
        noise = work[j, 3]
        q = pulls[j, 0]
        shrinkage = 1 - sd * sd
        # Each by_ is the derivative of the log density by that quantity.
        by_x = slope[children[j]]
        by_z = by_x * s if centred[j] else by_x
        by_m = -by_z * s * q * sd * sd
        by_log_s = by_z * (mean * (1 - 2 * shrinkage) - noise * shrinkage) - shrinkage
        if centred[j]:
            by_m += by_x
            by_log_s = by_log_s + by_z * (mean + noise) + 1
        slope[children[j]] = by_z * sd
        for link in range(starts[j], starts[j + 1]):
            slope[parents[link]] += slopes[link, 0] * by_m + slopes[link, 1] * by_log_s


@kernel
def restore_all(
    points: Array,
    children: Array,
    centred: Array,
    intercepts: Array,
    starts: Array,
    parents: Array,
    slopes: Array,
    pulls: Array,
) -> None:
    work = np.empty((len(children), WORK_COLUMNS))
    for i in range(len(points)):
        restore_point(
            points[i], work, children, centred, intercepts, starts, parents, slopes, pulls
        )


@kernel
def pull_back_all(
    standard: Array,
    gradients: Array,
    children: Array,
    centred: Array,
    intercepts: Array,
    starts: Array,
    parents: Array,
    slopes: Array,
    pulls: Array,
) -> None:
    work = np.empty((len(children), WORK_COLUMNS))
    for i in range(len(standard)):
        x = standard[i].copy()
        restore_point(x, work, children, centred, intercepts, starts, parents, slopes, pulls)
        pull_back(gradients[i], work, children, centred, intercepts, starts, parents, slopes, pulls)


@kernel
def standardise_all(
    points: Array,
    children: Array,
    centred: Array,
    intercepts: Array,
    starts: Array,
    parents: Array,
    slopes: Array,
    pulls: Array,
) -> Array:
    log_jacobians = np.zeros(len(points))
    for i in range(len(points)):
        x = points[i]
        for j in range(len(children) - 1, -1, -1):
            m, log_s = _location_and_log_scale(x, j, intercepts, starts, parents, slopes)
            s = math.exp(log_s)
            q = pulls[j, 0]
            b = pulls[j, 1]
            precision = 1 + q * s * s
            z = x[children[j]]
            log_jacobian = math.log(precision) / 2
            if centred[j]:
                z = (z - m) / s
                log_jacobian -= log_s
            x[children[j]] = (z - s * (b - q * m) / precision) * math.sqrt(precision)
            log_jacobians[i] += log_jacobian
    return log_jacobians


@kernel
def locations_and_log_scales(
    points: Array, intercepts: Array, starts: Array, parents: Array, slopes: Array
) -> Array:
    out = np.empty((2, len(points), len(intercepts)))
    for i in range(len(points)):
        for j in range(len(intercepts)):
            m, log_s = _location_and_log_scale(points[i], j, intercepts, starts, parents, slopes)
            out[0, i, j] = m
            out[1, i, j] = log_s
    return out
