"""The normalising constant of a rung's target, by bridge sampling.

A rung has two estimates. The *link* is a bridge to the earlier rungs, and inherits their errors.
The *anchor* is a bridge to a proposal whose constant is known, and is good only if that fits.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy

from gposterior._core.types import Array
from gposterior._core.vectors.simd import exp, summing
from gposterior._core.vectors.weights import log_sum
from gposterior._smc.mixing import Mixed
from gposterior._smc.moves.base import Start
from gposterior._smc.moves.hamiltonian import transition
from gposterior._smc.target import Particles, Target

_NEGLIGIBLE_LOG_ODDS = -40
_SHIFT_RANGE = (-20, 60)
"""How far the bridge's log constant may be from that of importance sampling, which errs low."""
_MOST_STAGES = 60
_STAGE_PARTICLES = 300
_MOST_STAGE_MOVES = 16
_FEWEST_FURTHER_MOVES = 3
"""After the correlation has faded. A stage's bias is about the share of particles that have not
moved since the last, and a fifth of them are rejected each time."""
_MOST_LINK_VARIANCE = 10.0
"""A link with no overlap counts as this, so that the rungs after it inherit a finite error."""


class Estimate(NamedTuple):
    """Of a log constant."""

    value: float
    variance: float


UNKNOWN = Estimate(0.0, math.inf)


@summing
def _count_and_overlap(log_odds: Array, shift: float) -> tuple[float, float]:
    """Σ p and Σ p (1 - p), where p has these log odds less the shift."""
    count = 0.0
    overlap = 0.0
    for i in range(len(log_odds)):
        p = 1 / (1 + exp(shift - log_odds[i]))
        count += p
        overlap += p * (1 - p)
    return count, overlap


def bridge(at_reference: Array, at_target: Array) -> Estimate:
    """The target's log constant by Bennett's acceptance ratio, which is the optimal bridge.

    The arguments are log(target / reference) at the two samples, where the reference is a density
    times the size of its sample. A constant gives each point a probability of being the target's.
    The estimate is the one at which those add up to the size of the target's sample.
    """
    size = len(at_target)
    importance_estimate = log_sum(at_reference)
    if not math.isfinite(importance_estimate):
        return UNKNOWN
    log_odds = np.concatenate([at_reference, at_target]) + (math.log(size) - importance_estimate)
    log_odds = log_odds[log_odds > _NEGLIGIBLE_LOG_ODDS]

    def surplus(shift: float) -> float:
        count, _ = _count_and_overlap(log_odds, shift)
        return count - size

    low, high = _SHIFT_RANGE
    if not surplus(low) > 0 > surplus(high):
        return Estimate(importance_estimate, math.inf)
    shift = scipy.optimize.brentq(surplus, low, high, xtol=1e-5)
    _, overlap = _count_and_overlap(log_odds, shift)
    variance = 1 / (overlap + 1e-300) - 1 / size - 1 / len(at_reference)
    return Estimate(importance_estimate + shift, max(variance, 1e-3 / size))


def _bridge_to_density(at_reference: Array, at_target: Array) -> Estimate:
    """As `bridge`, where the reference is the density alone."""
    log_size = math.log(len(at_reference))
    return bridge(at_reference - log_size, at_target - log_size)


def against_proposal(mixed: Mixed, target: Target, start: Start) -> Estimate:
    """The anchor. A proposal's constant is known, so this owes nothing to the earlier rungs."""
    anchor = UNKNOWN
    proposal = mixed.tuning.proposal
    if proposal and mixed.log_ratios is not None:
        points, log_targets = mixed.particles
        anchor = _bridge_to_density(mixed.log_ratios, log_targets - proposal.log_density(points))
    if mixed.tuning.metric and target.gradient and not target.discrete.any():
        by_annealing = annealed(mixed, target, start)
        if by_annealing.variance < anchor.variance:
            anchor = by_annealing
    return anchor


def annealed(mixed: Mixed, target: Target, start: Start) -> Estimate:
    """Bridges along target^share × normal^(1 - share), from the target down to the metric's normal.

    One bridge fails in hundreds of dimensions, where the two hardly overlap.
    """
    metric = mixed.tuning.metric
    step = mixed.tuning.step
    assert metric and step and target.gradient

    def log_ratios(particles: Particles) -> Array:
        ratios = particles.log_targets - metric.log_density(particles.points)
        return np.where(np.isnan(ratios), -np.inf, ratios)

    draws = metric.draw(len(mixed.particles.points), start.rng)
    log_targets, _ = target.gradient(draws)
    at_normal = log_ratios(Particles(draws, log_targets))
    if target.contains:
        at_normal[~target.contains(draws)] = -np.inf

    particles = mixed.particles
    at_upper = log_ratios(particles)  # Each stage goes from an upper share to a lower one.
    share = 1.0
    total = Estimate(0.0, 0.0)
    for stage_number in range(_MOST_STAGES):
        low, high = np.quantile(at_upper, [0.16, 0.84])  # Two sds apart
        stride = 2 * start.settings.annealing_step / (high - low + 1e-300)
        remainder = _bridge_to_density(share * at_normal, share * at_upper)
        is_within_reach = stride > 0.7 * share or remainder.variance < 5 / len(at_upper)
        if is_within_reach:
            return Estimate(total.value + remainder.value, total.variance + remainder.variance)
        if not stage_number:
            thinning = math.ceil(len(at_upper) / _STAGE_PARTICLES)
            particles = particles.at(slice(None, None, thinning))
            # The normal was fitted to where they lately were, and in so many dimensions that shows.
            for _move in range(_FEWEST_FURTHER_MOVES):
                particles, _, step = transition(particles, target, metric, step, start)
            at_upper = log_ratios(particles)

        share -= stride
        before_moves = log_ratios(particles)
        moves = 0
        enough = _MOST_STAGE_MOVES
        while moves < enough:  # Particles that lag behind the stages bias every one of them.
            particles, _, step = transition(particles, target, metric, step, start, share)
            at_lower = log_ratios(particles)
            moves += 1
            if np.corrcoef(before_moves, at_lower)[0, 1] < start.settings.forgotten:
                enough = min(enough, moves + max(moves, _FEWEST_FURTHER_MOVES))

        stage = _bridge_to_density(stride * at_lower, stride * at_upper)
        # Neighbouring stages share a sample, so their errors are correlated.
        total = Estimate(total.value + stage.value, total.variance + 2 * stage.variance)
        at_upper = at_lower
    return UNKNOWN


def combined(
    link: Estimate,
    inherited_variance: float,
    anchor: Estimate,
    autocorrelation: float,
    usable: float,
) -> tuple[Estimate, float]:
    """Weigh the link against the anchor, if the anchor's variance is below `usable`.

    Wherever the proposal fits, the errors so far are forgotten. Returns the estimate, and how far
    the two differ beyond reason, which shows that an earlier rung missed some mass.
    """
    # A bridge's variance is for independent draws, which particles are not.
    inflation = 2 + 30 * autocorrelation**2
    link_variance = inherited_variance + inflation * min(link.variance, _MOST_LINK_VARIANCE)
    anchor_variance = inflation * anchor.variance
    if link.variance > 1 > anchor_variance:  # There is no overlap with the pool.
        return Estimate(anchor.value, anchor_variance), 0.0
    if not anchor_variance < usable:
        return Estimate(link.value, link_variance), 0.0
    difference = anchor.value - link.value
    unexplained = max(abs(difference) - 3 * math.sqrt(link_variance + anchor_variance), 0.0)
    link_variance += unexplained**2
    anchor_weight = link_variance / (link_variance + anchor_variance)
    estimate = Estimate(link.value + anchor_weight * difference, anchor_weight * anchor_variance)
    conflict = max(unexplained - 1, 0.0)
    return estimate, conflict
