"""The ways of adding one rung to a pool.

The usual way is that of any SMC sampler: resample the pool for the new target, move the particles,
and find the target's constant. The others are for the first rung, or save the rungs between two.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.weights import effective_size, log_sum, normalised, resample
from gposterior._smc import evidence, improper, warmup
from gposterior._smc.evidence import UNKNOWN, Estimate
from gposterior._smc.guesses import all_guesses, gaussian_guesses
from gposterior._smc.mixing import Mixed, mix
from gposterior._smc.modes.cells import Cell, partition, unconfined
from gposterior._smc.moves.base import MakeMove, Start, Tuning
from gposterior._smc.persistent import Pool, Rung
from gposterior._smc.proposals.base import Proposal
from gposterior._smc.settings import Settings
from gposterior._smc.target import PRIOR, Energy, Particles, Target, TargetFamily, blend, energy_of

_FEWEST_DRAWS = 10
_OVERSAMPLING = 8
"""Where forward draws may have no density, so many times more are made."""
_LEAST_CELL_SHARE = 1 / 3
"""Of a rung's size. Even a light mode needs enough particles to fit a proposal."""


def _shuffled_by_ancestor(ancestors: Array, rng: np.random.Generator) -> Array:
    """Copies stay together, so that the two halves of a rung are alike but unrelated."""
    distinct, copies = np.unique(ancestors, return_counts=True)
    order = rng.permutation(len(distinct))
    return np.repeat(distinct[order], copies[order])


class Sampler:
    """A pool, with the moves and the random numbers that make its rungs."""

    def __init__(
        self,
        family: TargetFamily,
        moves: Sequence[MakeMove],
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self.pool = Pool(family, settings.kept_terms)
        self.moves = moves
        self.settings = settings
        self.rng = rng
        self.cells: list[Cell] = []
        """One for each mode, if there are several that no move crosses between."""

    def target(self, energy: Energy, typical_log_prior: float = -math.inf) -> Target:
        """Its density is zero where the log prior is far below the typical one."""
        pool = self.pool
        family = pool.family
        least_log_prior = typical_log_prior - self.settings.prior_depth - 2 * family.dimensions

        def log_density(points: Array) -> Array:
            log_prior, terms = pool.evaluate(points, energy, least_log_prior)
            return log_prior - energy_of(energy, terms, len(points))

        gradient = None
        if family.has_gradients and not any(isinstance(term, Proposal) for term in energy):
            gradient = family.gradient(unconfined(energy))
        return Target(
            log_density=log_density,
            discrete=family.discrete,
            gradient=gradient,
            hierarchy=family.hierarchy,
            contains=next((term.contains for term in energy if isinstance(term, Cell)), None),
        )

    def add_draws(self, size: int, proposal: Proposal | None = None, is_seed: bool = False) -> None:
        """Add a rung of independent draws from the prior, or from a proposal."""
        pool = self.pool
        points = (proposal or pool.family).draw(size, self.rng)
        points = points[np.isfinite(points).all(axis=1)]
        points = points[pool.log_prior_at(points) > -np.inf]
        if len(points) < _FEWEST_DRAWS:
            if is_seed:  # The mode is at the edge of what floats can hold.
                return
            if pool.rungs or size > self.settings.largest_rung:
                raise ValueError(
                    f"The prior density is zero at all but {len(points)} of {size:,} forward "
                    "draws. Write the constraint into the distributions, as bounds or a transform. "
                    "For a covariance matrix, use pm.LKJCholeskyCov."
                )
            self.add_draws(size * _OVERSAMPLING, proposal)
            return
        # The constant is the chance that a draw has a density, and its error is binomial.
        valid_share = len(points) / size
        log_z = Estimate(math.log(valid_share), (1 - valid_share) / len(points))
        energy = {proposal: 1.0} if proposal else PRIOR
        rung = Rung(energy=energy, size=len(points), log_z=log_z, is_seed=is_seed)
        pool.add(rung, pool.batch(points, energy))

    def add_basins(
        self, basins: Sequence[warmup.Warmed], energy: Energy, size: int, is_seed: bool
    ) -> None:
        """Add a rung in each mode. If there are several, every later rung is divided among them."""
        self.cells = partition([basin.points for basin in basins])
        for index, basin in enumerate(basins):
            points = basin.points
            confined = energy
            if self.cells:
                cell = self.cells[index]
                points = points[cell.contains(points)]
                confined = energy | {cell: 1.0}
            self.require_proper(points, energy)
            if self.add_from(points, confined, size, basin.tuning):
                self.pool.rungs[-1] = self.pool.rungs[-1]._replace(is_seed=is_seed)
            else:
                self.add_draws(size, basin.tuning.metric, is_seed=True)

    def add_resampled(self, energy: Energy, size: int, patient: bool = False) -> None:
        """Resample the pool for the target, move the particles, and find the target's constant."""
        if not self.cells:
            self._add_resampled(energy, size, patient)
            return
        weights = self.pool.weights(energy)
        shares = [weights[cell.contains(self.pool.points)].sum() for cell in self.cells]
        for cell, share in zip(self.cells, shares, strict=True):
            if share > self.settings.smallest_cell:
                cell_size = math.ceil(size * max(share, _LEAST_CELL_SHARE))
                self._add_resampled(energy | {cell: 1.0}, cell_size, patient)

    @np.errstate(all="ignore")
    def _add_resampled(self, energy: Energy, size: int, patient: bool) -> None:
        pool = self.pool
        weights = pool.weights(energy)
        ancestors = _shuffled_by_ancestor(resample(weights, size, self.rng.random()), self.rng)
        log_prior = pool.log_prior[ancestors]
        target = self.target(energy, log_prior.min())
        particles = Particles(pool.points[ancestors], log_prior - pool.energy(energy)[ancestors])

        parent = pool.heaviest_rung(weights)
        is_near_parent = 1 / (weights @ weights) > parent.size / 2
        metric = parent.tuning.metric if is_near_parent else None
        tuning = Tuning(affine=parent.tuning.affine, metric=metric, step=parent.tuning.step)
        start = Start(self.rng, self.settings)
        guesses = all_guesses(pool, energy, weights, parent.tuning, target, start)
        start = start._replace(guesses=guesses)

        is_repeat = metric is not None and parent.energy == energy and not parent.autocorrelation
        if is_repeat:  # More particles of a target that is sampled already, with the same constant.
            mixed = mix(particles, target, tuning, self.moves, start, is_settled=True)
            rung = parent._replace(size=size, autocorrelation=mixed.autocorrelation, conflict=0.0)
            pool.add(rung, pool.batch(mixed.particles.points, energy))
        else:
            mixed = mix(particles, target, tuning, self.moves, start, patient=patient)
            self._add_mixed(energy, mixed, target)

    @np.errstate(all="ignore")
    def add_by_proposal(self, energy: Energy, size: int) -> bool:
        """Go from one nearly normal target to another in one rung. False if they are not so."""
        pool = self.pool
        weights = pool.weights(energy)
        parent = pool.heaviest_rung(weights)
        if self.cells or not parent.tuning.is_normal:
            return False
        target = self.target(energy, pool.log_prior[weights.argmax()])
        guesses = gaussian_guesses(pool, energy, weights, parent.tuning, target, self.settings)
        guess = next(guesses, None)
        if guess is None:
            return False

        # Importance sampling from the guess gives both the particles and their constant.
        points = guess.draw(size, self.rng)
        draws = Particles(points, target.log_density(points))
        log_ratios = draws.log_targets - guess.log_density(points)
        ess = effective_size(log_ratios)
        if not ess > self.settings.usable_ess * size:
            return False
        ancestors = resample(np.exp(normalised(log_ratios)), size, self.rng.random())
        particles = draws.at(_shuffled_by_ancestor(ancestors, self.rng))
        start = Start(self.rng, self.settings, [guess])
        mixed = mix(particles, target, Tuning(affine=guess), self.moves, start)
        variance = 1 / ess - 0.999 / size  # It stays above zero even if the guess is exact.
        link = Estimate(log_sum(log_ratios) - math.log(size), variance)
        return self._add_mixed(energy, mixed, target, link=link)

    @np.errstate(all="ignore")
    def add_by_warmup(self, origin: Energy, goal: Energy, share: float, size: int) -> bool:
        """Go to the goal by gradients, from `share` of the way. False if the particles part."""
        if self.cells or not self.target(goal).gradient or not self.target(origin).gradient:
            return False

        def between(goal_share: float) -> Target:
            return self.target(blend(origin, goal, 1 - goal_share, goal_share))

        start = Start(self.rng, self.settings)
        weights = self.pool.weights(blend(origin, goal, 1 - share, share))
        ancestors = resample(weights, self.settings.warmup_particles, self.rng.random())
        points, step = warmup.anneal(self.pool.points[ancestors], between, share, start)
        warmed = warmup.warm_up(points, self.target(goal), step, start)
        return self._add_warmed(warmed, goal, size)

    @np.errstate(all="ignore")
    def add_first(self, energy: Energy, size: int) -> bool:
        """Go to a target by gradients, from forward draws that are only a guide to the prior."""
        target = self.target(energy)
        draws = self.valid_draws(target, self.settings.warmup_particles)
        if len(draws) < _FEWEST_DRAWS:
            return False
        points = improper.warmup_starts(self.pool.family, target, draws, self.rng)
        warmed = warmup.warm_up(points, target, None, Start(self.rng, self.settings))
        return self._add_warmed(warmed, energy, size)

    def _add_warmed(self, warmed: warmup.Warmed, energy: Energy, size: int) -> bool:
        self.require_proper(warmed.points, energy, warmed.is_settled)
        if not warmed.is_settled:
            return False
        return self.add_from(warmed.points, energy, size, warmed.tuning)

    def valid_draws(self, target: Target, most: int) -> Array:
        """Forward draws at which the target has a density."""
        draws = self.pool.family.draw(_OVERSAMPLING * most, self.rng)
        if target.gradient:
            log_targets, _ = target.gradient(draws)
        else:
            log_targets = target.log_density(draws)
        return draws[log_targets > -np.inf][:most]

    @np.errstate(all="ignore")
    def add_from(
        self, points: Array, energy: Energy, size: int, tuning: Tuning | None = None
    ) -> bool:
        """Add a rung from points that about follow its target. False if its constant is not found.

        Points from a warm-up come with its `tuning`. Without one, they are a finished sample.
        """
        is_finished = tuning is None
        evenly_spaced = np.linspace(0, len(points) - 1, size).round().astype(int)
        points = points[evenly_spaced]
        log_prior, terms = self.pool.evaluate(points, energy)
        particles = Particles(points, log_prior - energy_of(energy, terms, size))
        target = self.target(energy, log_prior.min())
        start = Start(self.rng, self.settings)
        mixed = mix(
            particles,
            target,
            tuning or Tuning(),
            self.moves,
            start,
            patient=not is_finished,
            is_settled=is_finished,
        )
        if is_finished:  # No warm-up has checked these points.
            self.require_proper(mixed.particles.points, energy, not mixed.autocorrelation)
        return self._add_mixed(energy, mixed, target, needs_constant=True)

    def require_proper(self, points: Array, energy: Energy, is_settled: bool = True) -> None:
        """Raise `ImproperTarget` if points that explored a target show that it has no constant."""
        improper.require_proper(self.pool.family, self.target(energy), points, is_settled)

    def _add_mixed(
        self,
        energy: Energy,
        mixed: Mixed,
        target: Target,
        *,
        link: Estimate | None = None,
        needs_constant: bool = False,
    ) -> bool:
        """Find the constant of particles that have mixed, and add them as a rung.

        A `link` takes the place of the pool's own estimate of the constant. If the rung
        `needs_constant` and none is found, it is not added, and the result is False.
        """
        pool = self.pool
        size = len(mixed.particles.points)
        batch = pool.batch(mixed.particles.points, energy)
        inherited_variance = 0.0
        if link is None and len(pool):
            link, inherited_variance = pool.link(batch, energy)
        log_z, conflict = evidence.combined(
            link=link or UNKNOWN,
            inherited_variance=inherited_variance,
            anchor=evidence.against_proposal(mixed, target, Start(self.rng, self.settings)),
            autocorrelation=mixed.autocorrelation,
            usable=self.settings.usable_variance,
        )
        if not len(pool):
            log_z = improper.first_constant(pool.family, log_z, size)
        if needs_constant and log_z.variance > 1:
            return False
        rung = Rung(
            energy=energy,
            size=size,
            log_z=log_z,
            # Later rungs start only from the Gaussian, the metric and the step.
            tuning=replace(mixed.tuning, proposal=None, local=None, funnel=None),
            autocorrelation=mixed.autocorrelation,
            conflict=conflict,
            is_poorly_fitted=self._is_poorly_fitted(mixed),
        )
        pool.add(rung, batch)
        return True

    def _is_poorly_fitted(self, mixed: Mixed) -> bool:
        """Whether a rung without gradients had too few particles to fit a fair proposal."""
        if mixed.tuning.metric:
            return False
        size, dimensions = mixed.particles.points.shape
        is_small = size < self.settings.particles_per_dimension * dimensions
        return is_small and mixed.tuning.acceptance < self.settings.poor_acceptance
