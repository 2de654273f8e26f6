"""Hamiltonian trajectories in a metric's standard coordinates, compiled once for all models."""

import math
from typing import TypeAlias

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.gradient import call
from gposterior._core.vectors.simd import kernel, summing, widest_vectors
from gposterior._smc.proposals.centring_map import WORK_COLUMNS, pull_back, restore_point

_DIVERGENCE = 1000.0
"""A trajectory whose energy rises by so much is abandoned, as in Stan."""

_LinearArrays: TypeAlias = tuple[Array, Array, Array, Array]
"""The fields of a `LowRank`."""
_CentringArrays: TypeAlias = tuple[Array, Array, Array, Array, Array, Array, Array]
"""The fields of a `Hierarchy`, and then a centring's pulls."""


@summing
def _stretch(out: Array, x: Array, directions: Array, stretches: Array) -> None:
    """out = x + Σ stretch × (x · direction) direction. This map is its own transpose."""
    widest_vectors()
    for j in range(len(x)):
        out[j] = x[j]
    for k in range(len(stretches)):
        direction = directions[k]
        along = 0.0
        for j in range(len(x)):
            along += direction[j] * x[j]
        along *= stretches[k]
        for j in range(len(x)):
            out[j] += along * direction[j]


@summing
def _half_square(x: Array) -> float:
    total = 0.0
    for j in range(len(x)):
        total += x[j] * x[j]
    return total / 2


@kernel
def _evaluate(
    white: Array,
    force: Array,
    point: Array,
    slope: Array,
    work: Array,
    address: int,
    table: Array,
    linear: _LinearArrays,
    centring: _CentringArrays,
    share: float,
) -> tuple[float, float]:
    """The target's log density at `white`, and the log density that the trajectory follows.

    It writes the gradient of the second in `force`, and the model's coordinates in `point`.
    `slope` and `work` are scratch space.
    """
    centre, scale, directions, stretches = linear
    _stretch(point, white, directions, stretches)
    for j in range(len(point)):
        point[j] = centre[j] + scale[j] * point[j]
    log_jacobian = restore_point(point, work, *centring)
    log_target = call(address, point, slope, table)

    # The chain rule takes the gradient back through the same three maps.
    pull_back(slope, work, *centring)
    for j in range(len(point)):
        slope[j] *= scale[j]
    _stretch(force, slope, directions, stretches)
    for j in range(len(point)):
        force[j] = share * force[j] - (1 - share) * white[j]
    return log_target, share * (log_target + log_jacobian) - (1 - share) * _half_square(white)


@kernel
def trajectories(
    whites: Array,
    momenta: Array,
    steps: Array,
    leapfrogs: Array,
    points: Array,
    log_targets: Array,
    log_ratios: Array,
    moving: Array,
    address: int,
    table: Array,
    linear: _LinearArrays,
    centring: _CentringArrays,
    share: float,
) -> None:
    """Writes each trajectory's end, the log target there, and its log acceptance ratio.

    They follow target^share × normal^(1 - share), in the coordinates where `moving` is 1.
    """
    force = np.empty(len(moving))
    slope = np.empty(len(moving))
    work = np.empty((len(centring[0]), WORK_COLUMNS))
    model = (address, table, linear, centring, share)
    for i in range(len(whites)):
        white = whites[i].copy()
        momentum = momenta[i] * moving
        step = steps[i]
        log_target, log_density = _evaluate(white, force, points[i], slope, work, *model)
        first_log_joint = log_density - _half_square(momentum)
        log_ratio = 0.0
        for _ in range(leapfrogs[i]):
            for j in range(len(white)):
                momentum[j] += step / 2 * force[j] * moving[j]
                white[j] += step * momentum[j]
            log_target, log_density = _evaluate(white, force, points[i], slope, work, *model)
            for j in range(len(white)):
                momentum[j] += step / 2 * force[j] * moving[j]
            log_ratio = log_density - _half_square(momentum) - first_log_joint
            if not -_DIVERGENCE < log_ratio < math.inf:
                log_ratio = -math.inf
                break
        log_targets[i] = log_target
        log_ratios[i] = log_ratio
