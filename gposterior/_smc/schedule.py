"""Choosing the rungs between what a pool covers and a target that it does not."""

import numpy as np
from scipy.special import expit

from gposterior._core.vectors.weights import effective_size
from gposterior._smc import modes
from gposterior._smc.ascent import from_afar
from gposterior._smc.cells import unconfined
from gposterior._smc.persistent import Pool
from gposterior._smc.proposals.affine import Affine, fit_stencil
from gposterior._smc.proposals.base import centre_and_scale
from gposterior._smc.proposals.guide import Guide
from gposterior._smc.sampler import Sampler
from gposterior._smc.target import PRIOR, Energy, blend

_GUIDING_DRAWS = 400
_STARTS = 3
_CHECKED_POINTS = 200


def begin(sampler: Sampler, step: int) -> None:
    """Give an empty pool a sample of the prior, unless that is improper."""
    family = sampler.pool.family
    if family.has_exact_draws:
        sampler.add_draws(2 * step)
    elif not family.flat.any() and not (
        family.has_gradients and sampler.add_first(PRIOR, 2 * step)
    ):
        sampler.add_draws(2 * step, Guide(family.draw(_GUIDING_DRAWS, sampler.rng)))
        climb(sampler, PRIOR, step, 2 * step)


@np.errstate(all="ignore")
def reach(sampler: Sampler, goal: Energy, size: int) -> bool:
    """Add a rung at a goal, under a flat prior that gives nothing to climb from."""
    if sampler.pool.family.has_gradients:
        return sampler.add_first(goal, size)
    proposal = _laplace(sampler, goal)
    if proposal is None:
        return False
    sampler.require_proper(proposal.draw(_CHECKED_POINTS, sampler.rng), goal)
    sampler.add_draws(2 * size, proposal)
    if not climb(sampler, goal, size, size):
        return False
    is_settled = not sampler.pool.rungs[-1].autocorrelation
    sampler.require_proper(sampler.pool.points[-min(size, _CHECKED_POINTS) :], goal, is_settled)
    return True


def _laplace(sampler: Sampler, goal: Energy) -> Affine | None:
    """A Student t at the highest peak that an optimiser finds."""
    target = sampler.target(goal)
    starts = sampler.valid_draws(target, _STARTS)
    if not len(starts):
        return None
    surface, peaks = from_afar(target, starts)
    if not peaks.arrived.any():
        return None
    ends = surface.restored(peaks.points)
    best = int(np.where(peaks.arrived, target.log_density(ends), -np.inf).argmax())
    around = surface.restored(peaks.at([best] * _CHECKED_POINTS).scattered(sampler.rng))
    peak, widths = ends[best], np.where(target.discrete, 1, centre_and_scale(around)[1])
    if not len(surface.children):  # The curvature of a hierarchy's joint density misleads.
        fitted = fit_stencil(
            target.log_density, peak, Affine.upright(peak, widths / 4, modes.TAILS)
        )
        if fitted:
            return Affine(peak, fitted.root, fitted.inverse, modes.TAILS)
    return Affine.upright(peak, widths, modes.TAILS)


def climb(
    sampler: Sampler, goal: Energy, step: int, last: int,
    *, rough: bool = False, direct: bool = False,
) -> bool:  # fmt: skip
    """Add rungs of `step` particles, and `last` of them at the goal. False if out of reach.

    A `rough` climb is one of many, whose errors average out. A `direct` one need not cover what
    lies on the way.
    """
    pool, settings = sampler.pool, sampler.settings
    floor, origin = settings.overlap * step, None
    for _ in range(settings.most_rungs):
        if pool.ess(goal) >= floor:
            break
        is_first = origin is None
        if origin is None:
            if rough and settings.direct_bridge and sampler.add_by_proposal(goal, last):
                return True
            origin = origin_of(pool, goal)
            if not _find_survivors(sampler, origin, goal, step):
                return False
        keep, take = furthest(pool, origin, goal, floor)
        if not keep:
            break
        is_far = is_first and direct and take < settings.far and not pool.family.discrete.any()
        if is_far and sampler.add_by_warmup(origin, goal, take, step):
            return True
        origin = blend(origin, goal, keep, take)
        near = sum(origin.values()) >= settings.near * sum(goal.values())
        sampler.add_resampled(origin, step, patient=near and not rough)
    else:
        return False
    if last:
        sampler.add_resampled(goal, last, patient=not rough)
    return True


def origin_of(pool: Pool, goal: Energy) -> Energy:
    """The sharpest rung that is a tempering of the goal. Otherwise the first."""
    energies = [unconfined(x.energy) for x in pool.rungs]
    below = [x for x in energies if x.keys() == goal.keys() and all(x[k] < goal[k] for k in goal)]
    first = PRIOR if goal and not pool.family.flat.any() else energies[0]
    return max(filter(None, below), key=lambda x: sum(x.values()), default=first)


def _find_survivors(sampler: Sampler, origin: Energy, goal: Energy, size: int) -> bool:
    """No tempering softens an infinite energy, so only more particles can find where it is
    finite."""
    pool, settings = sampler.pool, sampler.settings
    is_drawn = origin == pool.rungs[0].energy and not pool.rungs[0].tuning.metric
    while True:
        log_weights = -pool.log_mixture - pool.energy(origin)
        survivors = effective_size(np.where(pool.energy(goal) < np.inf, log_weights, -np.inf))
        size *= 2
        if survivors >= settings.survivors or size > settings.most_draws // (1 if is_drawn else 32):
            return survivors > 0
        if is_drawn:
            sampler.add_draws(size, *origin)
        else:
            sampler.add_resampled(origin, size)


def furthest(pool: Pool, origin: Energy, goal: Energy, floor: float) -> tuple[float, float]:
    """The shares of origin and goal in the next rung. They may be as small as 1e-300."""
    own, target = pool.energy(origin), pool.energy(goal)
    live = (own < np.inf) & (target < np.inf)
    own, target, log_mass = own[live], target[live], pool.tempered_log_mass()[live]
    floor = min(floor, 0.7 * effective_size(log_mass - own))
    if effective_size(log_mass - target) >= floor:
        return 0.0, 1.0
    low, high = -700.0, 40.0
    while high - low > 0.05:
        middle = (low + high) / 2
        if effective_size(log_mass - expit(-middle) * own - expit(middle) * target) >= floor:
            low = middle
        else:
            high = middle
    return float(expit(-low)), float(expit(low))
