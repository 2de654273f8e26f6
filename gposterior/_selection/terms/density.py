"""The log posterior of any one class and its gradient, in the coordinates of a `Centring`."""

import math
from typing import NamedTuple

import numpy as np

from gposterior._core.hierarchy import Hierarchy
from gposterior._core.types import Array
from gposterior._core.vectors.gradient import call
from gposterior._core.vectors.simd import kernel
from gposterior._smc.proposals.centring_map import WORK_COLUMNS, pull_back, restore_point


class Density(NamedTuple):
    """The log posterior of any class, up to the log evidence."""

    address: int
    table: Array
    """With `address`, the gradient that takes a flagged point."""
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
    constant: float
    point: Array
    """The flagged point. This and `slope` and `work` are overwritten by each evaluation."""
    slope: Array
    work: Array
    centred: Array
    pulls: Array


@kernel
def workspace_for(density: Density, is_pinned: Array) -> Workspace:
    size = len(is_pinned)
    point = np.zeros(2 * size)
    free = np.empty(size, np.int64)
    count = 0
    constant = 0.0
    for j in density.order:
        if is_pinned[j]:
            point[size + j] = 1.0
            constant += density.constants[j]
        else:
            free[count] = j
            count += 1
    # The map leaves alone a child that is not centred and has no pull.
    children = density.hierarchy.children
    centred = np.empty(len(children), np.bool_)
    pulls = np.zeros((len(children), 2))
    for j in range(len(children)):
        centred[j] = density.hierarchy.centred[j] and not is_pinned[children[j]]
        if not is_pinned[children[j]]:
            pulls[j, 0] = density.pulls[j, 0]
            pulls[j, 1] = density.pulls[j, 1]
    work = np.zeros((len(children), WORK_COLUMNS))
    return Workspace(free[:count], constant, point, np.zeros(2 * size), work, centred, pulls)


@kernel
def place(density: Density, own: Workspace, x: Array) -> float:
    """Put the model's own coordinates in `own.point`, and return the log Jacobian."""
    for j in range(len(density.zero)):
        own.point[j] = density.zero[j]
    for j in range(len(x)):
        own.point[own.free[j]] = x[j]
    children, _, intercepts, starts, parents, links = density.hierarchy
    return restore_point(
        own.point, own.work, children, own.centred, intercepts, starts, parents, links, own.pulls
    )


@kernel
def height_at(density: Density, own: Workspace, x: Array, slope: Array) -> float:
    """It fills in the slope, and is -inf where either is not finite."""
    height = place(density, own, x) - own.constant
    height += call(density.address, own.point, own.slope, density.table)
    children, _, intercepts, starts, parents, links = density.hierarchy
    pull_back(
        own.slope, own.work, children, own.centred, intercepts, starts, parents, links, own.pulls
    )
    total = height
    for j in range(len(x)):
        slope[j] = own.slope[own.free[j]]
        total += slope[j]
    return height if math.isfinite(total) else -math.inf
