"""The kernels of `centring`, in its notation: the map, its inverse and its gradient.

They work in place on a block of points. Parents come before their children, so points are restored
in that order, and standardised in the reverse.
"""

import numpy as np

from gposterior._core.hierarchy import Hierarchy
from gposterior._core.lanes import arrays as lanes
from gposterior._core.lanes.arrays import LaneArray, Lanes
from gposterior._core.types import Array
from gposterior._core.vectors.simd import in_place, internal, kernel

_KEPT = 4
"""The numbers that `restore` leaves for each child: s, and z's sd, mean and noise."""
_LOG_SCALE_LIMIT = 150.0
"""It keeps q s² within the range of floats."""
_FACTORS_IN_A_LOG = 4
"""So is the product of so many scales."""


@internal
def work_for(hierarchy: Hierarchy) -> LaneArray:
    return lanes.zeros(_KEPT * len(hierarchy.children))


@in_place
def _is_left_alone(hierarchy: Hierarchy, pulls: Array, j: int) -> bool:
    return not hierarchy.centred[j] and pulls[j, 0] == 0 and pulls[j, 1] == 0


@in_place
def _location_and_scale(x: LaneArray, hierarchy: Hierarchy, j: int) -> tuple[Lanes, Lanes]:
    """m and s of child j."""
    m = lanes.repeated(hierarchy.intercepts[j, 0])
    log_s = lanes.repeated(hierarchy.intercepts[j, 1])
    for link in range(hierarchy.starts[j], hierarchy.starts[j + 1]):
        m += hierarchy.slopes[link, 0] * x[hierarchy.parents[link]]
        log_s += hierarchy.slopes[link, 1] * x[hierarchy.parents[link]]
    return m, lanes.exp(lanes.clip(log_s, -_LOG_SCALE_LIMIT, _LOG_SCALE_LIMIT))


@in_place
def restore(x: LaneArray, work: LaneArray, hierarchy: Hierarchy, pulls: Array) -> None:
    """From the new coordinates to the model's. It leaves in `work` what the next two need."""
    for j, child in enumerate(hierarchy.children):
        if _is_left_alone(hierarchy, pulls, j):
            continue
        m, s = _location_and_scale(x, hierarchy, j)
        q, b = pulls[j, 0], pulls[j, 1]
        sd = 1.0 / lanes.sqrt(1.0 + q * s * s)  # Of z, given its parents
        mean = s * (b - q * m) * sd * sd
        noise = x[child] * sd
        work[_KEPT * j] = s
        work[_KEPT * j + 1] = sd
        work[_KEPT * j + 2] = mean
        work[_KEPT * j + 3] = noise
        x[child] = m + s * (mean + noise) if hierarchy.centred[j] else mean + noise


@in_place
def log_jacobian(work: LaneArray, hierarchy: Hierarchy, pulls: Array) -> Lanes:
    """Of `restore`."""
    total, product = lanes.repeated(0.0), lanes.repeated(1.0)
    for j in range(len(hierarchy.children)):
        if not _is_left_alone(hierarchy, pulls, j):
            s, sd = work[_KEPT * j], work[_KEPT * j + 1]
            product *= s * sd if hierarchy.centred[j] else sd
        if j % _FACTORS_IN_A_LOG == _FACTORS_IN_A_LOG - 1:
            total += lanes.log(product)
            product = lanes.repeated(1.0)
    return total + lanes.log(product)


@in_place
def pull_back(slope: LaneArray, work: LaneArray, hierarchy: Hierarchy, pulls: Array) -> None:
    """From the gradient in the model's coordinates to that in the new, with the Jacobian's."""
    for j in range(len(hierarchy.children) - 1, -1, -1):
        if _is_left_alone(hierarchy, pulls, j):
            continue
        child = hierarchy.children[j]
        s, sd = work[_KEPT * j], work[_KEPT * j + 1]
        mean, noise = work[_KEPT * j + 2], work[_KEPT * j + 3]
        shrinkage = 1.0 - sd * sd
        # Each by_ is the derivative of the log density by that quantity.
        by_x = slope[child]
        by_z = by_x * s if hierarchy.centred[j] else by_x
        by_m = -by_z * s * pulls[j, 0] * sd * sd
        by_log_s = by_z * (mean * (1.0 - 2.0 * shrinkage) - noise * shrinkage) - shrinkage
        if hierarchy.centred[j]:
            by_m += by_x
            by_log_s += by_z * (mean + noise) + 1.0
        slope[child] = by_z * sd
        for link in range(hierarchy.starts[j], hierarchy.starts[j + 1]):
            by_parent = hierarchy.slopes[link, 0] * by_m + hierarchy.slopes[link, 1] * by_log_s
            slope[hierarchy.parents[link]] += by_parent


@in_place
def standardise(x: LaneArray, hierarchy: Hierarchy, pulls: Array) -> Lanes:
    """The inverse of `restore`. Returns its own log Jacobian."""
    total = lanes.repeated(0.0)
    for j in range(len(hierarchy.children) - 1, -1, -1):
        if _is_left_alone(hierarchy, pulls, j):
            continue
        child = hierarchy.children[j]
        m, s = _location_and_scale(x, hierarchy, j)
        q, b = pulls[j, 0], pulls[j, 1]
        precision = 1.0 + q * s * s
        root = lanes.sqrt(precision)
        z = (x[child] - m) / s if hierarchy.centred[j] else x[child]
        x[child] = (z - s * (b - q * m) / precision) * root
        total += lanes.log(root / s if hierarchy.centred[j] else root)
    return total


@kernel
def restore_all(blocks: Array, points: Array, hierarchy: Hierarchy, pulls: Array) -> None:
    x, work = lanes.zeros(points.shape[1]), work_for(hierarchy)
    for block in blocks:
        lanes.gather(x, points, lanes.used(block))
        restore(x, work, hierarchy, pulls)
        lanes.scatter(x, points, lanes.used(block))


@kernel
def pull_back_all(
    blocks: Array, standard: Array, gradients: Array, hierarchy: Hierarchy, pulls: Array
) -> None:
    x, work = lanes.zeros(standard.shape[1]), work_for(hierarchy)
    for block in blocks:
        lanes.gather(x, standard, lanes.used(block))
        restore(x, work, hierarchy, pulls)
        lanes.gather(x, gradients, lanes.used(block))
        pull_back(x, work, hierarchy, pulls)
        lanes.scatter(x, gradients, lanes.used(block))


@kernel
def standardise_all(blocks: Array, points: Array, hierarchy: Hierarchy, pulls: Array) -> Array:
    log_jacobians = np.zeros(len(points))
    x = lanes.zeros(points.shape[1])
    for block in blocks:
        lanes.gather(x, points, lanes.used(block))
        lanes.scatter_one(standardise(x, hierarchy, pulls), log_jacobians, lanes.used(block))
        lanes.scatter(x, points, lanes.used(block))
    return log_jacobians


@kernel
def locations_and_scales(blocks: Array, points: Array, hierarchy: Hierarchy) -> tuple[Array, Array]:
    """Both are points by children."""
    children = len(hierarchy.children)
    locations, scales = np.empty((len(points), children)), np.empty((len(points), children))
    x, m, s = lanes.zeros(points.shape[1]), lanes.zeros(children), lanes.zeros(children)
    for block in blocks:
        lanes.gather(x, points, lanes.used(block))
        for j in range(children):
            m[j], s[j] = _location_and_scale(x, hierarchy, j)
        lanes.scatter(m, locations, lanes.used(block))
        lanes.scatter(s, scales, lanes.used(block))
    return locations, scales
