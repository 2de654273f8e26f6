"""The log posterior of any one class and its gradient, in the coordinates of a `Centring`."""

import math
from typing import NamedTuple

import numpy as np

from gposterior._core.hierarchy import Hierarchy
from gposterior._core.lanes import arrays as lanes
from gposterior._core.lanes import gradient
from gposterior._core.lanes.arrays import LaneArray, Lanes
from gposterior._core.lanes.vector import LANES
from gposterior._core.types import Array
from gposterior._core.vectors.simd import in_place, internal
from gposterior._smc.proposals import centring_map


class Density(NamedTuple):
    """The log posterior of any class, up to the log evidence."""

    code: gradient.Code
    """Of the gradient that takes a flagged point."""
    zero: Array
    constants: Array
    """By which the gradient's log density is too high, for each coordinate that is pinned."""
    order: Array
    """Of the coordinates. The last ones have a marginal normal that the others do not enter."""
    hierarchy: Hierarchy
    pulls: Array


class Workspace(NamedTuple):
    """What evaluates one class."""

    free: Array
    is_pinned: Array
    constant: float
    hierarchy: Hierarchy
    pulls: Array
    """With these the centring leaves the pinned coordinates alone."""
    scratch: gradient.Scratch
    work: LaneArray
    point: LaneArray
    slope: LaneArray
    """Both are of the flagged point."""
    in_class: LaneArray
    """Anything that has an entry for each free coordinate."""


@internal
def workspace_for(density: Density, is_pinned: Array, scratch: gradient.Scratch) -> Workspace:
    size = len(is_pinned)
    point = lanes.zeros(2 * size)
    free = np.empty(size, np.int64)
    count = 0
    constant = 0.0
    for j in density.order:
        if is_pinned[j]:
            point[j] = lanes.repeated(density.zero[j])
            point[size + j] = lanes.repeated(1.0)
            constant += density.constants[j]
        else:
            free[count] = j
            count += 1
    children, centred, intercepts, starts, parents, links = density.hierarchy
    centred = centred.copy()
    pulls = density.pulls.copy()
    for j, child in enumerate(children):
        if is_pinned[child]:
            centred[j] = False
            pulls[j, 0] = pulls[j, 1] = 0.0
    hierarchy = Hierarchy(children, centred, intercepts, starts, parents, links)
    buffers = (centring_map.work_for(hierarchy), point, lanes.zeros(2 * size), lanes.zeros(count))
    return Workspace(free[:count], is_pinned, constant, hierarchy, pulls, scratch, *buffers)


@in_place
def place(own: Workspace, points: Array, rows: Array) -> Lanes:
    """Put these rows in `own.point`, in the model's coordinates. Returns their log Jacobians."""
    lanes.gather(own.in_class, points, rows)
    for j, coordinate in enumerate(own.free):
        own.point[coordinate] = own.in_class[j]
    centring_map.restore(own.point, own.work, own.hierarchy, own.pulls)
    return centring_map.log_jacobian(own.work, own.hierarchy, own.pulls)


@internal
def heights_at(density: Density, own: Workspace, points: Array) -> tuple[Array, Array]:
    """With the slopes. A height is -inf where either is not finite."""
    heights = np.empty(len(points))
    slopes = np.empty(points.shape)
    for first in range(0, len(points), LANES):
        rows = np.arange(first, min(first + LANES, len(points)))
        height = place(own, points, rows) - own.constant
        height += gradient.evaluate(density.code, own.scratch, own.point, own.slope, len(rows))
        centring_map.pull_back(own.slope, own.work, own.hierarchy, own.pulls)
        for j, coordinate in enumerate(own.free):
            own.in_class[j] = own.slope[coordinate]
            height += 0.0 * own.in_class[j]
        lanes.scatter_one(height, heights, rows)
        lanes.scatter(own.in_class, slopes, rows)
    for i, found in enumerate(heights):
        heights[i] = found if math.isfinite(found) else -math.inf
    return heights, slopes


@internal
def height_at(density: Density, own: Workspace, x: Array) -> tuple[float, Array]:
    heights, slopes = heights_at(density, own, x.reshape(1, len(x)))
    return heights[0], slopes[0]
