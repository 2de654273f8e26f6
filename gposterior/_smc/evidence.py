"""The normalising constant of a rung's target, by bridge sampling."""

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

_MOST_STAGES = 60
_STAGE_PARTICLES = 300
_MOST_STAGE_MOVES = 16


class Estimate(NamedTuple):
    """Of a log constant."""

    value: float
    variance: float


UNKNOWN = Estimate(0.0, math.inf)


@summing
def _shares(log_odds: Array, shift: float) -> tuple[float, float]:
    """Σ p and Σ p (1 - p), where p has these log odds less the shift."""
    total = overlap = 0.0
    for i in range(len(log_odds)):
        share = 1 / (1 + exp(shift - log_odds[i]))
        total += share
        overlap += share * (1 - share)
    return total, overlap


def bridge(at_reference: Array, at_target: Array) -> Estimate:
    """By Bennett's acceptance ratio, which is the optimal bridge.

    The arguments are log(target / reference) at the two samples, where the reference is a density
    times the size of its sample.
    """
    size = len(at_target)
    guess = log_sum(at_reference)
    if not math.isfinite(guess):
        return UNKNOWN
    odds = np.concatenate([at_reference, at_target]) + (math.log(size) - guess)
    odds = odds[odds > -40]

    def surplus(shift: float) -> float:
        return _shares(odds, shift)[0] - size

    if not surplus(-20) > 0 > surplus(60):
        return Estimate(guess, math.inf)
    shift = scipy.optimize.brentq(surplus, -20, 60, xtol=1e-5)
    overlap = _shares(odds, shift)[1] + 1e-300
    return Estimate(guess + shift, max(1 / overlap - 1 / size - 1 / len(at_reference), 1e-3 / size))


def _between_samples(at_reference: Array, at_target: Array) -> Estimate:
    log_size = math.log(len(at_reference))
    return bridge(at_reference - log_size, at_target - log_size)


def against_proposal(mixed: Mixed, target: Target, start: Start) -> Estimate:
    """A proposal's constant is known, so this owes nothing to the earlier rungs."""
    found, (points, log_targets), proposal = UNKNOWN, mixed.particles, mixed.tuning.proposal
    if proposal and mixed.log_ratios is not None:
        found = _between_samples(mixed.log_ratios, log_targets - proposal.log_density(points))
    if mixed.tuning.metric and target.gradient and not target.discrete.any():
        found = min(found, annealed(mixed, target, start), key=lambda x: x.variance)
    return found


def annealed(mixed: Mixed, target: Target, start: Start) -> Estimate:
    """Bridges along target^share × normal^(1 - share), from the target down to the metric's normal.

    One bridge fails in hundreds of dimensions, where the two hardly overlap.
    """
    metric, step, gradient = mixed.tuning.metric, mixed.tuning.step, target.gradient
    assert metric and step and gradient

    def log_ratios(particles: Particles) -> Array:
        ratios = particles.log_targets - metric.log_density(particles.points)
        return np.where(np.isnan(ratios), -np.inf, ratios)

    draws = metric.draw(len(mixed.particles.points), start.rng)
    at_normal = log_ratios(Particles(draws, gradient(draws)[0]))
    if target.contains:
        at_normal[~target.contains(draws)] = -np.inf
    particles, above = mixed.particles, log_ratios(mixed.particles)
    share, value, variance = 1.0, 0.0, 0.0
    for _ in range(_MOST_STAGES):
        low, high = np.quantile(above, [0.16, 0.84])
        stride = 2 * start.settings.annealing_step / (high - low + 1e-300)
        last = _between_samples(share * at_normal, share * above)
        if stride > 0.7 * share or last.variance < 5 / len(above):
            return Estimate(value + last.value, variance + last.variance)
        share -= stride
        particles = particles.at(slice(None, None, math.ceil(len(above) / _STAGE_PARTICLES)))
        before, moves, enough = log_ratios(particles), 0, _MOST_STAGE_MOVES
        while moves < enough:  # Particles that lag behind the stages bias every one of them.
            particles, _, step = transition(particles, target, metric, step, start, share)
            below, moves = log_ratios(particles), moves + 1
            if np.corrcoef(before, below)[0, 1] < start.settings.forgotten:
                enough = min(enough, 2 * moves)
        stage = _between_samples(stride * below, stride * above)
        value, variance, above = value + stage.value, variance + 2 * stage.variance, below
    return UNKNOWN


def combined(
    link: Estimate, inherited: float, anchor: Estimate, autocorrelation: float, usable: float
) -> tuple[Estimate, float]:
    """Weigh the link to earlier rungs, whose errors add up, against a bridge to the proposal.

    Wherever the proposal fits, the errors so far are forgotten. Returns the estimate, and how far
    the two differ beyond reason, which shows that an earlier rung missed some mass.
    """
    stale = 2 + 30 * autocorrelation**2
    link_variance = inherited + stale * min(link.variance, 10.0)
    anchor_variance = stale * anchor.variance
    if link.variance > 1 > anchor_variance:  # There is no overlap with the pool.
        return Estimate(anchor.value, anchor_variance), 0.0
    if not anchor_variance < usable:
        return Estimate(link.value, link_variance), 0.0
    difference = anchor.value - link.value
    unexplained = max(abs(difference) - 3 * math.sqrt(link_variance + anchor_variance), 0.0)
    link_variance += unexplained**2
    share = link_variance / (link_variance + anchor_variance)
    estimate = Estimate(link.value + share * difference, share * anchor_variance)
    return estimate, max(unexplained - 1, 0.0)
