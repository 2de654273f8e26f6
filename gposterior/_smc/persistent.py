"""The pool of all rungs' particles, and their prior masses."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from gposterior._core.types import Array, extended
from gposterior._core.vectors.weights import effective_size, normalised
from gposterior._smc.cells import Cell
from gposterior._smc.evidence import Estimate, bridge
from gposterior._smc.moves.base import Tuning
from gposterior._smc.proposals.base import Proposal
from gposterior._smc.target import Energy, TargetFamily, energy_of


class Rung(NamedTuple):
    energy: Energy
    size: int
    log_z: Estimate
    tuning: Tuning = Tuning()
    autocorrelation: float = 0.0
    conflict: float = 0.0
    """How far two estimates of `log_z` differ beyond reason."""
    is_poorly_fitted: bool = False
    is_seed: bool = False
    """Its particles were put at a mode, and say nothing of how far tempering has come."""


class Batch(NamedTuple):
    """New points, as the pool sees them."""

    points: Array
    log_prior: Array
    terms: dict[Any, Array]
    log_mixture: Array


class Pool:
    """Particle i has the prior mass 1 / Σ n exp(-E(θᵢ)) / Z, summed over the rungs.

    A proposal q may stand as a term of an energy, for log(ν/q). That makes its draws a rung.
    """

    def __init__(self, family: TargetFamily, kept_terms: int) -> None:
        self.family, self.kept_terms = family, kept_terms
        self.points = np.empty((0, family.dimensions))
        self.log_prior, self.log_mixture = np.empty(0), np.empty(0)
        self.rungs: list[Rung] = []
        self.known: dict[Any, Array] = {}
        """Terms at every particle, the most lately used last."""

    def __len__(self) -> int:
        return len(self.log_prior)

    def copy(self) -> Self:
        """Rungs that are added to one do not show in the other. Only one of them may be kept."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), rungs=list(self.rungs), known=dict(self.known))
        return twin

    def evaluate(
        self, points: Array, terms: Collection[Any], least: float = -np.inf
    ) -> tuple[Array, dict[Any, Array]]:
        proposals = [x for x in terms if isinstance(x, Proposal)]
        log_prior, found = self.family.evaluate(
            points, [x for x in terms if not isinstance(x, Proposal | Cell)], least
        )
        found |= {x: np.where(x.contains(points), 0, np.inf) for x in terms if isinstance(x, Cell)}
        for proposal in proposals:
            found[proposal] = np.where(
                log_prior > -np.inf, log_prior - proposal.log_density(points), np.inf
            )
        return log_prior, found

    def term(self, term: Any) -> Array:
        found = (
            self.known[term] if term in self.known else self.evaluate(self.points, [term])[1][term]
        )
        self.remember(term, found)
        return found

    def remember(self, term: Any, values: Array) -> None:
        self.known.pop(term, None)
        self.known[term] = values
        while len(self.known) > self.kept_terms:
            del self.known[next(iter(self.known))]

    def energy(self, energy: Energy) -> Array:
        return energy_of(energy, {term: self.term(term) for term in energy}, len(self))

    def log_mass(self) -> Array:
        return normalised(-self.log_mixture)

    def by_particle(self, values: list[Any]) -> Array:
        return np.repeat(values, [x.size for x in self.rungs])

    def without_seeds(self, log_weights: Array) -> Array:
        """With them, a goal would seem covered before tempering had got there."""
        seeds = [x.is_seed for x in self.rungs]
        return (
            np.where(self.by_particle(seeds), -np.inf, log_weights) if any(seeds) else log_weights
        )

    def tempered_log_mass(self) -> Array:
        return self.without_seeds(-self.log_mixture)

    def ess(self, energy: Energy) -> float:
        return effective_size(self.tempered_log_mass() - self.energy(energy))

    def weights(self, energy: Energy) -> Array:
        log_weights = normalised(-self.log_mixture - self.energy(energy))
        return np.exp(log_weights, out=np.zeros(len(self)), where=log_weights > -700)

    def shares(self, weights: Array) -> Array:
        """Of each rung."""
        return np.add.reduceat(weights, np.cumsum([0, *(x.size for x in self.rungs[:-1])]))

    def batch(self, points: Array, energy: Energy) -> Batch:
        terms = {**self.known, **energy, **{x: 0 for rung in self.rungs for x in rung.energy}}
        log_prior, found = self.evaluate(points, terms)
        parts = np.full((len(self.rungs) + 1, len(points)), -np.inf)
        for row, rung in zip(parts, self.rungs, strict=False):
            own = energy_of(rung.energy, found, len(points))
            row[:] = math.log(rung.size) - rung.log_z.value - own
        return Batch(points, log_prior, found, special.logsumexp(parts, axis=0))

    def link(self, batch: Batch, energy: Energy) -> tuple[Estimate, float]:
        """MBAR's estimate of a new rung's constant given the old, and the variance of those."""
        at_old = -self.energy(energy) - self.log_mixture
        at_new = -energy_of(energy, batch.terms, len(batch.points)) - batch.log_mixture
        errors = np.sqrt([x.log_z.variance for x in self.rungs])
        return bridge(at_old, at_new), float(self.shares(self.weights(energy)) @ errors) ** 2

    def add(self, rung: Rung, batch: Batch) -> None:
        at_old = self.energy(rung.energy) if len(self) else np.empty(0)
        energies = np.concatenate([at_old, energy_of(rung.energy, batch.terms, rung.size)])
        own = math.log(rung.size) - rung.log_z.value - energies
        self.log_mixture = np.logaddexp(np.concatenate([self.log_mixture, batch.log_mixture]), own)
        self.points = extended(self.points, batch.points)
        self.log_prior = extended(self.log_prior, batch.log_prior)
        self.known = {x: np.concatenate([old, batch.terms[x]]) for x, old in self.known.items()}
        self.rungs.append(rung)
