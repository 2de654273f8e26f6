"""Proposals for a new rung that come from its log density, and not from its particles.

In many dimensions they fit far better than one from where a few particles lie.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.weights import resample
from gposterior._smc.moves.base import Start, Tuning
from gposterior._smc.persistent import Pool
from gposterior._smc.proposals.affine import (
    Affine,
    fit_curvature,
    fit_moments,
    fit_stencil,
    fit_upright,
)
from gposterior._smc.proposals.base import Proposal
from gposterior._smc.proposals.conditional import Conditional, find_pivot, fit_conditional
from gposterior._smc.settings import Settings
from gposterior._smc.target import Energy, Target

_ROUGH_POINTS = 500
_NEGLIGIBLE_WEIGHT = 1e-4
"""As a share of the largest."""


def gaussian_guesses(
    pool: Pool, energy: Energy, weights: Array, previous: Tuning, target: Target, settings: Settings
) -> Iterator[Affine | None]:
    """The cheaper comes first, and each is fitted only when it is asked for.

    `weights` are the pool's under the energy, and `previous` is from the rung with most of them.
    """
    dimensions = pool.family.dimensions
    if previous.affine and previous.is_normal and dimensions > settings.pool_fit_dimensions:
        yield _fit_to_pool(pool, energy, previous.affine)

    least, most = settings.stencil_dimensions
    may_be_normal = previous.is_normal or previous.has_pivot
    is_worth_a_stencil = (may_be_normal or dimensions >= least) and dimensions <= most
    if is_worth_a_stencil and "stencil" in settings.proposals:
        heavy = np.flatnonzero(weights > _NEGLIGIBLE_WEIGHT * weights.max())
        centre = np.average(pool.points[heavy], axis=0, weights=weights[heavy])
        stencil = previous.affine or fit_upright(pool.points[heavy])
        yield fit_stencil(target.log_density, centre, stencil)


def all_guesses(
    pool: Pool, energy: Energy, weights: Array, previous: Tuning, target: Target, start: Start
) -> Iterator[Proposal | None]:
    """The Gaussian ones and the conditional one. The kind that fitted the last rung goes first."""
    gaussian = gaussian_guesses(pool, energy, weights, previous, target, start.settings)
    conditional = _conditional_guess(pool, weights, previous, target, start)
    if previous.has_pivot:
        return chain(conditional, gaussian)
    return chain(gaussian, conditional)


def _conditional_guess(
    pool: Pool, weights: Array, previous: Tuning, target: Target, start: Start
) -> Iterator[Conditional | None]:
    settings = start.settings
    is_in_range = 1 < pool.family.dimensions <= settings.funnel_dimensions
    is_needed = not (target.gradient or target.discrete.any())
    if not (is_in_range and is_needed and "conditional" in settings.proposals):
        return
    ancestors = resample(weights, _ROUGH_POINTS, 0.5)
    points = pool.points[ancestors]
    rough = fit_moments(points, previous.affine or fit_upright(points), len(np.unique(ancestors)))
    pivot = find_pivot(target.log_density, rough, start.rng)
    if pivot is not None:
        yield fit_conditional(target.log_density, rough, pivot)


def _fit_to_pool(pool: Pool, energy: Energy, previous: Affine) -> Affine | None:
    """Fitted to the log density at the pool's heaviest particles, which is known already."""
    energies = pool.energy(energy)
    size = min(4 * pool.family.dimensions + 50, len(pool) - 1)
    heaviest = np.argpartition(pool.log_mixture + energies, size)[:size]
    heaviest = heaviest[energies[heaviest] < np.inf]
    log_targets = pool.log_prior[heaviest] - energies[heaviest]
    return fit_curvature(pool.points[heaviest], log_targets, previous)
