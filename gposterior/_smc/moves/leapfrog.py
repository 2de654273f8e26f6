"""Hamiltonian trajectories of a block of particles at once, compiled once for all models.

A metric's standard coordinates w go to the model's by a symmetric stretch x = A w, then a shift and
a scale, and then a centring. The trajectories are followed in x, where the mass matrix is A⁻². So a
step applies A² once, where in w it would apply A twice.
"""

import math
from typing import NamedTuple

from gposterior._core.hierarchy import Hierarchy
from gposterior._core.lanes import arrays as lanes
from gposterior._core.lanes import gradient
from gposterior._core.lanes.arrays import LaneArray, Lanes
from gposterior._core.types import Array
from gposterior._core.vectors.simd import in_place, internal, kernel
from gposterior._smc.proposals import centring_map
from gposterior._smc.proposals.metric import LowRank

_DIVERGENCE = 1000.0
"""A trajectory whose energy rises by so much is abandoned, as in Stan. If it went on, it could end
where rounding makes the density wrong, and be accepted there."""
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
    """Each of the first three pairs has a vector, and then that vector times the mass matrix."""

    x: LaneArray
    restoring: LaneArray
    """Only the normal's force needs it."""
    velocity: LaneArray
    momentum: LaneArray
    acceleration: LaneArray
    force: LaneArray
    point: LaneArray
    """In the model's coordinates."""
    work: LaneArray
    scratch: gradient.Scratch


@in_place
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


@in_place
def _growth(stretches: Array, k: int, power: float) -> float:
    return (1 + stretches[k]) ** power - 1 if k < len(stretches) else 0.0


@in_place
def _half_product(x: LaneArray, y: LaneArray) -> Lanes:
    total = lanes.repeated(0.0)
    for j in range(len(x)):
        total += x[j] * y[j]
    return 0.5 * total


@in_place
def _find_force(state: _State, dynamics: Dynamics, active: int) -> Lanes:
    """Find the point, the force and the acceleration at x. Returns the target's log density."""
    code, linear, hierarchy, pulls, moving, share = dynamics
    point, force = state.point, state.force
    for j in range(len(point)):
        point[j] = linear.centre[j] + linear.scale[j] * state.x[j]
    centring_map.restore(point, state.work, hierarchy, pulls)
    log_target = gradient.evaluate(code, state.scratch, point, force, active)

    # The chain rule takes the gradient back through the same maps.
    centring_map.pull_back(force, state.work, hierarchy, pulls)
    for j in range(len(point)):
        force[j] *= moving[j] * share * linear.scale[j]
        if share < 1:
            force[j] -= moving[j] * (1 - share) * state.restoring[j]
    _stretch(state.acceleration, force, linear, 2.0)
    return log_target


@in_place
def _log_joint(state: _State, dynamics: Dynamics, log_target: Lanes) -> Lanes:
    """The log density of x and the momentum, which is minus their energy."""
    log_jacobian = centring_map.log_jacobian(state.work, dynamics.hierarchy, dynamics.pulls)
    log_density = dynamics.share * (log_target + log_jacobian)
    if dynamics.share < 1:
        log_density -= (1 - dynamics.share) * _half_product(state.x, state.restoring)
    return log_density - _half_product(state.velocity, state.momentum)


@in_place
def _begin(state: _State, dynamics: Dynamics, starts: Starts, particles: Array) -> None:
    x, linear = state.x, dynamics.linear
    standard_momentum = state.force
    lanes.gather(x, starts.points, particles)
    centring_map.standardise(x, dynamics.hierarchy, dynamics.pulls)
    lanes.gather(standard_momentum, starts.momenta, particles)
    for j in range(len(x)):
        x[j] = (x[j] - linear.centre[j]) / linear.scale[j]
        standard_momentum[j] *= dynamics.moving[j]
    _stretch(state.velocity, standard_momentum, linear, 1.0)
    _stretch(state.momentum, standard_momentum, linear, -1.0)
    if dynamics.share < 1:
        _stretch(state.restoring, x, linear, -2.0)


@in_place
def _add(total: LaneArray, factor: Lanes, x: LaneArray) -> None:
    for j in range(len(total)):
        total[j] += factor * x[j]


@in_place
def _leapfrog(state: _State, dynamics: Dynamics, step: Lanes, active: int) -> Lanes:
    """Returns the target's log density after the step."""
    _add(state.momentum, 0.5 * step, state.force)
    _add(state.velocity, 0.5 * step, state.acceleration)
    _add(state.x, step, state.velocity)
    if dynamics.share < 1:
        _add(state.restoring, step, state.momentum)
    log_target = _find_force(state, dynamics, active)
    _add(state.momentum, 0.5 * step, state.force)
    _add(state.velocity, 0.5 * step, state.acceleration)
    return log_target


@internal
def _blank_state(dynamics: Dynamics) -> _State:
    size = len(dynamics.moving)
    return _State(
        x=lanes.zeros(size),
        restoring=lanes.zeros(size),
        velocity=lanes.zeros(size),
        momentum=lanes.zeros(size),
        acceleration=lanes.zeros(size),
        force=lanes.zeros(size),
        point=lanes.zeros(size),
        work=centring_map.work_for(dynamics.hierarchy),
        scratch=gradient.scratch_for(dynamics.code),
    )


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
    still. One that diverges is NaN from then on, and so is its ratio.
    """
    state = _blank_state(dynamics)
    zero, nan = lanes.repeated(0.0), lanes.repeated(math.nan)
    for block in blocks:
        particles = lanes.used(block)
        active = len(particles)
        _begin(state, dynamics, starts, particles)
        log_target = _find_force(state, dynamics, active)
        first_log_joint = _log_joint(state, dynamics, log_target)
        steps = lanes.gather_one(starts.steps, particles)
        counts = lanes.gather_one(starts.counts, particles)
        log_ratio = zero
        for taken in range(int(starts.counts[particles[0]])):
            while starts.counts[particles[active - 1]] <= taken:
                active -= 1
            steps = lanes.if_above(counts, taken, steps, zero)
            steps = lanes.if_above(log_ratio, -_DIVERGENCE, steps, nan)
            log_target = _leapfrog(state, dynamics, steps, active)
            log_ratio = _log_joint(state, dynamics, log_target) - first_log_joint
        lanes.scatter(state.point, ends, particles)
        lanes.scatter_one(log_target, log_targets, particles)
        lanes.scatter_one(log_ratio, log_ratios, particles)
