"""Choosing the rungs between what a pool covers and a target that it does not.

This is adaptive tempering. Each next energy is a blend of the last one and the goal, as near to
the goal as leaves the pool a large enough effective sample size (ESS).
"""

import numpy as np
from scipy.special import expit

from gposterior._core.vectors.weights import effective_size
from gposterior._smc import improper
from gposterior._smc.modes.cells import unconfined
from gposterior._smc.persistent import Pool
from gposterior._smc.proposals.guide import Guide
from gposterior._smc.sampler import Sampler
from gposterior._smc.target import PRIOR, Energy, blend

_GUIDING_DRAWS = 400
_COST_OF_MOVING = 32
"""A particle that has to be moved costs about so many independent draws."""
_MOST_ESS_KEPT = 0.7
"""The floor is at most this share of the origin's own ESS, so that some step is always possible."""
_LOG_ODDS_RANGE = (-700.0, 40.0)
_LOG_ODDS_TOLERANCE = 0.05
"""Of the bisection for the goal's share. The range is about what floats tell from 0 and 1."""


def begin(sampler: Sampler, step: int) -> None:
    """Give an empty pool a sample of the prior, if it has one. If not, `reach` must follow."""
    family = sampler.pool.family
    if family.has_exact_draws:
        sampler.add_draws(2 * step)
        return
    if not improper.is_prior_a_target(family):
        return
    if family.has_gradients and sampler.add_first(PRIOR, step):
        return
    guide = Guide(family.draw(_GUIDING_DRAWS, sampler.rng))
    sampler.add_draws(2 * step, guide)
    climb(sampler, PRIOR, step, 2 * step)


@np.errstate(all="ignore")
def reach(sampler: Sampler, goal: Energy, size: int) -> bool:
    """Add a rung at a goal, with no sample of the prior to climb from. False if out of reach."""
    if sampler.pool.family.has_gradients:
        return sampler.add_first(goal, size)
    target = sampler.target(goal)
    starts = sampler.valid_draws(target, improper.OPTIMISER_STARTS)
    proposal = improper.laplace_proposal(target, starts, sampler.rng)
    if proposal is None:
        return False
    sampler.require_proper(proposal.draw(improper.CHECKED_POINTS, sampler.rng), goal)
    sampler.add_draws(2 * size, proposal)
    if not climb(sampler, goal, size, size):
        return False
    latest_points = sampler.pool.points[-min(size, improper.CHECKED_POINTS) :]
    is_settled = not sampler.pool.rungs[-1].autocorrelation
    sampler.require_proper(latest_points, goal, is_settled)
    return True


def climb(
    sampler: Sampler,
    goal: Energy,
    step: int,
    last: int,
    *,
    rough: bool = False,
    direct: bool = False,
) -> bool:
    """Add rungs of `step` particles, and `last` of them at the goal. False if out of reach.

    A `rough` climb is one of many, whose errors average out. A `direct` one need not cover what
    lies on the way.
    """
    pool = sampler.pool
    settings = sampler.settings
    floor = settings.overlap * step
    origin = None
    for rungs_added in range(settings.most_rungs):
        if pool.ess(goal) >= floor:
            break
        if origin is None:
            if rough and settings.direct_bridge and sampler.add_by_proposal(goal, last):
                return True
            origin = origin_of(pool, goal)
            if not _find_survivors(sampler, origin, goal, step):
                return False
        origin_share, goal_share = furthest(pool, origin, goal, floor)
        if not origin_share:
            break
        is_far = rungs_added == 0 and goal_share < settings.far
        may_skip_rungs = is_far and direct and not pool.family.discrete.any()
        if may_skip_rungs and sampler.add_by_warmup(origin, goal, goal_share, step):
            return True
        origin = blend(origin, goal, origin_share, goal_share)
        is_near = _total_rate(origin) >= settings.near * _total_rate(goal)
        sampler.add_resampled(origin, step, patient=is_near and not rough)
    else:
        return False
    if last:
        sampler.add_resampled(goal, last, patient=not rough)
    return True


def _total_rate(energy: Energy) -> float:
    return sum(energy.values())


def _is_tempering(energy: Energy, goal: Energy) -> bool:
    """Whether it has the goal's terms, each with less weight."""
    return energy.keys() == goal.keys() and all(energy[term] < goal[term] for term in goal)


def origin_of(pool: Pool, goal: Energy) -> Energy:
    """The sharpest rung that is a tempering of the goal. Otherwise the prior, or the first rung."""
    energies = [unconfined(rung.energy) for rung in pool.rungs]
    if not goal:  # The prior itself is climbed to from a guide.
        return energies[0]
    if temperings := [energy for energy in energies if _is_tempering(energy, goal)]:
        return max(temperings, key=_total_rate)
    if improper.is_prior_a_target(pool.family):
        return PRIOR
    return energies[0]


def _find_survivors(sampler: Sampler, origin: Energy, goal: Energy, size: int) -> bool:
    """Add particles at the origin until enough have a finite energy at the goal. False if none do.

    No tempering softens an infinite energy, so only more particles can find where it is finite.
    """
    pool = sampler.pool
    first_rung = pool.rungs[0]
    can_draw = origin == first_rung.energy and not first_rung.tuning.metric
    largest_size = sampler.settings.most_draws
    if not can_draw:
        largest_size //= _COST_OF_MOVING
    while True:
        log_weights = -pool.log_mixture - pool.energy(origin)
        survivors = effective_size(np.where(pool.energy(goal) < np.inf, log_weights, -np.inf))
        size *= 2
        if survivors >= sampler.settings.survivors or size > largest_size:
            return survivors > 0
        if can_draw:  # The origin's only term, if it has one, is the proposal that was drawn from.
            sampler.add_draws(size, *origin)
        else:
            sampler.add_resampled(origin, size)


def furthest(pool: Pool, origin: Energy, goal: Energy, floor: float) -> tuple[float, float]:
    """The shares of origin and goal in the next rung, at which the pool's ESS falls to `floor`.

    They may be as small as 1e-300, so the bisection is on their log odds.
    """
    at_origin = pool.energy(origin)
    at_goal = pool.energy(goal)
    is_finite = (at_origin < np.inf) & (at_goal < np.inf)
    at_origin = at_origin[is_finite]
    at_goal = at_goal[is_finite]
    log_mass = pool.tempered_log_mass()[is_finite]

    floor = min(floor, _MOST_ESS_KEPT * effective_size(log_mass - at_origin))
    if effective_size(log_mass - at_goal) >= floor:
        return 0.0, 1.0
    low, high = _LOG_ODDS_RANGE
    while high - low > _LOG_ODDS_TOLERANCE:
        middle = (low + high) / 2
        log_weights = log_mass - expit(-middle) * at_origin - expit(middle) * at_goal
        if effective_size(log_weights) >= floor:
            low = middle
        else:
            high = middle
    return float(expit(-low)), float(expit(low))
