"""The ways of adding one rung to a pool."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.weights import effective_size, log_sum, normalised, resample
from gposterior._smc import evidence, warmup
from gposterior._smc.ascent import from_afar
from gposterior._smc.cells import Cell, partition, unconfined
from gposterior._smc.evidence import UNKNOWN, Estimate
from gposterior._smc.improper import is_improper
from gposterior._smc.mixing import Mixed, mix
from gposterior._smc.moves.base import MakeMove, Start, Tuning
from gposterior._smc.persistent import Pool, Rung
from gposterior._smc.proposals.affine import Affine, fit_curvature, fit_stencil, fit_upright
from gposterior._smc.proposals.base import Proposal
from gposterior._smc.settings import Settings
from gposterior._smc.target import PRIOR, Energy, Particles, Target, TargetFamily, blend, energy_of

_FEWEST_DRAWS = 10


class ImproperTarget(ValueError):
    """Under a flat prior, the particles found no finite mass to settle on."""


def _in_families(chosen: Array, rng: np.random.Generator) -> Array:
    """Shuffled with copies kept together, so that the two halves are alike but unrelated."""
    nodes, copies = np.unique(chosen, return_counts=True)
    order = rng.permutation(len(nodes))
    return np.repeat(nodes[order], copies[order])


class Sampler:
    def __init__(
        self, family: TargetFamily, moves: Sequence[MakeMove], settings: Settings,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self.pool = Pool(family, settings.kept_terms)
        self.moves, self.settings, self.rng = moves, settings, rng
        self.cells: list[Cell] = []

    def target(self, energy: Energy, typical_log_prior: float = -math.inf) -> Target:
        pool, family = self.pool, self.pool.family
        least = typical_log_prior - self.settings.prior_depth - 2 * family.dimensions

        def log_density(points: Array) -> Array:
            log_prior, terms = pool.evaluate(points, energy, least)
            return log_prior - energy_of(energy, terms, len(points))

        smooth = family.has_gradients and not any(isinstance(x, Proposal) for x in energy)
        gradient = family.gradient(unconfined(energy)) if smooth else None
        contains = next((x.contains for x in energy if isinstance(x, Cell)), None)
        return Target(log_density, family.discrete, gradient, family.hierarchy, contains)

    def add_draws(self, size: int, proposal: Proposal | None = None, is_seed: bool = False) -> None:
        """A rung of independent draws from the prior, or from a proposal."""
        pool, energy = self.pool, {proposal: 1.0} if proposal else PRIOR
        points = (proposal or pool.family).draw(size, self.rng)
        points = points[np.isfinite(points).all(axis=1)]
        points = points[pool.evaluate(points, ())[0] > -np.inf]
        if len(points) < _FEWEST_DRAWS:
            if is_seed:  # The mode is at the edge of what floats can hold.
                return None
            if pool.rungs or size > self.settings.largest_rung:
                raise ValueError(
                    f"The prior density is zero at all but {len(points)} of {size:,} forward "
                    "draws. Write the constraint into the distributions, as bounds or a transform. "
                    "For a covariance matrix, use pm.LKJCholeskyCov."
                )
            return self.add_draws(size * 8, proposal)
        share = len(points) / size
        log_z = Estimate(math.log(share), (1 - share) / len(points))
        pool.add(Rung(energy, len(points), log_z, is_seed=is_seed), pool.batch(points, energy))

    def add_basins(
        self, basins: Sequence[warmup.Warmed], energy: Energy, size: int, is_seed: bool
    ) -> None:
        """A rung in each mode. If there are several, every later rung is divided among them."""
        self.cells = partition([x.points for x in basins])
        for k, basin in enumerate(basins):
            points, confined = basin.points, energy
            if self.cells:
                points = points[self.cells[k].contains(points)]
                confined = energy | {self.cells[k]: 1.0}
            if self.pool.family.flat.any():
                self.require_proper(points, energy)
            if self.add_from(points, confined, size, basin.tuning):
                self.pool.rungs[-1] = self.pool.rungs[-1]._replace(is_seed=is_seed)
            else:
                self.add_draws(size, basin.tuning.metric, is_seed=True)

    def add_resampled(self, energy: Energy, size: int, patient: bool = False) -> None:
        """Resample the pool for the target, move the particles, and find the target's constant."""
        if not self.cells:
            return self._add_resampled(energy, size, patient)
        weights = self.pool.weights(energy)
        shares = [weights[x.contains(self.pool.points)].sum() for x in self.cells]
        for cell, share in zip(self.cells, shares, strict=True):
            if share > self.settings.smallest_cell:
                own = math.ceil(size * max(share, 1 / 3))
                self._add_resampled(energy | {cell: 1.0}, own, patient)

    @np.errstate(all="ignore")
    def _add_resampled(self, energy: Energy, size: int, patient: bool) -> None:
        pool, weights = self.pool, self.pool.weights(energy)
        chosen = _in_families(resample(weights, size, self.rng.random()), self.rng)
        target = self.target(energy, pool.log_prior[chosen].min())
        particles = Particles(
            pool.points[chosen], pool.log_prior[chosen] - pool.energy(energy)[chosen]
        )
        parent = pool.rungs[int(pool.shares(weights).argmax())]
        start = Start(self.rng, self.settings, self._guesses(energy, weights, parent, target))
        metric = parent.tuning.metric if 1 / (weights @ weights) > parent.size / 2 else None
        tuning = Tuning(affine=parent.tuning.affine, metric=metric, step=parent.tuning.step)
        is_repeat = bool(metric and parent.energy == energy and not parent.autocorrelation)
        mixed = mix(
            particles, target, tuning, self.moves, start, patient and not is_repeat, is_repeat
        )
        if is_repeat:  # Its constant is its parent's.
            rung = parent._replace(size=size, autocorrelation=mixed.autocorrelation, conflict=0.0)
            pool.add(rung, pool.batch(mixed.particles.points, energy))
        else:
            self._keep(energy, mixed, target)

    @np.errstate(all="ignore")
    def add_by_proposal(self, energy: Energy, size: int) -> bool:
        """From one nearly normal target to another, with no rungs between. False if it is not."""
        pool, weights = self.pool, self.pool.weights(energy)
        parent = pool.rungs[int(pool.shares(weights).argmax())]
        if self.cells or not parent.tuning.is_normal:
            return False
        target = self.target(energy, pool.log_prior[weights.argmax()])
        if not (guess := next(self._guesses(energy, weights, parent, target), None)):
            return False
        drawn = Particles(draws := guess.draw(size, self.rng), target.log_density(draws))
        log_ratios = drawn.log_targets - guess.log_density(draws)
        if not (ess := effective_size(log_ratios)) > self.settings.usable_ess * size:
            return False
        chosen = resample(np.exp(normalised(log_ratios)), size, self.rng.random())
        particles, start = (
            drawn.at(_in_families(chosen, self.rng)),
            Start(self.rng, self.settings, [guess]),
        )
        mixed = mix(particles, target, Tuning(affine=guess), self.moves, start)
        link = Estimate(log_sum(log_ratios) - math.log(size), 1 / ess - 0.999 / size)
        return self._keep(energy, mixed, target, link)

    @np.errstate(all="ignore")
    def add_by_warmup(self, origin: Energy, goal: Energy, share: float, size: int) -> bool:
        """Directly, with gradients, from `share` of the way on. False if the particles part."""
        pool, start = self.pool, Start(self.rng, self.settings)
        if self.cells or not self.target(goal).gradient or not self.target(origin).gradient:
            return False
        weights = pool.weights(blend(origin, goal, 1 - share, share))
        points = pool.points[resample(weights, self.settings.warmup_particles, self.rng.random())]
        points, step = warmup.anneal(
            points, lambda x: self.target(blend(origin, goal, 1 - x, x)), share, start
        )
        warmed = warmup.warm_up(points, self.target(goal), step, start)
        if pool.family.flat.any():
            self.require_proper(warmed.points, goal, warmed.is_settled)
        return warmed.is_settled and self.add_from(warmed.points, goal, size, warmed.tuning)

    @np.errstate(all="ignore")
    def add_first(self, energy: Energy, size: int) -> bool:
        """With gradients, from forward draws that are only a guide to the prior."""
        family, target = self.pool.family, self.target(energy)
        points = self.valid_draws(target, self.settings.warmup_particles)
        if len(points) < _FEWEST_DRAWS:
            return False
        if family.flat.any():
            surface, peaks = from_afar(target, points)
            points = surface.restored(peaks.scattered(self.rng))
        warmed = warmup.warm_up(points, target, None, Start(self.rng, self.settings))
        if family.flat.any():
            self.require_proper(warmed.points, energy, warmed.is_settled)
        return warmed.is_settled and self.add_from(warmed.points, energy, size, warmed.tuning)

    def valid_draws(self, target: Target, most: int) -> Array:
        """Forward draws at which the target has a density."""
        draws = self.pool.family.draw(8 * most, self.rng)
        heights = target.gradient(draws)[0] if target.gradient else target.log_density(draws)
        return draws[heights > -np.inf][:most]

    @np.errstate(all="ignore")
    def add_from(
        self, points: Array, energy: Energy, size: int, tuning: Tuning | None = None
    ) -> bool:
        """From points that about follow the target. False if its constant cannot be found."""
        points = points[np.linspace(0, len(points) - 1, size).round().astype(int)]
        log_prior, terms = self.pool.evaluate(points, energy)
        particles = Particles(points, log_prior - energy_of(energy, terms, size))
        target, start = self.target(energy, log_prior.min()), Start(self.rng, self.settings)
        is_settled = tuning is None  # They are no warm-up, but a finished sample.
        mixed = mix(
            particles, target, tuning or Tuning(), self.moves, start, not is_settled, is_settled
        )
        if self.pool.family.flat.any() and not tuning:  # No warm-up has checked these points.
            self.require_proper(mixed.particles.points, energy, not mixed.autocorrelation)
        return self._keep(energy, mixed, target, must_be_known=True)

    def require_proper(self, points: Array, energy: Energy, is_settled: bool = True) -> None:
        if not is_settled or is_improper(points, self.target(energy), self.pool.family.flat):
            raise ImproperTarget

    def _keep(
        self, energy: Energy, mixed: Mixed, target: Target, link: Estimate | None = None,
        must_be_known: bool = False,
    ) -> bool:  # fmt: skip
        pool, settings, (size, dimensions) = self.pool, self.settings, mixed.particles.points.shape
        batch, inherited = pool.batch(mixed.particles.points, energy), 0.0
        if link is None:
            link, inherited = pool.link(batch, energy) if len(pool) else (UNKNOWN, 0.0)
        anchor = evidence.against_proposal(mixed, target, Start(self.rng, settings))
        log_z, conflict = evidence.combined(
            link, inherited, anchor, mixed.autocorrelation, settings.usable_variance
        )
        if pool.family.flat.any() and not len(pool):  # Its constant only sets the scale.
            log_z = Estimate(log_z.value, min(log_z.variance, 1 / size))
        if must_be_known and log_z.variance > 1:
            return False
        tuning = mixed.tuning
        poor = not tuning.metric and tuning.acceptance < settings.poor_acceptance
        poor = poor and size < settings.particles_per_dimension * dimensions
        kept = replace(tuning, proposal=None, local=None, funnel=None)
        pool.add(Rung(energy, size, log_z, kept, mixed.autocorrelation, conflict, poor), batch)
        return True

    def _guesses(
        self, energy: Energy, weights: Array, parent: Rung, target: Target
    ) -> Iterator[Affine | None]:
        """Gaussian proposals from the log density alone, the cheaper first, each fitted if asked.

        In many dimensions they fit far better than one from where a few particles lie.
        """
        pool, settings, affine = self.pool, self.settings, parent.tuning.affine
        dimensions, (least, most) = pool.family.dimensions, settings.stencil_dimensions
        if affine and parent.tuning.is_normal and dimensions > settings.pool_fit_dimensions:
            at_old = pool.energy(energy)
            wanted = min(4 * dimensions + 50, len(pool) - 1)
            top = np.argpartition(pool.log_mixture + at_old, wanted)[:wanted]
            top = top[at_old[top] < np.inf]
            yield fit_curvature(pool.points[top], pool.log_prior[top] - at_old[top], affine)
        is_due = (parent.tuning.is_normal or dimensions >= least) and dimensions <= most
        if is_due and "stencil" in settings.proposals:
            heavy = np.flatnonzero(weights > 1e-4 * weights.max())
            centre = np.average(pool.points[heavy], axis=0, weights=weights[heavy])
            yield fit_stencil(target.log_density, centre, affine or fit_upright(pool.points[heavy]))
