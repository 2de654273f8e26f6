"""The pool of all rungs' particles, and their prior masses."""

import copy
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from gposterior._core.types import Array, extended
from gposterior._core.vectors.weights import effective_size, normalised
from gposterior._smc.evidence import Estimate, bridge
from gposterior._smc.modes.cells import Cell
from gposterior._smc.moves.base import Tuning
from gposterior._smc.proposals.base import Proposal
from gposterior._smc.target import Energy, EnergyTerm, TargetFamily, TermValues, energy_of

_LEAST_LOG_WEIGHT = -700
"""Smaller weights are zero, since subnormal floats are slow."""


class Rung(NamedTuple):
    """What is known of one sample. Its particles are in the pool."""

    energy: Energy
    size: int
    log_z: Estimate
    tuning: Tuning = Tuning()
    autocorrelation: float = 0.0
    """Zero if its particles mixed."""
    conflict: float = 0.0
    """How far two estimates of `log_z` differ beyond reason."""
    is_poorly_fitted: bool = False
    is_seed: bool = False
    """Its particles were put at a mode, and say nothing of how far tempering has come."""

    def log_component(self, energies: Array) -> Array:
        """log(n exp(-E) / Z), which is its part of the pool's mixture."""
        return math.log(self.size) - self.log_z.value - energies


class Batch(NamedTuple):
    """New points, as the pool sees them."""

    points: Array
    log_prior: Array
    terms: TermValues
    log_mixture: Array
    """Of the rungs before theirs."""


class Pool:
    """Particle i has the prior mass 1 / Σ n exp(-E(θᵢ)) / Z, summed over the rungs.

    The pool adds two kinds of term to the family's. A proposal q stands for log(ν/q), which makes
    its draws a rung. A `Cell` is 0 inside and ∞ outside, which confines a rung to it.
    """

    def __init__(self, family: TargetFamily, kept_terms: int) -> None:
        self.family = family
        self.kept_terms = kept_terms
        self.points = np.empty((0, family.dimensions))
        self.log_prior = np.empty(0)
        self.log_mixture = np.empty(0)
        """The log of that sum, at every particle."""
        self.rungs: list[Rung] = []
        self.known: TermValues = {}
        """A cache of terms at every particle, the most lately used last."""

    def __len__(self) -> int:
        return len(self.log_prior)

    def copy(self) -> Self:
        """Rungs that are added to one do not show in the other. Only one of them may be kept."""
        twin = copy.copy(self)
        twin.rungs = list(self.rungs)
        twin.known = dict(self.known)
        return twin

    def evaluate(
        self, points: Array, terms: Collection[EnergyTerm], least: float = -np.inf
    ) -> tuple[Array, TermValues]:
        """As `TargetFamily.evaluate`, with proposals and cells among the terms."""
        family_terms = [term for term in terms if not isinstance(term, Proposal | Cell)]
        log_prior, values = self.family.evaluate(points, family_terms, least)
        for term in terms:
            if isinstance(term, Cell):
                values[term] = np.where(term.contains(points), 0, np.inf)
            elif isinstance(term, Proposal):
                log_ratios = log_prior - term.log_density(points)
                values[term] = np.where(log_prior > -np.inf, log_ratios, np.inf)
        return log_prior, values

    def log_prior_at(self, points: Array) -> Array:
        log_prior, _ = self.evaluate(points, ())
        return log_prior

    def term(self, term: EnergyTerm) -> Array:
        """Its value at every particle."""
        values = self.known.get(term)
        if values is None:
            _, terms = self.evaluate(self.points, [term])
            values = terms[term]
        self.remember(term, values)
        return values

    def remember(self, term: EnergyTerm, values: Array) -> None:
        self.known.pop(term, None)
        self.known[term] = values
        while len(self.known) > self.kept_terms:
            oldest = next(iter(self.known))
            del self.known[oldest]

    def energy(self, energy: Energy) -> Array:
        """Its value at every particle."""
        return energy_of(energy, {term: self.term(term) for term in energy}, len(self))

    def log_mass(self) -> Array:
        return normalised(-self.log_mixture)

    def by_particle(self, values: Sequence[float]) -> Array:
        """One value for each rung, repeated for its particles."""
        return np.repeat(values, [rung.size for rung in self.rungs])

    def without_seeds(self, log_weights: Array) -> Array:
        """Give seeds no weight. With them, a goal would seem covered before tempering got there."""
        is_seed = [rung.is_seed for rung in self.rungs]
        if not any(is_seed):
            return log_weights
        return np.where(self.by_particle(is_seed), -np.inf, log_weights)

    def tempered_log_mass(self) -> Array:
        """The masses of the particles that tempering gave, not normalised."""
        return self.without_seeds(-self.log_mixture)

    def ess(self, energy: Energy) -> float:
        return effective_size(self.tempered_log_mass() - self.energy(energy))

    def weights(self, energy: Energy) -> Array:
        """Of all the particles as a sample of this energy's target. They sum to one."""
        log_weights = normalised(-self.log_mixture - self.energy(energy))
        return np.exp(log_weights, out=np.zeros(len(self)), where=log_weights > _LEAST_LOG_WEIGHT)

    def heaviest_rung(self, weights: Array) -> Rung:
        return self.rungs[int(self._rung_shares(weights).argmax())]

    def _rung_shares(self, weights: Array) -> Array:
        starts = np.cumsum([0, *(rung.size for rung in self.rungs[:-1])])
        return np.add.reduceat(weights, starts)

    def batch(self, points: Array, energy: Energy) -> Batch:
        """Evaluate at new points every term that the pool will need of them."""
        rung_terms = [term for rung in self.rungs for term in rung.energy]
        log_prior, terms = self.evaluate(points, dict.fromkeys([*self.known, *energy, *rung_terms]))
        # The spare row gives a pool with no rungs something to sum.
        components = np.full((len(self.rungs) + 1, len(points)), -np.inf)
        for index, rung in enumerate(self.rungs):
            components[index] = rung.log_component(energy_of(rung.energy, terms, len(points)))
        log_mixture = special.logsumexp(components, axis=0)
        return Batch(points=points, log_prior=log_prior, terms=terms, log_mixture=log_mixture)

    def link(self, batch: Batch, energy: Energy) -> tuple[Estimate, float]:
        """MBAR's estimate of a new rung's constant given the old, and the variance of those."""
        at_old = -self.energy(energy) - self.log_mixture
        at_new = -energy_of(energy, batch.terms, len(batch.points)) - batch.log_mixture
        errors = np.sqrt([rung.log_z.variance for rung in self.rungs])
        inherited_error = float(self._rung_shares(self.weights(energy)) @ errors)
        return bridge(at_old, at_new), inherited_error**2

    def add(self, rung: Rung, batch: Batch) -> None:
        """Append the particles, and add their rung to the mixture at every particle."""
        at_old = self.energy(rung.energy) if len(self) else np.empty(0)
        at_new = energy_of(rung.energy, batch.terms, rung.size)
        component = rung.log_component(np.concatenate([at_old, at_new]))
        earlier_mixture = np.concatenate([self.log_mixture, batch.log_mixture])
        self.log_mixture = np.logaddexp(earlier_mixture, component)
        self.points = extended(self.points, batch.points)
        self.log_prior = extended(self.log_prior, batch.log_prior)
        self.known = {
            term: np.concatenate([values, batch.terms[term]]) for term, values in self.known.items()
        }
        self.rungs.append(rung)
