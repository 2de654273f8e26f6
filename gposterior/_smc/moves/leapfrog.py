"""Hamiltonian trajectories in a metric's standard coordinates, compiled once for all models."""

import math
from typing import Any

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.gradient import call
from gposterior._core.vectors.simd import kernel, summing, widest_vectors
from gposterior._smc.proposals.centring import pull_back, restore_point

_DIVERGENCE = 1000.0


@summing
def _stretch(out: Array, x: Array, directions: Array, stretches: Array) -> None:
    widest_vectors()
    for j in range(len(x)):
        out[j] = x[j]
    for k in range(len(stretches)):
        direction, along = directions[k], 0.0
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
    white: Array, force: Array, point: Array, slope: Array, work: Array, address: int, table: Array,
    linear: Any, centring: Any, share: float,
) -> tuple[float, float]:  # fmt: skip
    """The target's log density in the model's coordinates, and that of the trajectory in its
    own."""
    centre, scale, directions, stretches = linear
    _stretch(point, white, directions, stretches)
    for j in range(len(point)):
        point[j] = centre[j] + scale[j] * point[j]
    log_jacobian = restore_point(point, work, *centring)
    log_target = call(address, point, slope, table)
    pull_back(slope, work, *centring)
    for j in range(len(point)):
        slope[j] *= scale[j]
    _stretch(force, slope, directions, stretches)
    for j in range(len(point)):
        force[j] = share * force[j] - (1 - share) * white[j]
    return log_target, share * (log_target + log_jacobian) - (1 - share) * _half_square(white)


@kernel
def trajectories(
    whites: Array, momenta: Array, steps: Array, leapfrogs: Array, points: Array,
    log_targets: Array, log_ratios: Array, moving: Array, address: int, table: Array,
    linear: Any, centring: Any, share: float,
) -> None:  # fmt: skip
    """Writes each trajectory's end, the log target there, and its log acceptance ratio.

    They follow target^share × normal^(1 - share), in the coordinates where `moving` is 1.
    """
    force, slope = np.empty(len(moving)), np.empty(len(moving))
    work, model = np.empty((len(centring[0]), 4)), (address, table, linear, centring, share)
    for i in range(len(whites)):
        white, momentum, step = whites[i].copy(), momenta[i] * moving, steps[i]
        log_target, height = _evaluate(white, force, points[i], slope, work, *model)
        start, change = height - _half_square(momentum), 0.0
        for _ in range(leapfrogs[i]):
            for j in range(len(white)):
                momentum[j] += step / 2 * force[j] * moving[j]
                white[j] += step * momentum[j]
            log_target, height = _evaluate(white, force, points[i], slope, work, *model)
            for j in range(len(white)):
                momentum[j] += step / 2 * force[j] * moving[j]
            change = height - _half_square(momentum) - start
            if not -_DIVERGENCE < change < math.inf:
                change = -math.inf
                break
        log_targets[i], log_ratios[i] = log_target, change
