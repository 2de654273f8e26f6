"""Hamiltonian trajectories of a block of particles at once, compiled once for all models.

A metric's standard coordinates w go to the model's by a symmetric stretch x = A w, then a shift and
a scale, and then a centring. The trajectories are followed in x, with the velocity A p in place of
the momentum p. So a step applies A² once, where in w it would apply A twice.
"""

import math
from typing import NamedTuple

from gposterior._core.hierarchy import Hierarchy
from gposterior._core.lanes import arrays as lanes
from gposterior._core.lanes import gradient
from gposterior._core.lanes.arrays import LaneArray, Lanes
from gposterior._core.types import Array
from gposterior._core.vectors.simd import kernel, on_lanes
from gposterior._smc.proposals import centring_map
from gposterior._smc.proposals.metric import LowRank

_TOGETHER = 4
"""Directions are taken so many at a time, so that each coordinate is loaded once for them all."""


class Dynamics(NamedTuple):
    """They follow target^share × normal^(1 - share), in the coordinates where `moving` is 1."""

    code: gradient.Code
    linear: LowRank
    hierarchy: Hierarchy
    pulls: Array
    moving: Array
    share: float


class Starts(NamedTuple):
    """Each has a row for each particle."""

    points: Array
    momenta: Array
    steps: Array
    counts: Array


class _State(NamedTuple):
    x: LaneArray
    velocity: LaneArray
    acceleration: LaneArray
    point: LaneArray
    """In the model's coordinates."""
    slope: LaneArray
    work: LaneArray
    scratch: gradient.Scratch


@on_lanes
def _stretch(out: LaneArray, x: LaneArray, linear: LowRank, power: float) -> None:
    """out = A^power x."""
    directions, stretches = linear.directions, linear.stretches
    for j in range(len(x)):
        out[j] = x[j]
    last = len(stretches) - 1
    for k in range(0, len(stretches), _TOGETHER):
        # Past the last direction, it is repeated with no stretch.
        u0, u1 = directions[k], directions[min(k + 1, last)]
        u2, u3 = directions[min(k + 2, last)], directions[min(k + 3, last)]
        a0 = a1 = a2 = a3 = lanes.repeated(0.0)
        for j in range(len(x)):
            a0 += u0[j] * x[j]
            a1 += u1[j] * x[j]
            a2 += u2[j] * x[j]
            a3 += u3[j] * x[j]
        a0 *= _growth(stretches, k, power)
        a1 *= _growth(stretches, k + 1, power)
        a2 *= _growth(stretches, k + 2, power)
        a3 *= _growth(stretches, k + 3, power)
        for j in range(len(x)):
            out[j] = out[j] + u0[j] * a0 + u1[j] * a1 + u2[j] * a2 + u3[j] * a3


@kernel
def _growth(stretches: Array, k: int, power: float) -> float:
    return (1 + stretches[k]) ** power - 1 if k < len(stretches) else 0.0


@on_lanes
def _half_square(x: LaneArray) -> Lanes:
    total = lanes.repeated(0.0)
    for j in range(len(x)):
        total += x[j] * x[j]
    return 0.5 * total


@on_lanes
def _accelerate(state: _State, dynamics: Dynamics, active: int) -> Lanes:
    """Find the point and the acceleration at x. Returns the target's log density there."""
    x, _, acceleration, point, slope, work, scratch = state
    code, linear, hierarchy, pulls, moving, share = dynamics
    for j in range(len(x)):
        point[j] = linear.centre[j] + linear.scale[j] * x[j]
    centring_map.restore(point, work, hierarchy, pulls)
    log_target = gradient.evaluate(code, scratch, point, slope, active)

    # The chain rule takes the gradient back through the same maps.
    centring_map.pull_back(slope, work, hierarchy, pulls)
    for j in range(len(x)):
        slope[j] *= share * linear.scale[j]
    _stretch(acceleration, slope, linear, 2.0)
    for j in range(len(x)):
        acceleration[j] = moving[j] * (acceleration[j] - (1 - share) * x[j])
    return log_target


@on_lanes
def _log_density(state: _State, dynamics: Dynamics, log_target: Lanes) -> Lanes:
    """That of x, which the trajectory follows."""
    log_jacobian = centring_map.log_jacobian(state.work, dynamics.hierarchy, dynamics.pulls)
    log_density = dynamics.share * (log_target + log_jacobian)
    if dynamics.share < 1:
        _stretch(state.slope, state.x, dynamics.linear, -1.0)
        log_density -= (1 - dynamics.share) * _half_square(state.slope)
    return log_density


@on_lanes
def _begin(state: _State, dynamics: Dynamics, starts: Starts, particles: Array) -> Lanes:
    """Returns the joint log density of the positions and the momenta."""
    x, momentum, linear = state.x, state.slope, dynamics.linear
    lanes.gather(x, starts.points, particles)
    centring_map.standardise(x, dynamics.hierarchy, dynamics.pulls)
    lanes.gather(momentum, starts.momenta, particles)
    for j in range(len(x)):
        x[j] = (x[j] - linear.centre[j]) / linear.scale[j]
        momentum[j] *= dynamics.moving[j]
    _stretch(state.velocity, momentum, linear, 1.0)
    kinetic = _half_square(momentum)
    return _log_density(state, dynamics, _accelerate(state, dynamics, len(particles))) - kinetic


@kernel
def trajectories(
    blocks: Array,
    starts: Starts,
    dynamics: Dynamics,
    ends: Array,
    log_targets: Array,
    log_ratios: Array,
) -> None:
    """Writes each trajectory's end, the log target there, and its log acceptance ratio.

    Within a block the counts of steps must not rise. A particle that has taken its own stands
    still. The ratio is NaN for one that met a density of zero on its way.
    """
    size = len(dynamics.moving)
    x, velocity, acceleration = lanes.zeros(size), lanes.zeros(size), lanes.zeros(size)
    work, scratch = centring_map.work_for(dynamics.hierarchy), gradient.scratch_for(dynamics.code)
    state = _State(x, velocity, acceleration, lanes.zeros(size), lanes.zeros(size), work, scratch)
    for block in blocks:
        particles = lanes.used(block)
        first_log_joint = _begin(state, dynamics, starts, particles)
        step = lanes.gather_one(starts.steps, particles)
        counts = lanes.gather_one(starts.counts, particles)
        log_target = lanes.repeated(-math.inf)
        active = len(particles)
        for taken in range(int(starts.counts[particles[0]])):
            while starts.counts[particles[active - 1]] <= taken:
                active -= 1
            stride = lanes.if_above(counts, taken, step, lanes.repeated(0.0))
            for j in range(size):
                velocity[j] += 0.5 * stride * acceleration[j]
                x[j] += stride * velocity[j]
            log_target = _accelerate(state, dynamics, active)
            for j in range(size):
                velocity[j] += 0.5 * stride * acceleration[j]
            step += 0.0 * log_target  # From an infinite density on, the lane is all NaN.

        log_joint = _log_density(state, dynamics, log_target)
        _stretch(state.slope, velocity, dynamics.linear, -1.0)
        log_joint -= _half_square(state.slope)
        lanes.scatter(state.point, ends, particles)
        lanes.scatter_one(log_target, log_targets, particles)
        lanes.scatter_one(log_joint - first_log_joint, log_ratios, particles)
